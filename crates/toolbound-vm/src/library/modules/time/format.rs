//! Formats, and datetimes as text.

use jiff::ZonedDateTime;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;

use super::values::zoned_argument;
use crate::cost;
use crate::machine::Vm;
use crate::unwind::Result;
use crate::value::Value;

/// Each token and its strftime directive. A token comes before any that is a prefix of it.
const TOKENS: [(&str, &str); 24] = [
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("s", "%-S"),
    ("SSS", "%3f"),
    ("a", "%p"),
    ("ZZZZ", "%:z"),
    ("Z", "%z"),
    ("z", "%Z"),
    ("VV", "%Q"),
];

pub(super) enum Part<'f> {
    Literal(&'f str),
    Token {
        name: &'static str,
        directive: &'static str,
    },
}

/// The parts of a format such as `yyyy-MM-dd'T'HH:mm`.
pub(super) fn parts(mut rest: &str) -> impl Iterator<Item = Part<'_>> {
    let mut is_quoted = false;
    std::iter::from_fn(move || {
        let token = TOKENS
            .into_iter()
            .find(|(name, _)| !is_quoted && rest.starts_with(name));
        let (part, length) = match (token, rest.chars().next()?) {
            (Some((name, directive)), _) => (Part::Token { name, directive }, name.len()),
            _ if is_quoted && rest.starts_with("''") => (Part::Literal("'"), 2),
            (_, '\'') => {
                is_quoted = !is_quoted;
                (Part::Literal(""), 1)
            }
            (_, other) => (Part::Literal(&rest[..other.len_utf8()]), other.len_utf8()),
        };
        rest = &rest[length..];
        Some(part)
    })
}

/// The parts of a strftime format, with each directive apart. Widths are not supported.
fn strftime_parts(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let length = match *rest.as_bytes() {
            [] => return None,
            [b'%', b'-' | b'_' | b'0' | b'^' | b':', b'A'..=b'z', ..] => 3,
            [b'%', b'%' | b'A'..=b'z', ..] => 2,
            _ => rest.ceil_char_boundary(1),
        };
        let part;
        (part, rest) = rest.split_at(length);
        // C has no `%f`; Python's is microseconds.
        Some(if part == "%f" { "%6f" } else { part })
    })
}

/// `format` applied to `time`, or as it is if it is not valid.
fn strftime(time: &ZonedDateTime, format: &str) -> String {
    let config = Config::new().custom(PosixCustom::new());
    let text = BrokenDownTime::from(time).to_string_with_config(&config, format);
    text.unwrap_or_else(|_| format.to_owned())
}

pub(super) fn with_format(vm: &mut Vm, time: Value, format: Value) -> Result<Value> {
    let time = zoned_argument(vm, "format", time)?;
    let format = vm.expect_text(format, "time.format: format must be a string")?;
    let mut out = String::new();
    let mut write = |part: &str| {
        if !part.starts_with('%') {
            return vm
                .pay(cost::TIME_FORMAT_LITERAL)
                .and_then(|()| vm.write(&mut out, part));
        }
        vm.pay(cost::TIME_FORMAT_PART)?;
        vm.write(&mut out, &strftime(&time, part))
    };
    if format.contains('%') {
        strftime_parts(&format).try_for_each(write)?;
    } else {
        parts(&format).try_for_each(
            |(Part::Literal(part)
             | Part::Token {
                 directive: part, ..
             })| write(part),
        )?;
    }
    vm.string_from(out)
}

pub(super) fn iso8601(vm: &mut Vm, time: Value) -> Result<Value> {
    let time = zoned_argument(vm, "to_iso8601", time)?;
    vm.pay(cost::STANDARD_DATE)?;
    vm.string(&strftime(&time, "%FT%T.%3f%:z"))
}

pub(super) fn http_date(vm: &mut Vm, time: Value) -> Result<Value> {
    let time = zoned_argument(vm, "to_http_date", time)?.with_time_zone(TimeZone::UTC);
    vm.pay(cost::STANDARD_DATE)?;
    vm.string(&strftime(&time, "%a, %d %b %Y %T GMT"))
}

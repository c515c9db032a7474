//! Datetimes as text.

use jiff::Timestamp;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::tz::TimeZone;

use super::foreign_tokens::{self, ForeignToken};
use super::tokens::{Part, nodus_parts, strftime_parts};
use super::values::zoned_argument;
use super::zoned::ZonedTime;
use crate::cost;
use crate::machine::Vm;
use crate::unwind::{Result, Unwind};
use crate::value::Value;

fn strftime(time: &ZonedTime, format: &str) -> Result<String> {
    let info = time.offset_info();
    let format = match format {
        _ if format.ends_with('Z') => return Ok(info.abbreviation().to_owned()),
        "%s" => return Ok((time.epoch_ms / 1000).to_string()),
        // C has no `%f`; Python's is microseconds.
        "%f" => "%6f",
        other => other,
    };
    let mut fields = BrokenDownTime::from(time.wall);
    fields.set_offset(Some(info.offset()));
    fields.set_iana_time_zone(Some(time.zone_name().to_owned()));
    fields.set_timestamp(Timestamp::from_millisecond(time.epoch_ms).ok());
    let config = Config::new().custom(PosixCustom::new());
    let text = fields.to_string_with_config(&config, format);
    text.map_err(|_| refusal(foreign_tokens::unknown_directive(format)))
}

fn refusal(foreign: ForeignToken) -> Unwind {
    Unwind::error("value", format!("time.format: {}", foreign.message)).hint(foreign.hint)
}

pub(super) fn with_format(vm: &mut Vm, time: Value, format: Value) -> Result<Value> {
    let time = zoned_argument(vm, "format", time)?;
    let format = vm.expect_text(format, "time.format: format must be a string")?;
    if format.contains('%') {
        if let Some(foreign) = foreign_tokens::among_directives(&format) {
            return Err(refusal(foreign));
        }
        return write_parts(vm, &time, strftime_parts(&format));
    }
    if let Some(foreign) = foreign_tokens::in_nodus_format(&format) {
        return Err(refusal(foreign));
    }
    write_parts(vm, &time, nodus_parts(&format))
}

fn write_parts<'f>(
    vm: &mut Vm,
    time: &ZonedTime,
    parts: impl Iterator<Item = Part<'f>>,
) -> Result<Value> {
    let mut out = String::new();
    for part in parts {
        match part {
            Part::Literal(text) => {
                vm.pay(cost::TIME_FORMAT_LITERAL)?;
                vm.write(&mut out, text)?;
            }
            Part::Token { directive, .. } | Part::Directive(directive) => {
                vm.pay(cost::TIME_FORMAT_PART)?;
                vm.write(&mut out, &strftime(time, directive)?)?;
            }
        }
    }
    vm.string_from(out)
}

pub(super) fn iso8601(vm: &mut Vm, time: Value) -> Result<Value> {
    let time = zoned_argument(vm, "to_iso8601", time)?;
    vm.pay(cost::STANDARD_DATE)?;
    vm.string(&strftime(&time, "%FT%T.%3f%:z")?)
}

pub(super) fn http_date(vm: &mut Vm, time: Value) -> Result<Value> {
    let time = zoned_argument(vm, "to_http_date", time)?;
    let time =
        ZonedTime::new(time.epoch_ms, TimeZone::UTC).expect("a datetime is in range in UTC too");
    vm.pay(cost::STANDARD_DATE)?;
    vm.string(&strftime(&time, "%a, %d %b %Y %T GMT")?)
}

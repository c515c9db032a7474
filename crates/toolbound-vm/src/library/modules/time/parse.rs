//! Datetimes from text.

use jiff::ZonedDateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{Offset, TimeZone};
use limits_core::internal::fixed::vm::ZONE_NAME_BYTES;

use super::calendar::{Fields, YEARS, resolve, wall_time};
use super::format::{Part, parts};
use super::values::{TimeError, TimeResult, zone_named, zone_or_utc};
use crate::cost;
use crate::library::modules::arguments::{for_message, single_quoted};
use crate::library::modules::strings::trimmed;
use crate::machine::Vm;
use crate::value::Value;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

/// The text that is left, and what has been read from it.
#[derive(Default)]
struct Reading<'t> {
    rest: &'t str,
    fields: Fields,
    is_afternoon: Option<bool>,
    offset: Option<Offset>,
    zone: Option<&'t str>,
}

impl<'t> Reading<'t> {
    fn new(text: &'t str) -> Self {
        Self {
            rest: text,
            fields: [0, 1, 1, 0, 0, 0, 0],
            ..Self::default()
        }
    }

    fn literal(&mut self, text: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(text)?;
        Some(())
    }

    /// From `least` to `most` bytes that pass `test`.
    fn run(&mut self, least: usize, most: usize, test: fn(&u8) -> bool) -> Option<&'t str> {
        let length = self.rest.bytes().take(most).take_while(test).count();
        let run;
        (run, self.rest) = self
            .rest
            .split_at_checked(length)
            .filter(|_| length >= least)?;
        Some(run)
    }

    fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        self.run(least, most, u8::is_ascii_digit)?.parse().ok()
    }

    /// The number, from 1, of one of `names`, each cut to `length`.
    fn name(&mut self, names: &[&str], length: usize) -> Option<i64> {
        let mut numbered = (1..).zip(names);
        numbered.find_map(|(number, name)| {
            self.literal(&name[..length.min(name.len())])
                .map(|()| number)
        })
    }

    fn offset(&mut self, separator: &str) -> Option<()> {
        let sign = if self.name(&["+", "-"], 1)? == 1 {
            1
        } else {
            -1
        };
        let (hours, (), minutes) = (
            self.number(2, 2)?,
            self.literal(separator)?,
            self.number(2, 2)?,
        );
        self.offset = Some(Offset::from_seconds(sign * (hours * 3600 + minutes * 60) as i32).ok()?);
        Some(())
    }

    fn part(&mut self, part: &Part) -> Option<()> {
        let token = match *part {
            Part::Literal(text) => return self.literal(text),
            Part::Token { name, .. } => name,
        };
        match token {
            "yyyy" => self.fields[0] = self.number(4, 4)?,
            "yy" => self.fields[0] = 2000 + self.number(2, 2)?,
            "MMMM" => self.fields[1] = self.name(&MONTHS, usize::MAX)?,
            "MMM" => self.fields[1] = self.name(&MONTHS, 3)?,
            "MM" | "M" => self.fields[1] = self.number(token.len(), 2)?,
            "dd" | "d" => self.fields[2] = self.number(token.len(), 2)?,
            "HH" | "H" | "hh" | "h" => self.fields[3] = self.number(token.len(), 2)?,
            "mm" | "m" => self.fields[4] = self.number(token.len(), 2)?,
            "ss" | "s" => self.fields[5] = self.number(token.len(), 2)?,
            "SSS" => self.fields[6] = self.number(3, 3)?,
            "EEEE" => drop(self.name(&WEEKDAYS, usize::MAX)?),
            "EEE" => drop(self.name(&WEEKDAYS, 3)?),
            "a" => self.is_afternoon = Some(self.name(&["AM", "PM"], 2)? == 2),
            "ZZZZ" => self.offset(":")?,
            "Z" => self.offset("")?,
            // An abbreviation can mean several zones, so it is passed over.
            "z" => drop(self.run(1, ZONE_NAME_BYTES, u8::is_ascii_alphabetic)?),
            _ => {
                self.zone = Some(self.run(1, ZONE_NAME_BYTES, |byte| {
                    byte.is_ascii_alphanumeric() || b"/_+-".contains(byte)
                })?)
            }
        }
        Some(())
    }

    /// `2030-06-01T08:00:00.250+05:30`. The fraction is optional, and the offset is not.
    fn iso8601(&mut self) -> Option<()> {
        parts("yyyy-MM-dd").try_for_each(|part| self.part(&part))?;
        self.name(&["T", " "], 1)?;
        parts("HH:mm:ss").try_for_each(|part| self.part(&part))?;
        if self.literal(".").is_some() {
            let digits = self.run(1, usize::MAX, u8::is_ascii_digit)?;
            self.fields[6] = format!("{digits:0<3.3}").parse().ok()?;
        }
        match self.rest {
            "Z" => return Some(()),
            rest => self.offset(if rest.contains(':') { ":" } else { "" })?,
        }
        self.rest.is_empty().then_some(())
    }
}

fn invalid(vm: &Vm, standard: &str, text: &str) -> TimeError {
    TimeError::new(
        "parse_error",
        format!("invalid {standard} string: {}", single_quoted(vm, text)),
    )
    .with(vm, "input", text)
}

pub(super) fn iso8601(vm: &mut Vm, text: Value) -> TimeResult<ZonedDateTime> {
    let text = vm.expect_text(text, "time.from_iso8601: expected a string")?;
    vm.pay(cost::STANDARD_DATE + text.len() / cost::SCANNED_BYTES_PER_STEP)?;
    let mut reading = Reading::new(trimmed(vm, &text)?);
    reading
        .iso8601()
        .ok_or_else(|| invalid(vm, "ISO 8601", &text))?;
    let year = reading.fields[0];
    let wall = wall_time(reading.fields, YEARS).map_err(|invalid| match YEARS.contains(&year) {
        true => TimeError::new("parse_error", invalid.in_text()),
        false => TimeError::new("out_of_range", format!("year {year} out of range"))
            .with(vm, "field", "year"),
    });
    let wall = wall.map_err(|error| error.with(vm, "input", &text))?;
    Ok(reading
        .offset
        .unwrap_or(Offset::UTC)
        .to_timestamp(wall)?
        .to_zoned_datetime(TimeZone::UTC))
}

/// The three forms of RFC 9110, and the dates of mail headers.
pub(super) fn http_date(vm: &mut Vm, text: Value) -> TimeResult<ZonedDateTime> {
    let text = vm.expect_text(text, "time.from_http_date: expected a string")?;
    let date = for_message(vm, trimmed(vm, &text)?);
    vm.pay(cost::HTTP_DATE_PARSE + date.len())?;
    let obsolete = |format| {
        let (_weekday, date) = date.split_once(' ')?;
        Offset::UTC
            .to_timestamp(strtime::parse(format, date).ok()?.to_datetime().ok()?)
            .ok()
    };
    let current = rfc2822::DateTimeParser::new()
        .relaxed_weekday(true)
        .parse_timestamp(date)
        .ok();
    let instant = current.or_else(|| {
        ["%d-%b-%y %T GMT", "%b %e %T %Y"]
            .into_iter()
            .find_map(obsolete)
    });
    Ok(instant
        .ok_or_else(|| invalid(vm, "HTTP-date", &text))?
        .to_zoned_datetime(TimeZone::UTC))
}

pub(super) fn with_format(
    vm: &mut Vm,
    text: Value,
    format: Value,
    zone: Value,
    options: Value,
) -> TimeResult<ZonedDateTime> {
    let text = vm.expect_text(text, "time.parse: expected a string")?;
    let format = vm.expect_text(format, "time.parse: format must be a string")?;
    let zone = zone_or_utc(vm, zone)?;
    let mismatch = || {
        let message = format!(
            "input {} does not match format {}",
            single_quoted(vm, &text),
            single_quoted(vm, &format)
        );
        TimeError::new("parse_error", message)
            .with(vm, "input", &text)
            .with(vm, "format", &format)
    };
    let mut reading = Reading::new(&text);
    let mut has_year = false;
    for part in parts(&format) {
        vm.pay(cost::TIME_FORMAT_PART)?;
        has_year |= matches!(
            part,
            Part::Token {
                name: "yyyy" | "yy",
                ..
            }
        );
        reading.part(&part).ok_or_else(mismatch)?;
    }
    if !reading.rest.is_empty() {
        return Err(mismatch());
    }
    if !has_year {
        return Err(
            TimeError::new("parse_error", "format must include year token (yyyy or yy)")
                .with(vm, "format", &format),
        );
    }
    if let (Some(is_afternoon), hour @ ..=12) = (reading.is_afternoon, reading.fields[3]) {
        reading.fields[3] = hour % 12 + if is_afternoon { 12 } else { 0 };
    }
    let zone = reading.zone.map_or(Ok(zone), |name| zone_named(vm, name))?;
    let wall = wall_time(reading.fields, 1..=9999).map_err(|invalid| {
        TimeError::new("out_of_range", invalid.in_text()).with(vm, "field", "day")
    })?;
    match reading.offset {
        Some(offset) => Ok(offset.to_timestamp(wall)?.to_zoned_datetime(zone)),
        None => resolve(vm, wall, &zone, options),
    }
}

//! Datetimes from text.

use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{Offset, TimeZone};

use super::calendar::{InvalidField, candidate_offsets, checked, option, resolve};
use super::foreign_tokens;
use super::reader::Reader;
use super::tokens::{Part, nodus_parts, strftime_parts};
use super::values::{DAY, SECOND, TimeError, TimeResult, zone_named, zone_or_utc};
use super::zoned::{ZonedTime, zone_name};
use crate::cost;
use crate::library::modules::arguments::{for_message, single_quoted};
use crate::library::modules::strings::trimmed;
use crate::machine::Vm;
use crate::value::Value;

/// Abbreviations that mean UTC wherever they are used.
const UTC_NAMES: [&str; 4] = ["UTC", "GMT", "UT", "Z"];

/// The other abbreviations that RFC 5322 defines for the dates of mail headers.
const MAIL_ZONES: [&str; 8] = ["EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];

fn is_among(names: &[&str], name: &str) -> bool {
    names.iter().any(|other| other.eq_ignore_ascii_case(name))
}

fn invalid(vm: &Vm, standard: &str, text: &str) -> TimeError {
    let message = format!("invalid {standard} string: {}", single_quoted(vm, text));
    TimeError::new("parse_error", message).with(vm, "input", text)
}

pub(super) fn iso8601(vm: &mut Vm, text: Value) -> TimeResult<ZonedTime> {
    const HINT: &str = "it takes `2026-06-30` or `2026-06-30T08:00:00Z`, with seconds and a `Z` or an \
                        offset; for other forms, use `time.parse(text, format, zone)`";
    let text = vm.expect_text(text, "time.from_iso8601: expected a string")?;
    vm.pay(cost::STANDARD_DATE + text.len() / cost::SCANNED_BYTES_PER_STEP)?;
    let mut reader = Reader::new(trimmed(vm, &text)?);
    if reader.iso8601().is_none() {
        return Err(invalid(vm, "ISO 8601", &text).hint(HINT));
    }
    let refusal = |field: InvalidField| {
        TimeError::new("parse_error", field.in_text()).with(vm, "input", &text)
    };
    let wall = wall_time(&mut reader).map_err(refusal)?;
    let time = ZonedTime::at_offset(
        wall.time,
        reader.offset.unwrap_or(Offset::UTC),
        TimeZone::UTC,
    )?;
    wall.check_leap_second(&time).map_err(refusal)?;
    Ok(time)
}

/// The three forms of RFC 9110, and the dates of mail headers.
pub(super) fn http_date(vm: &mut Vm, text: Value) -> TimeResult<ZonedTime> {
    let text = vm.expect_text(text, "time.from_http_date: expected a string")?;
    let date = for_message(vm, trimmed(vm, &text)?);
    vm.pay(cost::HTTP_DATE_PARSE + date.len())?;
    if let Ok(instant) = rfc2822::DateTimeParser::new()
        .relaxed_weekday(true)
        .parse_timestamp(date)
    {
        if !ends_in_known_zone(date) {
            let hint = "its zone must be GMT or an offset such as +0100; for another, use \
                        `time.parse(text, format, zone)`";
            return Err(invalid(vm, "HTTP-date", &text).hint(hint));
        }
        return Ok(ZonedTime::new(instant.as_millisecond(), TimeZone::UTC)?);
    }
    let (_weekday, date) = date.split_once(' ').unwrap_or_default();
    for obsolete in ["%d-%b-%y %T GMT", "%b %e %T %Y"] {
        if let Ok(wall) = strtime::parse(obsolete, date).and_then(|fields| fields.to_datetime()) {
            return Ok(ZonedTime::at_offset(wall, Offset::UTC, TimeZone::UTC)?);
        }
    }
    Err(invalid(vm, "HTTP-date", &text))
}

/// The parser of mail dates takes an abbreviation that it does not know for UTC.
fn ends_in_known_zone(date: &str) -> bool {
    let without_comment = date.split('(').next().unwrap_or_default();
    let zone = without_comment
        .split_whitespace()
        .next_back()
        .unwrap_or_default();
    is_among(&UTC_NAMES, zone)
        || is_among(&MAIL_ZONES, zone)
        || Reader::new(zone).numeric_offset("").is_some()
}

pub(super) fn with_format(
    vm: &mut Vm,
    text: Value,
    format: Value,
    zone: Value,
    options: Value,
) -> TimeResult<ZonedTime> {
    let text = vm.expect_text(text, "time.parse: expected a string")?;
    let format = vm.expect_text(format, "time.parse: format must be a string")?;
    let mut zone = zone_or_utc(vm, zone)?;
    let strict = option(vm, options, "strict")?;
    let mut reader = Reader::new(&text);
    reader.is_lenient = !strict.is_nil() && !vm.is_truthy(strict);
    read_fields(vm, &mut reader, &format)?;

    if let Some(name) = reader.zone {
        zone = zone_named(vm, name)?;
    }
    if let Some(seconds) = reader.epoch_seconds {
        return Ok(ZonedTime::new(seconds * SECOND + reader.fields.ms, zone)?);
    }
    // The language names the field `day`, whichever it is.
    let refusal = |vm: &Vm, field: InvalidField| {
        TimeError::new("out_of_range", field.in_text()).with(vm, "field", "day")
    };
    let wall = wall_time(&mut reader).map_err(|field| refusal(vm, field))?;
    let time = match (reader.offset, reader.abbreviation) {
        (Some(offset), _) => ZonedTime::at_offset(wall.time, offset, zone)?,
        (None, Some(abbreviation)) => with_abbreviation(vm, wall.time, abbreviation, zone)?,
        (None, None) => resolve(vm, wall.time, zone, options)?,
    };
    wall.check_leap_second(&time)
        .map_err(|field| refusal(vm, field))?;
    Ok(time)
}

/// Reads all of the reader's text, which must give a year.
fn read_fields(vm: &Vm, reader: &mut Reader, format: &str) -> TimeResult<()> {
    let text = reader.rest;
    // A format of Nodus needs its year token, and may have a `%` as plain text.
    let is_strftime = format.contains('%') && !format.contains("yy");
    let is_match = if is_strftime {
        read_parts(vm, reader, strftime_parts(format))?
    } else {
        read_parts(vm, reader, nodus_parts(format))?
    };
    if is_match && (reader.has_year || reader.epoch_seconds.is_some()) {
        return Ok(());
    }

    let foreign = if is_strftime {
        foreign_tokens::in_strftime(format)
    } else {
        foreign_tokens::in_nodus_format(format)
    };
    let error = if let Some(foreign) = foreign {
        TimeError::new("parse_error", foreign.message)
            .hint(foreign.hint)
            .with(vm, "input", text)
    } else if is_match {
        let tokens = if is_strftime {
            "%Y or %y"
        } else {
            "yyyy or yy"
        };
        TimeError::new(
            "parse_error",
            format!("format must include year token ({tokens})"),
        )
        .hint("if the text has no year, put one before it")
    } else {
        let (input, format) = (single_quoted(vm, text), single_quoted(vm, format));
        TimeError::new(
            "parse_error",
            format!("input {input} does not match format {format}"),
        )
        .with(vm, "input", text)
    };
    Err(error.with(vm, "format", format))
}

/// Whether `parts` match all of the reader's text.
fn read_parts<'f>(
    vm: &Vm,
    reader: &mut Reader,
    parts: impl Iterator<Item = Part<'f>>,
) -> TimeResult<bool> {
    for part in parts {
        vm.pay(cost::TIME_FORMAT_PART)?;
        if reader.part(part).is_none() {
            return Ok(false);
        }
    }
    Ok(reader.rest.is_empty())
}

/// One abbreviation can mean several zones, so it is used only if it is one of `zone`'s.
fn with_abbreviation(
    vm: &Vm,
    wall: DateTime,
    abbreviation: &str,
    zone: TimeZone,
) -> TimeResult<ZonedTime> {
    if is_among(&UTC_NAMES, abbreviation) {
        return Ok(ZonedTime::at_offset(wall, Offset::UTC, zone)?);
    }
    for offset in candidate_offsets(wall, &zone) {
        let time = ZonedTime::at_offset(wall, offset, zone.clone())?;
        if time.wall == wall
            && time
                .offset_info()
                .abbreviation()
                .eq_ignore_ascii_case(abbreviation)
        {
            return Ok(time);
        }
    }
    let message = format!(
        "the zone '{abbreviation}' is not that of '{}' at this time",
        zone_name(&zone)
    );
    let hint = "an abbreviation can mean several zones, so name the one that is meant, as in \
                `time.parse(text, format, \"America/Los_Angeles\")`";
    Err(TimeError::new("invalid_zone", message)
        .hint(hint)
        .with(vm, "zone", abbreviation))
}

/// What a clock shows. A datetime has no leap second, so one is read as the second before it.
struct WallTime {
    time: DateTime,
    is_leap_second: bool,
}

impl WallTime {
    /// A leap second can only end a day in UTC, which is not known until the offset is.
    fn check_leap_second(&self, time: &ZonedTime) -> Result<(), InvalidField> {
        if self.is_leap_second && time.epoch_ms.rem_euclid(DAY) < DAY - SECOND {
            checked("second", 60, 0..=59)?;
        }
        Ok(())
    }
}

fn wall_time(reader: &mut Reader) -> Result<WallTime, InvalidField> {
    let fields = &mut reader.fields;
    if let Some(is_afternoon) = reader.is_afternoon
        && fields.hour <= 12
    {
        fields.hour = fields.hour % 12 + if is_afternoon { 12 } else { 0 };
    }
    let is_leap_second = fields.second == 60;
    if is_leap_second {
        fields.second = 59;
    }
    let mut time = fields.to_wall_time(0..=9999)?;
    if let Some(day) = reader.day_of_year {
        let day = checked("day of the year", day, 1..=time.days_in_year().into())?;
        time = time
            .with()
            .day_of_year(day as i16)
            .build()
            .expect("the year has that day");
    }
    Ok(WallTime {
        time,
        is_leap_second,
    })
}

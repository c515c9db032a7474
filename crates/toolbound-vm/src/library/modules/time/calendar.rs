//! Times on a wall clock, which a change to or from summer time can skip or repeat.

use std::ops::RangeInclusive;

use jiff::Span;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::values::{TimeError, TimeResult, integer, zone_named, zoned_argument};
use super::zoned::{ZonedTime, zone_name};
use crate::machine::Vm;
use crate::unwind::Result;
use crate::value::Value;

/// The years that the language takes from `at`.
const YEARS_OF_AT: RangeInclusive<i64> = 1900..=2099;

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Day,
    Week,
    Month,
    Year,
}

/// A date and a time of day, as they were given. They may not be valid.
#[derive(Default)]
pub(super) struct Fields {
    pub(super) year: i64,
    pub(super) month: i64,
    pub(super) day: i64,
    pub(super) hour: i64,
    pub(super) minute: i64,
    pub(super) second: i64,
    pub(super) ms: i64,
}

impl Fields {
    pub(super) fn to_wall_time(
        &self,
        years: RangeInclusive<i64>,
    ) -> std::result::Result<DateTime, InvalidField> {
        let year = checked("year", self.year, years)? as i16;
        let month = checked("month", self.month, 1..=12)? as i8;
        let days = Date::constant(year, month, 1).days_in_month();
        let day = checked("day", self.day, 1..=days.into())? as i8;
        let hour = checked("hour", self.hour, 0..=23)? as i8;
        let minute = checked("minute", self.minute, 0..=59)? as i8;
        let second = checked("second", self.second, 0..=59)? as i8;
        let ms = checked("ms", self.ms, 0..=999)? as i32;
        Ok(Date::constant(year, month, day).at(hour, minute, second, ms * 1_000_000))
    }
}

/// A field that no calendar or clock has.
pub(super) struct InvalidField {
    name: &'static str,
    value: i64,
    range: RangeInclusive<i64>,
}

impl InvalidField {
    /// How an error words it for a field that was read from text.
    pub(super) fn in_text(&self) -> String {
        match self.name {
            "year" => format!("year {} is out of range", self.value),
            "day" => "day is out of range for month".to_owned(),
            name => format!(
                "{name} must be in {}..{}",
                self.range.start(),
                self.range.end()
            ),
        }
    }

    /// How an error words it for a field that was an argument.
    fn as_argument(&self) -> String {
        let Self { name, value, range } = self;
        let supported = if *name == "year" { "supported " } else { "" };
        format!(
            "{name} {value} out of {supported}range [{}, {}]",
            range.start(),
            range.end()
        )
    }
}

pub(super) fn checked(
    name: &'static str,
    value: i64,
    range: RangeInclusive<i64>,
) -> std::result::Result<i64, InvalidField> {
    if range.contains(&value) {
        Ok(value)
    } else {
        Err(InvalidField { name, value, range })
    }
}

/// An entry of a map or record of options, or nil.
pub(super) fn option(vm: &mut Vm, options: Value, name: &str) -> Result<Value> {
    let value = match options {
        Value::Map(map) => {
            let key = vm.string(name)?;
            vm.get(map, key)?
        }
        Value::Record(record) => vm.field(record, name)?,
        _ => None,
    };
    Ok(value.unwrap_or_default())
}

/// The offsets that give the earlier and the later reading of `wall`. They differ only where
/// clocks skip or repeat it.
pub(super) fn candidate_offsets(wall: DateTime, zone: &TimeZone) -> [Offset; 2] {
    match zone.to_ambiguous_timestamp(wall).offset() {
        AmbiguousOffset::Unambiguous { offset } => [offset, offset],
        AmbiguousOffset::Gap { before, after } => [after, before],
        AmbiguousOffset::Fold { before, after } => [before, after],
    }
}

/// The instant at which clocks in `zone` show `wall`. If not just one, `options` must choose.
pub(super) fn resolve(
    vm: &mut Vm,
    wall: DateTime,
    zone: TimeZone,
    options: Value,
) -> TimeResult<ZonedTime> {
    let (key, choices, [category, adjective, cause]) =
        match zone.to_ambiguous_timestamp(wall).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                return Ok(ZonedTime::at_offset(wall, offset, zone)?);
            }
            AmbiguousOffset::Gap { .. } => (
                "on_invalid",
                ["shift_backward", "shift_forward"],
                ["out_of_range", "invalid", "spring-forward gap"],
            ),
            AmbiguousOffset::Fold { .. } => (
                "on_ambiguous",
                ["earliest", "latest"],
                ["ambiguous", "ambiguous", "fall-back overlap"],
            ),
        };
    if let Value::Str(chosen) = option(vm, options, key)? {
        let chosen = vm.text(chosen)?;
        for (choice, offset) in choices.into_iter().zip(candidate_offsets(wall, &zone)) {
            if *chosen == *choice {
                return Ok(ZonedTime::at_offset(wall, offset, zone)?);
            }
        }
    }
    let wall = wall.strftime("%F %T");
    let zone = zone_name(&zone);
    let message = format!("{adjective} time '{wall}' in '{zone}' ({cause})");
    Err(TimeError::new(category, message).with(vm, "zone", zone))
}

/// `time.at`, whose first seven arguments are in the list `given`.
pub(super) fn at(vm: &mut Vm, given: Value, zone: Value, options: Value) -> TimeResult<ZonedTime> {
    let mut argument = |position, name| {
        let value = vm.index(given, Value::Int(position))?;
        integer(vm, name, value)
    };
    let fields = Fields {
        year: argument(0, "year")?,
        month: argument(1, "month")?,
        day: argument(2, "day")?,
        hour: argument(3, "hour")?,
        minute: argument(4, "minute")?,
        second: argument(5, "second")?,
        ms: argument(6, "ms")?,
    };
    let zone = zone_named(vm, &vm.expect_text(zone, "time.at: zone must be a string")?)?;
    let wall = fields.to_wall_time(YEARS_OF_AT).map_err(|invalid| {
        TimeError::new("out_of_range", invalid.as_argument()).with(vm, "field", invalid.name)
    })?;
    resolve(vm, wall, zone, options)
}

/// The same time of day on another date. A day that the month lacks becomes its last.
pub(super) fn add(
    vm: &mut Vm,
    function: &str,
    time: Value,
    count: Value,
    unit: Unit,
) -> TimeResult<ZonedTime> {
    let time = zoned_argument(vm, function, time)?;
    let count = integer(vm, "n", count)?;
    let span = match unit {
        Unit::Day => Span::new().try_days(count),
        Unit::Week => Span::new().try_weeks(count),
        Unit::Month => Span::new().try_months(count),
        Unit::Year => Span::new().try_years(count),
    };
    resolve(vm, time.wall.checked_add(span?)?, time.zone, Value::Nil)
}

pub(super) fn start_of(
    vm: &mut Vm,
    function: &str,
    time: Value,
    unit: Unit,
) -> TimeResult<ZonedTime> {
    let time = zoned_argument(vm, function, time)?;
    let today = time.wall.date();
    let date = match unit {
        Unit::Day => today,
        Unit::Week => {
            today.checked_sub(Span::new().days(today.weekday().to_monday_zero_offset()))?
        }
        Unit::Month => today.first_of_month(),
        Unit::Year => today.first_of_year(),
    };
    let midnight = date.at(0, 0, 0, 0);
    // The offset from before a change gives the first of two midnights, or the end of a gap.
    let (AmbiguousOffset::Unambiguous { offset }
    | AmbiguousOffset::Gap { before: offset, .. }
    | AmbiguousOffset::Fold { before: offset, .. }) =
        time.zone.to_ambiguous_timestamp(midnight).offset();
    Ok(ZonedTime::at_offset(midnight, offset, time.zone)?)
}

pub(super) fn end_of_day(vm: &mut Vm, time: Value) -> TimeResult<ZonedTime> {
    let time = zoned_argument(vm, "end_of_day", time)?;
    let wall = time.wall.date().at(23, 59, 59, 999_000_000);
    let [_, later] = candidate_offsets(wall, &time.zone);
    Ok(ZonedTime::at_offset(wall, later, time.zone)?)
}

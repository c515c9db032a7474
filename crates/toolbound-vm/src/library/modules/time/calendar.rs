//! Times on a wall clock, which a change to or from summer time can skip or repeat.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Span, ZonedDateTime};

use super::values::{TimeError, TimeResult, integer, zone_name, zone_named, zoned_argument};
use crate::machine::Vm;
use crate::unwind::Result;
use crate::value::Value;

/// The years that the language takes from `at` and `from_iso8601`.
pub(super) const YEARS: RangeInclusive<i64> = 1900..=2099;

/// Year, month, day, hour, minute, second and millisecond.
pub(super) type Fields = [i64; 7];

const FIELD_NAMES: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "ms"];

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Day,
    Week,
    Month,
    Year,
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
}

pub(super) fn wall_time(
    fields: Fields,
    years: RangeInclusive<i64>,
) -> std::result::Result<DateTime, InvalidField> {
    let [year, month, day, hour, minute, second, ms] = fields;
    // A year or month that these casts would change is refused before the day is looked at.
    let days = Date::new(year as i16, month as i8, 1).map_or(31, Date::days_in_month);
    let ranges = [
        years,
        1..=12,
        1..=days.into(),
        0..=23,
        0..=59,
        0..=59,
        0..=999,
    ];
    for ((name, value), range) in FIELD_NAMES.into_iter().zip(fields).zip(ranges) {
        if !range.contains(&value) {
            return Err(InvalidField { name, value, range });
        }
    }
    let date = Date::constant(year as i16, month as i8, day as i8);
    Ok(date.at(
        hour as i8,
        minute as i8,
        second as i8,
        ms as i32 * 1_000_000,
    ))
}

fn option_is(vm: &mut Vm, options: Value, key: &str, choice: &str) -> Result<bool> {
    let Value::Map(options) = options else {
        return Ok(false);
    };
    let key = vm.string(key)?;
    let choice = vm.string(choice)?;
    vm.equal(vm.get(options, key)?.unwrap_or_default(), choice)
}

/// The instant at which clocks in `zone` show `wall`. If not just one, `options` must choose.
pub(super) fn resolve(
    vm: &mut Vm,
    wall: DateTime,
    zone: &TimeZone,
    options: Value,
) -> TimeResult<ZonedDateTime> {
    let candidates = zone.to_ambiguous_zoned_datetime(wall);
    let (key, choices, [category, adjective, cause]) = match candidates.offset() {
        AmbiguousOffset::Unambiguous { .. } => return Ok(candidates.compatible()?),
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
    if option_is(vm, options, key, choices[0])? {
        return Ok(candidates.earlier()?);
    }
    if option_is(vm, options, key, choices[1])? {
        return Ok(candidates.later()?);
    }
    let wall = wall.strftime("%F %T");
    let zone = zone_name(zone);
    Err(TimeError::new(
        category,
        format!("{adjective} time '{wall}' in '{zone}' ({cause})"),
    )
    .with(vm, "zone", zone))
}

pub(super) fn at(
    vm: &mut Vm,
    given: Value,
    zone: Value,
    options: Value,
) -> TimeResult<ZonedDateTime> {
    let mut fields = Fields::default();
    for (position, name) in FIELD_NAMES.into_iter().enumerate() {
        let field = vm.index(given, position.into())?;
        fields[position] = integer(vm, name, field)?;
    }
    let zone = zone_named(vm, &vm.expect_text(zone, "time.at: zone must be a string")?)?;
    let wall = wall_time(fields, YEARS).map_err(|InvalidField { name, value, range }| {
        let (supported, (least, most)) = (
            if name == "year" { "supported " } else { "" },
            range.into_inner(),
        );
        TimeError::new(
            "out_of_range",
            format!("{name} {value} out of {supported}range [{least}, {most}]"),
        )
        .with(vm, "field", name)
    })?;
    resolve(vm, wall, &zone, options)
}

/// The same time of day on another date. A day that the month lacks becomes its last.
pub(super) fn add(
    vm: &mut Vm,
    function: &str,
    time: Value,
    count: Value,
    unit: Unit,
) -> TimeResult<ZonedDateTime> {
    let time = zoned_argument(vm, function, time)?;
    let count = integer(vm, "n", count)?;
    let span = match unit {
        Unit::Day => Span::new().try_days(count),
        Unit::Week => Span::new().try_weeks(count),
        Unit::Month => Span::new().try_months(count),
        Unit::Year => Span::new().try_years(count),
    };
    resolve(
        vm,
        time.datetime().checked_add(span?)?,
        time.time_zone(),
        Value::Nil,
    )
}

pub(super) fn start_of(
    vm: &mut Vm,
    function: &str,
    time: Value,
    unit: Unit,
) -> TimeResult<ZonedDateTime> {
    let time = zoned_argument(vm, function, time)?;
    let date = match unit {
        Unit::Day => time.date(),
        Unit::Week => time
            .date()
            .checked_sub(Span::new().days(time.weekday().to_monday_zero_offset()))?,
        Unit::Month => time.date().first_of_month(),
        Unit::Year => time.date().first_of_year(),
    };
    Ok(date.to_zoned_datetime(time.time_zone().clone())?)
}

pub(super) fn end_of_day(vm: &mut Vm, time: Value) -> TimeResult<ZonedDateTime> {
    let time = zoned_argument(vm, "end_of_day", time)?;
    let wall = time.date().at(23, 59, 59, 999_000_000);
    Ok(time.time_zone().to_ambiguous_zoned_datetime(wall).later()?)
}

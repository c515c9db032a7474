//! `std:time`. Zone rules are built in, so no file is read and every machine agrees.

mod calendar;
mod foreign_tokens;
mod format;
mod parse;
mod reader;
mod tokens;
mod values;
mod zoned;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use self::calendar::Unit;
use self::values::{
    DAY, HOUR, MINUTE, SECOND, TimeResult, datetime, duration, duration_ms, integer, zone_or_utc,
    zoned_argument,
};
use self::zoned::ZonedTime;
use crate::library::definition::StdModule;
use crate::machine::Run::{Four, One, Three, Two, Zero};
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

/// A function whose `TimeResult` is a datetime or an error to return.
macro_rules! dated {
    ($run:ident(|$vm:ident $(, $argument:ident)*| $result:expr)) => {
        $run(|$vm $(, $argument)*| {
            let result = $result;
            datetime($vm, result)
        })
    };
}

pub(super) static MODULE: StdModule = StdModule {
    // A native cannot take this many arguments.
    source: "export fn at(year, month, day, hour, minute, second, ms, zone, options) {
                 return from_fields([year, month, day, hour, minute, second, ms], zone, options)
             }
             fn time_at(year, month, day, hour, minute, second, ms, zone, options) {
                 return at(year, month, day, hour, minute, second, ms, zone, options)
             }",
    globals: &["time_at"],
    ..StdModule::native(
        "time",
        &[
            Native::private(
                "from_fields",
                dated!(Three(|vm, fields, zone, options| calendar::at(
                    vm, fields, zone, options
                ))),
            ),
            primitive!("time", "now", dated!(Zero(|vm| now_in(vm, Value::Nil)))),
            primitive!("time", "now_in", dated!(One(|vm, zone| now_in(vm, zone)))),
            primitive!(
                "time",
                "from_epoch_ms",
                dated!(Two(|vm, ms, zone| from_epoch_ms(vm, ms, zone)))
            )
            .optional(1),
            primitive!(
                "time",
                "from_iso8601",
                dated!(One(|vm, text| parse::iso8601(vm, text)))
            ),
            primitive!(
                "time",
                "from_http_date",
                dated!(One(|vm, text| parse::http_date(vm, text)))
            ),
            primitive!(
                "time",
                "parse",
                dated!(Four(|vm, text, format, zone, options| parse::with_format(
                    vm, text, format, zone, options
                )))
            )
            .optional(2),
            primitive!(
                "time",
                "to_zone",
                dated!(Two(|vm, time, zone| to_zone(vm, "to_zone", time, zone)))
            ),
            primitive!(
                "time",
                "to_utc",
                dated!(One(|vm, time| to_zone(vm, "to_utc", time, Value::Nil)))
            ),
            primitive!(
                "time",
                "to_epoch_ms",
                One(|vm, time| epoch_ms(vm, "to_epoch_ms", time).map(Value::Int))
            ),
            primitive!("time", "to_iso8601", One(format::iso8601)),
            primitive!("time", "to_http_date", One(format::http_date)),
            primitive!("time", "format", Two(format::with_format)),
            primitive!("time", "ms", One(|vm, count| duration_of(vm, count, 1))),
            primitive!(
                "time",
                "seconds",
                One(|vm, count| duration_of(vm, count, SECOND))
            ),
            primitive!(
                "time",
                "minutes",
                One(|vm, count| duration_of(vm, count, MINUTE))
            ),
            primitive!(
                "time",
                "hours",
                One(|vm, count| duration_of(vm, count, HOUR))
            ),
            primitive!("time", "days", One(|vm, count| duration_of(vm, count, DAY))),
            primitive!(
                "time",
                "weeks",
                One(|vm, count| duration_of(vm, count, 7 * DAY))
            ),
            primitive!(
                "time",
                "duration_between",
                Two(|vm, a, b| between(vm, "duration_between", a, b))
            ),
            Native::member("diff", Two(|vm, a, b| between(vm, "diff", a, b))),
            primitive!(
                "time",
                "add",
                dated!(Two(|vm, time, by| shifted(vm, "add", time, by, 1)))
            ),
            primitive!(
                "time",
                "subtract",
                dated!(Two(|vm, time, by| shifted(vm, "subtract", time, by, -1)))
            ),
            primitive!(
                "time",
                "add_days",
                dated!(Two(|vm, time, count| calendar::add(
                    vm,
                    "add_days",
                    time,
                    count,
                    Unit::Day
                )))
            ),
            primitive!(
                "time",
                "add_months",
                dated!(Two(|vm, time, count| calendar::add(
                    vm,
                    "add_months",
                    time,
                    count,
                    Unit::Month
                )))
            ),
            primitive!(
                "time",
                "add_years",
                dated!(Two(|vm, time, count| calendar::add(
                    vm,
                    "add_years",
                    time,
                    count,
                    Unit::Year
                )))
            ),
            primitive!(
                "time",
                "start_of_day",
                dated!(One(|vm, time| calendar::start_of(
                    vm,
                    "start_of_day",
                    time,
                    Unit::Day
                )))
            ),
            primitive!(
                "time",
                "start_of_week",
                dated!(One(|vm, time| calendar::start_of(
                    vm,
                    "start_of_week",
                    time,
                    Unit::Week
                )))
            ),
            primitive!(
                "time",
                "start_of_month",
                dated!(One(|vm, time| calendar::start_of(
                    vm,
                    "start_of_month",
                    time,
                    Unit::Month
                )))
            ),
            primitive!(
                "time",
                "start_of_year",
                dated!(One(|vm, time| calendar::start_of(
                    vm,
                    "start_of_year",
                    time,
                    Unit::Year
                )))
            ),
            primitive!(
                "time",
                "end_of_day",
                dated!(One(|vm, time| calendar::end_of_day(vm, time)))
            ),
        ],
    )
};

fn in_zone(epoch_ms: i64, zone: TimeZone) -> TimeResult<ZonedTime> {
    Ok(ZonedTime::new(epoch_ms, zone)?)
}

fn epoch_ms(vm: &Vm, function: &str, time: Value) -> Result<i64> {
    Ok(zoned_argument(vm, function, time)?.epoch_ms)
}

fn now_in(vm: &Vm, zone: Value) -> TimeResult<ZonedTime> {
    in_zone(Timestamp::now().as_millisecond(), zone_or_utc(vm, zone)?)
}

fn from_epoch_ms(vm: &Vm, ms: Value, zone: Value) -> TimeResult<ZonedTime> {
    in_zone(integer(vm, "ms", ms)?, zone_or_utc(vm, zone)?)
}

fn to_zone(vm: &Vm, function: &str, time: Value, zone: Value) -> TimeResult<ZonedTime> {
    in_zone(epoch_ms(vm, function, time)?, zone_or_utc(vm, zone)?)
}

fn duration_of(vm: &mut Vm, count: Value, unit: i64) -> Result<Value> {
    let total = integer(vm, "n", count)?
        .checked_mul(unit)
        .filter(|total| total.unsigned_abs() < i64::MAX as u64);
    duration(
        vm,
        total.ok_or_else(|| Unwind::error("value", "time: the duration is too long"))?,
    )
}

fn between(vm: &mut Vm, function: &str, start: Value, end: Value) -> Result<Value> {
    let start = epoch_ms(vm, function, start)?;
    duration(vm, epoch_ms(vm, function, end)? - start)
}

fn shifted(vm: &Vm, function: &str, time: Value, by: Value, sign: i64) -> TimeResult<ZonedTime> {
    let time = zoned_argument(vm, function, time)?;
    let by = duration_ms(vm, function, by)?;
    let epoch_ms = time.epoch_ms.saturating_add(by.saturating_mul(sign));
    in_zone(epoch_ms, time.zone)
}

//! Datetimes, durations, zones and time errors, as scripts see them.

use jiff::tz::TimeZone;

use super::zoned::ZonedTime;
use crate::cost;
use crate::heap::Class;
use crate::library::modules::arguments::{for_message, single_quoted, whole};
use crate::machine::Vm;
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) const SECOND: i64 = 1000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
pub(super) const DAY: i64 = 24 * HOUR;

static DATETIME: Class = Class {
    name: "datetime",
    shown_as: None,
    ordered_by: Some("epoch_ms"),
};
static DURATION: Class = Class {
    name: "duration",
    ordered_by: Some("total_ms"),
    ..DATETIME
};

/// A result, or why there is none.
pub(super) type TimeResult<T> = std::result::Result<T, TimeError>;

pub(super) enum TimeError {
    Unwind(Unwind),
    /// A `time_error` to return. `details` are the entries of its payload that are not nil.
    Error {
        message: String,
        hint: Option<String>,
        details: Vec<(&'static str, String)>,
    },
}

impl TimeError {
    pub(super) fn new(category: &str, message: impl Into<String>) -> Self {
        Self::Error {
            message: message.into(),
            hint: None,
            details: vec![("category", category.to_owned())],
        }
    }

    pub(super) fn hint(mut self, text: impl Into<String>) -> Self {
        if let Self::Error { hint, .. } = &mut self {
            *hint = Some(text.into());
        }
        self
    }

    /// Adds an entry to the payload.
    pub(super) fn with(mut self, vm: &Vm, key: &'static str, value: &str) -> Self {
        if let Self::Error { details, .. } = &mut self {
            details.push((key, for_message(vm, value).to_owned()));
        }
        self
    }

    fn into_value(self, vm: &mut Vm) -> Result<Value> {
        let (message, hint, details) = match self {
            Self::Unwind(unwind) => return Err(unwind),
            Self::Error {
                message,
                hint,
                details,
            } => (message, hint, details),
        };
        let mut payload =
            ["category", "input", "format", "zone", "field"].map(|key| (key, Value::Nil));
        for (key, value) in &mut payload {
            if let Some((_, text)) = details.iter().find(|(name, _)| name == key) {
                *value = vm.string(text)?;
            }
        }
        let payload = vm.map_of(&payload)?;
        vm.error_value_with("time_error", &message, payload, hint.as_deref())
    }
}

impl From<Unwind> for TimeError {
    fn from(unwind: Unwind) -> Self {
        Self::Unwind(unwind)
    }
}

impl From<jiff::Error> for TimeError {
    fn from(_: jiff::Error) -> Self {
        Self::new("out_of_range", "the date is out of range")
    }
}

pub(super) fn integer(vm: &Vm, name: &str, value: Value) -> Result<i64> {
    match value.as_whole() {
        Some(int) => Ok(int),
        None => whole(vm, value, &format!("time: {name} must be an integer")),
    }
}

pub(super) fn zone_named(vm: &Vm, name: &str) -> TimeResult<TimeZone> {
    if name == "UTC" {
        return Ok(TimeZone::UTC);
    }
    vm.pay(cost::TIME_ZONE)?;
    // The database would also find a name in the wrong case.
    let zone = TimeZone::get(for_message(vm, name))
        .ok()
        .filter(|zone| zone.iana_name() == Some(name));
    zone.ok_or_else(|| {
        TimeError::new(
            "invalid_zone",
            format!("unknown timezone: {}", single_quoted(vm, name)),
        )
        .with(vm, "zone", name)
    })
}

pub(super) fn zone_or_utc(vm: &Vm, name: Value) -> TimeResult<TimeZone> {
    if name.is_nil() {
        return Ok(TimeZone::UTC);
    }
    zone_named(vm, &vm.expect_text(name, "time: zone must be a string")?)
}

pub(super) fn datetime(vm: &mut Vm, result: TimeResult<ZonedTime>) -> Result<Value> {
    let time = match result {
        Ok(time) => time,
        Err(error) => return error.into_value(vm),
    };
    let is_dst = time.offset_info().dst().is_dst();
    let wall = time.wall;
    let fields = [
        ("epoch_ms", Value::Int(time.epoch_ms)),
        ("zone", vm.string(time.zone_name())?),
        ("year", Value::Int(wall.year().into())),
        ("month", Value::Int(wall.month().into())),
        ("day", Value::Int(wall.day().into())),
        ("hour", Value::Int(wall.hour().into())),
        ("minute", Value::Int(wall.minute().into())),
        ("second", Value::Int(wall.second().into())),
        ("ms", Value::Int(wall.millisecond().into())),
        (
            "weekday",
            Value::Int(wall.weekday().to_monday_zero_offset().into()),
        ),
        ("day_of_year", Value::Int(wall.day_of_year().into())),
        ("is_dst", is_dst.into()),
    ];
    vm.record(Some(&DATETIME), &fields).map(Value::Record)
}

pub(super) fn duration(vm: &mut Vm, total_ms: i64) -> Result<Value> {
    let total = |unit: i64| Value::from(total_ms as f64 / unit as f64);
    let fields = [
        ("total_ms", Value::Int(total_ms)),
        ("total_seconds", total(SECOND)),
        ("total_minutes", total(MINUTE)),
        ("total_hours", total(HOUR)),
        ("total_days", total(DAY)),
    ];
    vm.record(Some(&DURATION), &fields).map(Value::Record)
}

/// A field of an argument that must be of this `class`.
fn field(vm: &Vm, function: &str, value: Value, class: &Class, name: &str) -> Result<Value> {
    match (value, vm.type_name(value)) {
        (Value::Record(record), found) if found == class.name => {
            Ok(vm.field(record, name)?.unwrap_or_default())
        }
        (_, found) => Err(vm.wrong_type(
            &format!("time.{function}: expected {}, got {found}", class.name),
            value,
            None,
        )),
    }
}

/// The instant and the zone of a datetime argument.
pub(super) fn zoned_argument(vm: &Vm, function: &str, time: Value) -> Result<ZonedTime> {
    let epoch_ms = integer(
        vm,
        "epoch_ms",
        field(vm, function, time, &DATETIME, "epoch_ms")?,
    )?;
    match zone_or_utc(vm, field(vm, function, time, &DATETIME, "zone")?) {
        Err(TimeError::Unwind(unwind)) => Err(unwind),
        Ok(zone) if let Ok(time) = ZonedTime::new(epoch_ms, zone.clone()) => Ok(time),
        _ => Err(Unwind::error(
            "value",
            format!(
                "time.{function}: the datetime's `epoch_ms` or `zone` was set to an invalid value"
            ),
        )),
    }
}

pub(super) fn duration_ms(vm: &Vm, function: &str, duration: Value) -> Result<i64> {
    integer(
        vm,
        "total_ms",
        field(vm, function, duration, &DURATION, "total_ms")?,
    )
}

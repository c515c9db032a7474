//! The values that limits take.

use std::fmt;
use std::time::{Duration, Instant};

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};

use crate::LimitError;
use crate::keys::Spec;
use crate::units::{self, format_duration, format_size};

/// How "unlimited" is stored. It is above every ceiling, so the lower of two limits is their `min`.
pub(crate) const UNLIMITED: u64 = u64::MAX;

/// A limit that an operator may lift. Any limited budget is less than an unlimited one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Budget<T> {
    /// At most this much.
    Limited(T),
    /// No bound.
    Unlimited,
}

impl<T> Budget<T> {
    /// The bound, if there is one.
    pub fn limit(self) -> Option<T> {
        match self {
            Self::Limited(limit) => Some(limit),
            Self::Unlimited => None,
        }
    }

    /// Converts the bound, if there is one.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Budget<U> {
        match self {
            Self::Limited(limit) => Budget::Limited(convert(limit)),
            Self::Unlimited => Budget::Unlimited,
        }
    }
}

impl Budget<Duration> {
    /// When this much time runs out, counted from `start`.
    pub fn deadline_from(self, start: Instant) -> Option<Instant> {
        start.checked_add(self.limit()?)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(unreachable_pub)]
pub enum Unit {
    Count,
    Bytes,
    Milliseconds,
}

/// The value of a limit: a number, a [`Duration`], or text such as `"30s"`, `"64MiB"` or `"unlimited"`.
///
/// Counts and sizes serialize as numbers, the rest as text. Either form is accepted back.
#[derive(Debug, Clone, PartialEq)]
pub struct Value(Form);

#[derive(Debug, Clone, PartialEq)]
enum Form {
    Number(u64),
    Size(u64),
    Time(Duration),
    Text(String),
}

impl Value {
    pub(crate) fn from_raw(unit: Unit, raw: u64) -> Self {
        Self(match unit {
            _ if raw == UNLIMITED => Form::Text("unlimited".to_owned()),
            Unit::Count => Form::Number(raw),
            Unit::Bytes => Form::Size(raw),
            Unit::Milliseconds => Form::Time(Duration::from_millis(raw)),
        })
    }

    /// The number to store for the limit that `spec` describes.
    pub(crate) fn to_raw(&self, spec: &Spec) -> Result<u64, LimitError> {
        let refuse = |remedy: String| LimitError::of_value(spec.name, &self.to_string(), remedy);
        let shown = |raw| Self::from_raw(spec.unit, raw);
        let raw = match (&self.0, spec.unit) {
            (Form::Text(text), _) if text.trim().eq_ignore_ascii_case("unlimited") => {
                if spec.may_be_unlimited {
                    return Ok(UNLIMITED);
                }
                Err("it always has a bound; give a large value instead".to_owned())
            }
            (Form::Number(0), _) => Ok(0),
            (Form::Time(time), Unit::Milliseconds) => Ok(units::milliseconds(*time)),
            (_, Unit::Milliseconds) => {
                units::parse_duration(&self.to_string()).map(units::milliseconds)
            }
            (_, Unit::Bytes) => units::parse_size(&self.to_string()),
            (_, Unit::Count) => units::parse_count(&self.to_string()),
        }
        .map_err(refuse)?;
        if raw == 0 && spec.may_be_unlimited {
            let least = shown(spec.least);
            Err(refuse(format!(
                "give {least} or more, or \"unlimited\" to lift it"
            )))
        } else if spec.least == spec.most && raw != spec.least {
            Err(refuse(format!(
                "it is fixed, so give {} or leave it out",
                shown(spec.least)
            )))
        } else if raw < spec.least {
            Err(refuse(format!("give {} or more", shown(spec.least))))
        } else if raw > spec.most {
            Err(refuse(format!("give {} or less", shown(spec.most))))
        } else {
            Ok(raw)
        }
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self(Form::Number(number))
    }
}

impl From<Duration> for Value {
    fn from(time: Duration) -> Self {
        Self(Form::Time(time))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self(Form::Text(text.to_owned()))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Number(number) => f.pad(&number.to_string()),
            Form::Size(bytes) => f.pad(&format_size(*bytes)),
            Form::Time(time) => f.pad(&format_duration(*time)),
            Form::Text(text) => f.pad(text),
        }
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Form::Number(number) | Form::Size(number) => serializer.serialize_u64(number),
            Form::Time(_) | Form::Text(_) => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

impl Visitor<'_> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, or text such as \"30s\" or \"64MiB\"")
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    // Negative and fractional numbers go on as text, so that the refusal can name their key.
    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Value, E> {
        match u64::try_from(number) {
            Ok(number) => self.visit_u64(number),
            Err(_) => self.visit_str(&number.to_string()),
        }
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }
}

//! A caller's values, and which of them each type accepts.

use limits_core::internal::quote;

use crate::param::ParamType;
use crate::problem::Problem;

/// Beyond this, neighbouring whole numbers share one `f64`, so the caller's number may be lost.
const EXACT_FLOATS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// What a caller gave for one parameter.
///
/// Text is read as the parameter's type, so a command line can pass everything as text.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// The same as leaving the parameter out.
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A number that counts as an int when it is whole.
    Float(f64),
    /// Text. For a list parameter it is a list of one.
    Text(&'a str),
    /// Several values.
    List(Vec<Value<'a>>),
    /// Something that no parameter takes, such as a map.
    Other,
}

impl Value<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Null | Self::Text("") => true,
            Self::List(items) => items.is_empty(),
            _ => false,
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Null => "null".into(),
            Self::Bool(on) => format!("the bool {on}"),
            Self::Int(number) => number.to_string(),
            Self::Float(number) => format!("the number {number:?}"),
            Self::Text("") => "empty".into(),
            Self::Text(text) => quote(text),
            Self::List(_) => "a list".into(),
            Self::Other => "a value of this kind".into(),
        }
    }

    fn whole_number(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number),
            Self::Float(number) if number.fract() == 0.0 && number.abs() < EXACT_FLOATS => {
                Some(number as i64)
            }
            Self::Text(text) => {
                let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
                if fraction.is_empty() || fraction.bytes().any(|digit| digit != b'0') {
                    return None;
                }
                whole.parse().ok()
            }
            _ => None,
        }
    }
}

/// A value that its type has accepted.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scalar<'a> {
    Text(&'a str),
    Int(i64),
    Bool(bool),
}

impl ParamType<'_> {
    /// Checks `value` by itself. A problem's cause is worded to follow the parameter's name.
    pub(crate) fn accept<'v>(&self, value: &Value<'v>) -> Result<Scalar<'v>, Problem> {
        let accepted = match (self, value) {
            (_, Value::Text(text)) if text.contains('\0') => {
                return Err(Problem::new(
                    "holds a NUL character",
                    "remove it; no argument can carry one",
                ));
            }
            (Self::Int { min, max }, _) => {
                let range = min.unwrap_or(i64::MIN)..=max.unwrap_or(i64::MAX);
                match value.whole_number() {
                    Some(number) if range.contains(&number) => Some(Scalar::Int(number)),
                    _ => None,
                }
            }
            (Self::Flag(_), Value::Bool(on)) => Some(Scalar::Bool(*on)),
            (Self::Flag(_), Value::Text(text)) => text.parse().ok().map(Scalar::Bool),
            (_, Value::Text(text)) if self.takes_text(text) => Some(Scalar::Text(text)),
            // Models send `5` for "5". A float is not taken as text, since it has several spellings.
            (_, Value::Int(number)) if self.takes_text(&number.to_string()) => {
                Some(Scalar::Int(*number))
            }
            _ => None,
        };
        accepted.ok_or_else(|| {
            Problem::new(
                format!("cannot be {}", value.describe()),
                format!("give {}", self.wants()),
            )
        })
    }

    fn takes_text(&self, text: &str) -> bool {
        let starts_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        match self {
            Self::Text | Self::Any => true,
            Self::Path => !text.is_empty(),
            Self::Word => {
                text.starts_with(starts_word)
                    && text.chars().all(|c| starts_word(c) || ".:/-".contains(c))
                    && !text.contains("..")
            }
            Self::Enum(words) => words.contains(&text),
            Self::Int { .. } | Self::Flag(_) => false,
        }
    }

    /// What to give, as the object of a sentence.
    pub(crate) fn wants(&self) -> String {
        match self {
            Self::Text | Self::Any => "text".into(),
            Self::Word => {
                "an ASCII letter, digit or `_`, then those or `. : / -`, with no `..`".into()
            }
            Self::Int { min, max } => match (min, max) {
                (Some(min), Some(max)) => format!("a whole number from {min} to {max}"),
                (Some(min), None) => format!("a whole number, {min} or more"),
                (None, Some(max)) => format!("a whole number, {max} or less"),
                (None, None) => "a whole number".into(),
            },
            Self::Enum(words) => format!("one of `{}`", words.join("`, `")),
            Self::Path => "a path inside the workspace".into(),
            Self::Flag(_) => "true or false".into(),
        }
    }
}

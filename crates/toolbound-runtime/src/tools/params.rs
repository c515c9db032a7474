//! Reading the arguments of a built-in tool.

use limits_core::internal::{nearest, quote};
use serde_json::Value;

use crate::model::{Call, Refusal};

/// The arguments of a call, all of whose names are known to its tool.
pub(super) struct Params<'a> {
    call: &'a Call,
}

impl<'a> Params<'a> {
    /// Refuses any argument whose name is not one of `known`.
    pub(super) fn of(call: &'a Call, known: &[&str]) -> Result<Self, Refusal> {
        let mut names = call.arguments.keys();
        let Some(unknown) = names.find(|name| !known.contains(&name.as_str())) else {
            return Ok(Self { call });
        };
        let remedy = match nearest(unknown, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("it takes `{}`", known.join("`, `")),
        };
        Err(Refusal::invalid_arguments(format!(
            "`{}` has no parameter {}; {remedy}",
            call.name,
            quote(unknown)
        )))
    }

    pub(super) fn value(&self, name: &str) -> Option<&'a Value> {
        self.call
            .arguments
            .get(name)
            .filter(|value| !value.is_null())
    }

    pub(super) fn optional_text(&self, name: &str) -> Result<Option<&'a str>, Refusal> {
        match self.value(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(Refusal::invalid_arguments(format!(
                "`{name}` must be text; put it in quotes"
            ))),
        }
    }

    pub(super) fn text(&self, name: &str) -> Result<&'a str, Refusal> {
        self.optional_text(name)?.ok_or_else(|| {
            let tool = &self.call.name;
            Refusal::invalid_arguments(format!("`{tool}` needs `{name}`; add it as text"))
        })
    }

    /// A whole number of at least `least`. As in a row, `"5"` and `5.0` count as 5.
    pub(super) fn count(&self, name: &str, least: u64) -> Result<Option<u64>, Refusal> {
        let number = match self.value(name) {
            None => return Ok(None),
            Some(Value::String(text)) => text.parse().ok(),
            Some(other) => other.as_f64(),
        };
        match number {
            Some(number) if number.fract() == 0.0 && number >= least as f64 => {
                Ok(Some(number as u64))
            }
            _ => Err(Refusal::invalid_arguments(format!(
                "`{name}` must be a whole number, {least} or more"
            ))),
        }
    }
}

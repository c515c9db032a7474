//! Reading the arguments of a built-in tool.

use std::cell::LazyCell;

use limits_core::internal::{likely_parameter, quote};
use serde_json::Value;

use super::Context;
use crate::model::{Call, Refusal};
use crate::support::json::is_blank;

/// The arguments of a call, all of whose names are known to its tool.
pub(super) struct Params<'a> {
    call: &'a Call,
}

impl<'a> Params<'a> {
    /// Refuses any argument whose name is neither one of `known` nor in `ignore_arguments`.
    pub(super) fn of(context: &Context<'a>, known: &[&str]) -> Result<Self, Refusal> {
        let call = context.call;
        let config = LazyCell::new(|| context.services.policy.settings.latest_sound());
        let is_unknown = |name: &&String| {
            !known.contains(&name.as_str()) && !config.ignore_arguments.contains(name)
        };
        let Some(unknown) = call.arguments.keys().find(is_unknown) else {
            return Ok(Self { call });
        };
        let remedy = match likely_parameter(unknown, known) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("it takes `{}`", known.join("`, `")),
        };
        Err(Refusal::invalid_arguments(format!(
            "`{}` has no parameter {}; {remedy}",
            call.name,
            quote(unknown)
        )))
    }

    fn value(&self, name: &str) -> Option<&'a Value> {
        self.call
            .arguments
            .get(name)
            .filter(|value| !value.is_null())
    }

    /// A value that is not text by nature, for which a blank means "not given".
    pub(super) fn non_text(&self, name: &str) -> Option<&'a Value> {
        self.value(name).filter(|value| !is_blank(value))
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

    /// True or false, which may come as text. It is false if it is not given.
    pub(super) fn flag(&self, name: &str) -> Result<bool, Refusal> {
        match self.non_text(name) {
            None => Ok(false),
            Some(Value::Bool(on)) => Ok(*on),
            Some(Value::String(text)) if text.eq_ignore_ascii_case("true") => Ok(true),
            Some(Value::String(text)) if text.eq_ignore_ascii_case("false") => Ok(false),
            Some(_) => Err(Refusal::invalid_arguments(format!(
                "`{name}` must be true or false"
            ))),
        }
    }

    /// A whole number of at least `least`. As in a row, `"5"` and `5.0` count as 5.
    pub(super) fn count(&self, name: &str, least: u64) -> Result<Option<u64>, Refusal> {
        let number = match self.non_text(name) {
            None => return Ok(None),
            Some(Value::String(text)) => text.trim().parse().ok(),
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

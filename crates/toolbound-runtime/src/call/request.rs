//! What a caller asks for.

use std::path::PathBuf;
use std::sync::Arc;

use limits_core::internal::{nearest, quote, shared_key};
use limits_core::{Cancel, Limits, Overrides, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::error::{Cause, Refusal};
use crate::pool::{Holder, Holders};
use crate::tokens::Grant;

pub(crate) const RUN_SCRIPT: &str = "run_script";
pub(crate) const READ_OUTPUT: &str = "read_output";
pub(crate) const JOB_STATUS: &str = "job_status";
pub(crate) const JOB_CANCEL: &str = "job_cancel";

pub(crate) fn is_built_in(name: &str) -> bool {
    matches!(name, RUN_SCRIPT | READ_OUTPUT | JOB_STATUS | JOB_CANCEL)
}

/// A call's named values, as MCP sends them.
pub type Arguments = Map<String, Value>;

/// A tool call or a script, for [`Runtime::call`](crate::Runtime::call).
#[derive(Debug, Clone)]
#[must_use]
pub struct Call {
    pub(crate) name: String,
    pub(crate) arguments: Arguments,
    pub(crate) script_file: Option<ScriptFile>,
    pub(crate) full_capture: bool,
    pub(crate) cancel: Cancel,
    pub(crate) caller: Caller,
    /// Set by the operator or the embedding program, so these may raise a limit.
    pub(crate) trusted: (Overrides, Source),
    /// From `_limits`, so these may not.
    pub(crate) asked: Overrides,
    pub(crate) is_async: bool,
    /// A flaw found while the call was put together, reported when it is made.
    pub(crate) flaw: Option<Refusal>,
}

/// A script that comes as the bytes of a file, which may be in any encoding.
#[derive(Debug, Clone)]
pub(crate) enum ScriptFile {
    At(PathBuf),
    /// From a pipe, which has no folder to import from.
    Piped(Vec<u8>),
}

impl Call {
    /// A call of the tool that the allowlist has under `name`.
    pub fn tool(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            arguments: Arguments::new(),
            script_file: None,
            full_capture: false,
            cancel: Cancel::new(),
            caller: Caller::local(),
            trusted: (Overrides::new(), Source::Library),
            asked: Overrides::new(),
            is_async: false,
            flaw: None,
        }
    }

    /// A run of a script. It can import only `std:` modules.
    pub fn script(source: impl Into<String>) -> Self {
        let mut call = Self::tool(RUN_SCRIPT);
        call.arguments
            .insert("source".to_owned(), source.into().into());
        call
    }

    /// A run of the script in a file. It can also import files in or below that file's folder.
    pub fn script_file(path: impl Into<PathBuf>) -> Self {
        Self {
            script_file: Some(ScriptFile::At(path.into())),
            ..Self::tool(RUN_SCRIPT)
        }
    }

    /// Gives a value to a placeholder, to `stdin`, or to `args` (a list of strings).
    pub fn arg(mut self, name: &str, value: impl Serialize) -> Self {
        let taken = serde_json::to_value(value)
            .map_err(|error| {
                invalid(format!(
                    "{} cannot be passed to a tool: {error}",
                    quote(name)
                ))
            })
            .and_then(|value| self.take(name.to_owned(), value));
        self.flaw = self.flaw.or(taken.err());
        self
    }

    /// Returns a tool's two streams apart and byte for byte, in place of one windowed text.
    pub fn full_capture(mut self) -> Self {
        self.full_capture = true;
        self
    }

    /// Changes limits for this call. These win over `toolbound.toml` and the tool's row.
    ///
    /// A limit that all calls share, such as a pool's size, gets the call refused.
    pub fn limits(mut self, overrides: Overrides) -> Self {
        self.flaw = self.flaw.or(shared_key(&overrides).map(|key| {
            Cause::InvalidLimits.because(format!(
                "`{key}` is shared by all calls; set it with `Builder::limits`"
            ))
        }));
        self.trusted.0 = overrides;
        self
    }

    /// Lets another thread stop the call.
    pub fn cancel_with(mut self, cancel: &Cancel) -> Self {
        self.cancel = cancel.clone();
        self
    }

    /// A call as a remote caller or a script words it.
    pub(crate) fn untrusted(caller: Caller, name: String, arguments: Arguments) -> Self {
        let mut call = Self {
            caller,
            ..Self::tool(name)
        };
        call.flaw = arguments
            .into_iter()
            .try_for_each(|(name, value)| call.take(name, value))
            .err();
        call
    }

    /// `base` with what this call changes. Every path asks this first, so it also reports a flaw.
    pub(crate) fn limits_over(&self, base: Limits) -> Result<Limits, Refusal> {
        self.flaw.clone().map_or(Ok(()), Err)?;
        base.with(&self.trusted.0, self.trusted.1)
            .lowered(&self.asked)
            .map_err(invalid_limits)
    }

    /// Refuses any parameter of a built-in tool that is not one of `known`.
    pub(crate) fn expect_only(&self, known: &[&str]) -> Result<(), Refusal> {
        let Some(unknown) = self
            .arguments
            .keys()
            .find(|name| !known.contains(&name.as_str()))
        else {
            return Ok(());
        };
        let remedy = match nearest(unknown, known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("it takes `{}`", known.join("`, `")),
        };
        Err(invalid(format!(
            "`{}` has no parameter {}; {remedy}",
            self.name,
            quote(unknown)
        )))
    }

    pub(crate) fn value(&self, name: &str) -> Option<&Value> {
        self.arguments.get(name).filter(|value| !value.is_null())
    }

    pub(crate) fn optional_text(&self, name: &str) -> Result<Option<&str>, Refusal> {
        let not_text = || invalid(format!("`{name}` must be text; put it in quotes"));
        self.value(name)
            .map(|value| value.as_str().ok_or_else(not_text))
            .transpose()
    }

    pub(crate) fn text(&self, name: &str) -> Result<&str, Refusal> {
        let missing = || invalid(format!("`{}` needs `{name}`; add it as text", self.name));
        self.optional_text(name)?.ok_or_else(missing)
    }

    /// A whole number of at least `least`. As in a row, `"5"` and `5.0` count as 5.
    pub(crate) fn count(&self, name: &str, least: u64) -> Result<Option<u64>, Refusal> {
        let parse = |value: &Value| {
            let number = value.as_f64().or_else(|| value.as_str()?.parse().ok());
            let number = number.filter(|&number| number.fract() == 0.0 && number >= least as f64);
            number
                .ok_or_else(|| invalid(format!("`{name}` must be a whole number, {least} or more")))
        };
        Ok(self
            .value(name)
            .map(parse)
            .transpose()?
            .map(|number| number as u64))
    }

    fn take(&mut self, name: String, value: Value) -> Result<(), Refusal> {
        match name.as_str() {
            "_async" => self.is_async = switch(&value)?,
            "_limits" => self.asked = asked_limits(value)?,
            _ => drop(self.arguments.insert(name, value)),
        }
        Ok(())
    }
}

fn switch(value: &Value) -> Result<bool, Refusal> {
    match value.to_string().trim_matches('"') {
        "true" | "1" | "1.0" => Ok(true),
        "false" | "0" | "0.0" | "null" => Ok(false),
        _ => Err(invalid("`_async` must be true or false")),
    }
}

fn asked_limits(table: Value) -> Result<Overrides, Refusal> {
    let table = match table {
        Value::Null => Map::new(),
        Value::Object(table) => table,
        _ => {
            return Err(invalid_limits(
                "it must be an object, such as {\"timeout\": \"5s\"}",
            ));
        }
    };
    table
        .into_iter()
        .try_fold(Overrides::new(), |overrides, (key, value)| {
            let value = limits_core::Value::deserialize(value)
                .map_err(|_| invalid_limits(format!("{} must be a number or text", quote(&key))))?;
            if key == "timeout" {
                overrides.timeout(value)
            } else {
                overrides.set(&key, value)
            }
            .map_err(invalid_limits)
        })
}

pub(crate) fn invalid(message: impl std::fmt::Display) -> Refusal {
    Cause::InvalidArguments.because(message)
}

fn invalid_limits(cause: impl std::fmt::Display) -> Refusal {
    Cause::InvalidLimits.because(format!("`_limits`: {cause}"))
}

/// Who is calling: the holder of a token, or someone whom the operator trusts without one.
#[derive(Debug, Clone)]
pub struct Caller(Option<Arc<Grant>>);

impl Caller {
    /// The library, the command, a client on stdio, or one on a server without tokens.
    pub fn local() -> Self {
        Self(None)
    }

    pub(crate) fn holding(grant: Arc<Grant>) -> Self {
        Self(Some(grant))
    }

    pub(crate) fn grant(&self) -> Option<&Grant> {
        self.0.as_deref()
    }

    /// The token's id, or `local`. It owns the caller's jobs and stored output.
    pub fn name(&self) -> &str {
        self.grant().map_or("local", Grant::id)
    }

    /// Whether the token, if any, reaches `tool`. Ownership guards jobs and stored output.
    pub(crate) fn may_call(&self, tool: &str) -> bool {
        matches!(tool, JOB_STATUS | JOB_CANCEL | READ_OUTPUT)
            || self.grant().is_none_or(|grant| grant.covers(tool))
    }

    pub(crate) fn holders(&self) -> Holders {
        self.grant()
            .map(|grant| Holder::Token(grant.id().into()))
            .into_iter()
            .collect()
    }
}

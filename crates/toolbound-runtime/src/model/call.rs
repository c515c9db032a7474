//! What a caller asks for.

use std::path::PathBuf;
use std::sync::Arc;

use limits_core::internal::{quote, shared_key};
use limits_core::{Cancel, Limits, Overrides, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Caller, Cause, Refusal};
use crate::support::json::{is_blank, parse_embedded};

/// The name of the tool that [`Call::script`] calls.
pub(crate) const RUN_SCRIPT: &str = "run_script";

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
    /// Limits from the operator or the embedding program, who may raise one.
    pub(crate) trusted_limits: Overrides,
    pub(crate) trusted_source: Source,
    /// Limits from `_limits`, which may only lower one.
    pub(crate) asked_limits: Overrides,
    pub(crate) asked_limits_as_given: Value,
    pub(crate) is_async: bool,
    /// Whether another replica has passed the call on. That one records it.
    pub(crate) is_forwarded: bool,
    /// Lets `token revoke --now` reach the call for as long as it exists.
    pub(crate) token_cancel: Option<Arc<Cancel>>,
    /// The first fault found while the call was put together. It is reported when the call is made.
    pub(crate) fault: Option<Refusal>,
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
            trusted_limits: Overrides::new(),
            trusted_source: Source::Library,
            asked_limits: Overrides::new(),
            asked_limits_as_given: Value::Null,
            is_async: false,
            is_forwarded: false,
            token_cancel: None,
            fault: None,
        }
    }

    /// A run of a script, in the policy's `script_language` unless the [`arg`](Self::arg) `language`
    /// is `nodus` or `javascript`. In Nodus it can import only `std:` modules.
    pub fn script(source: impl Into<String>) -> Self {
        let mut call = Self::tool(RUN_SCRIPT);
        call.arguments
            .insert("source".to_owned(), source.into().into());
        call
    }

    /// A run of the script in a file, whose extension `.nd` or `.js` gives its language. In Nodus it
    /// can also import files in or below that file's folder.
    pub fn script_file(path: impl Into<PathBuf>) -> Self {
        Self {
            script_file: Some(ScriptFile::At(path.into())),
            ..Self::tool(RUN_SCRIPT)
        }
    }

    /// Gives a value to a placeholder, to `stdin`, or to `args` (a list of strings).
    pub fn arg(mut self, name: &str, value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(value) => self.add_argument(name.to_owned(), value),
            Err(error) => self.add_fault(Refusal::invalid_arguments(format!(
                "{} cannot be passed to a tool: {error}",
                quote(name)
            ))),
        }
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
        if let Some(key) = shared_key(&overrides) {
            self.add_fault(Cause::InvalidLimits.because(format!(
                "`{key}` is shared by all calls; set it with `Builder::limits`"
            )));
        }
        self.trusted_limits = overrides;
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
        for (name, value) in arguments {
            call.add_argument(name, value);
        }
        call
    }

    /// `base` with what this call changes, or the fault that was found as it was put together.
    pub(crate) fn limits_over(&self, base: Limits) -> Result<Limits, Refusal> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        base.with(&self.trusted_limits, self.trusted_source)
            .lowered(&self.asked_limits)
            .map_err(invalid_limits)
    }

    pub(crate) fn add_fault(&mut self, fault: Refusal) {
        self.fault.get_or_insert(fault);
    }

    fn add_argument(&mut self, name: String, value: Value) {
        match name.as_str() {
            "_async" => match parse_async(&value) {
                Ok(is_async) => self.is_async = is_async,
                Err(fault) => self.add_fault(fault),
            },
            "_limits" => match parse_limits(value.clone()) {
                Ok(limits) => (self.asked_limits, self.asked_limits_as_given) = (limits, value),
                Err(fault) => self.add_fault(fault),
            },
            _ => {
                self.arguments.insert(name, value);
            }
        }
    }
}

fn parse_async(value: &Value) -> Result<bool, Refusal> {
    if is_blank(value) {
        return Ok(false);
    }
    match value.to_string().trim_matches('"') {
        "true" | "True" | "1" | "1.0" => Ok(true),
        "false" | "False" | "0" | "0.0" => Ok(false),
        _ => Err(Refusal::invalid_arguments("`_async` must be true or false")),
    }
}

fn parse_limits(table: Value) -> Result<Overrides, Refusal> {
    let table = match table {
        blank if is_blank(&blank) => Some(Map::new().into()),
        Value::String(text) => parse_embedded(&text),
        other => Some(other),
    };
    let table = match table {
        Some(Value::Object(table)) => table,
        _ => {
            return Err(invalid_limits(
                "it must be an object, such as {\"timeout\": \"5s\"}",
            ));
        }
    };
    let mut overrides = Overrides::new();
    for (key, value) in table {
        if is_blank(&value) {
            continue;
        }
        let value = limits_core::Value::deserialize(value)
            .map_err(|_| invalid_limits(format!("{} must be a number or text", quote(&key))))?;
        let changed = if key == "timeout" {
            overrides.timeout(value)
        } else {
            overrides.set(&key, value)
        };
        overrides = changed.map_err(invalid_limits)?;
    }
    Ok(overrides)
}

fn invalid_limits(cause: impl std::fmt::Display) -> Refusal {
    Cause::InvalidLimits.because(format!("`_limits`: {cause}"))
}

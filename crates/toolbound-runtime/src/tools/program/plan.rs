//! From a call and its row to the command that would run.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use serde_json::Value as Json;
use toolbound_allowlist::{Invocation, Row, Value};
use toolbound_exec::{Capture, Command};

use crate::model::Refusal;
use crate::policy::{LoadedAllowlist, Pin, sandbox_for};
use crate::tools::Context;

/// A call that has passed every check but that of its program's digest, which can be slow.
pub(crate) struct Plan {
    /// It lacks only the input, which may be large and so stays in the call until it is run.
    pub(super) command: Command<'static>,
    pub(super) has_input: bool,
    pub(super) pin: Option<Pin>,
    pub(super) line: usize,
    pub(super) ok_codes: Vec<i32>,
    pub(super) notes: Vec<String>,
}

/// Turns the call's values into argv, and notes that in the call's audit entry.
pub(super) fn bind<'a>(
    row: &Row<'_>,
    context: &mut Context<'a>,
) -> Result<Invocation<'a>, Refusal> {
    let mut values = Vec::new();
    for (name, json) in &context.call.arguments {
        values.push((name.as_str(), value_of(json)));
    }
    let invocation = row.bind(&values, &context.services.policy.workspace, &context.limits)?;
    let secrets = Secrets::of(row);
    let argv = invocation
        .argv()
        .iter()
        .map(|argument| secrets.mask(argument));
    context.entry.set_argv(argv, &context.limits);
    Ok(invocation)
}

impl Plan {
    pub(super) fn new(
        allowlist: &Arc<LoadedAllowlist>,
        row: &Row<'_>,
        invocation: &Invocation<'_>,
        context: &Context<'_>,
    ) -> Result<Self, Refusal> {
        let capture = if context.call.full_capture {
            Capture::Full
        } else {
            Capture::Window
        };
        let mut command = Command::new(row.program(), &context.limits)
            .args(invocation.argv().iter().skip(1))
            .cwd(invocation.cwd())
            .capture(capture);
        for &(name, value) in row.env() {
            command = match value {
                Some(value) => command.env(name, value),
                None => command.pass_env(name),
            };
        }
        for name in row.secrets() {
            command = command.secret(name);
        }
        if let Some(bytes) = row.memory() {
            command = command.memory(bytes);
        }
        if let Some(sandbox) = sandbox_for(&context.services.policy, allowlist, row)? {
            command = command.sandbox(sandbox);
        }
        Ok(Self {
            command,
            has_input: !invocation.stdin().is_empty(),
            pin: Pin::of(allowlist, row),
            line: row.line(),
            ok_codes: row.ok_codes().to_vec(),
            notes: invocation.notes().to_vec(),
        })
    }
}

/// The values of a row's `secret=` variables.
pub(super) struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    pub(super) fn of(row: &Row<'_>) -> Self {
        let values = row.secrets().iter().filter_map(env::var_os);
        Self(values.map(OsStringExt::into_vec).collect())
    }

    /// `text` as it may be shown or logged.
    pub(super) fn mask(&self, text: &OsStr) -> String {
        toolbound_exec::internal::mask(&text.to_string_lossy(), &self.0)
    }
}

fn value_of(json: &Json) -> Value<'_> {
    match json {
        Json::Array(items) => Value::List(items.iter().map(scalar_of).collect()),
        scalar => scalar_of(scalar),
    }
}

fn scalar_of(json: &Json) -> Value<'_> {
    match json {
        Json::Null => Value::Null,
        Json::Bool(on) => Value::Bool(*on),
        Json::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(int), _) => Value::Int(int),
            (None, Some(float)) => Value::Float(float),
            (None, None) => Value::Other,
        },
        Json::String(text) => Value::Text(text),
        Json::Array(_) | Json::Object(_) => Value::Other,
    }
}

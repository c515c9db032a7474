//! From a call and its row to the command that would run.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use limits_core::internal::format_size;
use limits_core::{Lane, Limits};
use serde::Serialize;
use serde_json::Value as Json;
use toolbound_allowlist::{Network, Row, Value};
use toolbound_exec::{Capture, Command};

use super::{Call, limits_of};
use crate::audit::Entry;
use crate::engine::Engine;
use crate::error::Refusal;
use crate::policy::Rules;

const MASK: &str = "[REDACTED]";

/// A call that has passed every check but that of its program's digest.
pub(super) struct Plan<'a> {
    pub(super) row: Row<'a>,
    pub(super) limits: Limits,
    pub(super) command: Command<'a>,
    pub(super) invocation: toolbound_allowlist::Invocation<'a>,
}

/// Exactly what a call would run. Secrets are masked.
#[derive(Debug, Serialize)]
pub struct DryRun {
    /// The program, then its arguments.
    pub argv: Vec<String>,
    /// The working folder.
    pub cwd: String,
    /// The size of its input.
    pub stdin_bytes: usize,
    /// Every variable.
    pub env: BTreeMap<String, String>,
    /// The limits that bear on it.
    pub limits: BTreeMap<&'static str, String>,
    /// What it could reach, if it is confined.
    pub sandbox: Option<Confinement>,
    /// What the result would remark.
    pub notes: Vec<String>,
}

/// What a sandbox allows besides the system's folders and a private temporary one.
#[derive(Debug, Serialize)]
pub struct Confinement {
    /// Folders that can be read.
    pub read: Vec<String>,
    /// Folders that can be changed.
    pub write: Vec<String>,
    /// `off`, `on`, or TCP ports.
    pub net: String,
}

impl Engine {
    /// Checks `call` against its row, and notes its argv in `entry`.
    pub(super) fn plan<'a>(
        &self,
        rules: &'a Rules,
        call: &'a Call,
        base: Limits,
        entry: &mut Entry,
    ) -> Result<Plan<'a>, Refusal> {
        let row = rules.row(&call.name, &call.caller)?;
        let limits = call.limits_over(limits_of(&row, base))?;
        let values: Vec<_> = call
            .arguments
            .iter()
            .map(|(name, json)| (name.as_str(), value_of(json)))
            .collect();
        let invocation = row.bind(&values, &self.policy.workspace, &limits)?;
        entry.set_argv(
            invocation
                .argv()
                .iter()
                .map(|argument| masked(&row, argument)),
            &limits,
        );
        let sandbox = self
            .sandbox_for(rules, &row)
            .map_err(|fault| fault.refusal(&row))?;

        let command = Command::new(row.program(), &limits)
            .args(invocation.argv().iter().skip(1))
            .cwd(invocation.cwd())
            .stdin(invocation.stdin().as_bytes())
            .capture(if call.full_capture {
                Capture::Full
            } else {
                Capture::Window
            });
        let command = row
            .env()
            .iter()
            .fold(command, |command, &(name, value)| match value {
                Some(value) => command.env(name, value),
                None => command.pass_env(name),
            });
        let command = row.secrets().iter().fold(command, Command::secret);
        let command = row.memory().into_iter().fold(command, Command::memory);
        let command = sandbox.into_iter().fold(command, Command::sandbox);
        Ok(Plan {
            row,
            limits,
            command,
            invocation,
        })
    }

    pub(crate) fn dry_run(&self, call: &Call) -> Result<DryRun, Refusal> {
        let (rules, workspace) = (self.policy.rules(&self.limits)?, &self.policy.workspace);
        let mut unrecorded = Entry::new(call.caller.name(), &call.name, Lane::Direct);
        let Plan {
            row,
            limits,
            command,
            invocation,
        } = self.plan(&rules, call, self.limits.clone(), &mut unrecorded)?;
        rules.verify(&row, &limits, || false)?;

        let shown = |folders: Vec<PathBuf>| {
            folders
                .iter()
                .map(|folder| folder.display().to_string())
                .collect()
        };
        let confinement = Confinement {
            read: shown(
                [
                    vec![workspace.root().to_owned()],
                    row.read_folders(workspace)?,
                ]
                .concat(),
            ),
            write: shown(row.write_folders(workspace)?),
            net: match row.network() {
                Network::On => "on".to_owned(),
                Network::Ports(ports) => ports
                    .iter()
                    .map(u16::to_string)
                    .collect::<Vec<_>>()
                    .join(","),
                _ => "off".to_owned(),
            },
        };
        let keys = [
            "direct_timeout",
            "kill_grace",
            if call.full_capture {
                "max_capture"
            } else {
                "max_output"
            },
        ];
        let limit = |name: &'static str| Some((name, limits.get(name.parse().ok()?).to_string()));
        let memory = row.memory().map(|bytes| ("memory", format_size(bytes)));
        let variables = command.environment().into_iter();
        Ok(DryRun {
            argv: invocation
                .argv()
                .iter()
                .map(|argument| masked(&row, argument))
                .collect(),
            cwd: invocation.cwd().display().to_string(),
            stdin_bytes: invocation.stdin().len(),
            env: variables
                .map(|(name, value)| (name.display().to_string(), masked(&row, &value)))
                .collect(),
            limits: keys.into_iter().filter_map(limit).chain(memory).collect(),
            sandbox: row.is_sandboxed(workspace).then_some(confinement),
            notes: invocation.notes().to_vec(),
        })
    }
}

/// `text` as it may be shown or logged: without the values of the row's secrets.
fn masked(row: &Row<'_>, text: &std::ffi::OsStr) -> String {
    let mut secrets: Vec<_> = row
        .secrets()
        .iter()
        .filter_map(env::var_os)
        .filter(|value| !value.is_empty())
        .collect();
    // The longest first, or one that holds another would be left in part.
    secrets.sort_by_key(|value| std::cmp::Reverse(value.len()));
    secrets
        .iter()
        .fold(text.display().to_string(), |text, value| {
            text.replace(&*value.to_string_lossy(), MASK)
        })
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
        Json::Number(number) => number
            .as_i64()
            .map(Value::Int)
            .or(number.as_f64().map(Value::Float))
            .unwrap_or(Value::Other),
        Json::String(text) => Value::Text(text),
        Json::Array(_) | Json::Object(_) => Value::Other,
    }
}

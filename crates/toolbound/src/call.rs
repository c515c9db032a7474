//! `toolbound call`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use toolbound_runtime::internal::{DryRun, Operator, from_flags};
use toolbound_runtime::{Call, CallResult, Runtime, Status};

use crate::limit_flags::{CallLimits, key_and_value};
use crate::{Outcome, foreground, terminal};

/// The exit code when Toolbound refused or failed to run the tool. `timeout(1)` uses the same.
pub(crate) const REFUSED: u8 = 125;

/// Run a tool from the allowlist
///
/// Exits with the tool's code, 124 on a timeout, 130 when interrupted, or 125 if it did not run.
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  toolbound call search pattern=TODO path=src
  toolbound call seq --timeout 5s -- 1 100
  toolbound call export --full > data.csv
  toolbound call search pattern=TODO --dry-run")]
pub(crate) struct CallTool {
    /// The tool's name in the allowlist
    name: String,
    /// Values for its parameters; repeat a key to make a list
    #[arg(value_name = "KEY=VALUE", value_parser = key_and_value)]
    values: Vec<(String, String)>,
    /// Arguments, for a tool whose row does not pin them
    #[arg(last = true, value_name = "ARG")]
    args: Vec<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Keep stdout and stderr apart and whole, byte for byte
    #[arg(long)]
    full: bool,
    /// Show the argv, environment, limits and sandbox, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    limits: CallLimits,
}

impl CallTool {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let result = if self.dry_run {
            match Operator::of(runtime).dry_run(&self.call()) {
                Ok(plan) if self.json => return terminal::json(&plan),
                Ok(plan) => return show_plan(&plan),
                Err(refusal) => *refusal,
            }
        } else {
            foreground::call(runtime, self.call(), &self.name)?
        };
        foreground::show(&result, self.json)?;
        Ok(exit_code(&result).into())
    }

    fn call(&self) -> Call {
        let mut lists = BTreeMap::<&str, Vec<&str>>::new();
        for (key, value) in &self.values {
            lists.entry(key).or_default().push(value);
        }
        for arg in &self.args {
            lists.entry("args").or_default().push(arg);
        }
        let mut call = Call::tool(&self.name);
        for (key, values) in lists {
            call = match values[..] {
                [value] if key != "args" => call.arg(key, value),
                _ => call.arg(key, values),
            };
        }
        if self.full {
            call = call.full_capture();
        }
        from_flags(call, self.limits.overrides())
    }
}

fn exit_code(result: &CallResult) -> u8 {
    match (result.status(), result.exit_code()) {
        (Status::OutputTooLarge, _) => REFUSED,
        (_, Some(code)) => u8::try_from(code).unwrap_or(u8::MAX),
        (Status::Completed, None) => 0,
        (Status::Failed, None) => 1,
        (Status::TimedOut, None) => 124,
        (Status::Cancelled, None) => 130,
        _ => REFUSED,
    }
}

fn show_plan(plan: &DryRun) -> Outcome {
    let mut rows = Vec::new();
    let mut section = |mut label: &str, lines: Vec<String>| {
        for line in lines {
            rows.push(vec![label.to_owned(), line]);
            label = "";
        }
    };
    let argv = plan.argv.iter().map(|argument| format!("{argument:?}"));
    let variables = plan
        .env
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let limits = plan
        .limits
        .iter()
        .map(|(key, value)| format!("{key} {value}"));
    section("argv", argv.collect());
    section("cwd", vec![plan.cwd.clone()]);
    section("stdin", vec![format!("{} bytes", plan.stdin_bytes)]);
    section("env", variables.collect());
    section("limits", limits.collect());
    section("sandbox", sandbox_lines(plan));
    section("notes", plan.notes.clone());
    io::stdout().write_all(terminal::columns(&rows).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn sandbox_lines(plan: &DryRun) -> Vec<String> {
    let Some(sandbox) = &plan.sandbox else {
        return vec!["off".to_owned()];
    };
    let mut lines = vec!["read the system's folders, write a private temporary one".to_owned()];
    lines.extend(sandbox.read.iter().map(|folder| format!("read {folder}")));
    lines.extend(sandbox.write.iter().map(|folder| format!("write {folder}")));
    lines.extend(sandbox.hide.iter().map(|pattern| format!("hide {pattern}")));
    lines.extend(
        sandbox
            .protect
            .iter()
            .map(|pattern| format!("protect {pattern}")),
    );
    lines.push(format!("net {}", sandbox.net));
    lines.extend(sandbox.listen.iter().map(|port| format!("listen {port}")));
    lines
}

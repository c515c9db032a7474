//! `toolbound check`, `tools`, `limits` and `vet`: looking at the policy, and pinning a program in it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::{Map, Value, json};
use toolbound_runtime::internal::{
    self, Diagnostic, Key, Listing, Operator, Severity, format_duration,
};
use toolbound_runtime::{Builder, Overrides, Runtime};

use crate::limit_flags::ScriptLimits;
use crate::{Outcome, run, terminal};

/// Report every fault and risk in the policy, or compile scripts without running them
///
/// Exits with 1 if there is a fault. Warnings alone do not fail it.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  toolbound check\n  toolbound check report.nd report.js")]
pub(crate) struct Check {
    /// Scripts to check instead of the policy
    #[arg(value_name = "FILE", value_parser = crate::path_flag::parser())]
    scripts: Vec<PathBuf>,
    #[command(flatten)]
    language: run::LanguageFlag,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub(crate) fn run(self, builder: Builder) -> Outcome {
        let mut findings = Vec::new();
        if self.scripts.is_empty() {
            findings = internal::check(builder);
        } else {
            let runtime = builder.build()?;
            for file in &self.scripts {
                let script = run::script_at(file, &runtime, &Overrides::new())?;
                let script = self.language.apply(script);
                findings.extend(Operator::of(&runtime).check_script(&script, file));
            }
        }
        let faults = findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .count();
        // A write error is ignored: `main` takes a closed pipe for success, which would hide a fault.
        let _ = if self.json {
            terminal::write_json(&json!({"ok": faults == 0, "diagnostics": findings}))
        } else {
            show_findings(&findings, faults)
        };
        Ok(terminal::success_if(faults == 0))
    }
}

fn show_findings(findings: &[Diagnostic], faults: usize) -> io::Result<()> {
    let mut stdout = anstream::stdout().lock();
    for finding in findings {
        writeln!(stdout, "{}", terminal::highlight(&finding.to_string()))?;
    }
    let warnings = counted(findings.len() - faults, "warning");
    writeln!(stdout, "{}, {warnings}", counted(faults, "fault"))
}

fn counted(count: usize, noun: &str) -> String {
    match count {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    }
}

/// List the tools, and say why any cannot run
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  toolbound tools\n  toolbound tools --json")]
pub(crate) struct Tools {
    /// Print the tools as JSON, with their schemas
    #[arg(long)]
    json: bool,
}

impl Tools {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let operator = Operator::of(runtime);
        if let Some(trouble) = operator.allowlist_trouble() {
            terminal::warning(trouble);
        }
        let listings = operator.listings();
        if self.json {
            let with_verdict = |listing| {
                let mut entry = json!(listing);
                entry["runnable"] = matches!(listing, &Listing::Runnable(_)).into();
                entry
            };
            return terminal::json(&listings.iter().map(with_verdict).collect::<Vec<_>>());
        }
        let rows = listings.iter().map(|listing| match listing {
            Listing::Runnable(tool) => [
                tool.name(),
                "runnable",
                tool.description().lines().next().unwrap_or_default(),
            ],
            Listing::NotRunnable { name, reason } => [name, "not runnable", reason],
        });
        terminal::table(
            &["NAME", "STATE", "ABOUT"],
            rows.map(|row| row.map(str::to_owned).into()),
        )
    }
}

/// Show each limit and where its value came from
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  toolbound limits\n  toolbound limits search --json")]
pub(crate) struct ShowLimits {
    /// Apply this tool's row too
    tool: Option<String>,
    /// Print {key: {value, source}} as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: ScriptLimits,
}

impl ShowLimits {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let limits = Operator::of(runtime).limits(self.tool.as_deref(), &self.flags.overrides())?;
        if self.json {
            let entry = |key: Key| {
                (
                    key.to_string(),
                    json!({"value": limits.get(key), "source": limits.source(key)}),
                )
            };
            return terminal::json(&Key::all().map(entry).collect::<Map<String, Value>>());
        }
        let row = |key: Key| {
            vec![
                key.to_string(),
                limits.get(key).to_string(),
                limits.source(key).to_string(),
            ]
        };
        terminal::table(&["KEY", "VALUE", "SOURCE"], Key::all().map(row))?;
        writeln!(
            io::stdout(),
            "\nThe sync lane's budget is {}.",
            format_duration(limits.sync_budget())
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Pin a tool to its program as it is now, by writing sha256= into its row
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  toolbound vet search")]
pub(crate) struct Vet {
    /// The tool's name in the allowlist
    name: String,
}

impl Vet {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let (program, digest) = Operator::of(runtime).vet(&self.name)?;
        let line = format!(
            "pinned `{}` to {} with sha256={digest}",
            self.name,
            program.display()
        );
        writeln!(io::stdout(), "{}", internal::escape_controls(&line))?;
        Ok(ExitCode::SUCCESS)
    }
}

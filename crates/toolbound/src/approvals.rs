//! `toolbound approvals`, `toolbound approve` and `toolbound deny`.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::Style;
use clap::Args;
use toolbound_runtime::Runtime;
use toolbound_runtime::internal::{Operator, WaitingCall, escape_controls};

use crate::{Outcome, terminal};

/// Show the calls that wait for a person's approval, oldest first
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  toolbound approvals\n  toolbound approvals --json")]
pub(crate) struct Approvals {
    /// Print a JSON array with every field
    #[arg(long)]
    json: bool,
}

impl Approvals {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let calls = Operator::of(runtime).waiting_calls()?;
        if self.json {
            return terminal::json(&calls);
        }
        let mut stdout = anstream::stdout();
        for call in &calls {
            show(&mut stdout, call)?;
            writeln!(stdout)?;
        }
        if calls.is_empty() {
            writeln!(stdout, "No call is waiting for approval.")?;
        } else {
            writeln!(
                stdout,
                "Answer with `toolbound approve JOB_ID` or `toolbound deny JOB_ID`."
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Let a waiting call run, once
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  toolbound approve job_5f0c2a9e41d7b3c86e1a0f94")]
pub(crate) struct Approve {
    /// The call, as `toolbound approvals` names it
    job_id: String,
}

impl Approve {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let call = Operator::of(runtime).decide(&self.job_id, true, None)?;
        confirm("Approved", &call)
    }
}

/// Refuse a waiting call
#[derive(Debug, Args)]
#[command(
    after_help = "Example:\n  toolbound deny job_5f0c2a9e41d7b3c86e1a0f94 --reason 'try staging first'"
)]
pub(crate) struct Deny {
    /// The call, as `toolbound approvals` names it
    job_id: String,
    /// What to tell the caller
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Deny {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let call = Operator::of(runtime).decide(&self.job_id, false, self.reason)?;
        confirm("Denied", &call)
    }
}

/// Shows the call, since a person may have been given its id without having seen it.
fn confirm(verb: &str, call: &WaitingCall) -> Outcome {
    let id = escape_controls(&call.job_id);
    write!(io::stdout(), "{verb} {id}:\n{}", call.details)?;
    Ok(ExitCode::SUCCESS)
}

fn show(output: &mut impl Write, call: &WaitingCall) -> io::Result<()> {
    let [id, who, expires] =
        [&call.job_id, &call.who, &call.expires].map(|text| escape_controls(text));
    let bold = Style::new().bold();
    writeln!(output, "{bold}{id}{bold:#}  from {who}, until {expires}")?;
    write!(output, "{}", call.details)
}

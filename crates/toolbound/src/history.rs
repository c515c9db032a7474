//! `toolbound jobs` and `toolbound audit`.

use std::collections::VecDeque;
use std::io::Write;
use std::time::Duration;

use clap::Args;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolbound_runtime::Runtime;
use toolbound_runtime::internal::{Operator, format_duration};

use crate::audit_filter::AuditFilter;
use crate::{Outcome, terminal};

#[derive(Debug, Args)]
struct View {
    /// Show only the latest COUNT
    #[arg(short = 'n', long, value_name = "COUNT")]
    last: Option<usize>,
    /// Print a JSON array with every field
    #[arg(long)]
    json: bool,
}

/// Show the stored jobs, oldest first
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  toolbound jobs --last 20\n  toolbound jobs --json")]
pub(crate) struct Jobs {
    #[command(subcommand)]
    action: Option<JobAction>,
    #[command(flatten)]
    view: View,
}

#[derive(Debug, clap::Subcommand)]
enum JobAction {
    /// End a queued or running job, whichever server has it
    #[command(after_help = "Example:\n  toolbound jobs cancel job_5f0c2a9e41b7d83c6a1e90f4")]
    Cancel {
        /// The job, as `toolbound jobs` shows it
        job_id: String,
    },
}

impl Jobs {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let operator = Operator::of(runtime);
        if let Some(JobAction::Cancel { job_id }) = &self.action {
            let job = json!(operator.cancel_job(job_id)?);
            let [id, status] =
                ["job_id", "status"].map(|field| job[field].as_str().unwrap_or_default());
            match status {
                "cancelled" => writeln!(std::io::stdout(), "cancelled {id}")?,
                _ => terminal::note(format!("{id} had already ended, with the status {status}")),
            }
            return Ok(std::process::ExitCode::SUCCESS);
        }
        for trouble in operator.job_store_troubles() {
            terminal::warning(trouble);
        }
        let count = self.view.last.unwrap_or(usize::MAX);
        if self.view.json {
            let mut jobs = Vec::new();
            operator.jobs(count, |job| jobs.push(job))?;
            return terminal::json(&jobs);
        }
        const FIELDS: [&str; 7] = [
            "job_id",
            "created",
            "who",
            "tool",
            "status",
            "exit_code",
            "duration_ms",
        ];
        let mut rows = Vec::new();
        operator.jobs(count, |job| {
            let mut job = json!(job);
            if let Some(awaited) = job["awaiting"].as_str() {
                job["status"] = format!("awaiting {awaited}").into();
            }
            rows.push(cells(&job, &FIELDS));
        })?;
        terminal::table(
            &["JOB", "CREATED", "WHO", "TOOL", "STATUS", "EXIT", "TOOK"],
            rows,
        )
    }
}

/// Show the audit log: each call and each refusal, oldest first
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  toolbound audit --last 20\n  toolbound audit --who ada --status refused --since 1h\n  toolbound audit --json"
)]
pub(crate) struct Audit {
    #[command(flatten)]
    filter: AuditFilter,
    #[command(flatten)]
    view: View,
}

impl Audit {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let mut records = VecDeque::<Box<RawValue>>::new();
        let mut damaged = 0;
        Operator::of(runtime).audit(|line| {
            match serde_json::from_slice::<Box<RawValue>>(line) {
                Ok(record) if self.filter.admits(record.get()) => records.push_back(record),
                Ok(_) => {}
                Err(_) => damaged += 1,
            }
            if self.view.last.is_some_and(|last| records.len() > last) {
                records.pop_front();
            }
        })?;
        if damaged > 0 {
            terminal::warning(format!(
                "lines of the audit log that are not JSON, and not shown: {damaged}"
            ));
        }
        if self.view.json {
            return terminal::json(&records);
        }
        const FIELDS: [&str; 10] = [
            "time",
            "who",
            "name",
            "lane",
            "tool",
            "status",
            "error",
            "exit_code",
            "duration_ms",
            "argv",
        ];
        let rows = records.iter().map(|record| {
            let record: Value = serde_json::from_str(record.get()).unwrap_or_default();
            let mut row = cells(&record, &FIELDS);
            if record.get("script_id").is_some() {
                row[3].push_str("/script");
            }
            if let Some(answerer) = record["answered_by"].as_str() {
                row[5].push_str(&format!(" ({answerer} answered)"));
            }
            if let Some(count) = record.get("count") {
                row[5].push_str(&format!(" x{count}"));
            }
            if let Some(arguments) = record.get("arguments") {
                row[9] = format!("asked {arguments}");
            }
            row
        });
        terminal::table(
            &[
                "TIME", "WHO", "NAME", "LANE", "TOOL", "STATUS", "ERROR", "EXIT", "TOOK", "ARGV",
            ],
            rows,
        )
    }
}

fn cells(record: &Value, fields: &[&str]) -> Vec<String> {
    let cell = |&field: &&str| match &record[field] {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Number(millis) if field == "duration_ms" => {
            format_duration(Duration::from_millis(millis.as_u64().unwrap_or_default()))
        }
        other => other.to_string(),
    };
    fields.iter().map(cell).collect()
}

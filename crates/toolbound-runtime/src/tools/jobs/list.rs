//! `job_status` without a job: the caller's jobs, one on each line.

use std::fmt::Write as _;

use limits_core::Window;
use limits_core::internal::escape_controls;
use limits_core::internal::fixed::runtime::FINISHED_JOBS_LISTED;

use crate::model::{CallResult, Refusal, Status};
use crate::support::clock;
use crate::tools::Context;

pub(super) fn list(context: &Context<'_>) -> Result<CallResult, Refusal> {
    let jobs = &context.services.stores.jobs;
    let listed = context
        .services
        .recover_jobs()
        .and_then(|()| jobs.list_for(&context.call.caller, FINISHED_JOBS_LISTED))
        .map_err(|error| jobs.unavailable(&error))?;

    let mut window = Window::new(context.limits.max_output());
    for job in &listed {
        let (tool, result) = (escape_controls(&job.tool), &job.result);
        let began = clock::timestamp(job.created_ms);
        let mut line = format!("{}  {began}  {tool}  {}", job.id, result.status);
        if let Some(code) = result.exit_code {
            let _ = write!(line, ", exit code {code}");
        }
        if let Some(awaited) = &result.awaiting {
            let _ = write!(line, ", awaiting {awaited}");
        }
        if job.is_interactive && !result.status.is_final() {
            line.push_str(", takes input");
        }
        window.push(&(line + "\n"));
    }
    let mut result = CallResult::new(Status::Completed).with_window(window.render(""));
    if listed.is_empty() {
        result.notes.push("you have no jobs".to_owned());
    }
    Ok(result)
}

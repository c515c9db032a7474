//! The input and the lifetime of an interactive job's program.

use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::Budget;
use limits_core::internal::{format_duration, key};
use toolbound_allowlist::internal::InputKind;

use crate::model::{CallResult, Cause, Refusal, Status};
use crate::store::jobs::JobInput;
use crate::tools::{Context, Origin};

/// The job's input, provided that the job was made for a row with this `kind` of it.
pub(super) fn input_of(
    kind: Option<InputKind>,
    context: &Context<'_>,
) -> Result<Option<Arc<JobInput>>, Refusal> {
    let input = match &context.origin {
        Origin::Job(job) => job.controls.input.clone(),
        _ => None,
    };
    if input.as_ref().map(|input| input.kind) != kind {
        return Err(Cause::Blocked
            .because("the tool's `interactive=` was changed while the call waited; call again"));
    }
    Ok(input)
}

/// The time that the job has from its start, if nobody uses it after `last_use`.
pub(super) fn budget(last_use: Instant, context: &Context<'_>) -> Budget<Duration> {
    let until_then = last_use.saturating_duration_since(context.since);
    let idle = context.limits.interactive_idle_timeout();
    idle.map(|time| until_then.saturating_add(time))
        .min(context.budget())
}

/// Says so if `result` timed out for want of use, and not at a `timeout` of its own.
pub(super) fn explain_timeout(result: &mut CallResult, context: &Context<'_>) {
    let has_time_left = Budget::Limited(context.since.elapsed()) < context.budget();
    if let Some(time) = context.limits.interactive_idle_timeout().limit()
        && result.status == Status::TimedOut
        && has_time_left
    {
        result.notes.push(format!(
            "it was ended after {} with no input, status request or connection (`{}`)",
            format_duration(time),
            key::interactive_idle_timeout
        ));
    }
}

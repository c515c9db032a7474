//! The result of a script that has run, in any language.

use limits_core::internal::{INTERRUPTED_SUFFIX, key, timeout_suffix};
use limits_core::{Lane, Window};

use crate::model::{CallError, CallResult, Status};
use crate::tools::Context;

/// `window` holds what the script has printed.
pub(super) fn result_of(
    status: Status,
    mut error: Option<CallError>,
    window: &Window,
    context: &Context<'_>,
) -> CallResult {
    let budget = context.budget().limit();
    let suffix = match status {
        Status::TimedOut => timeout_suffix(budget.unwrap_or_default()),
        Status::Cancelled => INTERRUPTED_SUFFIX.to_owned(),
        _ => String::new(),
    };
    let suffix = if window.total_chars() == 0 {
        suffix.trim_start()
    } else {
        &suffix
    };
    if let Some(error) = &mut error
        && status == Status::TimedOut
    {
        let limit = match context.lane_of_budget() {
            Lane::Sync if budget < Some(context.limits.sync_budget()) => "timeout",
            Lane::Sync => key::edge_window.name(),
            Lane::Job => key::job_timeout.name(),
            _ => key::direct_timeout.name(),
        };
        error.limit = Some(limit.to_owned());
    }
    CallResult {
        error,
        ..CallResult::new(status).with_window(window.render(suffix))
    }
}

//! The step after preparing: a person allows the call, if its row says so.

use std::sync::Arc;
use std::time::Instant;

use limits_core::Lane;

use crate::model::{CallDetails, Cause, Refusal};
use crate::tools::{Context, NewJob, Origin, Prepared, Stop, Wait};

/// What a person has yet to approve about `prepared`.
pub(super) fn open_question(
    context: &Context<'_>,
    prepared: &Prepared,
) -> Option<Arc<CallDetails>> {
    if prepared.question == context.approved {
        return None;
    }
    prepared.question.clone()
}

/// Returns once a person has said yes. A server's call is handed back instead, to wait as a job.
pub(super) fn ask(context: &mut Context<'_>, details: Arc<CallDetails>) -> Result<(), Stop> {
    let has_approver = context.services.stores.approvals.has_approver();
    match &context.origin {
        Origin::Client(_) => {
            context.entry.lane = Lane::Job;
            Err(Wait::AsJob(NewJob::of(context, Some(details))?).into())
        }
        Origin::Job(_) => Err(Wait::ForApproval(details).into()),
        Origin::Script(script) if script.has_server => Ok(wait_here(context, details)?),
        _ if has_approver => Ok(wait_here(context, details)?),
        _ => Err(Cause::NotApproved
            .because(format!(
                "a person must approve `{}`, and there is nobody to ask; run the command on a terminal, or give the library `Builder::approver`",
                details.tool
            ))
            .into()),
    }
}

/// This wait blocks the thread, which is the caller's own or has been paid for by its script.
fn wait_here(context: &mut Context<'_>, details: Arc<CallDetails>) -> Result<(), Refusal> {
    let services = context.services;
    let asking = services.ask_for_approval(None, &context.call.caller, details)?;
    if let Origin::Script(script) = &context.origin {
        (script.on_question)(Arc::clone(&asking.pending));
    }
    let (wake, woken) = crossbeam_channel::bounded(1);
    let settled = asking.pending.settled();
    services.await_answer(&settled, asking.expires, &context.cancel, move || {
        let _ = wake.send(());
    });
    let _ = woken.recv();

    let verdict = asking.conclude(&context.cancel);
    context.entry.answered_by = verdict.answered_by;
    if context.cancel.is_cancelled() && verdict.answered_by.is_none() {
        context.tell_script(
            "the call was still waiting for approval, and did not run; call the tool by itself, or run the script with `_async`",
        );
    }
    context.approved = Some(verdict.approved?);
    // The wait is not part of the tool's time.
    context.since = Instant::now();
    Ok(())
}

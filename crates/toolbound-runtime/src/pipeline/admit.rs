//! The step between preparing and running: the call gets a permit of its lane, and one for a
//! process if it needs one.

use std::sync::Arc;

use limits_core::Lane;

use crate::model::Refusal;
use crate::schedule::{Permit, ShareOwner, latest_start};
use crate::store::jobs::LiveOutput;
use crate::tools::{Context, NewJob, Origin, Placement, Prepared, Resource, Stop, Wait};

/// The right to run a prepared call. It must be kept until the call has ended.
pub(super) struct Admission {
    _process: Option<Permit>,
    pub(super) has_waited: bool,
}

pub(super) fn admit(context: &mut Context<'_>, prepared: &Prepared) -> Result<Admission, Stop> {
    enter_lane(context, prepared.resource)?;
    if prepared.resource != Resource::Process {
        return Ok(Admission {
            _process: None,
            has_waited: false,
        });
    }
    Ok(acquire_process(context)?)
}

/// Only a call with a waiting client enters a lane here. A job already has its permit, a script's
/// call runs under the script's, and a direct call uses its caller's own thread.
fn enter_lane(context: &mut Context<'_>, resource: Resource) -> Result<(), Stop> {
    let budget = context.budget();
    let Origin::Client(client) = &mut context.origin else {
        return Ok(());
    };
    let schedule = &context.services.schedule;
    let (pool, deadline) = match (context.placement, resource) {
        (Placement::Job | Placement::Interactive(_), _) => {
            return Err(Wait::AsJob(NewJob::of(context, None)?).into());
        }
        (Placement::OutsideLanes, Resource::JobStore) => {
            let deadline = context.since + context.limits.sync_budget();
            (&schedule.job_queries, Some(deadline))
        }
        (Placement::OutsideLanes, _) => return Ok(()),
        (Placement::SyncOnly | Placement::Sync | Placement::Auto, _) => {
            let deadline = latest_start(budget, context.since, &context.limits);
            (&schedule.sync_lane, deadline)
        }
    };
    if !client.try_enter(pool) {
        let pool = Arc::clone(pool);
        return Err(Wait::ForPermit { pool, deadline }.into());
    }
    if context.placement == Placement::Auto {
        context.live_output = Some(LiveOutput::new(&context.limits));
    }
    Ok(())
}

/// This wait blocks the thread, which the call's lane or script has already paid for.
fn acquire_process(context: &Context<'_>) -> Result<Admission, Refusal> {
    let counts_as_job = match &context.origin {
        Origin::Script(script) if script.may_become_job => true,
        _ => context.entry.lane == Lane::Job,
    };
    let owners = if counts_as_job {
        ShareOwner::of_job(&context.call.caller)
    } else {
        ShareOwner::of(&context.call.caller)
    };
    let processes = &context.services.schedule.processes;
    if let Ok(permit) = processes.try_acquire(&owners) {
        return Ok(Admission {
            _process: Some(permit),
            has_waited: false,
        });
    }
    let deadline = latest_start(context.budget(), context.since, &context.limits);
    match processes.acquire(owners, deadline, &context.cancel) {
        Ok(permit) => Ok(Admission {
            _process: Some(permit),
            has_waited: true,
        }),
        Err(error) => Err(processes.refusal(error)),
    }
}

//! `job_status`, `job_cancel` and `toolbound_input`.
//!
//! All run outside the lanes, so they are answered promptly however full those are. Each makes a
//! [`Query`] about a job, and differs in what it does first and in the [`View`] of the output.

mod answer;
mod elsewhere;
mod input;
mod list;
mod query;
mod view;

use std::time::Duration;

use limits_core::internal::{parse_duration, quote};
use regex::Regex;
use serde_json::Value;

use super::params::Params;
use super::schema::Schema;
use super::{Audience, AwaitedJob, Context, Kind, Placement, Resource, Stop, Terms, Wait, output};
use crate::model::{Answer, Cause, Description, Refusal};
use crate::policy::Policy;
pub(crate) use answer::answer_about;
pub(super) use input::{SendInput, TOOLBOUND_INPUT};
use query::{Ending, Query};
use view::View;

/// The name of the tool that gives a job's state.
pub const JOB_STATUS: &str = "job_status";
/// The name of the tool that ends a job.
pub const JOB_CANCEL: &str = "job_cancel";

const JOB_ID_HELP: &str = "From the answer that started the job.";
const UNTIL_HELP: &str = r"Ends the wait once the new output has this, as text or as a regular expression. Escape brackets: \(Pdb\) $";

pub(super) struct JobStatus;
pub(super) struct JobCancel;

impl Kind for JobStatus {
    /// `None` asks for the list of jobs.
    type Plan = Option<Query>;

    fn describe(&self, policy: &Policy, _: Audience) -> Result<Description, Refusal> {
        let seconds = policy.limits.sync_budget().as_secs();
        let wait_help = format!("Seconds to wait for the job to end, up to {seconds}.");
        let offset_help = "Give only the output from here on: 0, then each answer's `next_offset`.";
        let schema = Schema::default()
            .optional("job_id", "string", JOB_ID_HELP)
            .optional("wait", "number", &wait_help)
            .optional("offset", "integer", offset_help)
            .optional("until", "string", UNTIL_HELP);
        Ok(schema.describe_read_only(
            "Gives a job's result, or its status and output so far. `ok` is null until the job has ended. \
             Without `job_id`, lists your jobs.",
        ))
    }

    fn terms(&self, _: &Policy) -> Terms {
        Terms::in_lane(Placement::OutsideLanes)
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Option<Query>, Refusal> {
        let params = Params::of(context, &["job_id", "wait", "offset", "until"])?;
        let until = parse_until(&params, context)?;
        let offset = params.count("offset", 0)?;
        let wait = parse_wait(&params, until.is_some(), Duration::ZERO)?;
        let Some(job_id) = params.optional_text("job_id")?.filter(|id| !id.is_empty()) else {
            if until.is_some() || offset.is_some_and(|offset| offset > 0) || !wait.is_zero() {
                return Err(Refusal::invalid_arguments(
                    "`wait`, `offset` and `until` need `job_id`; add it, or leave them out to list your jobs",
                ));
            }
            return Ok(None);
        };
        let view = offset.map_or(View::Whole, View::From);
        Query::new(job_id, wait, Ending::News(until), view, context).map(Some)
    }

    fn resource(query: &Option<Query>) -> Resource {
        query.as_ref().map_or(Resource::JobStore, Query::resource)
    }

    fn run(query: Option<Query>, context: &mut Context<'_>) -> Result<Answer, Stop> {
        match query {
            Some(query) => query.answer(context),
            None => Ok(list::list(context)?.into()),
        }
    }
}

impl Kind for JobCancel {
    type Plan = Query;

    fn describe(&self, _: &Policy, _: Audience) -> Result<Description, Refusal> {
        let schema = Schema::default().required("job_id", "string", JOB_ID_HELP);
        Ok(schema.describe("Ends a queued or running job and gives its output so far."))
    }

    fn terms(&self, _: &Policy) -> Terms {
        Terms::in_lane(Placement::OutsideLanes)
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Query, Refusal> {
        let job_id = Params::of(context, &["job_id"])?.text("job_id")?;
        Query::new(job_id, Duration::MAX, Ending::JobEnd, View::Whole, context)
    }

    fn resource(query: &Query) -> Resource {
        query.resource()
    }

    fn run(query: Query, context: &mut Context<'_>) -> Result<Answer, Stop> {
        if let Some(live) = query.job_to_act_on() {
            live.cancel();
        }
        let stores = &context.services.stores;
        if stores.cluster.is_none() {
            return refuse_if_elsewhere(query.answer(context), "cancel it there");
        }
        if let Some(id) = query.stored_job_id() {
            let job = stores.jobs.stored(id, context.call.caller.name())?;
            if !job.result.status.is_final() {
                let requested = context.services.cancel_elsewhere(&job);
                requested.map_err(|error| stores.jobs.unreadable(&error))?;
            }
        }
        query.answer(context)
    }
}

/// For a tool that must reach the job, and cannot just wait for it.
fn refuse_if_elsewhere(answer: Result<Answer, Stop>, remedy: &str) -> Result<Answer, Stop> {
    match answer {
        Err(Stop::Wait(Wait::ForJob {
            job: AwaitedJob::Elsewhere(job),
            ..
        })) => {
            let id = quote(&job.id);
            let message = format!("another server is running the job {id}; {remedy}");
            Err(Cause::JobElsewhere.because(message).into())
        }
        answer => answer,
    }
}

fn parse_until(params: &Params<'_>, context: &Context<'_>) -> Result<Option<Regex>, Refusal> {
    match params.optional_text("until")? {
        None | Some("") => Ok(None),
        Some(pattern) => output::compile("until", pattern, &context.limits).map(Some),
    }
}

/// With `until`, a call that gives no time waits for as long as it may.
fn parse_wait(params: &Params<'_>, has_until: bool, usual: Duration) -> Result<Duration, Refusal> {
    let seconds = match params.non_text("wait") {
        None if has_until => return Ok(Duration::MAX),
        None => return Ok(usual),
        Some(Value::Bool(false)) => return Ok(Duration::ZERO),
        Some(Value::Bool(true)) => return Ok(Duration::MAX),
        Some(Value::String(text)) if text.eq_ignore_ascii_case("false") => Some(0.0),
        Some(Value::String(text)) if text.eq_ignore_ascii_case("true") => return Ok(Duration::MAX),
        Some(Value::String(text)) => match parse_duration(text) {
            Ok(duration) => return Ok(duration),
            Err(_) => text.parse().ok(),
        },
        Some(other) => other.as_f64(),
    };
    match seconds {
        Some(seconds) if seconds >= 0.0 => {
            Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        _ => Err(Refusal::invalid_arguments(
            "`wait` must be a number of seconds, 0 or more",
        )),
    }
}

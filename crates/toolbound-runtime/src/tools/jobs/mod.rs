//! `job_status` and `job_cancel`.
//!
//! Both run outside the lanes, so they are answered promptly however full those are. A job of
//! this server's is in memory, and says when it ends. Any other is read from the store, and a
//! caller who waits for it reads it again at intervals. No thread is held during either wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::Lane;
use limits_core::internal::fixed::runtime::JOB_POLL_INTERVAL;
use limits_core::internal::{parse_duration, quote};
use serde_json::Value;

use super::params::Params;
use super::schema::Schema;
use super::{Audience, AwaitedJob, Context, Kind, Placement, Resource, Stop, Terms, Wait};
use crate::model::{Answer, Cause, Description, Refusal};
use crate::policy::Policy;
use crate::schedule::WaitEnd;
use crate::store::jobs::{Job, LiveJob};

/// The name of the tool that gives a job's state.
pub const JOB_STATUS: &str = "job_status";
/// The name of the tool that ends a job.
pub const JOB_CANCEL: &str = "job_cancel";

pub(super) struct JobStatus;
pub(super) struct JobCancel;

impl Kind for JobStatus {
    type Plan = Question;

    fn describe(&self, policy: &Policy, _: Audience) -> Result<Description, Refusal> {
        let seconds = policy.limits.sync_budget().as_secs();
        let wait_help = format!("Seconds to wait for the job to end, up to {seconds}.");
        let schema = job_id_schema().optional("wait", "number", &wait_help);
        Ok(schema.describe_read_only(
            "Gives a job's result, or its status and output so far. `ok` is null until the job has ended.",
        ))
    }

    fn terms(&self, _: &Policy) -> Terms {
        Terms::in_lane(Placement::OutsideLanes)
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Question, Refusal> {
        let params = Params::of(context, &["job_id", "wait"])?;
        let job_id = params.text("job_id")?;
        Question::new(job_id, parse_wait(params.non_text("wait"))?, context)
    }

    fn resource(question: &Question) -> Resource {
        question.resource()
    }

    fn run(question: Question, context: &mut Context<'_>) -> Result<Answer, Stop> {
        question.answer(context)
    }
}

impl Kind for JobCancel {
    type Plan = Question;

    fn describe(&self, _: &Policy, _: Audience) -> Result<Description, Refusal> {
        Ok(job_id_schema().describe("Ends a queued or running job and gives its output so far."))
    }

    fn terms(&self, _: &Policy) -> Terms {
        Terms::in_lane(Placement::OutsideLanes)
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Question, Refusal> {
        let job_id = Params::of(context, &["job_id"])?.text("job_id")?;
        Question::new(job_id, Duration::MAX, context)
    }

    fn resource(question: &Question) -> Resource {
        question.resource()
    }

    fn run(question: Question, context: &mut Context<'_>) -> Result<Answer, Stop> {
        if let Source::Memory(live) = &question.source {
            live.controls.cancel.cancel();
        }
        match question.answer(context) {
            Err(Stop::Wait(Wait::ForJob {
                job: AwaitedJob::Elsewhere(job),
                ..
            })) => {
                let id = quote(&job.id);
                let message = format!("another server is running the job {id}; cancel it there");
                Err(Cause::JobElsewhere.because(message).into())
            }
            answer => answer,
        }
    }
}

/// Asks for a job as soon as it has ended, or as it stands at `deadline`.
pub(super) struct Question {
    source: Source,
    deadline: Instant,
}

enum Source {
    Memory(Arc<LiveJob>),
    Store {
        job_id: String,
    },
    /// The wait is over, and this is how the job stood then.
    Known(Box<Job>),
}

impl Question {
    fn new(job_id: &str, wait: Duration, context: &mut Context<'_>) -> Result<Self, Refusal> {
        if context.limits.max_output() < context.services.policy.limits.max_output() {
            return Err(Cause::InvalidLimits.because(
                "`_limits`: a job's output is cut as it runs; give `max_output` to the call that starts it",
            ));
        }
        let budget = context.limits.timeout(Lane::Sync).limit();
        let deadline = context.since + wait.min(budget.unwrap_or_default());
        let in_store = || Source::Store {
            job_id: job_id.to_owned(),
        };
        let source = match context.finished_wait.take() {
            Some((AwaitedJob::Elsewhere(_), WaitEnd::Deadline)) if Instant::now() < deadline => {
                in_store()
            }
            Some((job, end)) => Source::Known(job_after_wait(job, end)),
            None => {
                let jobs = &context.services.stores.jobs;
                match jobs.live(job_id, context.call.caller.name()) {
                    Some(live) => Source::Memory(live),
                    None => in_store(),
                }
            }
        };
        Ok(Self { source, deadline })
    }

    fn resource(&self) -> Resource {
        match self.source {
            Source::Store { .. } => Resource::JobStore,
            Source::Memory(_) | Source::Known(_) => Resource::Nothing,
        }
    }

    fn answer(self, context: &Context<'_>) -> Result<Answer, Stop> {
        let deadline = self.deadline;
        let job = match self.source {
            Source::Known(job) => *job,
            Source::Memory(live) if Instant::now() >= deadline => live.snapshot(),
            Source::Memory(live) => {
                let job = AwaitedJob::Here(live);
                return Err(Wait::ForJob { job, deadline }.into());
            }
            Source::Store { job_id } => {
                let job = read_stored(&job_id, context)?;
                if !job.result.status.is_final() && Instant::now() < deadline {
                    let job = AwaitedJob::Elsewhere(Box::new(job));
                    let deadline = deadline.min(Instant::now() + JOB_POLL_INTERVAL);
                    return Err(Wait::ForJob { job, deadline }.into());
                }
                job
            }
        };
        Ok(job.into_answer(false))
    }
}

fn read_stored(job_id: &str, context: &Context<'_>) -> Result<Job, Refusal> {
    let jobs = &context.services.stores.jobs;
    let owner = context.call.caller.name();
    let job = jobs.stored(job_id, owner)?;
    if job.result.status.is_final() {
        return Ok(job);
    }
    // The job's server may have died since this server last looked.
    let recovered = context.services.recover_jobs();
    recovered.map_err(|error| jobs.unreadable(&error))?;
    jobs.stored(job_id, owner)
}

fn job_after_wait(job: AwaitedJob, end: WaitEnd) -> Box<Job> {
    let mut job = match job {
        AwaitedJob::Here(live) => Box::new(live.snapshot()),
        AwaitedJob::Elsewhere(job) => job,
    };
    if end == WaitEnd::NoRoom {
        let note = "too many callers are waiting for jobs, so this one did not; pause before you ask again";
        job.result.notes.push(note.to_owned());
    }
    job
}

fn job_id_schema() -> Schema {
    Schema::default().required("job_id", "string", "From the answer that started the job.")
}

fn parse_wait(wait: Option<&Value>) -> Result<Duration, Refusal> {
    let seconds = match wait {
        None | Some(Value::Bool(false)) => return Ok(Duration::ZERO),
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

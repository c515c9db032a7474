//! The ways in which a pass through the pipeline can end without a tool's answer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Context, Placement};
use crate::model::{Answer, CallDetails, Cause, Refusal};
use crate::schedule::FairSemaphore;
use crate::store::jobs::{Job, JobInput, LiveJob, LiveOutput, Watch};
use crate::support::sync::{Event, lock};

/// Why a step did not go on to the next.
pub(crate) enum Stop {
    Refused(Refusal),
    Wait(Wait),
}

/// What a server's call must wait for. It gives up its thread meanwhile, and afterwards takes
/// the pipeline again from the first step. A job is told to wait only for approval.
pub(crate) enum Wait {
    ForPermit {
        pool: Arc<FairSemaphore>,
        deadline: Option<Instant>,
    },
    /// The call is to be stored as a job, and to wait as that.
    AsJob(NewJob),
    /// The call is a job, and is not the one that a person has approved, if any.
    ForApproval(Arc<CallDetails>),
    /// The call asks about a job, and waits for news of it.
    ForJob { job: AwaitedJob, deadline: Instant },
    /// The call asks about a job that another replica holds, and is to be passed on to that one.
    ForReplica(Forward),
}

pub(crate) struct Forward {
    /// The lease of that replica.
    pub(crate) holder: String,
    /// What is left of the call's `wait`, if its tool takes one.
    pub(crate) wait: Option<Duration>,
    /// When to give up on the answer.
    pub(crate) deadline: Instant,
}

/// A call that has been passed on to another replica.
#[derive(Default)]
pub(crate) struct Forwarding {
    /// Set once there is an answer, or none will come.
    pub(crate) ended: Event,
    answer: Mutex<Option<Answer>>,
    is_unsent: AtomicBool,
}

impl Forwarding {
    pub(crate) fn finish(&self, answer: Answer) {
        *lock(&self.answer) = Some(answer);
        self.ended.set();
    }

    /// For when the call has surely not reached the other replica.
    pub(crate) fn give_up_unsent(&self) {
        self.is_unsent.store(true, Ordering::Relaxed);
        self.ended.set();
    }

    pub(super) fn take_answer(&self) -> Option<Answer> {
        lock(&self.answer).take()
    }

    pub(super) fn may_have_arrived(&self) -> bool {
        !self.is_unsent.load(Ordering::Relaxed)
    }
}

/// What a call takes with it into a job.
pub(crate) struct NewJob {
    pub(crate) output: LiveOutput,
    pub(crate) input: Option<Arc<JobInput>>,
    /// What a person must approve first.
    pub(crate) question: Option<Arc<CallDetails>>,
    /// Whether the client expects the call's result, and not a job.
    pub(crate) is_awaited: bool,
}

impl NewJob {
    pub(crate) fn of(
        context: &Context<'_>,
        question: Option<Arc<CallDetails>>,
    ) -> Result<Self, Refusal> {
        let mut input = None;
        if let Placement::Interactive(kind) = context.placement {
            input = Some(JobInput::new(kind, &context.limits).map_err(|error| {
                Cause::SpawnFailed.because(format!(
                    "cannot set up the job's input: {error}; check this user's limit on open files"
                ))
            })?);
        }
        Ok(Self {
            output: LiveOutput::new(&context.limits),
            input,
            question,
            is_awaited: matches!(context.placement, Placement::Sync | Placement::Auto),
        })
    }
}

/// The job that a call waits for.
pub(crate) enum AwaitedJob {
    /// Without a watch, only the job's end is waited for.
    Here(Arc<LiveJob>, Option<Arc<Watch>>),
    /// Another server's job, as it was last read from the store.
    Elsewhere(Box<Job>),
    Forwarded(Arc<Forwarding>),
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Wait> for Stop {
    fn from(wait: Wait) -> Self {
        Self::Wait(wait)
    }
}

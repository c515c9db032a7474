//! The ways in which a pass through the pipeline can end without a tool's answer.

use std::sync::Arc;
use std::time::Instant;

use crate::model::Refusal;
use crate::schedule::FairSemaphore;
use crate::store::jobs::{Job, LiveJob, LiveOutput};

/// Why a step did not go on to the next.
pub(crate) enum Stop {
    Refused(Refusal),
    Wait(Wait),
}

/// What a server's call must wait for. It gives up its thread meanwhile, and afterwards takes
/// the pipeline again from the first step. Only a call from [`Origin::Client`] is told to wait.
///
/// [`Origin::Client`]: super::Origin::Client
pub(crate) enum Wait {
    ForPermit {
        pool: Arc<FairSemaphore>,
        deadline: Option<Instant>,
    },
    /// The call is to be stored as a job, and to wait in the job lane's queue.
    AsJob(LiveOutput),
    /// The call asks about a job, and waits for it to end.
    ForJob { job: AwaitedJob, deadline: Instant },
}

/// The job that a call waits for.
pub(crate) enum AwaitedJob {
    Here(Arc<LiveJob>),
    /// Another server's job, as it was last read from the store.
    Elsewhere(Box<Job>),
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

//! A job of this server's, while it is unfinished or its result is not yet saved.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use limits_core::{Cancel, Limits, Window};

use super::{Job, interrupted};
use crate::model::{CallResult, Status};
use crate::support::sync::{Event, lock};

/// The output so far of a call that is, or may become, a job. Clones share it.
#[derive(Clone)]
pub(crate) struct LiveOutput(Arc<Mutex<Window>>);

impl LiveOutput {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self(Arc::new(Mutex::new(Window::new(limits.max_output()))))
    }

    pub(crate) fn push(&self, text: &str) {
        lock(&self.0).push(text);
    }
}

/// What ties a job to the call that does its work.
pub(crate) struct JobControls {
    pub(crate) output: LiveOutput,
    /// Stops the job.
    pub(crate) cancel: Cancel,
    /// Cancelled when the server stops, which also cancels the job.
    pub(crate) server_stopping: Cancel,
}

pub(crate) struct LiveJob {
    pub(super) state: Mutex<State>,
    pub(crate) controls: JobControls,
    /// Set when the job has its final result.
    pub(crate) ended: Event,
}

pub(super) struct State {
    pub(super) job: Job,
    pub(super) running_since: Instant,
    /// Why the store refused the final result.
    pub(super) save_error: Option<String>,
}

impl LiveJob {
    /// The job as it stands, with its output so far.
    pub(crate) fn snapshot(&self) -> Job {
        let state = lock(&self.state);
        let mut job = state.job.clone();
        if let Some(error) = &state.save_error {
            let note = format!("this result is not on disk yet: {error}");
            job.result.notes.push(note);
        }
        if job.result.status == Status::Running {
            let so_far = lock(&self.controls.output.0).render("");
            job.result = job
                .result
                .with_window(so_far)
                .with_duration(state.running_since.elapsed());
        }
        job
    }

    /// Turns the result of the job's call into the job's own.
    pub(crate) fn complete(&self, result: &mut CallResult) {
        let job = &lock(&self.state).job;
        result.job_id = Some(job.id.clone());
        if result.status == Status::Cancelled && self.controls.server_stopping.is_cancelled() {
            result.status = Status::Interrupted;
            result.error = Some(interrupted(job.result.status).into());
        }
    }
}

//! A job of this server's, while it is unfinished or its result is not yet saved.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use limits_core::Cancel;
use limits_core::internal::Subscription;

use super::{Job, JobInput, LiveOutput, interrupted};
use crate::model::{CallResult, Cause, Refusal, Status};
use crate::store::approvals::Pending;
use crate::store::cluster::Lease;
use crate::support::sync::{Event, lock};

/// What ties a job to the call that does its work.
pub(crate) struct JobControls {
    pub(crate) output: LiveOutput,
    /// Present if the job is interactive.
    pub(crate) input: Option<Arc<JobInput>>,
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
    /// Among replicas, the lease under which the job is held, and what cancels the job when that lapses.
    pub(super) lease: Option<(Arc<Lease>, Subscription)>,
}

pub(super) struct State {
    pub(super) job: Job,
    pub(super) running_since: Instant,
    /// What the job, or the calls of its script, have asked a person.
    pub(super) questions: Vec<Arc<Pending>>,
    /// Why the store refused the final result.
    pub(super) save_error: Option<String>,
    /// Among replicas, that result. It is not shown until it is stored, since another replica may
    /// give the job a different ending meanwhile.
    pub(super) unsaved: Option<Job>,
    /// Whether its caller or the operator has cancelled it.
    pub(super) is_unwanted: bool,
    pub(super) has_left: bool,
}

impl LiveJob {
    /// Ends the job for its caller or the operator.
    pub(crate) fn cancel(&self) {
        lock(&self.state).is_unwanted = true;
        self.controls.cancel.cancel();
    }

    /// Whether the job is being ended only because this server stops or has lost its lease.
    fn is_cut_off(&self) -> bool {
        let has_lapsed = self
            .lease
            .as_ref()
            .is_some_and(|(lease, _)| lease.has_lapsed());
        has_lapsed || self.controls.server_stopping.is_cancelled()
    }

    /// Whether another replica should have the job, which `refusal` has kept from starting here.
    pub(crate) fn can_move_after(&self, refusal: &Refusal) -> bool {
        let is_this_servers_fault = match refusal.cause {
            Cause::Interrupted | Cause::Storage => true,
            Cause::Cancelled => self.is_cut_off(),
            _ => false,
        };
        is_this_servers_fault && self.can_move()
    }

    pub(crate) fn can_move(&self) -> bool {
        let state = lock(&self.state);
        let has_started = state.job.result.status != Status::Queued;
        state.job.request.is_some() && !has_started && !state.is_unwanted
    }

    /// Whether the job has gone back to the shared queue.
    pub(crate) fn has_left(&self) -> bool {
        lock(&self.state).has_left
    }

    /// Has `record` stored together with the job's ending.
    pub(crate) fn keep_record(&self, record: Option<String>) {
        lock(&self.state).job.record = record;
    }

    /// The job as it stands, with its output so far.
    pub(crate) fn snapshot(&self) -> Job {
        let state = lock(&self.state);
        let mut job = state.job.clone();
        if let Some(error) = &state.save_error {
            let note = format!("this result is not on disk yet: {error}");
            job.result.notes.push(note);
        }
        if !job.result.status.is_final() {
            let is_awaiting = state.questions.iter().any(|asked| !asked.is_settled());
            job.result.set_awaiting_approval(is_awaiting);
        }
        if job.result.status == Status::Running {
            let so_far = self.controls.output.render();
            job.result = job
                .result
                .with_window(so_far)
                .with_duration(state.running_since.elapsed());
        }
        job
    }

    pub(crate) fn id(&self) -> String {
        lock(&self.state).job.id.clone()
    }

    pub(crate) fn tool(&self) -> String {
        lock(&self.state).job.tool.clone()
    }

    /// Puts off the end of an interactive job.
    pub(crate) fn note_use(&self) {
        if let Some(input) = &self.controls.input {
            input.note_use();
        }
    }

    /// Adds a question, and wakes those who wait for news of the job.
    pub(crate) fn add_question(&self, question: Arc<Pending>) {
        let mut state = lock(&self.state);
        state.questions.retain(|asked| !asked.is_settled());
        state.questions.push(question);
        drop(state);
        self.controls.output.wake();
    }

    pub(crate) fn open_questions(&self) -> Vec<Arc<Pending>> {
        let mut open = lock(&self.state).questions.clone();
        open.retain(|asked| !asked.is_settled());
        open
    }

    /// Whether the job waits for an answer, and its caller has not been told.
    pub(crate) fn has_new_question(&self) -> bool {
        self.open_questions().iter().any(|asked| !asked.was_shown())
    }

    /// Turns the result of the job's call into the job's own.
    pub(crate) fn complete(&self, result: &mut CallResult) {
        let is_cut_off = self.is_cut_off();
        let job = &lock(&self.state).job;
        result.job_id = Some(job.id.clone());
        if result.status == Status::Cancelled && is_cut_off {
            result.status = Status::Interrupted;
            result.error = Some(interrupted(job.result.status).into());
        }
    }
}

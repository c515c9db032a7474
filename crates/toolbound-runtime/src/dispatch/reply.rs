//! The answer that a waiting client is owed.

use std::sync::Arc;
use std::time::Instant;

use limits_core::Lane;

use super::Shared;
use super::in_flight::InFlightGuard;
use crate::model::{Answer, Call, Refusal};
use crate::store::audit::AuditEntry;

pub(super) type SendReply = Box<dyn FnOnce(Answer) + Send>;

/// A client that has not been answered. Dropping this answers it with an error.
pub(super) struct PendingReply {
    pub(super) shared: InFlightGuard,
    pub(super) entry: AuditEntry,
    pub(super) arrived: Instant,
    send: Option<SendReply>,
}

impl PendingReply {
    pub(super) fn new(shared: &Arc<Shared>, call: &Call, send: SendReply) -> Self {
        let mut entry = AuditEntry::of(&call.caller, &call.name, Lane::Sync);
        entry.is_forwarded = call.is_forwarded;
        Self {
            shared: InFlightGuard::new(shared),
            entry,
            arrived: Instant::now(),
            send: Some(send),
        }
    }

    /// Sends an answer that has already been recorded.
    pub(super) fn send(mut self, answer: Answer) {
        if let Some(send) = self.send.take() {
            send(answer);
        }
    }

    /// Records a refusal that came from outside the pipeline, such as a full queue.
    pub(super) fn record(&self, refusal: Refusal) -> Answer {
        let mut answer = Answer::from(refusal);
        answer.result = answer.result.with_duration(self.arrived.elapsed());
        self.shared.services.record(&self.entry, &mut answer.result);
        answer
    }
}

impl Drop for PendingReply {
    fn drop(&mut self) {
        if let Some(send) = self.send.take() {
            send(self.record(Refusal::lost()));
        }
    }
}

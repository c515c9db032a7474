//! The operator's answers to the calls that wait for one.

use std::io;

use limits_core::internal::fixed::runtime::REASON_BYTES;
use limits_core::internal::quote;

use super::Operator;
use crate::store::approvals::{Answerer, Decision, WaitingCall};

impl Operator<'_> {
    /// The calls that wait for approval in any process with this state folder, oldest first.
    pub fn waiting_calls(self) -> io::Result<Vec<WaitingCall>> {
        let listed = self.services.stores.approvals.store.list();
        listed.map_err(|error| self.failed_in_state("cannot read the waiting calls in", &error))
    }

    /// Answers the call `job_id`, and returns it. The caller is told the `reason` for a no.
    pub fn decide(
        self,
        job_id: &str,
        is_yes: bool,
        reason: Option<String>,
    ) -> io::Result<WaitingCall> {
        if reason
            .as_ref()
            .is_some_and(|text| text.len() > REASON_BYTES)
        {
            let message = format!("the reason is over {REASON_BYTES} bytes long; shorten it");
            return Err(io::Error::other(message));
        }
        let decision = Decision {
            is_yes,
            by: Answerer::Operator,
            reason,
        };
        match self
            .services
            .stores
            .approvals
            .store
            .decide(job_id, &decision)
        {
            Ok(Some(call)) => Ok(call),
            Ok(None) => Err(io::Error::other(format!(
                "no call {} is waiting; it may have been answered, been cancelled or expired. `toolbound approvals` lists those that are",
                quote(job_id)
            ))),
            Err(error) => Err(self.failed_in_state("cannot leave an answer in", &error)),
        }
    }
}

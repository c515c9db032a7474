//! Whoever sent a request, and what they may make the server hold.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::sleep;
use toolbound_runtime::internal::Caller;
use toolbound_runtime::internal::fixed::server::WATCH_INTERVAL;

use crate::quota::{Claim, Full, Quota};
use crate::scanner::MemoryEstimate;
use crate::state::ServerState;

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) state: Arc<ServerState>,
    pub(crate) caller: Caller,
    /// Kept so that a long-lived stream can be ended when the token expires or is revoked.
    pub(crate) token: Option<Arc<str>>,
}

impl Client {
    /// A client whom the operator trusts without a token.
    pub(crate) fn local(state: Arc<ServerState>) -> Self {
        Self {
            state,
            caller: Caller::local(),
            token: None,
        }
    }

    pub(crate) fn claim(&self, quota: &Arc<Quota>, amount: usize) -> Result<Claim, Full> {
        quota.claim(&self.caller, amount)
    }

    /// One place in `quota`, and the memory that the request holds while it waits.
    pub(crate) fn admit(
        &self,
        quota: &Arc<Quota>,
        memory: MemoryEstimate,
    ) -> Result<[Claim; 2], Full> {
        Ok([
            self.claim(quota, 1)?,
            self.claim(&self.state.memory, memory.bytes)?,
        ])
    }

    pub(crate) fn subscribe(&self, memory: MemoryEstimate) -> Result<ListChanges, Full> {
        Ok(ListChanges {
            _place: self.admit(&self.state.subscriptions, memory)?,
            edits: self.state.policy_edits.subscribe(),
            has_unreported_edit: false,
            client: self.clone(),
        })
    }

    async fn is_still_allowed(&self) -> bool {
        let Some(token) = self.token.clone() else {
            return true;
        };
        let dispatcher = self.state.dispatcher.clone();
        let check = move || dispatcher.authenticate(Some(&token)).is_ok();
        self.state.token_threads.run(check).await.unwrap_or(false)
    }
}

/// One client's interest in the tool list.
pub(crate) struct ListChanges {
    client: Client,
    edits: watch::Receiver<()>,
    has_unreported_edit: bool,
    _place: [Claim; 2],
}

impl ListChanges {
    /// Waits for the list to change. False means that the server is closing or the token has
    /// lapsed. Dropping the future loses no change.
    pub(crate) async fn changed(&mut self) -> bool {
        loop {
            if !self.has_unreported_edit {
                self.has_unreported_edit = tokio::select! {
                    () = self.client.state.closing.cancelled() => return false,
                    edit = self.edits.changed() => edit.is_ok(),
                    () = sleep(WATCH_INTERVAL), if self.client.token.is_some() => false,
                };
            }
            if !self.client.is_still_allowed().await {
                return false;
            }
            if self.has_unreported_edit {
                self.has_unreported_edit = false;
                return true;
            }
        }
    }
}

//! Whoever sent a request, and what they may make the server hold.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::time::sleep;
use toolbound_runtime::internal::fixed::server::WATCH_INTERVAL;
use toolbound_runtime::internal::{Caller, ClientReply};

use crate::quota::{Claim, Full, Quota};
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

    /// Counts `bytes` that already exist, whether or not there is room for them.
    pub(crate) fn overdraw_memory(&self, bytes: usize) -> Claim {
        self.state.memory.overdraw(&self.caller, bytes)
    }

    /// Passes on this client's reply to the question that has `ticket`.
    pub(crate) fn take_reply(&self, ticket: &str, reply: ClientReply) {
        self.state
            .dispatcher
            .take_reply(&self.caller, ticket, reply);
    }

    pub(crate) fn subscribe(&self) -> Result<ListChanges, Full> {
        Ok(ListChanges {
            _place: self.claim(&self.state.subscriptions, 1)?,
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
    _place: Claim,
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

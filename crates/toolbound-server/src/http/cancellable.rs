//! The calls that `notifications/cancelled` can end.
//!
//! The notice names a call only by its `id`, and every client numbers its requests alike. So
//! `initialize` gives each client a random `Mcp-Session-Id`, which it sends with its later
//! messages. The header only tells clients apart. Nothing is kept for a session and any value is
//! accepted, so a client carries on after the server restarts. For the same reason, the id itself
//! says whether the client has offered to ask its user.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use rmcp::model::RequestId;
use rmcp::transport::common::server_side_http::session_id;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolbound_runtime::internal::fixed::server::EARLY_CANCEL_WAIT;
use toolbound_runtime::internal::{Caller, lock};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

const ASKS_USER: &str = "-asks";

pub(super) fn name_new_session(headers: &mut HeaderMap, can_ask_user: bool) {
    let ending = if can_ask_user { ASKS_USER } else { "" };
    if let Ok(id) = HeaderValue::from_str(&format!("{}{ending}", session_id())) {
        headers.insert(SESSION_ID, id);
    }
}

pub(super) fn session_can_ask_user(headers: &HeaderMap) -> bool {
    let session = headers.get(SESSION_ID);
    session.is_some_and(|id| id.as_bytes().ends_with(ASKS_USER.as_bytes()))
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct CallName {
    caller: String,
    session: HeaderValue,
    id: RequestId,
}

impl CallName {
    /// Without a session there is no name, since two clients can share a token or have none.
    pub(super) fn new(caller: &Caller, headers: &HeaderMap, id: RequestId) -> Option<Self> {
        let session = headers.get(SESSION_ID)?;
        if session.is_empty() {
            return None;
        }
        Some(Self {
            caller: caller.name().to_owned(),
            session: session.clone(),
            id,
        })
    }
}

#[derive(Default)]
pub(super) struct CancellableCalls {
    /// A name has several calls only if a client reuses an `id`.
    calls: Mutex<HashMap<CallName, Vec<CancellationToken>>>,
}

impl CancellableCalls {
    /// Lets `name` cancel `cancelled` while the guard lives.
    pub(super) fn register(
        self: &Arc<Self>,
        name: CallName,
        cancelled: &CancellationToken,
    ) -> Registration {
        let mut calls = lock(&self.calls);
        let namesakes = calls.entry(name.clone()).or_default();
        namesakes.push(cancelled.clone());
        Registration {
            among: Arc::clone(self),
            name,
            cancelled: cancelled.clone(),
        }
    }

    pub(super) async fn cancel(&self, name: &CallName) {
        let is_known = lock(&self.calls).contains_key(name);
        if !is_known {
            sleep(EARLY_CANCEL_WAIT).await;
        }
        for cancelled in lock(&self.calls).get(name).into_iter().flatten() {
            cancelled.cancel();
        }
    }
}

pub(super) struct Registration {
    among: Arc<CancellableCalls>,
    name: CallName,
    cancelled: CancellationToken,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut calls = lock(&self.among.calls);
        if let Some(namesakes) = calls.get_mut(&self.name) {
            namesakes.retain(|other| *other != self.cancelled);
            if namesakes.is_empty() {
                calls.remove(&self.name);
            }
        }
    }
}

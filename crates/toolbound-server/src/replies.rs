//! The way back for a client's reply to a request of this server's.
//!
//! On HTTP a reply comes on another connection than its request, so it is found by the caller's name
//! and the request's `id`. The runtime bounds the number of open questions, and so of these.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use toolbound_runtime::internal::{Caller, ClientReply, lock};

use crate::form;

/// Who waits for each reply.
#[derive(Default)]
pub(crate) struct AwaitedReplies(Mutex<HashMap<(String, String), oneshot::Sender<ClientReply>>>);

impl AwaitedReplies {
    pub(crate) fn expect(&self, caller: &Caller, id: &str) -> oneshot::Receiver<ClientReply> {
        let (sender, reply) = oneshot::channel();
        lock(&self.0).insert(key(caller, id), sender);
        reply
    }

    /// Stops waiting, and returns whether the reply had yet to come.
    pub(crate) fn forget(&self, caller: &Caller, id: &str) -> bool {
        lock(&self.0).remove(&key(caller, id)).is_some()
    }

    /// Hands over `message`, which is a response or an error. One that nobody waits for is dropped.
    pub(crate) fn deliver(&self, caller: &Caller, message: &[u8]) {
        #[derive(Deserialize)]
        struct Response {
            id: String,
            #[serde(default)]
            result: Value,
        }
        let Ok(Response { id, result }) = serde_json::from_slice(message) else {
            return;
        };
        if let Some(waiter) = lock(&self.0).remove(&key(caller, &id)) {
            let _ = waiter.send(form::reply_in(&result));
        }
    }
}

fn key(caller: &Caller, id: &str) -> (String, String) {
    (caller.name().to_owned(), id.to_owned())
}

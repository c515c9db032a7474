//! The way back for a client's reply to a request of this server's.
//!
//! On HTTP a reply comes on another connection than its request, so it is found by the caller's name
//! and the request's `id`. The runtime bounds the number of open questions, and so of these.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::oneshot;
use toolbound_runtime::internal::{Caller, ClientReply, Dispatcher, lock};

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

    /// Hands over `message`, which is a response or an error. If nobody waits for it here, the
    /// question may be another replica's, so it goes to `dispatcher`.
    pub(crate) fn deliver(&self, caller: &Caller, message: &[u8], dispatcher: &Dispatcher) {
        #[derive(Deserialize)]
        struct Response {
            id: String,
            #[serde(default)]
            result: Value,
        }
        let Ok(Response { id, result }) = serde_json::from_slice(message) else {
            return;
        };
        let reply = form::reply_in(&result);
        if !self.hand_over(caller.name(), &id, reply) && dispatcher.is_replica() {
            dispatcher.take_reply(caller, &id, reply);
        }
    }

    /// Whether anyone was waiting for this reply of the caller `who`.
    pub(crate) fn hand_over(&self, who: &str, id: &str, reply: ClientReply) -> bool {
        let waiter = lock(&self.0).remove(&(who.to_owned(), id.to_owned()));
        waiter.is_some_and(|waiter| waiter.send(reply).is_ok())
    }
}

fn key(caller: &Caller, id: &str) -> (String, String) {
    (caller.name().to_owned(), id.to_owned())
}

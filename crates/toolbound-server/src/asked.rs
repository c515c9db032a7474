//! The requests that this server has sent to its clients, and the way back for their replies.
//!
//! rmcp is not used for these. It numbers requests for each connection, and on HTTP a reply comes on
//! another connection, perhaps long after the call was answered. So a request's `id` is the ticket of
//! its question. The runtime bounds the number of open questions, and so of these.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use toolbound_runtime::internal::{ClientQuestion, ClientReply, Subscription, lock, on_cancel};

use crate::client::Client;
use crate::mcp::elicitation;
use crate::wire;

/// Sends a message to the client of one exchange, without waiting. It does nothing once it cannot.
pub(crate) type Outlet = Arc<dyn Fn(Bytes) + Send + Sync>;

/// Who waits for each reply, by the caller's name and the request's `id`.
#[derive(Default)]
pub(crate) struct AwaitedReplies(Mutex<HashMap<(String, String), oneshot::Sender<ClientReply>>>);

impl AwaitedReplies {
    /// Hands over `message`, which is a response or an error. One that nobody waits for is dropped.
    pub(crate) fn deliver(&self, client: &Client, message: &[u8]) {
        #[derive(Deserialize)]
        struct Response {
            id: String,
            #[serde(default)]
            result: Value,
        }
        let Ok(Response { id, result }) = serde_json::from_slice(message) else {
            return;
        };
        let key = (client.caller.name().to_owned(), id);
        if let Some(waiter) = lock(&self.0).remove(&key) {
            let _ = waiter.send(elicitation::reply_in(&result));
        }
    }
}

/// A request that has been sent. Dropping it before its reply has come takes it back.
pub(crate) struct Asked {
    client: Client,
    outlet: Outlet,
    ticket: String,
    reply: oneshot::Receiver<ClientReply>,
    settled: CancellationToken,
    _forwarding: Subscription,
}

impl Asked {
    pub(crate) fn send(question: &ClientQuestion, outlet: &Outlet, client: &Client) -> Self {
        let (sender, reply) = oneshot::channel();
        let settled = CancellationToken::new();
        let on_settled = settled.clone();
        let asked = Self {
            client: client.clone(),
            outlet: Arc::clone(outlet),
            ticket: question.ticket.clone(),
            reply,
            settled,
            _forwarding: on_cancel(&question.settled, move || on_settled.cancel()),
        };
        lock(&client.state.awaited_replies.0).insert(asked.key(), sender);
        let mut request = elicitation::request_for(question);
        request["id"] = asked.ticket.clone().into();
        asked.send_message(request);
        asked
    }

    /// Waits for the reply, and passes it on to the runtime. `None` if the question was settled first.
    pub(crate) async fn reply(&mut self) -> Option<ClientReply> {
        let reply = tokio::select! {
            biased;
            reply = &mut self.reply => reply.ok()?,
            () = self.settled.cancelled() => return None,
        };
        self.client.take_reply(&self.ticket, reply);
        Some(reply)
    }

    fn key(&self) -> (String, String) {
        (self.client.caller.name().to_owned(), self.ticket.clone())
    }

    fn send_message(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        (self.outlet)(wire::encode(message.to_string().into(), &self.client));
    }
}

impl Drop for Asked {
    fn drop(&mut self) {
        let unanswered = lock(&self.client.state.awaited_replies.0).remove(&self.key());
        if unanswered.is_some() {
            let params =
                json!({"requestId": self.ticket, "reason": "no answer is needed any more"});
            self.send_message(json!({"method": "notifications/cancelled", "params": params}));
        }
    }
}

//! A question that this server has sent to its client as a request.
//!
//! rmcp is not used for these. It numbers requests for each connection, and on HTTP a reply comes on
//! another connection, perhaps long after the call was answered. So a request's `id` is the ticket of
//! its question.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use toolbound_runtime::internal::{ClientQuestion, ClientReply, Subscription, on_cancel};

use crate::client::Client;
use crate::exchange::Outlet;
use crate::form;
use crate::wire;

/// A request that has been sent. Dropping it before its reply has come takes it back.
pub(super) struct Asked {
    client: Client,
    outlet: Outlet,
    ticket: String,
    reply: oneshot::Receiver<ClientReply>,
    settled: CancellationToken,
    _forwarding: Subscription,
}

impl Asked {
    pub(super) fn send(question: &ClientQuestion, outlet: &Outlet, client: &Client) -> Self {
        let replies = &client.state.awaited_replies;
        let settled = CancellationToken::new();
        let on_settled = settled.clone();
        let asked = Self {
            client: client.clone(),
            outlet: Arc::clone(outlet),
            ticket: question.ticket.clone(),
            reply: replies.expect(&client.caller, &question.ticket),
            settled,
            _forwarding: on_cancel(&question.settled, move || on_settled.cancel()),
        };
        let mut request = form::request_for(question);
        request["id"] = asked.ticket.clone().into();
        asked.send_message(request);
        asked
    }

    /// Waits for the reply, and passes it on to the runtime. `None` if the question was settled first.
    pub(super) async fn reply(&mut self) -> Option<ClientReply> {
        let reply = tokio::select! {
            biased;
            reply = &mut self.reply => reply.ok()?,
            () = self.settled.cancelled() => return None,
        };
        self.client.take_reply(&self.ticket, reply);
        Some(reply)
    }

    fn send_message(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        (self.outlet)(wire::encode(message.to_string().into(), &self.client));
    }
}

impl Drop for Asked {
    fn drop(&mut self) {
        let replies = &self.client.state.awaited_replies;
        if replies.forget(&self.client.caller, &self.ticket) {
            let params =
                json!({"requestId": self.ticket, "reason": "no answer is needed any more"});
            self.send_message(json!({"method": "notifications/cancelled", "params": params}));
        }
    }
}

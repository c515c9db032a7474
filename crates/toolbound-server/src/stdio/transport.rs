//! Stands between the lines and rmcp, which bounds nothing, knows no batches, and drops some bad
//! requests unanswered.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::{io, mem};

use bytes::Bytes;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions,
    GetMeta, JsonRpcMessage, JsonRpcRequest, ProtocolVersion, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;
use toolbound_runtime::internal::fixed::server::CANCELS_WHILE_UNREAD;
use toolbound_runtime::internal::lock;

use super::lines::{LineReader, LineWriter};
use crate::client::Client;
use crate::exchange::{Exchange, Outlet};
use crate::intake::{Admission, BATCH_REVISION, JsonScanner, Message, Purpose, Received};
use crate::wire::{self, BatchAnswer};

pub(super) struct LineTransport {
    client: Client,
    input: LineReader,
    output: LineWriter,
    /// The messages of the last line that rmcp has not been given.
    waiting: VecDeque<Waiting>,
    pub(super) unanswered: watch::Sender<HashMap<RequestId, Unanswered>>,
    pub(super) hung_up: CancellationToken,
    /// The revision that the client asked for in `initialize`.
    handshake: Option<ProtocolVersion>,
    /// Present if the client has said in `initialize` that it can ask its user.
    outlet: Option<Outlet>,
    /// Cancellations taken since the output last had room.
    cancels_while_unread: usize,
    /// The last line was refused as a whole, so the next is read only once the output has room.
    has_unread_refusal: bool,
}

struct Waiting {
    message: Message,
    admission: Arc<Admission>,
    destination: Arc<Destination>,
}

pub(super) struct Unanswered {
    exchange: Arc<Exchange>,
    destination: Arc<Destination>,
}

/// Where the answers to one line go. Those of a batch are sent together when this is dropped,
/// which is when each of its requests has been answered or cancelled.
struct Destination {
    output: LineWriter,
    batch: Option<Mutex<BatchAnswer>>,
}

impl Destination {
    fn push(&self, answer: Vec<Bytes>) {
        match &self.batch {
            Some(batch) => lock(batch).push(answer),
            None => self.output.push(answer),
        }
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if let Some(batch) = &self.batch
            && let Some(answers) = mem::take(&mut *lock(batch)).finish()
        {
            self.output.push(answers);
        }
    }
}

impl LineTransport {
    pub(super) fn new(client: Client, input: LineReader, output: LineWriter) -> Self {
        Self {
            client,
            input,
            output,
            waiting: VecDeque::new(),
            unanswered: watch::Sender::new(HashMap::new()),
            hung_up: CancellationToken::new(),
            handshake: None,
            outlet: None,
            cancels_while_unread: 0,
            has_unread_refusal: false,
        }
    }

    fn take_in(&mut self, mut text: Vec<u8>, scanner: &JsonScanner) -> Result<(), ErrorData> {
        const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
        if text.starts_with(BYTE_ORDER_MARK) {
            text.drain(..BYTE_ORDER_MARK.len());
        }
        let estimate = scanner.estimate(self.client.state.limits())?;
        let allows_batch = self.handshake == Some(BATCH_REVISION);
        let memory = self.client.overdraw_memory(0);
        let Received {
            messages,
            admission,
        } = Received::new(text, estimate, memory, allows_batch)?;

        let mut batch = None;
        if admission.is_batch {
            batch = Some(Mutex::default());
        }
        let output = self.output.clone();
        let destination = Arc::new(Destination { output, batch });
        let admission = Arc::new(admission);
        for message in messages {
            self.waiting.push_back(Waiting {
                message,
                admission: Arc::clone(&admission),
                destination: Arc::clone(&destination),
            });
        }
        Ok(())
    }

    /// Waits until the next message may be started. A cancellation need not wait for the client
    /// to read its answers.
    async fn wait_for_turn(&mut self, is_urgent: bool) {
        self.client.state.has_caught_up(is_urgent).await;
        if is_urgent && self.output.is_full() && self.cancels_while_unread < CANCELS_WHILE_UNREAD {
            self.cancels_while_unread += 1;
        } else {
            self.output.has_room().await;
            self.cancels_while_unread = 0;
        }
    }

    /// The message, if rmcp is to have it.
    fn accept(&mut self, waiting: &Waiting) -> Result<Option<ClientJsonRpcMessage>, ErrorData> {
        let Message { text, summary } = &waiting.message;
        match summary.purpose {
            Purpose::Response => {
                self.client.state.awaited_replies.deliver(
                    &self.client.caller,
                    text,
                    &self.client.state.dispatcher,
                );
                return Ok(None);
            }
            Purpose::Initialize { can_ask_user: true } => {
                let output = self.output.clone();
                self.outlet = Some(Arc::new(move |message| output.push(vec![message])));
            }
            _ => {}
        }
        let mut message = parse(text)?;
        match &mut message {
            JsonRpcMessage::Request(request) => {
                let exchange = waiting.admission.begin(summary)?;
                if let Some(outlet) = &self.outlet {
                    exchange.outlet.get_or_init(|| Arc::clone(outlet));
                }
                let unanswered = Unanswered {
                    exchange: Arc::clone(&exchange),
                    destination: Arc::clone(&waiting.destination),
                };
                self.begin_request(request, unanswered)?;
                request.request.extensions_mut().insert(exchange);
            }
            JsonRpcMessage::Notification(notice) => match &notice.notification {
                ClientNotification::CancelledNotification(cancelled) => {
                    self.end_request(cancelled.params.request_id.as_ref());
                }
                ClientNotification::InitializedNotification(_) => {}
                _ => return Ok(None),
            },
            // No request of this server's has such an `id`.
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => return Ok(None),
        }
        Ok(Some(message))
    }

    fn begin_request(
        &mut self,
        JsonRpcRequest { id, request, .. }: &JsonRpcRequest<ClientRequest>,
        unanswered: Unanswered,
    ) -> Result<(), ErrorData> {
        if let ClientRequest::InitializeRequest(initialize) = request {
            self.handshake = Some(initialize.params.protocol_version.clone());
        }
        if self.handshake.is_none()
            && !matches!(request.method(), "initialize" | "ping")
            && request.get_meta().protocol_version().is_none()
        {
            let message = "the request has no protocol version; send `initialize` first, or put \
                `io.modelcontextprotocol/protocolVersion` and `io.modelcontextprotocol/clientCapabilities` \
                in `params._meta`";
            return Err(ErrorData::invalid_params(message, None));
        }
        if self.unanswered.borrow().contains_key(id) {
            let message = "a request with this `id` is still in progress; use a new one";
            return Err(ErrorData::invalid_request(message, None));
        }
        self.unanswered.send_modify(|requests| {
            requests.insert(id.clone(), unanswered);
        });
        Ok(())
    }

    fn end_request(&self, id: Option<&RequestId>) -> Option<Unanswered> {
        let id = id?;
        let mut ended = None;
        self.unanswered
            .send_modify(|requests| ended = requests.remove(id));
        ended
    }

    fn refusal(&self, error: ErrorData, id: Option<RequestId>) -> Vec<Bytes> {
        tracing::info!(code = error.code.0, "refused a message");
        let json = json!(ServerJsonRpcMessage::error(error, id)).to_string();
        vec![wire::encode(json.into(), &self.client)]
    }

    fn queue(&self, message: &ServerJsonRpcMessage) -> io::Result<()> {
        let answered = match message {
            JsonRpcMessage::Response(response) => self.end_request(Some(&response.id)),
            JsonRpcMessage::Error(error) => self.end_request(error.id.as_ref()),
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => None,
        };
        let json = serde_json::to_vec(message)?;
        match answered {
            Some(request) => {
                let answer = wire::encode_answer(json, &request.exchange, &self.client);
                request.destination.push(answer);
            }
            None => self.output.push(vec![wire::encode(json, &self.client)]),
        }
        Ok(())
    }
}

impl Transport<RoleServer> for LineTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        // Queued whole and at once: rmcp may drop the future, which must not leave half a line.
        let queued = self.queue(&message);
        let output = self.output.clone();
        async move {
            output.has_room().await;
            queued
        }
    }

    /// rmcp often drops this future, so a message leaves `waiting` only after the last wait.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let Some(next) = self.waiting.front() else {
                let longest = self.client.state.limits().max_request_size();
                if self.has_unread_refusal {
                    self.output.has_room().await;
                    self.has_unread_refusal = false;
                }
                let Some(line) = self.input.next(longest).await else {
                    // rmcp is not told of the end, since it would start a shutdown with its own timings.
                    self.hung_up.cancel();
                    return std::future::pending().await;
                };
                if let Err(error) = self.take_in(line.text, &line.scanner) {
                    self.output.push(self.refusal(error, line.scanner.id()));
                    self.has_unread_refusal = true;
                }
                continue;
            };
            let is_urgent = next.admission.is_urgent(&next.message.summary);
            if next.admission.is_batch {
                // As in a burst of lines, each is answered or admitted before the next starts.
                yield_now().await;
            }
            self.wait_for_turn(is_urgent).await;

            let next = self.waiting.pop_front()?;
            match self.accept(&next) {
                Ok(Some(message)) => return Some(message),
                Ok(None) => {}
                Err(error) => {
                    let id = next.message.id();
                    next.destination.push(self.refusal(error, id));
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.hung_up.cancel();
        Ok(())
    }
}

fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, ErrorData> {
    // rmcp finds a message's kind by trying each in turn, and nearly every message is a call.
    if let Ok(call) = serde_json::from_slice::<JsonRpcRequest<CallToolRequest>>(line) {
        return Ok(JsonRpcMessage::request(call.request.into(), call.id));
    }
    serde_json::from_slice(line).map_err(|error| {
        let misshapen = error.is_data() && serde_json::from_slice::<IgnoredAny>(line).is_ok();
        if misshapen {
            let message = "the line is not a JSON-RPC message; send one object with `\"jsonrpc\": \"2.0\"`, \
                a `method`, an `id` that is text or a whole number, and `params` as an object";
            ErrorData::invalid_request(message, None)
        } else {
            let message = format!("the line is not JSON: {error}; send one whole message on each line");
            ErrorData::parse_error(message, None)
        }
    })
}

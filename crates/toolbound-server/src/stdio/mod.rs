//! MCP on standard input and output: one client, one JSON message on each line.

mod lines;
mod streams;

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientNotification, ClientRequest, GetExtensions,
    GetMeta, JsonRpcMessage, JsonRpcRequest, RequestId, ServerJsonRpcMessage,
};
use rmcp::service::serve_directly;
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde::de::IgnoredAny;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolbound_runtime::{Cancel, Runtime};

use crate::client::Client;
use crate::error::ServeError;
use crate::mcp::Handler;
use crate::state::{self, ServerState};
use lines::{Line, LineReader, LineWriter};

/// Serves one client on this process's stdin and stdout, until it hangs up or `stop` is cancelled.
///
/// By the time this returns, every call and job has ended. Nothing else may write to stdout.
///
/// # Errors
/// If the system cannot start the reactor.
pub fn serve_stdio(runtime: &Runtime, stop: &Cancel) -> Result<(), ServeError> {
    ServerState::run(
        state::reactor().map_err(ServeError::System)?,
        runtime,
        stop,
        serve_connection,
    );
    Ok(())
}

async fn serve_connection(state: Arc<ServerState>) {
    let (output, writing) = LineWriter::new(streams::stdout(), state.limits().max_unread_answers());
    let mut writing = tokio::spawn(writing);
    let unanswered = watch::Sender::new(HashSet::new());
    let hung_up = CancellationToken::new();
    let transport = LineTransport {
        state: Arc::clone(&state),
        input: LineReader::new(streams::stdin()),
        output: output.clone(),
        unanswered: unanswered.clone(),
        hung_up: hung_up.clone(),
        has_handshake: false,
    };
    // Not `serve`, which fixes the era at the first request and gives up on an unexpected one.
    let _service = serve_directly(
        Handler::new(Client::local(Arc::clone(&state))),
        transport,
        None,
    );

    let grace = state.limits().hang_up_grace();
    let all_answered = async || drop(unanswered.subscribe().wait_for(HashSet::is_empty).await);
    tokio::select! {
        () = state.closing.cancelled() => {}
        ending = &mut writing => {
            tracing::info!(?ending, "the client has stopped reading for good");
            return;
        }
        () = hung_up.cancelled() => {
            state.closing.cancel();
            drop(timeout(grace, all_answered()).await);
        }
    }
    state.dispatcher.stop();
    let send_last_answers = async {
        all_answered().await;
        output.flushed().await;
    };
    tokio::select! {
        _ = timeout(grace, send_last_answers) => {}
        _ = writing => {}
    }
}

/// Stands between the lines and rmcp, which bounds nothing and drops some bad requests unanswered.
struct LineTransport {
    state: Arc<ServerState>,
    input: LineReader,
    output: LineWriter,
    unanswered: watch::Sender<HashSet<RequestId>>,
    hung_up: CancellationToken,
    has_handshake: bool,
}

impl LineTransport {
    fn accept(&mut self, line: &Line) -> Result<ClientJsonRpcMessage, ErrorData> {
        let estimate = line.scanner.estimate(self.state.limits())?;
        let mut message = parse(&line.text)?;
        match &mut message {
            JsonRpcMessage::Request(request) => {
                self.begin_request(request)?;
                request.request.extensions_mut().insert(estimate);
            }
            JsonRpcMessage::Notification(notice) => {
                if let ClientNotification::CancelledNotification(cancelled) = &notice.notification {
                    self.end_request(cancelled.params.request_id.as_ref());
                }
            }
            // This server asks nothing, so rmcp ignores these.
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => {}
        }
        Ok(message)
    }

    fn begin_request(
        &mut self,
        JsonRpcRequest { id, request, .. }: &JsonRpcRequest<ClientRequest>,
    ) -> Result<(), ErrorData> {
        self.has_handshake |= matches!(request, ClientRequest::InitializeRequest(_));
        if !self.has_handshake
            && !matches!(request.method(), "initialize" | "ping")
            && request.get_meta().protocol_version().is_none()
        {
            let message = "the request has no protocol version; send `initialize` first, or put \
                `io.modelcontextprotocol/protocolVersion` and `io.modelcontextprotocol/clientCapabilities` \
                in `params._meta`";
            return Err(ErrorData::invalid_params(message, None));
        }
        if self
            .unanswered
            .send_if_modified(|ids| ids.insert(id.clone()))
        {
            Ok(())
        } else {
            Err(ErrorData::invalid_request(
                "a request with this `id` is still in progress; use a new one",
                None,
            ))
        }
    }

    fn end_request(&self, id: Option<&RequestId>) {
        self.unanswered
            .send_if_modified(|ids| id.is_some_and(|id| ids.remove(id)));
    }
}

impl Transport<RoleServer> for LineTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        // Queued whole and at once: rmcp may drop the future, which must not leave half a line.
        let queued = self.output.push(&message);
        match &message {
            JsonRpcMessage::Response(response) => self.end_request(Some(&response.id)),
            JsonRpcMessage::Error(error) => self.end_request(error.id.as_ref()),
            JsonRpcMessage::Request(_) | JsonRpcMessage::Notification(_) => {}
        }
        let output = self.output.clone();
        async move {
            output.has_room().await;
            queued
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            // No quota counts a request that waits for one of these threads, so the next line is
            // read only once they have caught up.
            self.state.token_threads.has_room().await;
            self.state.listing_threads.has_room().await;
            self.output.has_room().await;
            let Some(line) = self
                .input
                .next(self.state.limits().max_request_size())
                .await
            else {
                // rmcp is not told of the end, since it would start a shutdown with its own timings.
                self.hung_up.cancel();
                return std::future::pending().await;
            };
            match self.accept(&line) {
                Ok(message) => return Some(message),
                Err(error) => {
                    tracing::info!(code = error.code.0, "refused a message");
                    let refusal = ServerJsonRpcMessage::error(error, line.scanner.id());
                    self.output.push(&refusal).ok()?;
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
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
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

//! One request, from its headers to its answer: host, token, body, and only then MCP.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::channel::Channel;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{
    ACCEPT, ALLOW, AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, HeaderValue, RETRY_AFTER,
    WWW_AUTHENTICATE,
};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use rmcp::ErrorData;
use rmcp::model::ProtocolVersion;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolbound_runtime::internal::{TokenError, format_duration, lock};

use super::connections::{Connection, Connections};
use super::host_policy::HostPolicy;
use super::metrics;
use super::reply::{self, Rejection, Reply};
use crate::client::Client;
use crate::mcp::{Denial, Handler};
use crate::quota;
use crate::scanner::{self, JsonScanner, MemoryEstimate};
use crate::state::ServerState;

pub(super) const MCP_PATH: &str = "/mcp";

const EVENT_STREAM: &str = "text/event-stream";
const NO_TOKEN: &str = r#"Bearer realm="toolbound""#;
const BAD_TOKEN: &str = r#"Bearer realm="toolbound", error="invalid_token""#;
const NARROW_TOKEN: &str = r#"Bearer realm="toolbound", error="insufficient_scope""#;

pub(super) struct Endpoint {
    pub(super) state: Arc<ServerState>,
    pub(super) connections: Arc<Connections>,
    host_policy: HostPolicy,
    needs_token: bool,
    replies: Mutex<BTreeMap<u16, u64>>,
}

impl Endpoint {
    pub(super) fn new(state: Arc<ServerState>, host_policy: HostPolicy, needs_token: bool) -> Self {
        Self {
            connections: Connections::new(state.limits()),
            state,
            host_policy,
            needs_token,
            replies: Mutex::default(),
        }
    }

    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        connection: &Arc<Connection>,
    ) -> Reply {
        let reply = self
            .route(request, connection)
            .await
            .unwrap_or_else(Reply::from);
        self.count(reply.status());
        reply
    }

    pub(super) fn count(&self, status: StatusCode) {
        *lock(&self.replies).entry(status.as_u16()).or_default() += 1;
    }

    async fn route(
        &self,
        mut request: Request<Incoming>,
        connection: &Arc<Connection>,
    ) -> Result<Reply, Rejection> {
        // The health check reveals nothing, and a load balancer's probe has no token or host name.
        if request.uri().path() == "/healthz" {
            return only_get(&request).map(|()| reply::whole("text/plain", "ok\n"));
        }
        self.host_policy
            .check(request.headers(), connection.local)?;
        match request.uri().path().trim_end_matches('/') {
            MCP_PATH => {
                let client = self.identify(request.headers_mut()).await?;
                // A token past its share is still served, but its connection may be evicted.
                let claim = client.claim(&self.connections.busy, 1).ok();
                let busy = claim.map(|claim| connection.keep(claim));
                Ok(reply::holding(mcp(client, request).await?, busy))
            }
            "/metrics" => {
                self.identify(request.headers_mut()).await?;
                only_get(&request)?;
                let figures = metrics::render(&self.state, &self.connections, &lock(&self.replies));
                Ok(reply::whole(metrics::CONTENT_TYPE, figures))
            }
            _ => Err(Rejection::new(
                StatusCode::NOT_FOUND,
                "nothing is here; MCP is at /mcp",
            )),
        }
    }

    /// Takes the token out of `headers`, so that no later layer can log it.
    async fn identify(&self, headers: &mut HeaderMap) -> Result<Client, Rejection> {
        let is_repeated = headers.get_all(AUTHORIZATION).iter().count() > 1;
        let header = headers.remove(AUTHORIZATION);
        let state = Arc::clone(&self.state);
        if !self.needs_token {
            return Ok(Client::local(state));
        }
        if is_repeated {
            return Err(Rejection::new(
                StatusCode::BAD_REQUEST,
                "send only one `Authorization` header",
            ));
        }
        let token: Option<Arc<str>> = header.as_ref().and_then(bearer_token).map(Arc::from);
        let dispatcher = state.dispatcher.clone();
        let checked_token = token.clone();
        let authenticate = move || dispatcher.authenticate(checked_token.as_deref());
        let authenticated = state.token_threads.run(authenticate).await;
        let lost =
            |error: ErrorData| Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, error.message);
        let caller = authenticated.map_err(lost)?.map_err(|error| {
            let challenge = if matches!(error, TokenError::Missing) {
                NO_TOKEN
            } else {
                BAD_TOKEN
            };
            Rejection::new(StatusCode::UNAUTHORIZED, error.to_string())
                .with(WWW_AUTHENTICATE, challenge)
        })?;
        Ok(Client {
            state,
            caller,
            token,
        })
    }
}

fn bearer_token(header: &HeaderValue) -> Option<&str> {
    match header.to_str().ok()?.split_once(' ')? {
        (scheme, token) if scheme.eq_ignore_ascii_case("bearer") => Some(token.trim()),
        _ => None,
    }
}

fn only_get(request: &Request<Incoming>) -> Result<(), Rejection> {
    match *request.method() {
        Method::GET | Method::HEAD => Ok(()),
        _ => Err(
            Rejection::new(StatusCode::METHOD_NOT_ALLOWED, "use GET here").with(ALLOW, "GET, HEAD"),
        ),
    }
}

async fn mcp(client: Client, request: Request<Incoming>) -> Result<Reply, Rejection> {
    if request.method() != Method::POST {
        return list_changes(&client, &request).ok_or_else(|| {
            Rejection::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "send each message with POST",
            )
            .with(ALLOW, "POST")
        });
    }
    let limits = client.state.limits();
    let (mut head, body) = request.into_parts();
    let (body, estimate) = timeout(limits.body_timeout(), read(body, &client))
        .await
        .map_err(|_| {
            let time = format_duration(limits.body_timeout());
            let message = format!("the body took over {time} (`body_timeout`); send it faster");
            Rejection::new(StatusCode::REQUEST_TIMEOUT, message)
        })??;
    head.extensions.insert(estimate);

    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_sse_keep_alive(Some(limits.stream_keep_alive()))
        .with_max_request_body_bytes(limits.max_request_size())
        // `HostPolicy` has checked this, before the token.
        .disable_allowed_hosts();
    let handler = Handler::new(client);
    let for_request = Arc::clone(&handler);
    let sessions = Arc::new(NeverSessionManager::default());
    let service =
        StreamableHttpService::new(move || Ok(Arc::clone(&for_request)), sessions, config);
    let mut reply = service
        .handle(Request::from_parts(head, Full::new(body)))
        .await;

    if let Some(denial) = handler.denial() {
        let (status, challenge) = match denial {
            Denial::Unauthorized => (StatusCode::UNAUTHORIZED, BAD_TOKEN),
            Denial::OutOfScope => (StatusCode::FORBIDDEN, NARROW_TOKEN),
        };
        *reply.status_mut() = status;
        reply
            .headers_mut()
            .insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
    }
    Ok(reply)
}

/// The whole body. It counts against `max_request_memory` as it arrives.
async fn read(mut body: Incoming, client: &Client) -> Result<(Bytes, MemoryEstimate), Rejection> {
    let limits = client.state.limits();
    let too_large = |error: ErrorData| Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, error.message);
    let no_room = |quota::Full(limit)| {
        let message =
            format!("there is no room for the request now (`{limit}`); try again in a few seconds");
        Rejection::new(StatusCode::SERVICE_UNAVAILABLE, message).with(RETRY_AFTER, "1")
    };
    if body.size_hint().lower() > limits.max_request_size() as u64 {
        return Err(too_large(scanner::too_long(limits)));
    }
    let mut text = Vec::new();
    let mut scanner = JsonScanner::default();
    let mut estimate = MemoryEstimate::default();
    let mut memory = client.claim(&client.state.memory, 0).map_err(no_room)?;
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            Rejection::new(
                StatusCode::BAD_REQUEST,
                format!("{error}; send the whole request again"),
            )
        })?;
        if let Some(piece) = frame.data_ref() {
            scanner.feed(piece);
            estimate = scanner.estimate(limits).map_err(too_large)?;
            memory.grow(piece.len()).map_err(no_room)?;
            text.extend_from_slice(piece);
        }
    }
    Ok((text.into(), estimate))
}

/// The stream on which a client of the handshake revisions hears of changes, if it asks and there
/// is room. rmcp offers one only with sessions, though nothing about it needs one.
fn list_changes(client: &Client, request: &Request<Incoming>) -> Option<Reply> {
    const NOTICE: &str =
        "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n";
    const COMMENT: &str = ":\n\n";
    let header = |name: &str| request.headers().get(name)?.to_str().ok();
    let named = header("mcp-protocol-version")?;
    let version = ProtocolVersion::KNOWN_VERSIONS
        .iter()
        .find(|version| version.as_str() == named)?;
    let asks = request.method() == Method::GET && header(ACCEPT.as_str())?.contains(EVENT_STREAM);
    if !asks || !version.has_initialize() {
        return None;
    }
    let mut list = client.subscribe(MemoryEstimate::default()).ok()?;

    let (mut events, body) = Channel::new(1);
    let keep_alive = client.state.limits().stream_keep_alive();
    let feed = tokio::spawn(async move {
        let mut event = COMMENT;
        while events
            .send_data(Bytes::from_static(event.as_bytes()))
            .await
            .is_ok()
        {
            event = match timeout(keep_alive, list.changed()).await {
                Ok(true) => NOTICE,
                Ok(false) => break,
                Err(_) => COMMENT,
            };
        }
    });
    let stream = Response::builder()
        .header(CONTENT_TYPE, EVENT_STREAM)
        .header(CACHE_CONTROL, "no-cache")
        .header("x-accel-buffering", "no");
    // The place among the listeners is free as soon as the client has gone.
    Some(reply::holding(
        stream.body(body.boxed()).ok()?,
        AbortOnDropHandle::new(feed),
    ))
}

//! One request, from its headers to its answer: host, token, body, and only then MCP.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::channel::Channel;
use hyper::body::Incoming;
use hyper::header::{
    ACCEPT, ALLOW, AUTHORIZATION, CONNECTION, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE,
};
use hyper::{HeaderMap, Method, Request, StatusCode};
use rmcp::ErrorData;
use rmcp::model::ProtocolVersion;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use toolbound_runtime::internal::TokenError;

use super::cancellable::CancellableCalls;
use super::connections::{Connection, Connections};
use super::host_policy::HostPolicy;
use super::metrics::{self, Metrics};
use super::post::Post;
use super::reply::{self, BAD_TOKEN, COMMENT, EVENT_STREAM, NO_TOKEN, Rejection, Reply};
use crate::client::Client;
use crate::mcp::ToolListCache;
use crate::state::ServerState;

pub(super) const MCP_PATH: &str = "/mcp";

pub(super) struct Endpoint {
    pub(super) state: Arc<ServerState>,
    pub(super) connections: Arc<Connections>,
    cancellable: Arc<CancellableCalls>,
    tool_list: Arc<ToolListCache>,
    host_policy: HostPolicy,
    needs_token: bool,
    metrics: Arc<Metrics>,
}

impl Endpoint {
    pub(super) fn new(
        state: Arc<ServerState>,
        host_policy: HostPolicy,
        needs_token: bool,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            connections: Connections::new(state.limits()),
            state,
            cancellable: Arc::default(),
            tool_list: Arc::default(),
            host_policy,
            needs_token,
            metrics,
        }
    }

    pub(super) async fn answer(
        &self,
        request: Request<Incoming>,
        connection: &Arc<Connection>,
    ) -> Reply {
        connection.note_request();
        let mut reply = self
            .route(request, connection)
            .await
            .unwrap_or_else(Reply::from);
        if connection.is_spare() {
            let close = HeaderValue::from_static("close");
            reply.headers_mut().insert(CONNECTION, close);
        }
        self.count(reply.status());
        reply
    }

    pub(super) fn count(&self, status: StatusCode) {
        self.metrics.count_reply(status);
    }

    async fn route(
        &self,
        mut request: Request<Incoming>,
        connection: &Arc<Connection>,
    ) -> Result<Reply, Rejection> {
        if connection.is_spare() && request.method() != Method::POST {
            return Err(Rejection::no_connection());
        }
        // The health checks reveal next to nothing, and a load balancer's probe has no token or host name.
        if request.uri().path() == "/healthz" {
            return only_get(&request).map(|()| reply::whole("text/plain", "ok\n"));
        }
        if request.uri().path() == "/readyz" {
            only_get(&request)?;
            if !self.state.dispatcher.is_ready() {
                let cause = "this server is stopping, or cannot reach its store";
                return Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, cause));
            }
            return Ok(reply::whole("text/plain", "ok\n"));
        }
        self.host_policy
            .check(request.headers(), connection.local)?;
        match request.uri().path().trim_end_matches('/') {
            MCP_PATH => {
                let mut checking_token = None;
                if connection.is_spare() {
                    checking_token = Some(connection.keep_briefly());
                }
                let client = self.identify(request.headers_mut()).await?;
                drop(checking_token);
                // A token past its share is still served, but its connection may be evicted.
                let mut in_use = None;
                if !connection.is_spare()
                    && let Ok(claim) = client.claim(&self.connections.busy, 1)
                {
                    in_use = Some(connection.keep(claim));
                }
                let reply = self.mcp(client, request, connection).await?;
                Ok(reply::holding(reply, in_use))
            }
            "/metrics" => {
                self.identify(request.headers_mut()).await?;
                only_get(&request)?;
                let figures = self.metrics.render(&self.state, &self.connections);
                Ok(reply::whole(metrics::CONTENT_TYPE, figures))
            }
            _ => Err(Rejection::new(
                StatusCode::NOT_FOUND,
                "nothing is here; MCP is at /mcp",
            )),
        }
    }

    async fn mcp(
        &self,
        client: Client,
        request: Request<Incoming>,
        connection: &Arc<Connection>,
    ) -> Result<Reply, Rejection> {
        if request.method() != Method::POST {
            return list_changes(&client, &request).ok_or_else(|| {
                Rejection::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "send each message with POST",
                )
                .with(ALLOW, "POST")
            });
        }
        let (head, body) = request.into_parts();
        let post = Post {
            client,
            head,
            cancellable: Arc::clone(&self.cancellable),
            tool_list: Arc::clone(&self.tool_list),
        };
        post.answer(body, connection).await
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
            if matches!(error, TokenError::StoreUnavailable(_)) {
                return Rejection::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
                    .with(RETRY_AFTER, "1");
            }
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

/// The stream on which a client of the handshake revisions hears of changes, if it asks and there
/// is room. rmcp offers one only with sessions, though nothing about it needs one.
fn list_changes(client: &Client, request: &Request<Incoming>) -> Option<Reply> {
    const NOTICE: &str =
        "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}\n\n";
    let header = |name: &str| request.headers().get(name)?.to_str().ok();
    let named = header("mcp-protocol-version")?;
    let version = ProtocolVersion::KNOWN_VERSIONS
        .iter()
        .find(|version| version.as_str() == named)?;
    let asks = request.method() == Method::GET && header(ACCEPT.as_str())?.contains(EVENT_STREAM);
    if !asks || !version.has_initialize() {
        return None;
    }
    let mut list = client.subscribe().ok()?;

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
    // The place among the listeners is free as soon as the client has gone.
    Some(reply::holding(
        reply::event_stream(body.boxed()),
        AbortOnDropHandle::new(feed),
    ))
}

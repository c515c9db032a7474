//! HTTP answers that do not come from rmcp.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Frame, SizeHint};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};
use hyper::{Response, StatusCode};
use rmcp::ErrorData;
use rmcp::model::JsonRpcError;
use serde_json::json;
use toolbound_runtime::internal::Key;

use crate::wire;

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";
/// Keeps an event stream from looking idle.
pub(super) const COMMENT: &str = ":\n\n";
pub(super) const NO_TOKEN: &str = r#"Bearer realm="toolbound""#;
pub(super) const BAD_TOKEN: &str = r#"Bearer realm="toolbound", error="invalid_token""#;
pub(super) const NARROW_TOKEN: &str = r#"Bearer realm="toolbound", error="insufficient_scope""#;

pub(super) const NO_CONNECTION: &str =
    "every connection is in use (`max_connections`); try again in a few seconds";

pub(super) type Reply = Response<BoxBody<Bytes, Infallible>>;

pub(super) fn whole(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()).boxed());
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
}

pub(super) fn event_stream(events: BoxBody<Bytes, Infallible>) -> Reply {
    let mut reply = Response::new(events);
    let headers = reply.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENT_STREAM));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    reply
}

pub(super) fn has_type<B>(reply: &Response<B>, content_type: &str) -> bool {
    let header = reply.headers().get(CONTENT_TYPE);
    header.is_some_and(|header| header == content_type)
}

/// A body of known length, whose pieces are sent without being copied together.
pub(super) fn pieces(mut pieces: Vec<Bytes>) -> BoxBody<Bytes, Infallible> {
    pieces.retain(|piece| !piece.is_empty());
    Pieces(pieces.into()).boxed()
}

struct Pieces(VecDeque<Bytes>);

impl Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.iter().map(|piece| piece.len() as u64).sum())
    }
}

/// `reply`, with `guard` kept until its body has been sent or abandoned.
pub(super) fn holding(reply: Reply, guard: impl Send + Sync + 'static) -> Reply {
    // Unlike `map_frame`, `map_err` leaves the body's length known.
    let hold = move |never| {
        let _held = &guard;
        never
    };
    reply.map(|body| body.map_err(hold).boxed())
}

/// A request that is turned away before MCP sees it. Its body is a JSON-RPC error all the same.
pub(super) struct Rejection {
    status: StatusCode,
    message: Cow<'static, str>,
    header: Option<(HeaderName, &'static str)>,
}

impl Rejection {
    pub(super) fn new(status: StatusCode, message: impl Into<Cow<'static, str>>) -> Self {
        Self {
            status,
            message: message.into(),
            header: None,
        }
    }

    pub(super) fn no_room(limit: Key) -> Self {
        let message =
            format!("there is no room for the request now (`{limit}`); try again in a few seconds");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message).with(RETRY_AFTER, "1")
    }

    pub(super) fn no_connection() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, NO_CONNECTION).with(RETRY_AFTER, "1")
    }

    pub(super) fn with(self, header: HeaderName, value: &'static str) -> Self {
        Self {
            header: Some((header, value)),
            ..self
        }
    }
}

impl From<Rejection> for Reply {
    fn from(rejection: Rejection) -> Self {
        tracing::info!(status = rejection.status.as_u16(), "refused a request");
        let error = JsonRpcError::new(None, ErrorData::invalid_request(rejection.message, None));
        let mut reply = whole(JSON, wire::escape(json!(error).to_string().into()));
        *reply.status_mut() = rejection.status;
        let header = rejection
            .header
            .map(|(name, value)| (name, HeaderValue::from_static(value)));
        reply.headers_mut().extend(header);
        reply
    }
}

//! HTTP answers that do not come from rmcp.

use std::borrow::Cow;
use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{Response, StatusCode};
use rmcp::ErrorData;
use rmcp::model::JsonRpcError;
use serde_json::json;

pub(super) type Reply = Response<BoxBody<Bytes, Infallible>>;

pub(super) fn whole(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()).boxed());
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply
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
        let mut reply = whole("application/json", json!(error).to_string());
        *reply.status_mut() = rejection.status;
        let header = rejection
            .header
            .map(|(name, value)| (name, HeaderValue::from_static(value)));
        reply.headers_mut().extend(header);
        reply
    }
}

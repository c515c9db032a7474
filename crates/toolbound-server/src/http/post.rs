//! `POST /mcp`: a body of one message or a batch, from its first byte to its answer.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use rmcp::ErrorData;
use rmcp::model::{JsonRpcError, RequestId};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use tokio::task::{JoinSet, yield_now};
use tokio::time::timeout;
use toolbound_runtime::internal::format_duration;

use super::asking::OwnMessages;
use super::cancellable::{self, CallName, CancellableCalls};
use super::connections::Connection;
use super::reply::{self, BAD_TOKEN, EVENT_STREAM, JSON, NARROW_TOKEN, Rejection, Reply, has_type};
use crate::client::Client;
use crate::intake::{self, Admission, JsonScanner, MemoryEstimate, Message, Purpose, Received};
use crate::mcp::{Denial, Handler, ToolListCache};
use crate::quota::{Claim, Full};
use crate::wire::{self, BatchAnswer};

pub(super) struct Post {
    pub(super) client: Client,
    pub(super) head: Parts,
    pub(super) cancellable: Arc<CancellableCalls>,
    pub(super) tool_list: Arc<ToolListCache>,
}

/// What one message is answered with.
enum Answer {
    Whole(Response<Vec<Bytes>>),
    Stream(Reply),
}

impl Post {
    pub(super) async fn answer(
        self,
        body: Incoming,
        connection: &Arc<Connection>,
    ) -> Result<Reply, Rejection> {
        let Received {
            mut messages,
            admission,
        } = self.receive(body, connection).await?;
        let only_cancels = messages
            .iter()
            .all(|message| admission.is_urgent(&message.summary));
        if connection.is_spare() && !only_cancels {
            return Err(Rejection::no_connection());
        }
        let mut _cancelling = None;
        if only_cancels && connection.is_idle() {
            _cancelling = Some(connection.keep_briefly());
        }

        let answer = if !admission.is_batch
            && let Some(message) = messages.pop()
        {
            self.answer_message(message, Arc::new(admission)).await
        } else {
            self.answer_batch(messages, admission).await
        };
        Ok(match answer {
            Answer::Whole(whole) => whole.map(reply::pieces),
            Answer::Stream(stream) => stream,
        })
    }

    async fn receive(
        &self,
        body: Incoming,
        connection: &Connection,
    ) -> Result<Received, Rejection> {
        let allowed_time = self.client.state.limits().body_timeout();
        let Ok(read) = timeout(allowed_time, self.read(body, connection)).await else {
            let time = format_duration(allowed_time);
            let message = format!("the body took over {time} (`body_timeout`); send it faster");
            return Err(Rejection::new(StatusCode::REQUEST_TIMEOUT, message));
        };
        let (text, estimate, memory) = read?;
        // The header came after the revision that has batches, so its absence means that one.
        let allows_batch = match self.head.headers.get("mcp-protocol-version") {
            Some(revision) => revision == intake::BATCH_REVISION.as_str(),
            None => true,
        };
        let received = Received::new(text, estimate, memory, allows_batch)
            .map_err(|error| Rejection::new(StatusCode::BAD_REQUEST, error.message))?;
        match received.admission.full_limit {
            Some(limit) if !estimate.is_small => Err(Rejection::no_room(limit)),
            _ => Ok(received),
        }
    }

    /// The whole body. It counts against `max_request_memory` as it arrives.
    async fn read(
        &self,
        mut body: Incoming,
        connection: &Connection,
    ) -> Result<(Vec<u8>, MemoryEstimate, Claim), Rejection> {
        let limits = self.client.state.limits();
        let too_large =
            |error: ErrorData| Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, error.message);
        if body.size_hint().lower() > limits.max_request_size() as u64 {
            return Err(too_large(intake::too_long(limits)));
        }
        let mut text = Vec::new();
        let mut scanner = JsonScanner::default();
        let mut estimate = scanner.estimate(limits).map_err(too_large)?;
        let mut memory = self.client.overdraw_memory(0);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| {
                let message = format!("{error}; send the whole request again");
                Rejection::new(StatusCode::BAD_REQUEST, message)
            })?;
            let Some(piece) = frame.data_ref() else {
                continue;
            };
            scanner.feed(piece);
            estimate = scanner.estimate(limits).map_err(too_large)?;
            let claimed = memory.grow_to(text.len() + piece.len());
            // While the body is small it may be a cancellation, and is read whatever is full.
            if !estimate.is_small {
                claimed.map_err(|Full(limit)| Rejection::no_room(limit))?;
                if connection.is_spare() {
                    return Err(Rejection::no_connection());
                }
            }
            text.extend_from_slice(piece);
        }
        Ok((text, estimate, memory))
    }

    /// Serves the messages side by side. Dropping the future cancels them all.
    async fn answer_batch(self, messages: Vec<Message>, admission: Admission) -> Answer {
        let post = Arc::new(self);
        let admission = Arc::new(admission);
        let mut serving = JoinSet::new();
        let mut answers = Vec::new();
        for message in messages {
            let is_urgent = admission.is_urgent(&message.summary);
            post.client.state.has_caught_up(is_urgent).await;
            let (post, admission) = (Arc::clone(&post), Arc::clone(&admission));
            serving.spawn(async move { post.answer_message(message, admission).await });
            // Quick messages are answered as the rest start, so few are being served at once.
            yield_now().await;
            while let Some(answer) = serving.try_join_next() {
                answers.extend(answer.ok().map(BatchPart::of));
            }
        }
        while let Some(answer) = serving.join_next().await {
            answers.extend(answer.ok().map(BatchPart::of));
        }

        let mut batch = BatchAnswer::default();
        for answer in answers {
            match answer {
                BatchPart::Nothing => {}
                BatchPart::Json(pieces) => batch.push(pieces),
                BatchPart::BadHeaders(rejection) => return *rejection,
            }
        }
        match batch.finish() {
            Some(pieces) => Answer::json(StatusCode::OK, pieces),
            None => Answer::accepted(),
        }
    }

    async fn answer_message(&self, message: Message, admission: Arc<Admission>) -> Answer {
        let Message { text, summary } = message;
        if summary.purpose == Purpose::Response {
            self.client.state.awaited_replies.deliver(
                &self.client.caller,
                &text,
                &self.client.state.dispatcher,
            );
            return Answer::accepted();
        }
        let exchange = match admission.begin(&summary) {
            Ok(exchange) => exchange,
            Err(error) => return self.refuse(summary.id, error),
        };
        let mut registration = None;
        if let Some(id) = summary.id
            && summary.purpose == Purpose::Call
            && let Some(name) = self.call_name(id)
        {
            registration = Some(self.cancellable.register(name, &exchange.cancelled));
        }

        let mut head = self.head.clone();
        head.extensions.insert(Arc::clone(&exchange));
        let answer = self.ask_rmcp(head, text);
        let may_ask = summary.purpose == Purpose::Call
            && !admission.is_batch
            && cancellable::session_can_ask_user(&self.head.headers);
        let mut reply = if may_ask {
            let limits = self.client.state.limits();
            let own = OwnMessages::new(limits.max_waiting_approvals());
            exchange.outlet.get_or_init(|| own.outlet());
            own.merge_with(answer, limits.stream_keep_alive()).await
        } else {
            answer.await
        };
        if reply.status().is_success() {
            match summary.purpose {
                Purpose::Initialize { can_ask_user } => {
                    cancellable::name_new_session(reply.headers_mut(), can_ask_user);
                }
                Purpose::CancelRequest(id) => {
                    if let Some(name) = self.call_name(id) {
                        self.cancellable.cancel(&name).await;
                    }
                }
                _ => {}
            }
        }

        if has_type(&reply, EVENT_STREAM) {
            // rmcp gives each event as one frame, so no character is split between two.
            let client = self.client.clone();
            let stream = reply.map(|events| {
                let encode = move |event: Bytes| wire::encode(event.into(), &client);
                let encoded = events.map_frame(move |frame| frame.map_data(&encode));
                encoded.boxed()
            });
            return Answer::Stream(reply::holding(stream, (exchange, registration)));
        }
        let (head, body) = reply.into_parts();
        let Ok(body) = body.collect().await;
        let pieces = wire::encode_answer(body.to_bytes().into(), &exchange, &self.client);
        Answer::Whole(Response::from_parts(head, pieces))
    }

    fn ask_rmcp(&self, head: Parts, text: Vec<u8>) -> impl Future<Output = Reply> + use<> {
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_sse_keep_alive(Some(self.client.state.limits().stream_keep_alive()))
            // The size was checked as the body was read.
            .with_max_request_body_bytes(text.len())
            // `HostPolicy` has checked this, before the token.
            .disable_allowed_hosts();
        let handler = Handler::new(self.client.clone(), Arc::clone(&self.tool_list));
        let for_request = Arc::clone(&handler);
        let sessions = Arc::new(NeverSessionManager::default());
        let service =
            StreamableHttpService::new(move || Ok(Arc::clone(&for_request)), sessions, config);
        let body = http_body_util::Full::new(Bytes::from(text));
        async move {
            let mut reply = service.handle(Request::from_parts(head, body)).await;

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
            reply
        }
    }

    fn refuse(&self, id: Option<RequestId>, error: ErrorData) -> Answer {
        let json = json!(JsonRpcError::new(id, error)).to_string();
        let encoded = wire::encode(json.into(), &self.client);
        Answer::json(StatusCode::BAD_REQUEST, vec![encoded])
    }

    fn call_name(&self, id: RequestId) -> Option<CallName> {
        CallName::new(&self.client.caller, &self.head.headers, id)
    }
}

impl Answer {
    fn accepted() -> Self {
        let mut accepted = Response::new(Vec::new());
        *accepted.status_mut() = StatusCode::ACCEPTED;
        Self::Whole(accepted)
    }

    fn json(status: StatusCode, pieces: Vec<Bytes>) -> Self {
        let mut whole = Response::new(pieces);
        *whole.status_mut() = status;
        whole
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        Self::Whole(whole)
    }
}

/// What one message adds to the answer of its batch.
enum BatchPart {
    Nothing,
    Json(Vec<Bytes>),
    /// The messages share their headers, so this answers them all.
    BadHeaders(Box<Answer>),
}

impl BatchPart {
    fn of(answer: Answer) -> Self {
        match answer {
            Answer::Whole(whole) if whole.status() == StatusCode::ACCEPTED => Self::Nothing,
            Answer::Whole(whole) if has_type(&whole, JSON) => Self::Json(whole.into_body()),
            other => Self::BadHeaders(Box::new(other)),
        }
    }
}

//! The answer to a call whose client may first be asked a question.
//!
//! rmcp answers with one JSON message, or with an event stream if it has progress to report. A
//! question must come before that answer, so it turns the answer into a stream of this module's own.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::reply::{self, EVENT_STREAM, Reply, has_type};
use crate::exchange::Outlet;

/// The pieces of one event. An empty one ends the stream.
type Event = Vec<Bytes>;

/// The messages that the server sends of its own accord during one call.
pub(super) struct OwnMessages {
    sender: Sender<Event>,
    receiver: Receiver<Event>,
}

impl OwnMessages {
    /// There is room for each of `most_questions`, and for the notice that takes it back.
    pub(super) fn new(most_questions: usize) -> Self {
        let (sender, receiver) = mpsc::channel(2 * most_questions);
        Self { sender, receiver }
    }

    pub(super) fn outlet(&self) -> Outlet {
        let sender = self.sender.clone();
        Arc::new(move |message| drop(sender.try_send(event_of(message))))
    }

    /// `answer` as it is if it is whole and came first, and else a stream that ends with it.
    pub(super) async fn merge_with(
        mut self,
        answer: impl Future<Output = Reply> + Send + 'static,
        keep_alive: Duration,
    ) -> Reply {
        let mut answer: Pin<Box<dyn Future<Output = Reply> + Send>> = Box::pin(answer);
        let mut pieces = Vec::new();
        tokio::select! {
            biased;
            Some(first) = self.receiver.recv() => pieces = first,
            reply = &mut answer => {
                if !has_type(&reply, EVENT_STREAM) {
                    return reply;
                }
                answer = Box::pin(async { reply });
            }
        }
        let sender = self.sender;
        let forwarding = tokio::spawn(async move {
            let reply = loop {
                match timeout(keep_alive, &mut answer).await {
                    Ok(reply) => break reply,
                    Err(_) => drop(sender.send(vec![reply::COMMENT.into()]).await),
                }
            };
            let is_stream = has_type(&reply, EVENT_STREAM);
            let mut body = reply.into_body();
            while let Some(Ok(frame)) = body.frame().await {
                let data = frame.into_data().unwrap_or_default();
                let event = if is_stream {
                    vec![data]
                } else {
                    event_of(data)
                };
                drop(sender.send(event).await);
            }
            drop(sender.send(Event::new()).await);
        });
        let events = Events {
            pieces: pieces.into_iter(),
            receiver: self.receiver,
            // Dropping rmcp's answer is what cancels the call of a client that has gone.
            _forwarding: AbortOnDropHandle::new(forwarding),
        };
        reply::event_stream(events.boxed())
    }
}

fn event_of(message: Bytes) -> Event {
    vec!["data: ".into(), message, "\n\n".into()]
}

struct Events {
    pieces: std::vec::IntoIter<Bytes>,
    receiver: Receiver<Event>,
    _forwarding: AbortOnDropHandle<()>,
}

impl Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        if self.pieces.len() == 0 {
            let event = std::task::ready!(self.receiver.poll_recv(context));
            self.pieces = event.unwrap_or_default().into_iter();
        }
        Poll::Ready(self.pieces.next().map(|piece| Ok(Frame::data(piece))))
    }
}

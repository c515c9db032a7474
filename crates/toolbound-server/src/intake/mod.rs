//! Takes in a line or a body: splits a batch, and counts the messages against `max_request_memory`.
//!
//! A small cancellation is taken in even when there is no room, since it is how room is made.

mod scanner;
mod summary;

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{ProtocolVersion, RequestId};
use serde_json::Value;
use toolbound_runtime::internal::Key;

use crate::exchange::Exchange;
use crate::quota::{Claim, Full};
pub(crate) use scanner::{JsonScanner, MemoryEstimate, too_long};
pub(crate) use summary::{Purpose, Summary};

/// The only revision that has batches.
pub(crate) const BATCH_REVISION: ProtocolVersion = ProtocolVersion::V_2025_03_26;

pub(crate) struct Message {
    pub(crate) text: Vec<u8>,
    pub(crate) summary: Summary,
}

impl Message {
    /// The `id` for an error about this message, even if it is malformed.
    pub(crate) fn id(&self) -> Option<RequestId> {
        self.summary.id.clone().or_else(|| {
            let mut scanner = JsonScanner::default();
            scanner.feed(&self.text);
            scanner.id()
        })
    }
}

/// The messages of one line or body.
pub(crate) struct Received {
    pub(crate) messages: Vec<Message>,
    pub(crate) admission: Admission,
}

/// The terms on which the messages of one line or body were taken in.
pub(crate) struct Admission {
    pub(crate) is_batch: bool,
    is_small: bool,
    memory: Arc<Claim>,
    /// The limit that left no room for the messages.
    pub(crate) full_limit: Option<Key>,
}

impl Received {
    /// Takes in `text`, for which `memory` has been claimed so far.
    pub(crate) fn new(
        text: Vec<u8>,
        estimate: MemoryEstimate,
        mut memory: Claim,
        allows_batch: bool,
    ) -> Result<Self, ErrorData> {
        let members = batch_members(&text);
        let is_batch = members.is_some();
        let mut messages = Vec::new();
        let mut needed = estimate.bytes;
        for text in members.unwrap_or_else(|| vec![text]) {
            let summary = Summary::of(&text);
            if is_batch && (!allows_batch || summary.names_other_revision(&BATCH_REVISION)) {
                let message = format!(
                    "only revision {BATCH_REVISION} has batches; send each message by itself"
                );
                return Err(ErrorData::invalid_request(message, None));
            }
            needed += summary.copied_bytes;
            if is_batch {
                needed += size_of::<Message>();
            }
            messages.push(Message { text, summary });
        }
        let full_limit = memory.grow_to(needed).err().map(|Full(limit)| limit);
        let admission = Admission {
            is_batch,
            is_small: estimate.is_small,
            memory: Arc::new(memory),
            full_limit,
        };
        Ok(Self {
            messages,
            admission,
        })
    }
}

impl Admission {
    /// Whether the message is a cancellation, or the reply to a question, that no bound may stop.
    pub(crate) fn is_urgent(&self, summary: &Summary) -> bool {
        let makes_room = matches!(
            summary.purpose,
            Purpose::CancelJob | Purpose::CancelRequest(_) | Purpose::Response
        );
        makes_room && self.is_small
    }

    /// The exchange for one of the messages, or the error that answers it before rmcp sees it.
    pub(crate) fn begin(&self, summary: &Summary) -> Result<Arc<Exchange>, ErrorData> {
        summary.check(self.is_batch)?;
        let memory = match self.full_limit {
            Some(limit) if !self.is_urgent(summary) => Err(limit),
            _ => Ok(Arc::clone(&self.memory)),
        };
        Ok(Exchange::new(memory, self.is_batch))
    }
}

/// The text of each message, if `text` is a batch. An empty or broken array is not one.
fn batch_members(text: &[u8]) -> Option<Vec<Vec<u8>>> {
    if !text.trim_ascii_start().starts_with(b"[") {
        return None;
    }
    let members: Vec<Value> = serde_json::from_slice(text).ok()?;
    if members.is_empty() {
        return None;
    }
    let texts = members.into_iter().map(|member| member.to_string().into());
    Some(texts.collect())
}

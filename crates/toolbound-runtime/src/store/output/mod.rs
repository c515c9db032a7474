//! The output of truncated calls, kept so that the middle that was cut is not lost.
//!
//! An output that is too long even for the store keeps its start and its end, with a [`Gap`]
//! between them.

mod local;
mod recorder;
mod tail;
mod trailer;

use std::io::{self, Read};

use limits_core::Limits;
use serde::{Deserialize, Serialize};

pub(super) use local::LocalOutput;
pub(crate) use recorder::Recorder;

/// Where output is kept. Each output belongs to one owner, and nobody else can open it.
pub(crate) trait OutputStore: Send + Sync {
    /// Starts to store an output, which nobody can open until it is published.
    fn create(&self, owner: &str) -> io::Result<Box<dyn OutputDraft + '_>>;

    /// The output that `owner` stored as `id`, or `None` if there is none or it has expired.
    fn open(&self, id: &str, owner: &str) -> io::Result<Option<StoredOutput>>;

    /// Removes what has expired or was abandoned.
    fn sweep(&self) -> io::Result<()>;
}

/// An output that is being written. Dropping it removes it.
pub(crate) trait OutputDraft {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Makes the output readable, and returns its id.
    fn publish(self: Box<Self>, gap: Option<Gap>) -> io::Result<String>;
}

pub(crate) struct StoredOutput {
    /// What comes before the gap, and straight after it what follows the gap.
    pub(crate) text: Box<dyn Read>,
    pub(crate) gap: Option<Gap>,
}

/// The part of an output that was not stored.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Gap {
    /// Bytes of stored text that come before it.
    pub(crate) bytes_before: u64,
    /// The first character that is missing.
    pub(crate) start: Position,
    /// The first character after those that are missing.
    pub(crate) end: Position,
    /// Whether the start of the line of `end` is missing.
    pub(crate) ends_within_line: bool,
}

/// A place in the whole output, whatever is stored of it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Position {
    /// Characters before it.
    pub(crate) offset: u64,
    /// Counted from 1.
    pub(crate) line: u64,
}

/// Bytes of one call's output that are kept.
pub(super) fn bytes_per_call(limits: &Limits) -> usize {
    limits.max_stored_output().min(limits.max_output_store())
}

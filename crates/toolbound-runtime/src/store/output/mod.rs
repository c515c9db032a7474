//! The output of truncated calls, kept so that the middle that was cut is not lost.

mod local;
mod recorder;

use std::io::{self, Read};

use limits_core::Limits;

pub(super) use local::LocalOutput;
pub(crate) use recorder::Recorder;

/// Where output is kept. Each output belongs to one owner, and nobody else can open it.
pub(crate) trait OutputStore: Send + Sync {
    /// Starts to store an output, which nobody can open until it is published.
    fn create(&self, owner: &str) -> io::Result<Box<dyn OutputDraft + '_>>;

    /// The output that `owner` stored as `id`, or `None` if there is none or it has expired.
    fn open(&self, id: &str, owner: &str) -> io::Result<Option<Box<dyn Read>>>;

    /// Removes what has expired or was abandoned.
    fn sweep(&self) -> io::Result<()>;
}

/// An output that is being written. Dropping it removes it.
pub(crate) trait OutputDraft {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Makes the output readable, and returns its id.
    fn publish(self: Box<Self>) -> io::Result<String>;
}

/// Bytes of one call's output that are kept.
fn bytes_per_call(limits: &Limits) -> usize {
    limits.max_stored_output().min(limits.max_output_store())
}

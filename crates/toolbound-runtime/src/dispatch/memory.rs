//! What a server has counted for a call against `max_request_memory`.
//!
//! The claim goes wherever the call's arguments go, into a job too, and is dropped with them.
//!
//! An answer cannot be refused once its tool has run, so answers that nobody reads can overdraw
//! the server's memory. While it is overdrawn, no call starts that would add another.

use std::sync::Arc;

use limits_core::Key;

use crate::model::{CallResult, Cause, Refusal};

/// A call's part of a server's memory, which is given back when this is dropped.
pub trait MemoryClaim: Send + Sync {
    /// The limit that the caller, or all callers together, are now past.
    fn overdrawn_limit(&self) -> Option<Key>;
}

#[derive(Default)]
pub(super) struct CallMemory(pub(super) Option<Arc<dyn MemoryClaim>>);

impl CallMemory {
    fn overdrawn_limit(&self) -> Option<Key> {
        self.0.as_ref()?.overdrawn_limit()
    }

    pub(super) fn has_room_for_answer(&self) -> Result<(), Refusal> {
        let message = "too many answers have not been read; read them, then try again";
        match self.overdrawn_limit() {
            Some(limit) => Err(Cause::Busy.because(message).by_limit(limit)),
            None => Ok(()),
        }
    }

    /// `job_cancel` is never refused for want of memory, so its answer is kept small instead.
    pub(super) fn fit_cancelled_job(&self, result: &mut CallResult) {
        if self.overdrawn_limit().is_some() && !result.output().is_empty() {
            result.output = Some(String::new());
            result.truncated = true;
            let note = "too many answers have not been read, so this one leaves out the output; job_status gives it";
            result.notes.push(note.to_owned());
        }
    }
}

//! Ways for a caller to follow and steer a run.

use std::time::{Duration, Instant};

use limits_core::Budget;

/// Called on the thread that runs the command. The deadline is not watched during a call, so
/// return quickly.
pub trait Hooks {
    /// The next piece of cleaned, masked text, as it enters the window.
    ///
    /// An unfinished line is held back, since a carriage return may yet overwrite it.
    fn text(&mut self, _text: &str) {}

    /// The time budget is spent. Return a longer one, counted from the same start, to run on.
    fn deadline_passed(&mut self) -> Option<Budget<Duration>> {
        None
    }

    /// The run is about to wait. Return a time by which to be called again.
    ///
    /// For Toolbound's own crates, and not covered by the compatibility promise.
    #[doc(hidden)]
    fn before_wait(&mut self) -> Option<Instant> {
        None
    }

    /// Whether full capture may grow its buffers by `bytes`.
    ///
    /// After a refusal it asks once more, if a smaller amount would do. If that is refused too, the
    /// run ends as [`Ending::OutputTooLarge`](crate::Ending::OutputTooLarge).
    fn may_grow(&mut self, _bytes: usize) -> bool {
        true
    }
}

/// No hooks.
impl Hooks for () {}

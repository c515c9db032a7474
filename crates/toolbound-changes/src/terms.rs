//! What the caller decides for each piece of work: which files are secret, and when to give up.

use std::fmt::Debug;
use std::path::Path;
use std::time::Instant;

use limits_core::Cancel;
use limits_core::internal::fixed::changes::LONGEST_SCAN;

use crate::error::Error;

/// Which paths must be neither read nor stored. They are relative to the workspace.
pub trait Hiding: Debug + Sync {
    /// Whether `path` is hidden from the call at hand.
    fn hides(&self, path: &Path, is_folder: bool) -> bool;

    /// Whether `path` is hidden by the rules that all calls share. What was stored of it before
    /// those rules is removed.
    fn hides_from_all(&self, path: &Path, is_folder: bool) -> bool;

    /// A text that changes whenever the shared rules do.
    fn shared_rules(&self) -> &str;
}

/// Hides nothing.
impl Hiding for () {
    fn hides(&self, _: &Path, _: bool) -> bool {
        false
    }

    fn hides_from_all(&self, _: &Path, _: bool) -> bool {
        false
    }

    fn shared_rules(&self) -> &str {
        ""
    }
}

/// How long a piece of work may take.
#[derive(Debug, Clone)]
pub struct Patience {
    deadline: Instant,
    cancel: Cancel,
}

impl Patience {
    /// Until `deadline` or `cancel`, and never for longer than a fixed time from now.
    pub fn new(deadline: Option<Instant>, cancel: &Cancel) -> Self {
        let latest = Instant::now() + LONGEST_SCAN;
        Self {
            deadline: deadline.map_or(latest, |deadline| deadline.min(latest)),
            cancel: cancel.clone(),
        }
    }

    /// Whether the work must stop.
    pub fn is_over(&self) -> bool {
        self.cancel.is_cancelled() || Instant::now() >= self.deadline
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.is_over() {
            return Err(Error::Stopped);
        }
        Ok(())
    }
}

impl Default for Patience {
    fn default() -> Self {
        Self::new(None, &Cancel::new())
    }
}

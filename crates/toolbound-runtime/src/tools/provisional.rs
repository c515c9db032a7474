//! The audit record that a call gets once it has run for a while, in case this process is killed.
//!
//! No thread watches for that moment. Whatever runs the call already wakes for its deadline, and
//! wakes for this too. So a quick call pays only for looking at the clock.

use std::cell::Cell;
use std::time::Instant;

use super::{Context, Origin};

pub(super) struct ProvisionalRecord {
    /// `None` once there is nothing left to write.
    due: Cell<Option<Instant>>,
}

impl ProvisionalRecord {
    /// For a call that starts to run now.
    pub(super) fn new(context: &Context<'_>) -> Self {
        let due = Instant::now().checked_add(context.limits.audit_running_after());
        Self {
            due: Cell::new(due),
        }
    }

    /// Writes the record if its time has come. If not, returns when to call this again.
    pub(super) fn write_if_due(&self, context: &Context<'_>) -> Option<Instant> {
        let due = self.due.get()?;
        if Instant::now() < due {
            return Some(due);
        }
        self.due.set(None);
        // A job was recorded when it was accepted.
        if !matches!(context.origin, Origin::Job(_)) {
            let services = context.services;
            services.record_provisionally(&context.entry, context.since.elapsed());
        }
        None
    }
}

//! Counting the calls and jobs that have not ended, so that a stopping server can wait for them.

use std::ops::Deref;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::Shared;
use crate::support::sync::lock;

#[derive(Default)]
pub(super) struct InFlight {
    count: Mutex<usize>,
    changed: Condvar,
}

impl InFlight {
    /// Waits until nothing is in flight or `timeout` has passed. Returns how many are left.
    pub(super) fn wait_for_all(&self, timeout: Duration) -> usize {
        let (count, _) = self
            .changed
            .wait_timeout_while(lock(&self.count), timeout, |count| *count > 0)
            .unwrap_or_else(PoisonError::into_inner);
        *count
    }
}

/// Counts one call or job until it is dropped, and gives it access to its dispatcher.
pub(super) struct InFlightGuard(Arc<Shared>);

impl InFlightGuard {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        *lock(&shared.in_flight.count) += 1;
        Self(Arc::clone(shared))
    }
}

impl Deref for InFlightGuard {
    type Target = Arc<Shared>;

    fn deref(&self) -> &Arc<Shared> {
        &self.0
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        *lock(&self.in_flight.count) -= 1;
        // Nobody waits before then, and a notification costs a system call.
        if self.stopping.is_cancelled() {
            self.in_flight.changed.notify_all();
        }
    }
}

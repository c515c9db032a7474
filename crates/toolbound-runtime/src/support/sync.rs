//! Small ways for threads to take turns and to wake each other.

use std::sync::{Mutex, MutexGuard, PoisonError};

use limits_core::Cancel;
use limits_core::internal::{Subscription, on_cancel};

/// Locks `mutex` even if a thread panicked while holding it. No mutex in this crate guards a
/// change that a panic could leave half made, so one failed call need not fail all later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A handle that is cancelled with `first`, and with `second` until the subscription is dropped.
pub(crate) fn cancelled_by_either(first: &Cancel, second: &Cancel) -> (Cancel, Subscription) {
    let either = first.child();
    let forwarded = either.clone();
    let subscription = on_cancel(second, move || forwarded.cancel());
    (either, subscription)
}

/// Something that happens once, such as the end of a job. Clones share one state.
#[derive(Clone, Default)]
pub(crate) struct Event(Cancel);

impl Event {
    /// Happens when `cancel` is cancelled.
    pub(crate) fn cancellation_of(cancel: &Cancel) -> Self {
        Self(cancel.clone())
    }

    pub(crate) fn set(&self) {
        self.0.cancel();
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Runs `listener` on the thread that sets the event, or now if it is set already.
    pub(crate) fn subscribe(&self, listener: impl FnOnce() + Send + 'static) -> Subscription {
        on_cancel(&self.0, listener)
    }
}

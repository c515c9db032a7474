//! Small ways for threads to take turns and to wake each other.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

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

/// A mutex for slow work. Each waiter gives up at its own deadline, so the waits of a queue of
/// them cannot add up.
pub(crate) struct TimedMutex<T> {
    is_locked: Mutex<bool>,
    unlocked: Condvar,
    value: Mutex<T>,
}

pub(crate) struct TimedGuard<'a, T> {
    mutex: &'a TimedMutex<T>,
    value: MutexGuard<'a, T>,
}

impl<T> TimedMutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            is_locked: Mutex::new(false),
            unlocked: Condvar::new(),
            value: Mutex::new(value),
        }
    }

    pub(crate) fn lock_until(&self, deadline: Instant) -> io::Result<TimedGuard<'_, T>> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let (mut is_locked, _) = self
            .unlocked
            .wait_timeout_while(lock(&self.is_locked), timeout, |is_locked| *is_locked)
            .unwrap_or_else(PoisonError::into_inner);
        if *is_locked {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "it stayed locked"));
        }
        *is_locked = true;
        drop(is_locked);
        Ok(TimedGuard {
            mutex: self,
            value: lock(&self.value),
        })
    }
}

impl<T> Deref for TimedGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for TimedGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for TimedGuard<'_, T> {
    fn drop(&mut self) {
        *lock(&self.mutex.is_locked) = false;
        self.mutex.unlocked.notify_one();
    }
}

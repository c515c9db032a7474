//! A mutex for slow work.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::support::sync::lock;

/// Each waiter gives up at its own deadline, so the waits of a queue of them cannot add up.
pub(super) struct TimedMutex<T> {
    is_locked: Mutex<bool>,
    unlocked: Condvar,
    value: Mutex<T>,
}

pub(super) struct TimedGuard<'a, T> {
    mutex: &'a TimedMutex<T>,
    value: MutexGuard<'a, T>,
}

impl<T> TimedMutex<T> {
    pub(super) fn new(value: T) -> Self {
        Self {
            is_locked: Mutex::new(false),
            unlocked: Condvar::new(),
            value: Mutex::new(value),
        }
    }

    pub(super) fn lock_until(&self, deadline: Instant) -> io::Result<TimedGuard<'_, T>> {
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

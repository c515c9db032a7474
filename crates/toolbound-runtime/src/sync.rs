//! Locking that outlasts a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock here guards a half-made change, so one failed call must not fail all later ones.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

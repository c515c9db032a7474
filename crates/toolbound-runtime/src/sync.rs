//! Small ways for threads to take turns and to wake each other.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use limits_core::Cancel;
use limits_core::internal::{Subscription, on_cancel};

/// No lock here guards a half-made change, so one failed call must not fail all later ones.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A handle that is cancelled with `first`, and with `second` while the subscription lives.
pub(crate) fn either(first: &Cancel, second: &Cancel) -> (Cancel, Subscription) {
    let either = first.child();
    let forwarded = either.clone();
    (either, on_cancel(second, move || forwarded.cancel()))
}

/// A lock around slow work, so that the waits of those in line cannot add up past their deadlines.
pub(crate) struct Turnstile(Sender<()>, Receiver<()>);

pub(crate) struct Turn<'a>(&'a Turnstile);

impl Turnstile {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        Self(sender, receiver)
    }

    pub(crate) fn enter(&self, until: Instant) -> io::Result<Turn<'_>> {
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, "it stayed locked");
        self.0
            .send_deadline((), until)
            .map(|()| Turn(self))
            .map_err(late)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let _ = self.0.1.try_recv();
    }
}

//! A way to stop work from another thread.
//!
//! A [`Cancel`] is a flag that is set once, and a list of listeners that run when it is set. Work
//! that loops can poll the flag. Work that sleeps registers a listener with [`on_cancel`] to be
//! woken. A child handle is itself a listener of its parent, so a cancel passes down and never up.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Stops a call early. Clones share one state, and a cancel cannot be undone.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Shared>);

#[derive(Default)]
struct Shared {
    cancelled: AtomicBool,
    listeners: Mutex<Listeners>,
    _parent: Option<Subscription>,
}

#[derive(Default)]
struct Listeners {
    next_id: u64,
    waiting: Vec<(u64, Box<dyn FnOnce() + Send>)>,
}

impl Shared {
    fn listeners(&self) -> MutexGuard<'_, Listeners> {
        self.listeners
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cancel {
    /// A handle that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops the work that was given this handle or one of its children.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::SeqCst);
        let waiting = std::mem::take(&mut self.0.listeners().waiting);
        for (_, listener) in waiting {
            listener();
        }
    }

    /// Whether [`cancel`](Self::cancel) has been called here or on a parent.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    /// A handle that is cancelled with this one, and can also be cancelled alone.
    pub fn child(&self) -> Self {
        let child = Self(Arc::new_cyclic(|child: &Weak<Shared>| {
            let child = child.clone();
            let forward = move || {
                if let Some(child) = child.upgrade() {
                    Self(child).cancel();
                }
            };
            Shared {
                _parent: Some(on_cancel(self, forward)),
                ..Shared::default()
            }
        }));
        // A cancel that came before the child existed could not be forwarded.
        if self.is_cancelled() {
            child.cancel();
        }
        child
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cancel").field(&self.is_cancelled()).finish()
    }
}

/// Runs `listener` once `cancel` is cancelled, which may be now. It runs on the cancelling thread.
pub fn on_cancel(cancel: &Cancel, listener: impl FnOnce() + Send + 'static) -> Subscription {
    let mut listeners = cancel.0.listeners();
    let id = listeners.next_id;
    listeners.next_id += 1;
    if cancel.is_cancelled() {
        drop(listeners);
        listener();
    } else {
        listeners.waiting.push((id, Box::new(listener)));
    }
    Subscription {
        cancel: cancel.clone(),
        id,
    }
}

/// Withdraws a listener when dropped.
#[derive(Debug)]
#[must_use]
pub struct Subscription {
    cancel: Cancel,
    id: u64,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut listeners = self.cancel.0.listeners();
        let position = listeners.waiting.iter().position(|&(id, _)| id == self.id);
        let withdrawn = position.map(|position| listeners.waiting.swap_remove(position));
        // Unlock before dropping the listener: it may own another subscription to this handle,
        // whose drop takes the same lock.
        drop(listeners);
        drop(withdrawn);
    }
}

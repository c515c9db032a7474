//! Deadlines for calls that wait without a thread of their own.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Instant;

use crate::support::sync::lock;

type Slot = (Instant, u64);

/// Runs actions at set times, on one thread that exists only while any is pending.
#[derive(Clone, Default)]
pub(crate) struct Timer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    pending: BTreeMap<Slot, Box<dyn FnOnce() + Send>>,
    next_id: u64,
    has_thread: bool,
}

impl Timer {
    /// Runs `action`, which must not block, at `time` unless the alarm is dropped first.
    pub(crate) fn at(&self, time: Instant, action: impl FnOnce() + Send + 'static) -> Alarm {
        let mut state = lock(&self.0.state);
        let slot = (time, state.next_id);
        state.next_id += 1;
        if !state.has_thread {
            let shared = Arc::clone(&self.0);
            let builder = thread::Builder::new().name("toolbound-timer".to_owned());
            match builder.spawn(move || shared.run()) {
                Ok(_) => state.has_thread = true,
                Err(error) => tracing::error!(%error, "cannot start the timer's thread"),
            }
        }
        if state.has_thread {
            state.pending.insert(slot, Box::new(action));
            if state.pending.keys().next() == Some(&slot) {
                self.0.changed.notify_one();
            }
        } else {
            // Without a thread the action would never run, and its caller would wait for ever.
            drop(state);
            action();
        }
        Alarm {
            timer: self.clone(),
            slot,
        }
    }
}

impl Shared {
    fn run(&self) {
        loop {
            let mut state = lock(&self.state);
            let Some(next) = state.pending.first_entry() else {
                state.has_thread = false;
                return;
            };
            match next.key().0.checked_duration_since(Instant::now()) {
                Some(left) => drop(self.changed.wait_timeout(state, left)),
                None => {
                    let action = next.remove();
                    drop(state);
                    action();
                }
            }
        }
    }
}

/// Withdraws a pending action when dropped.
#[must_use]
pub(crate) struct Alarm {
    timer: Timer,
    slot: Slot,
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // The action may own other alarms, so it is dropped after the lock is released.
        let withdrawn = lock(&self.timer.0.state).pending.remove(&self.slot);
        drop(withdrawn);
    }
}

//! Callers who wait for an event without holding a thread.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use limits_core::Cancel;
use limits_core::internal::{Subscription, on_cancel};

use super::{Alarm, ShareCounter, ShareOwner, Timer};
use crate::support::sync::{Event, lock};

/// Why a wait ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WaitEnd {
    Happened,
    Deadline,
    Cancelled,
    /// The list, or the caller's share of it, was full, so there was no wait.
    NoRoom,
}

/// A bounded number of waits, of which each token may have its share.
pub(crate) struct WaitList {
    places: Mutex<ShareCounter>,
    timer: Timer,
}

struct Waiter {
    owners: Vec<ShareOwner>,
    wake: Box<dyn FnOnce(WaitEnd) + Send>,
    /// Dropping these withdraws the causes that did not end the wait.
    triggers: Option<(Subscription, Subscription, Alarm)>,
}

impl WaitList {
    pub(crate) fn new(places: ShareCounter, timer: &Timer) -> Arc<Self> {
        Arc::new(Self {
            places: Mutex::new(places),
            timer: timer.clone(),
        })
    }

    /// Calls `wake` exactly once, on any thread and perhaps before returning. It must not block.
    pub(crate) fn wait(
        self: &Arc<Self>,
        owners: Vec<ShareOwner>,
        event: &Event,
        deadline: Instant,
        cancel: &Cancel,
        wake: impl FnOnce(WaitEnd) + Send + 'static,
    ) {
        let has_place = lock(&self.places).add(&owners, 1).is_ok();
        if !has_place {
            return wake(WaitEnd::NoRoom);
        }
        // Whichever trigger fires first takes the waiter out of this slot.
        let slot = Arc::new(Mutex::new(Some(Waiter {
            owners,
            wake: Box::new(wake),
            triggers: None,
        })));
        let trigger = |end: WaitEnd| {
            let list = Arc::clone(self);
            let slot = Arc::clone(&slot);
            move || {
                let waiter = lock(&slot).take();
                if let Some(waiter) = waiter {
                    lock(&list.places).remove(&waiter.owners, 1);
                    (waiter.wake)(end);
                }
            }
        };
        let triggers = (
            event.subscribe(trigger(WaitEnd::Happened)),
            on_cancel(cancel, trigger(WaitEnd::Cancelled)),
            self.timer.at(deadline, trigger(WaitEnd::Deadline)),
        );
        if let Some(waiter) = &mut *lock(&slot) {
            waiter.triggers = Some(triggers);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_cause_ends_a_wait_once_and_frees_its_place() {
        let list = WaitList::new(ShareCounter::new(1, 100), &Timer::default());
        let wait = |event: &Event, time, cancel: &Cancel| {
            let (sender, ends) = crossbeam_channel::unbounded();
            let wake = move |end| sender.send(end).unwrap();
            list.wait(Vec::new(), event, Instant::now() + time, cancel, wake);
            ends
        };
        let long = Duration::from_secs(600);

        let (event, cancel) = (Event::default(), Cancel::new());
        let ends = wait(&event, long, &cancel);
        assert_eq!(wait(&event, long, &cancel).recv(), Ok(WaitEnd::NoRoom));
        event.set();
        cancel.cancel();
        assert_eq!(Vec::from_iter(ends), [WaitEnd::Happened]);

        let never = Event::default();
        assert_eq!(wait(&never, long, &cancel).recv(), Ok(WaitEnd::Cancelled));
        let ends = wait(&never, Duration::from_millis(5), &Cancel::new());
        assert_eq!(ends.recv(), Ok(WaitEnd::Deadline));
        assert_eq!(lock(&list.places).total(), 0);
    }
}

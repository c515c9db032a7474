//! The threads that run seated calls.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use crossbeam_channel::{Receiver, Sender};

type Task = Box<dyn FnOnce(Busy) + Send>;

/// Threads that are started when needed and then reused. The pools' seats bound their number.
pub(crate) struct Crew {
    /// Threads that are idle or about to be, less the tasks already sent to them.
    available: Arc<AtomicUsize>,
    sender: Sender<Task>,
    receiver: Receiver<Task>,
}

/// A task's claim on its thread. A task drops it once the little that is left cannot block.
pub(crate) struct Busy(Arc<AtomicUsize>);

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

impl Crew {
    /// A crew for pools that have `seats` in all.
    pub(crate) fn new(seats: usize) -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(seats);
        Self {
            available: Arc::default(),
            sender,
            receiver,
        }
    }

    /// Runs `task` on another thread. If the system has none to give, `task` is dropped,
    /// so whatever owes an answer gives one when dropped.
    pub(crate) fn run(&self, task: impl FnOnce(Busy) + Send + 'static) {
        let mut task: Task = Box::new(task);
        let take_one = |available: usize| available.checked_sub(1);
        if self
            .available
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, take_one)
            .is_ok()
        {
            let Err(unsent) = self.sender.try_send(task) else {
                return;
            };
            self.available.fetch_add(1, Ordering::SeqCst);
            task = unsent.into_inner();
        }
        let (available, later) = (Arc::clone(&self.available), self.receiver.clone());
        let work = move || {
            for task in iter::once(task).chain(later) {
                // This thread is counted on for later tasks, so it must outlive a panic.
                let busy = Busy(Arc::clone(&available));
                drop(panic::catch_unwind(AssertUnwindSafe(|| task(busy))));
            }
        };
        drop(
            thread::Builder::new()
                .name("toolbound-worker".to_owned())
                .spawn(work),
        );
    }
}

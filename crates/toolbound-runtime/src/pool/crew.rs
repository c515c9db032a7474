//! The threads that run seated calls.

use std::thread;

use crossbeam_channel::{Receiver, Sender, TrySendError};

type Task = Box<dyn FnOnce() + Send>;

/// Threads that are started when needed and then reused. The pools' seats bound their number.
pub(crate) struct Crew {
    // The channel holds nothing: a send succeeds only into the hands of an idle thread.
    sender: Sender<Task>,
    receiver: Receiver<Task>,
}

impl Crew {
    pub(crate) fn new() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        Self { sender, receiver }
    }

    /// Runs `task` on another thread. If the system has none to give, `task` is dropped,
    /// so whatever owes an answer gives one when dropped.
    pub(crate) fn run(&self, task: impl FnOnce() + Send + 'static) {
        if let Err(TrySendError::Full(first)) = self.sender.try_send(Box::new(task)) {
            let later = self.receiver.clone();
            let work = move || std::iter::once(first).chain(later).for_each(|task| task());
            drop(
                thread::Builder::new()
                    .name("toolbound-worker".to_owned())
                    .spawn(work),
            );
        }
    }
}

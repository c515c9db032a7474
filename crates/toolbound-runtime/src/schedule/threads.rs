//! The threads that run calls.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{iter, thread};

use crossbeam_channel::{Receiver, Sender};

type Task = Box<dyn FnOnce(ThreadClaim) + Send>;

/// Threads that are started when needed and then reused. A task is only given to the pool by
/// someone who holds a permit, so the permits bound the number of threads.
pub(crate) struct ThreadPool {
    /// Threads that are idle or about to be, less the tasks already sent to them.
    available: Arc<AtomicUsize>,
    sender: Sender<Task>,
    receiver: Receiver<Task>,
}

/// Marks a thread as in use. Dropping it early lets the next task queue for this thread, where
/// it would have started a new one. A task must not block after it has dropped its claim.
pub(crate) struct ThreadClaim(Arc<AtomicUsize>);

impl Drop for ThreadClaim {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

impl ThreadPool {
    /// A pool in which `backlog` tasks can be on their way to idle threads.
    pub(crate) fn new(backlog: usize) -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(backlog);
        Self {
            available: Arc::default(),
            sender,
            receiver,
        }
    }

    /// Runs `task` on another thread. If the system has no thread to give, `task` is dropped.
    /// The guards that a task owns, such as `PendingReply`, then answer its caller.
    pub(crate) fn run(&self, task: impl FnOnce(ThreadClaim) + Send + 'static) {
        if let Err(task) = self.send_to_idle_thread(Box::new(task)) {
            self.start_thread(task);
        }
    }

    fn send_to_idle_thread(&self, task: Task) -> Result<(), Task> {
        let take_one = |available: usize| available.checked_sub(1);
        let taken = self
            .available
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, take_one);
        if taken.is_err() {
            return Err(task);
        }
        self.sender.try_send(task).map_err(|unsent| {
            self.available.fetch_add(1, Ordering::SeqCst);
            unsent.into_inner()
        })
    }

    fn start_thread(&self, first_task: Task) {
        let available = Arc::clone(&self.available);
        let later_tasks = self.receiver.clone();
        let work = move || {
            for task in iter::once(first_task).chain(later_tasks) {
                // The thread is counted as available afterwards, so it must survive a panic.
                let claim = ThreadClaim(Arc::clone(&available));
                if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| task(claim))) {
                    let cause = match payload.downcast_ref::<String>() {
                        Some(text) => text,
                        None => payload.downcast_ref::<&str>().copied().unwrap_or_default(),
                    };
                    tracing::error!(cause, "a worker panicked, which is a bug in Toolbound");
                }
            }
        };
        let builder = thread::Builder::new().name("toolbound-worker".to_owned());
        if let Err(error) = builder.spawn(work) {
            tracing::error!(%error, "cannot start a worker thread; check this user's limit on processes");
        }
    }
}

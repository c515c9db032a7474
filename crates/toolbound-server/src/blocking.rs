//! Work that reads or writes files, kept off the reactor's one thread.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rmcp::ErrorData;
use tokio::sync::Semaphore;

/// A few threads for one sort of blocking work. Each sort has its own, so that slow listings
/// cannot delay the checking of tokens.
pub(crate) struct BlockingPool {
    threads: Arc<Semaphore>,
}

impl BlockingPool {
    pub(crate) fn new(threads: usize) -> Self {
        Self {
            threads: Arc::new(Semaphore::new(threads)),
        }
    }

    /// Runs `work` once a thread is free. Dropping the future withdraws work that has not begun.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, ErrorData> {
        let permit = Arc::clone(&self.threads).acquire_owned().await;
        let lost = |error: &dyn Display| {
            tracing::error!(%error, "a request's thread was lost");
            ErrorData::internal_error("the request was lost; try again", None)
        };
        // Tokio panics if it cannot start a thread, as when a tool has used up the user's processes.
        let task = catch_unwind(AssertUnwindSafe(|| {
            tokio::task::spawn_blocking(move || {
                let _permit = permit;
                work()
            })
        }));
        let task = task.map_err(|_| lost(&"it could not be started"))?;
        task.await.map_err(|error| lost(&error))
    }

    /// Waits until the work that is already waiting has begun, and a thread is free.
    pub(crate) async fn has_room(&self) {
        drop(self.threads.acquire().await);
    }
}

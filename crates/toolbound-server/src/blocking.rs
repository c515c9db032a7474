//! Work that reads or writes files, kept off the reactor's one thread.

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
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        task.await.map_err(|error| {
            tracing::error!(%error, "a request's thread was lost");
            ErrorData::internal_error("the request was lost; try again", None)
        })
    }

    /// Waits until the work that is already waiting has begun, and a thread is free.
    pub(crate) async fn has_room(&self) {
        drop(self.threads.acquire().await);
    }
}

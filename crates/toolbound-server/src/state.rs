//! What all the clients of one server share.
//!
//! The server has one thread, the reactor's, and nothing that it does may block. Calls go to the
//! runtime's [`Dispatcher`], and all other file work to a [`BlockingPool`].

use std::io;
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use toolbound_runtime::internal::fixed::server::{LISTING_THREADS, TOKEN_THREADS, WATCH_INTERVAL};
use toolbound_runtime::internal::{Dispatcher, PolicyVersion, key, on_cancel};
use toolbound_runtime::{Cancel, Limits, Runtime};

use crate::blocking::BlockingPool;
use crate::intake::MemoryEstimate;
use crate::quota::Quota;
use crate::replies::AwaitedReplies;

pub(crate) fn reactor() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

pub(crate) struct ServerState {
    pub(crate) dispatcher: Dispatcher,
    pub(crate) calls: Arc<Quota>,
    /// Places for calls of `job_cancel`, which are not among the `calls`. One more waits for a
    /// place, and is not refused.
    pub(crate) job_cancels: Semaphore,
    pub(crate) memory: Arc<Quota>,
    pub(crate) subscriptions: Arc<Quota>,
    pub(crate) awaited_replies: AwaitedReplies,
    /// For checking tokens, and for recording calls that are turned away.
    pub(crate) token_threads: BlockingPool,
    pub(crate) listing_threads: BlockingPool,
    /// Cancelled when the server is to take no more requests.
    pub(crate) closing: CancellationToken,
    pub(crate) policy_edits: watch::Sender<()>,
}

impl ServerState {
    /// Runs `transport`, which should return soon after [`closing`](Self::closing) is cancelled.
    /// Whatever still runs after that is ended.
    pub(crate) fn run(
        reactor: tokio::runtime::Runtime,
        runtime: &Runtime,
        stop: &Cancel,
        transport: impl AsyncFnOnce(Arc<Self>),
    ) {
        let state = Arc::new(Self::new(runtime));
        let dispatcher = state.dispatcher.clone();
        let closing = state.closing.clone();
        let _on_stop = on_cancel(stop, move || {
            tracing::info!("stopping");
            dispatcher.wind_down();
            closing.cancel();
        });
        let for_replies = Arc::downgrade(&state);
        state
            .dispatcher
            .on_reply_elsewhere(move |who, ticket, reply| {
                if let Some(state) = for_replies.upgrade() {
                    state.awaited_replies.hand_over(who, ticket, reply);
                }
            });
        // This version is taken before any client is served, so no list can be older.
        let version = state.dispatcher.policy_version();
        reactor.spawn(Arc::clone(&state).watch_policy(version));
        reactor.block_on(transport(Arc::clone(&state)));
        state.dispatcher.stop();
        // A thread may be blocked on reading a terminal, so the reactor is not waited for.
        reactor.shutdown_background();
    }

    fn new(runtime: &Runtime) -> Self {
        let limits = runtime.limits();
        let quota =
            |key, capacity, largest| Quota::new(key, capacity, limits.token_share(), largest);
        let dispatcher = Dispatcher::new(runtime);
        Self {
            job_cancels: Semaphore::new(dispatcher.most_job_cancels()),
            dispatcher,
            calls: quota(key::max_calls_in_flight, limits.max_calls_in_flight(), 1),
            memory: quota(
                key::max_request_memory,
                limits.max_request_memory(),
                MemoryEstimate::largest(limits).bytes,
            ),
            subscriptions: quota(key::max_subscriptions, limits.max_subscriptions(), 1),
            awaited_replies: AwaitedReplies::default(),
            token_threads: BlockingPool::new(TOKEN_THREADS),
            listing_threads: BlockingPool::new(LISTING_THREADS),
            closing: CancellationToken::new(),
            policy_edits: watch::Sender::new(()),
        }
    }

    pub(crate) fn limits(&self) -> &Limits {
        self.dispatcher.limits()
    }

    /// Waits until the next message of a stream or a batch may be started. A request that waits
    /// for a thread, or for a place among the `job_cancels`, is in no quota, so this is its bound.
    pub(crate) async fn has_caught_up(&self, is_urgent: bool) {
        if !is_urgent {
            self.token_threads.has_room().await;
            self.listing_threads.has_room().await;
        }
        drop(self.job_cancels.acquire().await);
    }

    /// Looks for edits of the policy, and for what the operator has ordered from a shell.
    async fn watch_policy(self: Arc<Self>, mut seen: PolicyVersion) {
        let watcher = BlockingPool::new(1);
        loop {
            sleep(WATCH_INTERVAL).await;
            let dispatcher = self.dispatcher.clone();
            let look = move || {
                dispatcher.obey_orders();
                dispatcher.policy_version()
            };
            if let Ok(found) = watcher.run(look).await
                && found != seen
            {
                tracing::info!("the policy has changed");
                seen = found;
                self.policy_edits.send_replace(());
            }
        }
    }
}

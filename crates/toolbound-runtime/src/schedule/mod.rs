//! Who may run now, and on which thread.
//!
//! The right to run is kept apart from the thread that does the running. A [`FairSemaphore`]
//! hands out [`Permit`]s, and one [`ThreadPool`] lends a thread to whoever has a permit. Two things
//! follow. A call that waits for a permit holds no thread, so hundreds can queue cheaply. And a
//! running call can move from the sync lane to the job lane by trading one permit for another,
//! without being stopped.
//!
//! Deadlines of waiting calls are kept by one [`Timer`] thread. The callbacks of the semaphores,
//! the [`WaitList`] and the timer run on whichever thread made them due, which may be the
//! server's. A callback must therefore not block or touch a file; it passes such work to the pool.

mod semaphore;
mod shares;
mod threads;
mod timer;
mod wait_list;

use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::internal::fixed::runtime::{INTAKE_THREADS, QUICK_ANSWER_THREADS};
use limits_core::internal::key;
use limits_core::{Budget, Key, Limits};

pub use semaphore::Load;
pub(crate) use semaphore::{FairSemaphore, Permit};
pub use shares::{NoRoom, ShareCounter, ShareOwner, share_of};
pub(crate) use threads::{ThreadClaim, ThreadPool};
pub(crate) use timer::{Alarm, Timer};
pub(crate) use wait_list::{WaitEnd, WaitList};

/// The permits, threads and timer of one runtime.
pub(crate) struct Schedule {
    /// For a new call until it has a permit of its lane. Each caller holds one at most, so that a
    /// caller's calls reach the lanes in the order in which they were sent.
    pub(crate) intake: Arc<FairSemaphore>,
    /// For answers that must not wait behind calls: news of a job, or a refusal.
    pub(crate) quick_answers: Arc<FairSemaphore>,
    pub(crate) sync_lane: Arc<FairSemaphore>,
    pub(crate) job_lane: Arc<FairSemaphore>,
    /// One permit for each interactive job, which needs none for its process. There is no queue.
    pub(crate) interactive_jobs: Arc<FairSemaphore>,
    /// One permit for each call that waits for approval. There is no queue.
    pub(crate) approvals: Arc<FairSemaphore>,
    /// For storing a new job and queueing it. There is one permit, so that jobs keep their order
    /// and two cannot be promised the same place.
    pub(crate) job_admission: Arc<FairSemaphore>,
    /// For looking a job up in the store, which can wait for the store's lock.
    pub(crate) job_queries: Arc<FairSemaphore>,
    /// One permit for each running process, in any lane.
    pub(crate) processes: Arc<FairSemaphore>,
    /// Callers who wait for a job to end.
    pub(crate) job_waiters: Arc<WaitList>,
    /// Calls that wait for approval, each of which has a permit of `approvals`.
    pub(crate) approval_waiters: Arc<WaitList>,
    pub(crate) threads: ThreadPool,
    pub(crate) timer: Timer,
}

impl Schedule {
    pub(crate) fn new(limits: &Limits) -> Self {
        let timer = Timer::default();
        let shared = |capacity| ShareCounter::new(capacity, limits.token_share());
        let pool = |key: Key, permits, queue| {
            FairSemaphore::new(key, shared(permits), shared(queue), &timer)
        };
        // An unanswered call has one place in these queues at most, so the server's bound on
        // unanswered calls is their bound.
        let one_for_each_caller = |permits| {
            let queue = ShareCounter::new(usize::MAX, 100);
            let permits = ShareCounter::new(permits, 0);
            FairSemaphore::new(key::max_calls_in_flight, permits, queue, &timer)
        };
        let lane_workers = limits.sync_workers() + limits.job_workers();
        let calls_from_scripts = lane_workers * limits.max_parallel_tools();
        Self {
            intake: one_for_each_caller(INTAKE_THREADS),
            quick_answers: one_for_each_caller(QUICK_ANSWER_THREADS),
            sync_lane: pool(
                key::sync_workers,
                limits.sync_workers(),
                limits.sync_queue(),
            ),
            job_lane: pool(key::job_workers, limits.job_workers(), limits.job_queue()),
            interactive_jobs: pool(key::max_interactive_jobs, limits.max_interactive_jobs(), 0),
            approvals: pool(
                key::max_waiting_approvals,
                limits.max_waiting_approvals(),
                0,
            ),
            job_admission: pool(key::job_queue, 1, limits.sync_queue()),
            job_queries: pool(
                key::job_desk_workers,
                limits.job_desk_workers(),
                limits.sync_queue(),
            ),
            processes: pool(
                key::max_running_tools,
                limits.max_running_tools(),
                calls_from_scripts.max(limits.sync_queue()),
            ),
            job_waiters: WaitList::new(shared(limits.sync_queue()), &timer),
            approval_waiters: WaitList::new(ShareCounter::new(usize::MAX, 100), &timer),
            threads: ThreadPool::new(lane_workers + limits.max_running_tools()),
            timer,
        }
    }
}

/// When a call that has had `budget` from `since` stops waiting for a permit. A call that started
/// later would most likely be killed half done.
pub(crate) fn latest_start(
    budget: Budget<Duration>,
    since: Instant,
    limits: &Limits,
) -> Option<Instant> {
    let wait = budget.map(|time| time - limits.least_time_to_start().min(time / 2));
    wait.deadline_from(since)
}

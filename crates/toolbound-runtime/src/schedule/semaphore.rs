//! Permits with a bounded queue, where no token can take more than its share of either.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use limits_core::internal::{Subscription, key, on_cancel};
use limits_core::{Cancel, Key};

use super::{Alarm, NoRoom, ShareCounter, ShareOwner, Timer};
use crate::model::{Cause, Refusal};
use crate::support::sync::lock;

/// Why a request got no permit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AcquireError {
    QueueFull,
    ShareFull,
    Expired,
    Cancelled,
}

impl From<NoRoom> for AcquireError {
    fn from(no_room: NoRoom) -> Self {
        match no_room {
            NoRoom::InTotal => Self::QueueFull,
            NoRoom::InShare => Self::ShareFull,
        }
    }
}

/// How full a pool is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Load {
    /// Permits in the pool.
    pub capacity: usize,
    /// Permits taken.
    pub running: usize,
    /// Calls waiting for one.
    pub queued: usize,
}

type OnAcquire = Box<dyn FnOnce(Result<Permit, AcquireError>) + Send>;

/// Gives permits in the order of the requests, but passes over a request whose owner already
/// holds its whole share. So one busy token does not hold up the others.
pub(crate) struct FairSemaphore {
    /// The limit that sets the number of permits, which a refusal names.
    key: Key,
    timer: Timer,
    state: Mutex<State>,
    on_release: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

struct State {
    permits: ShareCounter,
    queued: ShareCounter,
    queue: VecDeque<Waiter>,
    next_id: u64,
}

struct Waiter {
    id: u64,
    owners: Vec<ShareOwner>,
    on_acquire: OnAcquire,
    /// These take the waiter out of the queue on a cancel or at its deadline.
    triggers: Option<(Subscription, Option<Alarm>)>,
}

impl FairSemaphore {
    pub(crate) fn new(
        key: Key,
        permits: ShareCounter,
        queued: ShareCounter,
        timer: &Timer,
    ) -> Arc<Self> {
        let state = State {
            permits,
            queued,
            queue: VecDeque::new(),
            next_id: 0,
        };
        Arc::new(Self {
            key,
            timer: timer.clone(),
            state: Mutex::new(state),
            on_release: OnceLock::new(),
        })
    }

    pub(crate) fn load(&self) -> Load {
        let state = lock(&self.state);
        Load {
            capacity: state.permits.capacity(),
            running: state.permits.total(),
            queued: state.queued.total(),
        }
    }

    /// Has `listener`, which must not block, called whenever a permit is given back.
    pub(crate) fn on_release(&self, listener: impl Fn() + Send + Sync + 'static) {
        self.on_release.get_or_init(|| Box::new(listener));
    }

    /// The callers who hold their whole share, or `None` if no permit is free at all.
    pub(crate) fn callers_without_room(&self) -> Option<Vec<String>> {
        let permits = &lock(&self.state).permits;
        permits.has_room(&[], 1).ok()?;
        Some(permits.full_callers())
    }

    /// Whether a request made now would get a permit or a place in the queue.
    pub(crate) fn has_room(&self, owners: &[ShareOwner]) -> Result<(), AcquireError> {
        let state = lock(&self.state);
        if state.permits.has_room(owners, 1).is_err() {
            state.queued.has_room(owners, 1)?;
        }
        Ok(())
    }

    /// A permit, if one is free now. This overtakes no waiter, since a waiter who could use a
    /// free permit has already been given it.
    pub(crate) fn try_acquire(self: &Arc<Self>, owners: &[ShareOwner]) -> Result<Permit, NoRoom> {
        lock(&self.state).permits.add(owners, 1)?;
        Ok(self.permit(owners.to_vec()))
    }

    /// Calls `on_acquire` exactly once, on any thread and perhaps before returning. It must not
    /// block.
    pub(crate) fn acquire_later(
        self: &Arc<Self>,
        owners: Vec<ShareOwner>,
        deadline: Option<Instant>,
        cancel: &Cancel,
        on_acquire: impl FnOnce(Result<Permit, AcquireError>) + Send + 'static,
    ) {
        let mut state = lock(&self.state);
        if state.permits.add(&owners, 1).is_ok() {
            drop(state);
            return on_acquire(Ok(self.permit(owners)));
        }
        if let Err(no_room) = state.queued.add(&owners, 1) {
            drop(state);
            return on_acquire(Err(no_room.into()));
        }
        let id = state.next_id;
        state.next_id += 1;
        state.queue.push_back(Waiter {
            id,
            owners,
            on_acquire: Box::new(on_acquire),
            triggers: None,
        });
        drop(state);

        // Either trigger may fire at once and take the lock, so they are set up outside it.
        let withdraw = |error| {
            let semaphore = Arc::clone(self);
            move || semaphore.withdraw(id, error)
        };
        let triggers = (
            on_cancel(cancel, withdraw(AcquireError::Cancelled)),
            deadline.map(|deadline| self.timer.at(deadline, withdraw(AcquireError::Expired))),
        );
        let mut state = lock(&self.state);
        if let Some(waiter) = state.queue.iter_mut().rfind(|waiter| waiter.id == id) {
            waiter.triggers = Some(triggers);
        }
    }

    /// [`acquire_later`](Self::acquire_later) for a thread that can block.
    pub(crate) fn acquire(
        self: &Arc<Self>,
        owners: Vec<ShareOwner>,
        deadline: Option<Instant>,
        cancel: &Cancel,
    ) -> Result<Permit, AcquireError> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.acquire_later(owners, deadline, cancel, move |permit| {
            drop(sender.send(permit));
        });
        receiver.recv().unwrap_or(Err(AcquireError::Cancelled))
    }

    /// The answer to a call that got no permit here.
    pub(crate) fn refusal(&self, error: AcquireError) -> Refusal {
        match error {
            AcquireError::QueueFull => Cause::Busy
                .because("every worker is taken and the queue is full; try again in a few seconds")
                .by_limit(self.key),
            AcquireError::ShareFull => Cause::Busy
                .because(
                    "your calls fill your share of the workers and the queue; wait for some to end",
                )
                .by_limit(key::token_share),
            AcquireError::Expired => Cause::QueueTimeout
                .because(
                    "the call used up its time waiting for a worker and never started; try again",
                )
                .by_limit(self.key),
            AcquireError::Cancelled => Refusal::cancelled_before_start(),
        }
    }

    fn permit(self: &Arc<Self>, owners: Vec<ShareOwner>) -> Permit {
        Permit {
            semaphore: Arc::clone(self),
            owners,
        }
    }

    fn withdraw(&self, id: u64, error: AcquireError) {
        let mut state = lock(&self.state);
        let position = state.queue.iter().position(|waiter| waiter.id == id);
        let waiter = position.and_then(|position| state.remove_waiter(position));
        drop(state);
        if let Some(waiter) = waiter {
            (waiter.on_acquire)(Err(error));
        }
    }

    /// Counts a permit for the longest waiter whose share has room, and returns that waiter.
    fn admit_next(&self) -> Option<Waiter> {
        let state = &mut *lock(&self.state);
        let position = state
            .queue
            .iter()
            .position(|waiter| state.permits.add(&waiter.owners, 1).is_ok())?;
        state.remove_waiter(position)
    }
}

impl State {
    fn remove_waiter(&mut self, position: usize) -> Option<Waiter> {
        let waiter = self.queue.remove(position)?;
        self.queued.remove(&waiter.owners, 1);
        Some(waiter)
    }
}

/// The right to run. Dropping it lets the next waiter in.
#[must_use]
pub(crate) struct Permit {
    semaphore: Arc<FairSemaphore>,
    owners: Vec<ShareOwner>,
}

impl Permit {
    pub(crate) fn is_from(&self, semaphore: &Arc<FairSemaphore>) -> bool {
        Arc::ptr_eq(&self.semaphore, semaphore)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let semaphore = &self.semaphore;
        lock(&semaphore.state).permits.remove(&self.owners, 1);
        // A permit that counted against two shares can let two waiters in.
        while let Some(waiter) = semaphore.admit_next() {
            (waiter.on_acquire)(Ok(semaphore.permit(waiter.owners)));
        }
        if let Some(listener) = semaphore.on_release.get() {
            listener();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crossbeam_channel::Receiver;

    use super::*;

    /// A semaphore with `size` permits and as many places in its queue.
    fn semaphore(size: usize, share: usize) -> Arc<FairSemaphore> {
        let counter = || ShareCounter::new(size, share);
        FairSemaphore::new(key::sync_workers, counter(), counter(), &Timer::default())
    }

    fn ask(
        pool: &Arc<FairSemaphore>,
        owner: &str,
        cancel: &Cancel,
    ) -> Receiver<Result<Permit, AcquireError>> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        pool.acquire_later(
            vec![ShareOwner::Caller(owner.into())],
            None,
            cancel,
            move |permit| drop(sender.send(permit)),
        );
        receiver
    }

    #[test]
    fn an_owner_past_its_share_waits_while_others_get_in() {
        let (pool, cancel) = (semaphore(2, 50), Cancel::new());
        let first = ask(&pool, "a", &cancel).try_recv().unwrap().unwrap();
        let second = ask(&pool, "a", &cancel);
        assert!(second.is_empty());
        assert_eq!(
            ask(&pool, "a", &cancel).try_recv().unwrap().err(),
            Some(AcquireError::ShareFull)
        );
        assert!(ask(&pool, "b", &cancel).try_recv().unwrap().is_ok());
        drop(first);
        assert!(second.try_recv().unwrap().is_ok());
        assert_eq!(
            pool.load(),
            Load {
                capacity: 2,
                running: 0,
                queued: 0
            }
        );
    }

    #[test]
    fn a_waiter_leaves_the_queue_on_its_deadline_or_a_cancel() {
        let (pool, cancel) = (semaphore(1, 100), Cancel::new());
        let _taken = pool.try_acquire(&[]).unwrap();
        let soon = Instant::now() + Duration::from_millis(20);
        assert_eq!(
            pool.acquire(Vec::new(), Some(soon), &cancel).err(),
            Some(AcquireError::Expired)
        );
        let waiting = ask(&pool, "a", &cancel);
        assert_eq!(
            pool.acquire(Vec::new(), None, &cancel).err(),
            Some(AcquireError::QueueFull)
        );
        cancel.cancel();
        assert_eq!(
            waiting.try_recv().unwrap().err(),
            Some(AcquireError::Cancelled)
        );
        assert_eq!(
            pool.load(),
            Load {
                capacity: 1,
                running: 1,
                queued: 0
            }
        );
    }
}

//! Who may run now. A pool has a number of seats and a bounded queue for them.
//!
//! A seat is not tied to a thread, so a running call can change lanes by trading one for another.

mod crew;
mod timer;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use limits_core::Cancel;
use limits_core::internal::{Subscription, on_cancel};

use crate::error::{Cause, Refusal};
use crate::sync::lock;

pub(crate) use crew::{Busy, Crew};
pub(crate) use timer::{Alarm, Timer};

/// A party that may hold only its share of a pool.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    Token(Arc<str>),
    /// All jobs together, so that they leave room for callers who wait.
    JobLane,
    /// One token's jobs, which have a share of the job lane's share.
    JobsOf(Arc<str>),
}

/// The parties that a seat counts against.
pub(crate) type Holders = Vec<Holder>;

/// Why a request got no seat.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NoSeat {
    QueueFull,
    ShareFull,
    Expired,
    Cancelled,
}

impl NoSeat {
    /// The answer to a call that got no seat in the pool whose size is the limit `key`.
    pub(crate) fn refusal(self, key: &'static str) -> Refusal {
        match self {
            Self::QueueFull => Cause::Busy
                .because("every worker is taken and the queue is full; try again in a few seconds")
                .by_limit(key),
            Self::ShareFull => Cause::Busy
                .because(
                    "your calls fill your share of the workers and the queue; wait for some to end",
                )
                .by_limit("token_share"),
            Self::Expired => Cause::QueueTimeout
                .because(
                    "the call used up its time waiting for a worker and never started; try again",
                )
                .by_limit(key),
            Self::Cancelled => Cause::Cancelled.because("the call was cancelled before it started"),
        }
    }
}

/// How full a pool is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Load {
    /// Seats in the pool.
    pub capacity: usize,
    /// Seats taken.
    pub running: usize,
    /// Calls waiting for one.
    pub queued: usize,
}

type Turn = Box<dyn FnOnce(Result<Seat, NoSeat>) + Send>;

pub(crate) struct Pool {
    timer: Timer,
    state: Mutex<State>,
}

struct State {
    seated: Tally,
    queued: Tally,
    queue: VecDeque<Waiter>,
    next_id: u64,
}

struct Waiter {
    id: u64,
    holders: Holders,
    turn: Turn,
    _watch: Option<(Subscription, Option<Alarm>)>,
}

impl Pool {
    pub(crate) fn new(
        seats: usize,
        queue: usize,
        share_percent: usize,
        timer: &Timer,
    ) -> Arc<Self> {
        let state = State {
            seated: Tally::new(seats, share_percent),
            queued: Tally::new(queue, share_percent),
            queue: VecDeque::new(),
            next_id: 0,
        };
        Arc::new(Self {
            timer: timer.clone(),
            state: Mutex::new(state),
        })
    }

    pub(crate) fn load(&self) -> Load {
        let State { seated, queued, .. } = &*lock(&self.state);
        Load {
            capacity: seated.capacity,
            running: seated.total,
            queued: queued.total,
        }
    }

    /// Whether a request made now would be seated or queued.
    pub(crate) fn has_room(&self, holders: &Holders) -> Result<(), NoSeat> {
        let State { seated, queued, .. } = &*lock(&self.state);
        seated
            .has_room(holders)
            .or_else(|_| queued.has_room(holders))
    }

    /// A seat, if one is free now. No waiter is overtaken: one who could use it would have it.
    pub(crate) fn try_seat(self: &Arc<Self>, holders: &Holders) -> Option<Seat> {
        lock(&self.state)
            .seated
            .add(holders)
            .ok()
            .map(|()| self.seat(holders.clone()))
    }

    /// Calls `turn` exactly once, on any thread and perhaps before returning. It must not block.
    pub(crate) fn request(
        self: &Arc<Self>,
        holders: Holders,
        deadline: Option<Instant>,
        cancel: &Cancel,
        turn: impl FnOnce(Result<Seat, NoSeat>) + Send + 'static,
    ) {
        let mut state = lock(&self.state);
        if state.seated.add(&holders).is_ok() {
            drop(state);
            return turn(Ok(self.seat(holders)));
        }
        if let Err(full) = state.queued.add(&holders) {
            drop(state);
            return turn(Err(full));
        }
        let id = state.next_id;
        state.next_id += 1;
        state.queue.push_back(Waiter {
            id,
            holders,
            turn: Box::new(turn),
            _watch: None,
        });
        drop(state);

        // Either may fire at once, so they are set up outside the lock.
        let withdraw = |reason| {
            let pool = Arc::clone(self);
            move || pool.withdraw(id, reason)
        };
        let watch = (
            on_cancel(cancel, withdraw(NoSeat::Cancelled)),
            deadline.map(|deadline| self.timer.at(deadline, withdraw(NoSeat::Expired))),
        );
        if let Some(waiter) = lock(&self.state)
            .queue
            .iter_mut()
            .rfind(|waiter| waiter.id == id)
        {
            waiter._watch = Some(watch);
        }
    }

    /// [`request`](Self::request) for a thread that can wait.
    pub(crate) fn wait(
        self: &Arc<Self>,
        holders: Holders,
        deadline: Option<Instant>,
        cancel: &Cancel,
    ) -> Result<Seat, NoSeat> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.request(holders, deadline, cancel, move |seat| {
            drop(sender.send(seat))
        });
        receiver.recv().unwrap_or(Err(NoSeat::Cancelled))
    }

    fn seat(self: &Arc<Self>, holders: Holders) -> Seat {
        Seat {
            pool: Arc::clone(self),
            holders,
        }
    }

    fn withdraw(&self, id: u64, reason: NoSeat) {
        let waiter = lock(&self.state).dequeue(|_, waiter| waiter.id == id);
        if let Some(waiter) = waiter {
            (waiter.turn)(Err(reason));
        }
    }

    /// Takes a seat for the longest waiter whose share has room.
    fn seat_next(&self) -> Option<Waiter> {
        lock(&self.state).dequeue(|seated, waiter| seated.add(&waiter.holders).is_ok())
    }
}

impl State {
    fn dequeue(&mut self, mut choose: impl FnMut(&mut Tally, &Waiter) -> bool) -> Option<Waiter> {
        let position = self
            .queue
            .iter()
            .position(|waiter| choose(&mut self.seated, waiter))?;
        let waiter = self.queue.remove(position)?;
        self.queued.remove(&waiter.holders);
        Some(waiter)
    }
}

/// The right to run. Dropping it lets the next in line in.
#[must_use]
pub(crate) struct Seat {
    pool: Arc<Pool>,
    holders: Holders,
}

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&self.pool.state).seated.remove(&self.holders);
        // A seat that counted against two shares can let two waiters in.
        while let Some(waiter) = self.pool.seat_next() {
            (waiter.turn)(Ok(self.pool.seat(waiter.holders)));
        }
    }
}

/// `percent` of `whole`, and never nothing.
pub fn share_of(whole: usize, percent: usize) -> usize {
    (whole.saturating_mul(percent) / 100).max(1)
}

/// A count with a bound on its total and on each holder's part.
struct Tally {
    capacity: usize,
    share_percent: usize,
    total: usize,
    held: HashMap<Holder, usize>,
}

impl Tally {
    fn new(capacity: usize, share_percent: usize) -> Self {
        Self {
            capacity,
            share_percent,
            total: 0,
            held: HashMap::new(),
        }
    }

    fn has_room(&self, holders: &Holders) -> Result<(), NoSeat> {
        if self.total == self.capacity {
            return Err(NoSeat::QueueFull);
        }
        let share = share_of(self.capacity, self.share_percent);
        let is_full = |holder: &Holder| {
            let is_nested = matches!(holder, Holder::JobsOf(_));
            self.held.get(holder)
                == Some(&if is_nested {
                    share_of(share, self.share_percent)
                } else {
                    share
                })
        };
        if holders.iter().any(is_full) {
            return Err(NoSeat::ShareFull);
        }
        Ok(())
    }

    fn add(&mut self, holders: &Holders) -> Result<(), NoSeat> {
        self.has_room(holders)?;
        self.total += 1;
        for holder in holders {
            *self.held.entry(holder.clone()).or_default() += 1;
        }
        Ok(())
    }

    fn remove(&mut self, holders: &Holders) {
        self.total -= 1;
        for holder in holders {
            match self.held.get_mut(holder) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.held.remove(holder)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crossbeam_channel::Receiver;

    use super::*;

    fn ask(pool: &Arc<Pool>, holder: &str, cancel: &Cancel) -> Receiver<Result<Seat, NoSeat>> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        pool.request(
            vec![Holder::Token(holder.into())],
            None,
            cancel,
            move |seat| drop(sender.send(seat)),
        );
        receiver
    }

    #[test]
    fn a_holder_past_its_share_waits_while_others_get_in() {
        let (pool, cancel) = (Pool::new(2, 2, 50, &Timer::default()), Cancel::new());
        let first = ask(&pool, "a", &cancel).try_recv().unwrap().unwrap();
        let second = ask(&pool, "a", &cancel);
        assert!(second.is_empty());
        assert_eq!(
            ask(&pool, "a", &cancel).try_recv().unwrap().err(),
            Some(NoSeat::ShareFull)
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
        let (pool, cancel) = (Pool::new(1, 1, 100, &Timer::default()), Cancel::new());
        let _taken = pool.try_seat(&Holders::new()).unwrap();
        let soon = Instant::now() + Duration::from_millis(20);
        assert_eq!(
            pool.wait(Holders::new(), Some(soon), &cancel).err(),
            Some(NoSeat::Expired)
        );
        let waiting = ask(&pool, "a", &cancel);
        assert_eq!(
            pool.wait(Holders::new(), None, &cancel).err(),
            Some(NoSeat::QueueFull)
        );
        cancel.cancel();
        assert_eq!(waiting.try_recv().unwrap().err(), Some(NoSeat::Cancelled));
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

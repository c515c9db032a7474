//! A quantity that threads share, such as the memory of all scripts.
//!
//! An [`Allowance`] is a limit and a count of what is in use. A [`Reservation`] is one user's part
//! of that count, and is given back when it is dropped. Allowances can nest: what is reserved from a
//! child, such as one token's share, also counts against its parent. Nothing here waits. A request
//! that does not fit is turned down at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A bound on the sum of its [`Reservation`]s. Clones share one count.
#[derive(Debug, Clone)]
pub struct Allowance(Arc<Counter>);

#[derive(Debug)]
struct Counter {
    limit: usize,
    used: AtomicUsize,
    parent: Option<Allowance>,
}

impl Allowance {
    /// An allowance of `limit` units.
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Counter {
            limit,
            used: AtomicUsize::new(0),
            parent: None,
        }))
    }

    /// An allowance of `limit` units, each of which also counts against this one.
    pub fn child(&self, limit: usize) -> Self {
        Self(Arc::new(Counter {
            limit,
            used: AtomicUsize::new(0),
            parent: Some(self.clone()),
        }))
    }

    /// A reservation of nothing yet.
    pub fn reservation(&self) -> Reservation {
        Reservation {
            allowance: self.clone(),
            held: 0,
        }
    }

    /// A reservation of `amount`, if that much is free here and in every parent.
    pub fn reserve(&self, amount: usize) -> Option<Reservation> {
        let mut reservation = self.reservation();
        if !reservation.grow(amount) {
            return None;
        }
        Some(reservation)
    }

    /// Units now reserved.
    pub fn used(&self) -> usize {
        self.0.used.load(Ordering::Relaxed)
    }

    /// Units that this allowance has free, whatever its parents have.
    pub fn free(&self) -> usize {
        self.0.limit - self.used()
    }

    fn take(&self, amount: usize) -> bool {
        let Counter {
            limit,
            used,
            parent,
        } = &*self.0;
        let add = |used: usize| match used.checked_add(amount) {
            Some(sum) if sum <= *limit => Some(sum),
            _ => None,
        };
        if used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, add)
            .is_err()
        {
            return false;
        }
        let granted = parent.as_ref().is_none_or(|parent| parent.take(amount));
        if !granted {
            used.fetch_sub(amount, Ordering::Relaxed);
        }
        granted
    }

    fn give_back(&self, amount: usize) {
        self.0.used.fetch_sub(amount, Ordering::Relaxed);
        if let Some(parent) = &self.0.parent {
            parent.give_back(amount);
        }
    }
}

/// Units taken from an [`Allowance`]. Dropping it gives them back.
#[derive(Debug)]
#[must_use]
pub struct Reservation {
    allowance: Allowance,
    held: usize,
}

impl Reservation {
    /// Takes `amount` more, or nothing if that much is not free.
    #[must_use]
    pub fn grow(&mut self, amount: usize) -> bool {
        let granted = self.allowance.take(amount);
        if granted {
            self.held += amount;
        }
        granted
    }

    /// Gives back up to `amount`.
    pub fn shrink(&mut self, amount: usize) {
        let amount = amount.min(self.held);
        self.held -= amount;
        self.allowance.give_back(amount);
    }

    /// Units held.
    pub fn held(&self) -> usize {
        self.held
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(self.held);
    }
}

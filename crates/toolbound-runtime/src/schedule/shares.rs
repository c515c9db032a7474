//! Counting a bounded amount, of which each token may hold only its share.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::Caller;

/// A party that may hold only its share of an amount.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum ShareOwner {
    /// A caller, by name.
    Caller(Arc<str>),
    /// All jobs together, so that they leave room for callers who wait.
    JobLane,
    /// One token's jobs, which have a share of the job lane's share.
    JobsOf(Arc<str>),
}

impl ShareOwner {
    /// Whom the calls of `caller` count against. A caller without a token may take everything.
    pub fn of(caller: &Caller) -> Vec<Self> {
        match caller.grant() {
            Some(grant) => vec![Self::Caller(grant.id().into())],
            None => Vec::new(),
        }
    }

    /// Whom the jobs of `caller` count against, where jobs and other calls share a pool.
    pub(crate) fn of_job(caller: &Caller) -> Vec<Self> {
        let mut owners = Self::of(caller);
        owners.push(Self::JobLane);
        if let Some(grant) = caller.grant() {
            owners.push(Self::JobsOf(grant.id().into()));
        }
        owners
    }
}

/// Which bound left no room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoRoom {
    /// The whole amount is taken.
    InTotal,
    /// An owner holds its whole share.
    InShare,
}

/// `percent` of `whole`, and never nothing.
pub fn share_of(whole: usize, percent: usize) -> usize {
    let share = whole / 100 * percent + whole % 100 * percent / 100;
    share.max(1)
}

/// A count with a bound on its total and on each owner's part.
#[derive(Debug)]
pub struct ShareCounter {
    capacity: usize,
    share: usize,
    /// The share of a [`ShareOwner::JobsOf`].
    inner_share: usize,
    total: usize,
    held: HashMap<ShareOwner, usize>,
}

impl ShareCounter {
    /// A count of up to `capacity`, of which an owner may hold `share_percent`.
    pub fn new(capacity: usize, share_percent: usize) -> Self {
        let share = share_of(capacity, share_percent);
        Self {
            capacity,
            share,
            inner_share: share_of(share, share_percent),
            total: 0,
            held: HashMap::new(),
        }
    }

    /// Raises the bounds where needed, so that one owner can always take `amount`.
    #[must_use]
    pub fn with_room_for(self, amount: usize) -> Self {
        Self {
            capacity: self.capacity.max(amount),
            share: self.share.max(amount),
            ..self
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// What all owners hold together.
    pub fn total(&self) -> usize {
        self.total
    }

    /// Whether [`add`](Self::add) would succeed.
    ///
    /// # Errors
    /// If the total or one of `owners` has no room. Past a bound, even an `amount` of 0 has none.
    pub fn has_room(&self, owners: &[ShareOwner], amount: usize) -> Result<(), NoRoom> {
        if self.total.saturating_add(amount) > self.capacity {
            return Err(NoRoom::InTotal);
        }
        for owner in owners {
            let share = match owner {
                ShareOwner::JobsOf(_) => self.inner_share,
                _ => self.share,
            };
            if amount.saturating_add(*self.held.get(owner).unwrap_or(&0)) > share {
                return Err(NoRoom::InShare);
            }
        }
        Ok(())
    }

    /// Counts `amount` against the total and against each of `owners`.
    ///
    /// # Errors
    /// If one of them has no room. Nothing is counted then.
    pub fn add(&mut self, owners: &[ShareOwner], amount: usize) -> Result<(), NoRoom> {
        self.has_room(owners, amount)?;
        self.overdraw(owners, amount);
        Ok(())
    }

    /// The callers who hold their whole share.
    pub(super) fn full_callers(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (owner, held) in &self.held {
            if let (ShareOwner::Caller(name), true) = (owner, *held >= self.share) {
                names.push(name.to_string());
            }
        }
        names
    }

    /// Counts `amount` even if that goes past a bound.
    pub fn overdraw(&mut self, owners: &[ShareOwner], amount: usize) {
        self.total += amount;
        for owner in owners {
            *self.held.entry(owner.clone()).or_default() += amount;
        }
    }

    /// Takes back what [`add`](Self::add) counted.
    pub fn remove(&mut self, owners: &[ShareOwner], amount: usize) {
        self.total -= amount;
        for owner in owners {
            match self.held.get_mut(owner) {
                Some(held) if *held > amount => *held -= amount,
                _ => {
                    self.held.remove(owner);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_owner_gets_its_share_and_leaves_no_trace() {
        let [a, b] = ["a", "b"].map(|name| [ShareOwner::Caller(name.into())]);
        let mut counter = ShareCounter::new(10, 50);
        assert_eq!(counter.add(&a, 5), Ok(()));
        assert_eq!(counter.add(&a, 1), Err(NoRoom::InShare));
        assert_eq!(counter.add(&b, 5), Ok(()));
        assert_eq!(counter.add(&[], 1), Err(NoRoom::InTotal));
        counter.remove(&a, 5);
        counter.remove(&b, 5);
        assert!(counter.held.is_empty());
        assert_eq!(counter.add(&[], 10), Ok(()));
    }
}

//! A bounded amount, of which each token may hold only its share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use toolbound_runtime::internal::share_of;

pub(crate) struct Quota {
    key: &'static str,
    capacity: usize,
    share: usize,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    total: usize,
    by_token: HashMap<String, usize>,
}

/// The key of the limit that left no room.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Full(pub(crate) &'static str);

impl Quota {
    /// However low the limits are set, one claim of `largest` fits.
    pub(crate) fn new(
        key: &'static str,
        capacity: usize,
        percent: usize,
        largest: usize,
    ) -> Arc<Self> {
        let [capacity, share] =
            [capacity, share_of(capacity, percent)].map(|size| size.max(largest));
        Arc::new(Self {
            key,
            capacity,
            share,
            held: Mutex::default(),
        })
    }

    /// Takes `amount` for the token with this id. A client without a token may take everything.
    pub(crate) fn claim(
        self: &Arc<Self>,
        token: Option<&str>,
        amount: usize,
    ) -> Result<Claim, Full> {
        let mut claim = Claim {
            quota: Arc::clone(self),
            token: token.map(str::to_owned),
            amount: 0,
        };
        claim.grow(amount).map(|()| claim)
    }

    pub(crate) fn used(&self) -> usize {
        lock(&self.held).total
    }
}

/// A part of a [`Quota`], given back when dropped.
#[must_use]
pub(crate) struct Claim {
    quota: Arc<Quota>,
    token: Option<String>,
    amount: usize,
}

impl Claim {
    pub(crate) fn grow(&mut self, amount: usize) -> Result<(), Full> {
        let mut held = lock(&self.quota.held);
        if held.total + amount > self.quota.capacity {
            return Err(Full(self.quota.key));
        }
        if let Some(token) = &self.token {
            let of_token = held.by_token.entry(token.clone()).or_default();
            if *of_token + amount > self.quota.share {
                return Err(Full("token_share"));
            }
            *of_token += amount;
        }
        held.total += amount;
        self.amount += amount;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut held = lock(&self.quota.held);
        held.total -= self.amount;
        if let Some(token) = &self.token {
            match held.by_token.get_mut(token) {
                Some(of_token) if *of_token > self.amount => *of_token -= self.amount,
                _ => drop(held.by_token.remove(token)),
            }
        }
    }
}

/// Every lock in this crate guards plain counts, which a panic cannot leave half written.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_gets_its_share_and_leaves_no_trace() {
        let quota = Quota::new("key", 10, 50, 1);
        let mut first = quota.claim(Some("a"), 4).unwrap();
        assert_eq!(first.grow(1), Ok(()));
        assert_eq!(quota.claim(Some("a"), 1).err(), Some(Full("token_share")));
        let second = quota.claim(Some("b"), 5).unwrap();
        assert_eq!(quota.claim(None, 1).err(), Some(Full("key")));
        drop((first, second));
        assert!(lock(&quota.held).by_token.is_empty());
        assert!(quota.claim(None, 10).is_ok());
    }

    #[test]
    fn the_largest_claim_fits_under_any_setting() {
        assert!(Quota::new("key", 1, 1, 100).claim(Some("a"), 100).is_ok());
    }
}

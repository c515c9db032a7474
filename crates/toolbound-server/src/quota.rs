//! A bounded amount, of which each token may hold only its share.

use std::sync::{Arc, Mutex};

use toolbound_runtime::internal::{
    Caller, Key, MemoryClaim, NoRoom, ShareCounter, ShareOwner, key, lock,
};

pub(crate) struct Quota {
    /// The limit that sets the whole amount.
    key: Key,
    held: Mutex<ShareCounter>,
}

/// The limit that left no room.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Full(pub(crate) Key);

impl Quota {
    /// However low the limits are set, one claim of `largest` fits.
    pub(crate) fn new(key: Key, capacity: usize, percent: usize, largest: usize) -> Arc<Self> {
        let held = ShareCounter::new(capacity, percent).with_room_for(largest);
        Arc::new(Self {
            key,
            held: Mutex::new(held),
        })
    }

    /// Takes `amount` for `caller`. A caller without a token may take everything.
    pub(crate) fn claim(self: &Arc<Self>, caller: &Caller, amount: usize) -> Result<Claim, Full> {
        let mut claim = self.overdraw(caller, 0);
        claim.grow(amount)?;
        Ok(claim)
    }

    /// Takes `amount` even if there is no room, for what already exists and must not be lost.
    /// While the quota is overdrawn, every other claim fails.
    pub(crate) fn overdraw(self: &Arc<Self>, caller: &Caller, amount: usize) -> Claim {
        let owners = ShareOwner::of(caller);
        lock(&self.held).overdraw(&owners, amount);
        Claim {
            quota: Arc::clone(self),
            owners,
            amount,
        }
    }

    pub(crate) fn check_not_overdrawn(&self, caller: &Caller) -> Result<(), Full> {
        self.check_owners(&ShareOwner::of(caller))
    }

    fn check_owners(&self, owners: &[ShareOwner]) -> Result<(), Full> {
        let has_room = lock(&self.held).has_room(owners, 0);
        has_room.map_err(|no_room| self.full(no_room))
    }

    fn full(&self, no_room: NoRoom) -> Full {
        match no_room {
            NoRoom::InTotal => Full(self.key),
            NoRoom::InShare => Full(key::token_share),
        }
    }

    pub(crate) fn used(&self) -> usize {
        lock(&self.held).total()
    }
}

/// A part of a [`Quota`], given back when dropped.
#[must_use]
pub(crate) struct Claim {
    quota: Arc<Quota>,
    owners: Vec<ShareOwner>,
    amount: usize,
}

impl Claim {
    fn grow(&mut self, amount: usize) -> Result<(), Full> {
        let added = lock(&self.quota.held).add(&self.owners, amount);
        added.map_err(|no_room| self.quota.full(no_room))?;
        self.amount += amount;
        Ok(())
    }

    pub(crate) fn grow_to(&mut self, amount: usize) -> Result<(), Full> {
        self.grow(amount.saturating_sub(self.amount))
    }
}

impl MemoryClaim for Claim {
    fn overdrawn_limit(&self) -> Option<Key> {
        let Full(limit) = self.quota.check_owners(&self.owners).err()?;
        Some(limit)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.quota.held).remove(&self.owners, self.amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Key = key::max_subscriptions;

    fn claim(quota: &Arc<Quota>, token: Option<&str>, amount: usize) -> Result<Claim, Full> {
        let mut claim = quota.claim(&Caller::local(), 0)?;
        claim
            .owners
            .extend(token.map(|id| ShareOwner::Caller(id.into())));
        claim.grow(amount).map(|()| claim)
    }

    #[test]
    fn a_token_gets_its_share_and_leaves_no_trace() {
        let quota = Quota::new(KEY, 10, 50, 1);
        let mut first = claim(&quota, Some("a"), 4).unwrap();
        assert_eq!(first.grow(1), Ok(()));
        assert_eq!(
            claim(&quota, Some("a"), 1).err(),
            Some(Full(key::token_share))
        );
        let second = claim(&quota, Some("b"), 5).unwrap();
        assert_eq!(claim(&quota, None, 1).err(), Some(Full(KEY)));
        drop((first, second));
        assert_eq!(quota.used(), 0);
        assert!(claim(&quota, None, 10).is_ok());
    }

    #[test]
    fn nothing_can_be_claimed_until_an_overdraft_is_given_back() {
        let quota = Quota::new(KEY, 10, 50, 1);
        let overdraft = quota.overdraw(&Caller::local(), 11);
        assert_eq!(overdraft.overdrawn_limit(), Some(KEY));
        assert_eq!(claim(&quota, Some("a"), 1).err(), Some(Full(KEY)));
        drop(overdraft);
        assert!(claim(&quota, None, 10).is_ok());
    }

    #[test]
    fn the_largest_claim_fits_under_any_setting() {
        assert!(claim(&Quota::new(KEY, 1, 1, 100), Some("a"), 100).is_ok());
    }
}

//! `max_total_memory`, and each token's share of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use limits_core::Limits;
use limits_core::internal::Allowance;

use crate::model::Caller;
use crate::schedule::share_of;
use crate::support::sync::lock;

/// The memory of all scripts. It is counted by [`Allowance`]s, which the VM can draw on without
/// taking a lock.
pub(crate) struct ScriptMemory {
    total: Arc<Allowance>,
    share_size: usize,
    /// By token id. A share lasts for as long as one of the token's scripts holds it.
    shares: Mutex<HashMap<String, Weak<Allowance>>>,
}

impl ScriptMemory {
    pub(crate) fn new(limits: &Limits) -> Self {
        let share_size = share_of(limits.max_total_memory(), limits.token_share());
        Self {
            total: Arc::new(Allowance::new(limits.max_total_memory())),
            share_size: share_size.max(limits.max_memory()),
            shares: Mutex::default(),
        }
    }

    /// Bytes that running scripts have reserved.
    pub(crate) fn used(&self) -> usize {
        self.total.used()
    }

    /// The memory that all of `caller`'s scripts share.
    pub(super) fn share_of(&self, caller: &Caller) -> Arc<Allowance> {
        let Some(grant) = caller.grant() else {
            return Arc::clone(&self.total);
        };
        let mut shares = lock(&self.shares);
        shares.retain(|_, share| share.strong_count() > 0);
        if let Some(share) = shares.get(grant.id()).and_then(Weak::upgrade) {
            return share;
        }
        let share = Arc::new(self.total.child(self.share_size));
        shares.insert(grant.id().to_owned(), Arc::downgrade(&share));
        share
    }
}

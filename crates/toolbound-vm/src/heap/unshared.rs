//! The lists that `+=` may extend in place. `compiler/appends.rs` explains when that is safe.

use std::collections::HashMap;

use super::arena::{Ref, Stamps};
use super::objects::List;

/// Lists that only one variable holds.
#[derive(Default)]
pub(crate) struct Unshared(HashMap<usize, Stage>);

#[derive(PartialEq)]
enum Stage {
    Idle,
    /// A `+=` has read the variable, and is working out what to add.
    Appending,
}

impl Unshared {
    /// A shorter list is copied, which is as quick as remembering it.
    pub(crate) const SHORTEST: usize = 32;

    /// `list` has just been made, and is about to be stored in its variable.
    pub(crate) fn add(&mut self, list: Ref<List>) {
        self.0.insert(list.id(), Stage::Idle);
    }

    pub(crate) fn share(&mut self, list: Ref<List>) {
        if !self.0.is_empty() {
            self.0.remove(&list.id());
        }
    }

    pub(crate) fn begin_append(&mut self, list: Ref<List>) {
        match self.0.get_mut(&list.id()) {
            Some(stage @ Stage::Idle) => *stage = Stage::Appending,
            // An earlier `+=` has not finished, so it holds the list too.
            Some(Stage::Appending) => self.share(list),
            None => {}
        }
    }

    /// Whether nothing has read `list` since [`begin_append`](Self::begin_append).
    pub(crate) fn finish_append(&mut self, list: Ref<List>) -> bool {
        self.0.remove(&list.id()) == Some(Stage::Appending)
    }

    /// Forgets the lists that a collection has freed, since other lists will get their slots.
    pub(super) fn forget_freed(&mut self, stamps: &Stamps) {
        self.0.retain(|&slot, _| stamps.is_taken(slot));
    }
}

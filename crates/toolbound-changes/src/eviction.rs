//! Keeping the store within its bounds, and free of hidden files.
//!
//! The contents that files have now are never given up, since any call may be about to replace
//! them. Of the rest, what lets a person go back to the start of the day goes last: for each file,
//! the earliest contents that a change of the last day replaced.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use limits_core::internal::fixed::changes::{
    EARLIEST_CONTENTS_PERIOD, EVICTED_FRACTION, EVICTION_INTERVAL,
};

use crate::contents::cost_of;
use crate::index::{Entry, FileEntry, Patch};
use crate::ledger::now_ms;
use crate::session::Session;
use crate::state::{Content, Digest, Transitions};
use crate::store::Kind;

/// Why contents are kept. The least is given up first, and a number is a change's position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Nothing,
    History(usize),
    EarliestOfTheDay(usize),
    Current,
}

impl Session<'_> {
    /// Evicts if the store has passed a bound, has lacked room, or has not done so for a while.
    /// Returns whether it did.
    pub(crate) fn evict_if_due(&mut self) -> io::Result<bool> {
        let limits = &self.shared.limits;
        let is_full = self.contents.lacked_room.load(Ordering::Relaxed)
            || self.contents.used.load(Ordering::Relaxed) > limits.max_change_store() as u64;
        let interval = EVICTION_INTERVAL.min(limits.change_retention());
        let is_due = (is_full && self.ledger.may_have_garbage)
            || self.ledger.changes.len() > limits.max_stored_changes()
            || is_older(self.ledger.last_eviction_ms, interval);
        if is_due {
            self.evict()?;
        }
        Ok(is_due)
    }

    fn evict(&mut self) -> io::Result<()> {
        self.drop_changes()?;
        // Nothing may be removed while the stored ledger still refers to it.
        self.commit()?;
        let mut used = self.remove_unlisted()?;
        let worths = self.worths()?;

        let mut stored = Vec::new();
        let mut present = HashSet::new();
        for (name, size) in self.store.list(Kind::Content)? {
            let mut digest = Digest::default();
            if hex::decode_to_slice(&name, &mut digest).is_ok() {
                present.insert(digest);
                used += cost_of(size);
                stored.push((
                    worths.get(&digest).copied().unwrap_or(Worth::Nothing),
                    name,
                    cost_of(size),
                ));
            }
        }
        stored.sort_unstable();

        let bound = self.shared.limits.max_change_store() as u64;
        let wanted = self.mark_missing_contents(&present);
        let current = stored.iter().filter(|(worth, ..)| *worth == Worth::Current);
        let can_hold_all_current = current.map(|(.., cost)| cost).sum::<u64>() + wanted <= bound;
        for (worth, name, cost) in stored {
            let must_go = match worth {
                Worth::Nothing => true,
                Worth::History(_) => used + wanted > bound - bound / EVICTED_FRACTION,
                Worth::EarliestOfTheDay(_) => {
                    used > bound || (can_hold_all_current && used + wanted > bound)
                }
                Worth::Current => false,
            };
            if must_go {
                self.store.remove(Kind::Content, &name)?;
                used -= cost;
            }
        }

        self.contents.used.store(used, Ordering::Relaxed);
        self.contents.lacked_room.store(false, Ordering::Relaxed);
        self.ledger.may_have_garbage = false;
        self.ledger.last_eviction_ms = now_ms();
        self.store.sweep()
    }

    /// Drops the changes that have expired. If there are too many, or their lists of paths take
    /// too much of the store, it also drops those that are worth least.
    fn drop_changes(&mut self) -> io::Result<()> {
        let limits = &self.shared.limits;
        let retention = limits.change_retention();
        self.ledger
            .changes
            .retain(|change| !is_older(change.time_ms, retention));

        let mut ranked = Vec::new();
        let mut seen_today = HashSet::new();
        for (position, change) in self.ledger.changes.iter().enumerate() {
            let mut worth = Worth::History(position);
            if !is_older(change.time_ms, EARLIEST_CONTENTS_PERIOD) {
                for (path, transition) in self.read_paths_if_sound(&change.id)? {
                    if transition.loses_content() && seen_today.insert(path) {
                        worth = Worth::EarliestOfTheDay(position);
                    }
                }
            }
            let size = self
                .store
                .size(Kind::Change, &change.id)?
                .unwrap_or_default();
            ranked.push((worth, change.id.clone(), cost_of(size)));
        }
        let mut count = ranked.len();
        let mut cost: u64 = ranked.iter().map(|(.., cost)| cost).sum();
        let mut most = limits.max_stored_changes();
        if count > most {
            most -= most / EVICTED_FRACTION as usize;
        }
        // The latest change stays, since its id is just being handed out.
        ranked.pop();
        ranked.sort_unstable();
        let mut dropped = HashSet::new();
        for (_, id, own_cost) in ranked {
            if count > most || cost > limits.max_change_store() as u64 / EVICTED_FRACTION {
                dropped.insert(id);
                count -= 1;
                cost -= own_cost;
            }
        }
        self.ledger
            .changes
            .retain(|change| !dropped.contains(&change.id));
        Ok(())
    }

    /// Removes the lists of paths and the indexes that the ledger does not name. Returns the cost
    /// of the lists that stay.
    fn remove_unlisted(&self) -> io::Result<u64> {
        for (name, _) in self.store.list(Kind::Index)? {
            if self.ledger.index.as_ref() != Some(&name) {
                self.store.remove(Kind::Index, &name)?;
            }
        }
        let listed: HashSet<_> = self.listed_ids().into_iter().collect();
        let mut cost = 0;
        for (name, size) in self.store.list(Kind::Change)? {
            if listed.contains(&name) {
                cost += cost_of(size);
            } else {
                self.store.remove(Kind::Change, &name)?;
            }
        }
        Ok(cost)
    }

    /// The ids of the changes, oldest first, and then those of the running calls.
    fn listed_ids(&self) -> Vec<String> {
        let finished = self.ledger.changes.iter().map(|change| change.id.clone());
        finished
            .chain(self.ledger.running.iter().map(|call| call.id.clone()))
            .collect()
    }

    fn worths(&self) -> io::Result<HashMap<Digest, Worth>> {
        let mut worths = HashMap::new();
        let mut raise = |digest: Option<Digest>, worth: Worth| {
            if let Some(digest) = digest {
                let known = worths.entry(digest).or_insert(worth);
                *known = worth.max(*known);
            }
        };
        let mut seen_today = HashSet::new();
        for (position, id) in self.listed_ids().iter().enumerate() {
            let change = self.ledger.changes.get(position);
            let is_today =
                change.is_none_or(|change| !is_older(change.time_ms, EARLIEST_CONTENTS_PERIOD));
            for (path, transition) in self.read_paths_if_sound(id)? {
                raise(transition.after.digest(), Worth::History(position));
                raise(transition.before.digest(), Worth::History(position));
                if is_today && transition.loses_content() && seen_today.insert(path) {
                    raise(
                        transition.before.digest(),
                        Worth::EarliestOfTheDay(position),
                    );
                }
            }
        }
        for (_, _, entry) in self.index.entries() {
            raise(entry.state().digest(), Worth::Current);
        }
        Ok(worths)
    }

    /// One damaged change must not keep the store from working. It fails only when it is asked for.
    fn read_paths_if_sound(&self, id: &str) -> io::Result<Transitions> {
        match self.read_paths(id) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(Transitions::new()),
            other => other,
        }
    }

    /// Has the next scan store each file whose contents are not `present`. Returns their cost.
    fn mark_missing_contents(&mut self, present: &HashSet<Digest>) -> u64 {
        let mut cost = 0;
        let mut patches = Vec::new();
        for (folder, name, entry) in self.index.entries() {
            if let Entry::File(file) = entry
                && let Content::Read { digest, size } = file.content
                && !present.contains(&digest)
            {
                cost += cost_of(size);
                if !file.awaits_room {
                    let entry = Entry::File(FileEntry {
                        awaits_room: true,
                        ..*file
                    });
                    patches.push(Patch::Learn(folder.join(name).into(), entry));
                }
            }
        }
        for patch in patches {
            self.index.apply(patch, &mut Transitions::new());
        }
        cost
    }

    /// If the hiding rules are new, removes all that was stored of the files that they hide.
    pub(crate) fn forget_hidden(&mut self) -> io::Result<()> {
        let hiding = self.hiding;
        if self.ledger.hiding_rules == hiding.shared_rules() {
            return Ok(());
        }
        let mut hidden = Vec::new();
        for (folder, name, entry) in self.index.entries() {
            let path = folder.join(name);
            if *entry != Entry::LeftOut && hiding.hides_from_all(&path, entry.state().is_folder()) {
                hidden.push(path);
            }
        }
        for path in hidden {
            // It may have gone with its folder.
            if self.index.entry(&path).is_some() {
                self.index.apply(
                    Patch::Learn(path.into(), Entry::LeftOut),
                    &mut Transitions::new(),
                );
            }
        }
        for id in self.listed_ids() {
            let mut paths = self.read_paths_if_sound(&id)?;
            let count = paths.len();
            paths.retain(|path, transition| {
                !hiding.hides_from_all(path, transition.involves_folder())
            });
            if paths.len() < count {
                self.write_paths(&id, &paths)?;
            }
            if paths.is_empty() {
                self.ledger.changes.retain(|change| change.id != id);
            }
        }
        self.evict()?;
        hiding
            .shared_rules()
            .clone_into(&mut self.ledger.hiding_rules);
        Ok(())
    }
}

fn is_older(time_ms: i64, age: Duration) -> bool {
    i128::from(now_ms()) - i128::from(time_ms) > age.as_millis().cast_signed()
}

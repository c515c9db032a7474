//! The store while its lock is held.
//!
//! Contents and a change's paths are written first, and nothing refers to them until
//! [`Session::commit`] replaces the ledger. If a session is killed before that, the next one starts
//! from the old index, and so finds the same differences again.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

use limits_core::Limits;
use limits_core::internal::fixed::changes::INDEX_PATCHES;

use crate::contents::{Contents, cost_of};
use crate::error::Error;
use crate::ignore::Ignores;
use crate::index::Index;
use crate::ledger::{Gap, Ledger, new_id};
use crate::root::Root;
use crate::scan::{Moment, Reach, Scan};
use crate::state::{Transition, Transitions};
use crate::store::format::{damaged, decode, encode};
use crate::store::{Guard, Kind, Store};
use crate::terms::{Hiding, Patience};

const LEDGER: &str = "current";

/// What all of a process's sessions for one workspace share.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) workspace: PathBuf,
    pub(crate) store: Box<dyn Store>,
    pub(crate) limits: Limits,
    /// The index as the last session left it, so that the next one need not read it.
    pub(crate) cache: Mutex<Option<CachedIndex>>,
}

#[derive(Debug)]
pub(crate) struct CachedIndex {
    index: Index,
    name: Option<String>,
    /// How many of the ledger's patches it has.
    patches: usize,
}

pub(crate) struct Session<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) store: &'a dyn Store,
    pub(crate) hiding: &'a dyn Hiding,
    pub(crate) patience: Patience,
    pub(crate) root: Root,
    pub(crate) contents: Contents<'a>,
    pub(crate) ledger: Ledger,
    pub(crate) index: Index,
    /// The ledger as it is in the store.
    stored_ledger: Option<Vec<u8>>,
    _lock: Guard,
}

/// What a scan found.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) differences: Transitions,
    pub(crate) gap: Option<Gap>,
    pub(crate) was_stopped: bool,
}

impl<'a> Session<'a> {
    pub(crate) fn open(
        shared: &'a Shared,
        hiding: &'a dyn Hiding,
        patience: &Patience,
    ) -> Result<Self, Error> {
        let store = &*shared.store;
        let root = Root::open(&shared.workspace)?;
        let lock = store.lock(patience)?.ok_or(Error::Stopped)?;
        let stored_ledger = store.read(Kind::Ledger, LEDGER)?;
        let ledger = match &stored_ledger {
            Some(bytes) => decode(bytes)?,
            None => Ledger::default(),
        };
        let bound = shared.limits.max_change_store() as u64;
        Ok(Self {
            shared,
            store,
            hiding,
            patience: patience.clone(),
            root,
            contents: Contents::new(store, ledger.used_bytes, bound)?,
            index: load_index(shared, &ledger)?,
            ledger,
            stored_ledger,
            _lock: lock,
        })
    }

    /// Brings the index up to date for `targets`.
    pub(crate) fn scan<'t>(
        &mut self,
        targets: impl IntoIterator<Item = &'t Path>,
        moment: Moment,
        reach: Reach,
    ) -> Findings {
        let limits = &self.shared.limits;
        let scan = Scan {
            root: &self.root,
            contents: &self.contents,
            hiding: self.hiding,
            ignores: Ignores::new(&self.root, &self.shared.workspace),
            limits,
            patience: &self.patience,
            moment,
            reach,
            started: SystemTime::now(),
            room: limits
                .max_undo_paths()
                .saturating_sub(self.index.count())
                .into(),
            gap: OnceLock::new(),
        };
        let mut findings = Findings::default();
        for target in targets {
            if scan
                .run(&mut self.index, target, &mut findings.differences)
                .is_err()
            {
                findings.was_stopped = true;
                break;
            }
        }
        findings.gap = scan.gap.into_inner();
        self.ledger.may_have_garbage |= !findings.differences.is_empty();
        findings
    }

    /// The paths of the change `id`, or those that the running call `id` has changed so far.
    pub(crate) fn read_paths(&self, id: &str) -> io::Result<Transitions> {
        let Some(bytes) = self.store.read(Kind::Change, id)? else {
            return Ok(Transitions::new());
        };
        let stored: Vec<(OsString, Transition)> = decode(&bytes)?;
        Ok(stored
            .into_iter()
            .map(|(path, transition)| (path.into(), transition))
            .collect())
    }

    pub(crate) fn write_paths(&self, id: &str, paths: &Transitions) -> io::Result<()> {
        if paths.is_empty() {
            return self.store.remove(Kind::Change, id);
        }
        let stored = paths
            .iter()
            .map(|(path, transition)| (path.as_os_str(), transition));
        let bytes = encode(&Vec::from_iter(stored))?;
        self.contents
            .used
            .fetch_add(cost_of(bytes.len() as u64), Ordering::Relaxed);
        self.store.write(Kind::Change, id, &bytes)
    }

    /// Makes the work so far count. After an error the session must not be used again.
    pub(crate) fn commit(&mut self) -> io::Result<()> {
        let ledger = &mut self.ledger;
        let mut outdated_index = None;
        if ledger.patches.len() + self.index.unsaved.len() > INDEX_PATCHES {
            let name = new_id("index")?;
            self.store
                .write(Kind::Index, &name, &encode(&self.index)?)?;
            outdated_index = ledger.index.replace(name);
            ledger.patches.clear();
        } else {
            ledger.patches.extend_from_slice(&self.index.unsaved);
        }
        ledger.used_bytes = self.contents.used.load(Ordering::Relaxed);
        let bytes = encode(ledger)?;
        if self.stored_ledger.as_ref() != Some(&bytes) {
            self.store.write(Kind::Ledger, LEDGER, &bytes)?;
            self.stored_ledger = Some(bytes);
        }
        self.index.unsaved.clear();
        if let Some(name) = outdated_index {
            // The next eviction removes it if this fails.
            drop(self.store.remove(Kind::Index, &name));
        }
        Ok(())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // Without a stored index, nothing would show that the store had been deleted and begun again.
        if self.index.unsaved.is_empty() && self.ledger.index.is_some() {
            let cached = CachedIndex {
                index: std::mem::take(&mut self.index),
                name: self.ledger.index.clone(),
                patches: self.ledger.patches.len(),
            };
            *self
                .shared
                .cache
                .lock()
                .unwrap_or_else(PoisonError::into_inner) = Some(cached);
        }
    }
}

fn load_index(shared: &Shared, ledger: &Ledger) -> io::Result<Index> {
    let cached = shared
        .cache
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .take();
    let (mut index, applied) = match (cached, &ledger.index) {
        (Some(cached), name) if cached.name == *name => (cached.index, cached.patches),
        (_, Some(name)) => (
            decode(&shared.store.read(Kind::Index, name)?.ok_or_else(damaged)?)?,
            0,
        ),
        (_, None) => (Index::default(), 0),
    };
    for patch in ledger.patches.iter().skip(applied) {
        index.apply(patch.clone(), &mut Transitions::new());
    }
    index.unsaved.clear();
    Ok(index)
}

//! Holds the open database, and replaces it when it is damaged, deleted or replaced.
//!
//! SQLite would go on writing to a deleted file, which no restart could find. So each use first
//! checks that the paths still lead to the open files. A thread checks that too, and looks for
//! damage, so that a fault is mended before a caller meets it.
//!
//! Every fault is mended the same way. What is left of the old files is cleared away, the store
//! is opened afresh, and it takes over the rows that the old connection can still read, and this
//! server's unfinished jobs. Servers that share the store take turns: the first makes the new
//! one, and the others find theirs replaced.
//!
//! Only a server mends anything. A command that looks at the store leaves it as it is.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, Weak};
use std::time::Instant;
use std::{io, thread};

use limits_core::Limits;
use limits_core::internal::fixed::runtime::{
    JOB_STORE_CHECK_REST, JOB_STORE_REOPENINGS, JOB_STORE_WATCH_INTERVAL,
};

use super::database::{Database, is_damage};
use super::presence::Presence;
use super::store_files::StoreFiles;
use crate::store::jobs::Job;
use crate::support::sync::lock;

pub(super) struct Keeper {
    pub(super) files: StoreFiles,
    limits: Limits,
    presence: Arc<Presence>,
    slot: RwLock<Slot>,
    /// This server's unfinished jobs, as last stored.
    unfinished: Mutex<HashMap<String, Job>>,
    is_server: AtomicBool,
    faults: AtomicU64,
}

#[derive(Default)]
struct Slot {
    /// `None` until first use, so that a server without jobs pays nothing for them.
    open: Option<Database>,
    /// A database with a fault, until a new one has taken over from it.
    retired: Option<Database>,
    /// Counts the openings, so that of several threads that meet one fault, only one mends it.
    openings: u64,
}

enum Fault {
    Deleted,
    Replaced,
    Damaged(String),
}

impl Keeper {
    pub(super) fn new(state_folder: &Path, limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            files: StoreFiles::new(state_folder),
            limits: limits.clone(),
            presence: Arc::new(Presence::new(state_folder)),
            slot: RwLock::default(),
            unfinished: Mutex::default(),
            is_server: AtomicBool::new(false),
            faults: AtomicU64::new(0),
        })
    }

    pub(super) fn begin_upkeep(&self) {
        self.is_server.store(true, Ordering::Relaxed);
    }

    pub(super) fn fault_count(&self) -> u64 {
        self.faults.load(Ordering::Relaxed)
    }

    /// Whether there is no database, although a server has had jobs here.
    pub(super) fn was_deleted(&self) -> bool {
        self.presence.has_seen_a_server() && self.files.identity().database.is_none()
    }

    /// Stores one of this server's jobs with `write`.
    pub(super) fn save(
        self: &Arc<Self>,
        job: &Job,
        write: impl Fn(&Database) -> io::Result<()>,
    ) -> io::Result<()> {
        self.with_database(|database| {
            write(database)?;
            let mut unfinished = lock(&self.unfinished);
            if job.result.status.is_final() {
                unfinished.remove(&job.id);
            } else {
                unfinished.insert(job.id.clone(), job.clone());
            }
            Ok(())
        })
    }

    /// Runs `query` if there is a database. Looking for jobs does not make a first one.
    pub(super) fn query<T: Default>(
        self: &Arc<Self>,
        query: impl FnMut(&Database) -> io::Result<T>,
    ) -> io::Result<T> {
        if self.files.identity().database.is_none() {
            let has_had_one = self.read_slot().openings > 0 || self.was_deleted();
            if !(has_had_one && self.is_server()) {
                return Ok(T::default());
            }
        }
        self.with_database(query)
    }

    fn with_database<T>(
        self: &Arc<Self>,
        mut work: impl FnMut(&Database) -> io::Result<T>,
    ) -> io::Result<T> {
        for _ in 0..=JOB_STORE_REOPENINGS {
            let slot = self.read_slot();
            let mut damage = None;
            if let Some(database) = &slot.open
                && database.identity == self.files.identity()
            {
                match work(database) {
                    Err(error) if is_damage(&error) && self.is_server() => damage = Some(error),
                    outcome => return outcome,
                }
            }
            let openings = slot.openings;
            drop(slot);

            let mut slot = self.slot.write().unwrap_or_else(PoisonError::into_inner);
            if slot.openings == openings {
                self.reopen(&mut slot, damage)?;
                slot.openings += 1;
                if openings == 0 && self.is_server() {
                    watch_in_background(Arc::downgrade(self));
                }
            }
        }
        Err(io::Error::other("it is damaged as fast as it is mended"))
    }

    fn reopen(&self, slot: &mut Slot, damage: Option<io::Error>) -> io::Result<()> {
        let timeout = self.limits.job_store_timeout();
        let unfinished = lock(&self.unfinished);
        if !unfinished.is_empty() {
            // This server's file may have gone with the store, and others would then end its jobs.
            self.presence.announce(Instant::now() + timeout)?;
        }
        // Switching to WAL ignores SQLite's busy timeout, so even a first opening takes its turn.
        let _guard = self.presence.exclude_others(timeout)?;
        let open = || Database::open(&self.files, &self.presence, &self.limits);
        if !self.is_server() {
            if let Some(old) = slot.open.take() {
                old.retire();
            }
            slot.open = Some(open()?);
            return Ok(());
        }

        if let Some(old) = &slot.open {
            self.clear_away(self.fault_of(old, damage)?, Some(old))?;
            old.retire();
            slot.retired = slot.open.take();
        } else if slot.retired.is_none() && self.was_deleted() {
            self.clear_away(Fault::Deleted, None)?;
        }
        let database = match open() {
            Err(error) if is_damage(&error) => {
                self.clear_away(Fault::Damaged(error.to_string()), None)?;
                open()?
            }
            opened => opened?,
        };
        if let Some(old) = slot.retired.take()
            && let Err(error) = database.take_over(&old, unfinished.values())
        {
            tracing::error!(%error, "cannot move the readable jobs to the new job store");
        }
        slot.open = Some(database);
        Ok(())
    }

    fn fault_of(&self, old: &Database, damage: Option<io::Error>) -> io::Result<Fault> {
        let found = self.files.identity().database;
        if found.is_none() {
            return Ok(Fault::Deleted);
        }
        if found != old.identity.database {
            return Ok(Fault::Replaced);
        }
        // A query also fails once a newer release has changed the schema, which is no damage.
        old.refuse_if_newer()?;
        Ok(Fault::Damaged(match damage {
            Some(error) => error.to_string(),
            None => "a file that belongs to it was deleted".to_owned(),
        }))
    }

    /// Leaves nothing at the store's paths that a new opening must not find, and reports `fault`.
    fn clear_away(&self, fault: Fault, old: Option<&Database>) -> io::Result<()> {
        let event = match fault {
            Fault::Deleted => {
                self.files.remove_all()?;
                "the job store was deleted".to_owned()
            }
            Fault::Replaced => {
                if let Some(old) = old {
                    self.files.remove_side_files_of(old.identity)?;
                }
                "the job store was replaced".to_owned()
            }
            Fault::Damaged(cause) => {
                let name = self.files.set_aside()?;
                format!("the job store was damaged ({cause}), and is kept as `{name}`")
            }
        };
        let event = format!("{event}; jobs that could not be read from it are lost");
        self.faults.fetch_add(1, Ordering::Relaxed);
        if let Err(error) = self.files.add_notice(&event) {
            tracing::warn!(%error, "cannot leave a notice for `toolbound doctor`");
        }
        tracing::error!("{event}");
        Ok(())
    }

    fn is_server(&self) -> bool {
        self.is_server.load(Ordering::Relaxed)
    }

    fn read_slot(&self) -> RwLockReadGuard<'_, Slot> {
        self.slot.read().unwrap_or_else(PoisonError::into_inner)
    }
}

fn watch_in_background(keeper: Weak<Keeper>) {
    let builder = thread::Builder::new().name("toolbound-jobs".to_owned());
    if let Err(error) = builder.spawn(move || watch(&keeper)) {
        tracing::warn!(%error, "cannot start the thread that watches the job store");
    }
}

/// Uses the store at intervals, which mends it, for as long as it has an owner.
fn watch(keeper: &Weak<Keeper>) {
    let mut checked_version = None;
    let mut next_check = Instant::now();
    while let Some(keeper) = keeper.upgrade() {
        // Someone who removes the whole folder from under an idle server wants it to stay away.
        if keeper.files.has_folder() || !lock(&keeper.unfinished).is_empty() {
            let outcome = keeper.with_database(|database| {
                let (version, began) = (Some(keeper.files.version()), Instant::now());
                if version != checked_version && began >= next_check {
                    database.check()?;
                    checked_version = version;
                    next_check = began + began.elapsed() * JOB_STORE_CHECK_REST;
                }
                Ok(())
            });
            if let Err(error) = outcome {
                tracing::debug!(%error, "cannot check the job store");
            }
        }
        drop(keeper);
        thread::sleep(JOB_STORE_WATCH_INTERVAL);
    }
}

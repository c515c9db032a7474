//! Jobs in an embedded SQLite database in the state folder.

mod database;
mod presence;
mod rows;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use limits_core::Limits;

use super::store::{DATABASE_FILE, Job, JobStore};
use crate::support::files;
use crate::support::sync::lock;
use database::Database;

pub(crate) fn local_store(state_folder: &Path, limits: &Limits) -> Box<dyn JobStore> {
    Box::new(SqliteStore {
        folder: state_folder.to_owned(),
        limits: limits.clone(),
        database: Mutex::new(None),
    })
}

/// Opens the database on first use, so that a server without jobs pays nothing for them.
struct SqliteStore {
    folder: PathBuf,
    limits: Limits,
    database: Mutex<Option<Arc<Database>>>,
}

impl SqliteStore {
    fn open_or_create(&self) -> io::Result<Arc<Database>> {
        let mut slot = lock(&self.database);
        if let Some(database) = &*slot {
            return Ok(Arc::clone(database));
        }
        let database = Arc::new(Database::open(&self.folder, &self.limits)?);
        *slot = Some(Arc::clone(&database));
        Ok(database)
    }

    /// Runs `query` if there is a database. Looking for jobs does not make one.
    fn query<T: Default>(&self, query: impl FnOnce(&Database) -> io::Result<T>) -> io::Result<T> {
        if lock(&self.database).is_none() && files::is_absent(&self.folder.join(DATABASE_FILE)) {
            return Ok(T::default());
        }
        query(&*self.open_or_create()?)
    }
}

impl JobStore for SqliteStore {
    fn name(&self) -> &'static str {
        DATABASE_FILE
    }

    fn insert(&self, job: &Job, deadline: Instant) -> io::Result<()> {
        self.open_or_create()?.insert(job, deadline)
    }

    fn update(&self, job: &Job, deadline: Instant) -> io::Result<()> {
        self.open_or_create()?.update(job, deadline)
    }

    fn get(&self, id: &str) -> io::Result<Option<Job>> {
        self.query(|database| database.get(id))
    }

    fn list(&self, count: usize, visit: &mut dyn FnMut(Job)) -> io::Result<()> {
        self.query(|database| database.list(count, visit))
    }

    fn recover(&self, interrupt: &dyn Fn(&mut Job)) -> io::Result<Vec<Job>> {
        self.query(|database| database.recover(interrupt))
    }
}

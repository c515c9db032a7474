//! Jobs in an embedded SQLite database in the state folder.
//!
//! `database` has the queries. `keeper` holds the open database, and replaces it when its files
//! are damaged or gone, with the rows that `salvage` can still read.

mod cancels;
mod database;
mod keeper;
mod presence;
mod rows;
mod salvage;
mod store_files;
mod timed_mutex;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use limits_core::Limits;

use super::store::{DATABASE_FILE, Job, JobStore};
use cancels::Cancels;
use database::{Database, is_damage};
use keeper::Keeper;

pub(crate) fn local_store(state_folder: &Path, limits: &Limits) -> Box<dyn JobStore> {
    Box::new(SqliteStore {
        keeper: Keeper::new(state_folder, limits),
        cancels: Cancels::new(state_folder, limits.job_retention()),
    })
}

struct SqliteStore {
    keeper: Arc<Keeper>,
    cancels: Cancels,
}

impl JobStore for SqliteStore {
    fn name(&self) -> &'static str {
        DATABASE_FILE
    }

    fn insert(&self, job: &Job, deadline: Instant) -> io::Result<()> {
        self.keeper
            .save(job, |database| database.insert(job, deadline))
    }

    fn update(&self, job: &Job, deadline: Instant) -> io::Result<bool> {
        self.keeper
            .save(job, |database| database.update(job, deadline))?;
        Ok(true)
    }

    fn get(&self, id: &str) -> io::Result<Option<Job>> {
        self.keeper.query(|database| database.get(id))
    }

    fn list(&self, count: usize, visit: &mut dyn FnMut(Job)) -> io::Result<()> {
        self.keeper.query(|database| database.list(count, visit))
    }

    fn list_for(&self, owner: &str, only_here: bool, finished: usize) -> io::Result<Vec<Job>> {
        self.keeper
            .query(|database| database.list_for(owner, only_here, finished))
    }

    fn request_cancel(&self, id: &str) -> io::Result<()> {
        self.cancels.add(id)
    }

    fn cancel_requests(&self, own: &[String]) -> io::Result<Vec<String>> {
        Ok(self.cancels.take(own))
    }

    fn recover(&self, _: &[String], interrupt: &dyn Fn(&mut Job)) -> io::Result<Vec<Job>> {
        self.keeper.query(|database| database.recover(interrupt))
    }

    fn begin_upkeep(&self) {
        self.keeper.begin_upkeep();
    }

    fn fault_count(&self) -> u64 {
        self.keeper.fault_count()
    }

    fn troubles(&self) -> Vec<String> {
        let mut troubles = self.keeper.files.notices();
        if self.keeper.was_deleted() {
            troubles.push(
                "the job store was deleted, and its jobs are lost; a server will begin a new one"
                    .to_owned(),
            );
        }
        let examine = |database: &Database| {
            database.check()?;
            database.count_unreadable_results()
        };
        match self.keeper.query(examine) {
            Ok(0) => {}
            Ok(count) => troubles.push(format!(
                "jobs whose result in the job store is damaged, and which read `failed`: {count}"
            )),
            Err(error) if is_damage(&error) => troubles.push(format!(
                "the job store is damaged, so some jobs cannot be read ({error}); a server will move the others to a new one"
            )),
            Err(error) => troubles.push(format!("the job store cannot be used: {error}")),
        }
        troubles
    }
}

//! The job store of a build without the `sqlite` feature, which refuses every job.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use limits_core::Limits;

use super::store::{DATABASE_FILE, Job, JobStore};
use crate::support::files;

pub(crate) fn local_store(state_folder: &Path, _: &Limits) -> Box<dyn JobStore> {
    Box::new(NoStore {
        database: state_folder.join(DATABASE_FILE),
    })
}

struct NoStore {
    database: PathBuf,
}

impl NoStore {
    /// Finds nothing, unless another build has stored jobs that this one cannot read.
    fn find_nothing<T: Default>(&self) -> io::Result<T> {
        if files::is_absent(&self.database) {
            Ok(T::default())
        } else {
            Err(lacks_feature())
        }
    }
}

impl JobStore for NoStore {
    fn name(&self) -> &'static str {
        DATABASE_FILE
    }

    fn insert(&self, _: &Job, _: Instant) -> io::Result<()> {
        Err(lacks_feature())
    }

    fn update(&self, _: &Job, _: Instant) -> io::Result<bool> {
        Err(lacks_feature())
    }

    fn get(&self, _: &str) -> io::Result<Option<Job>> {
        self.find_nothing()
    }

    fn list(&self, _: usize, _: &mut dyn FnMut(Job)) -> io::Result<()> {
        self.find_nothing()
    }

    fn list_for(&self, _: &str, _: bool, _: usize) -> io::Result<Vec<Job>> {
        self.find_nothing()
    }

    fn request_cancel(&self, _: &str) -> io::Result<()> {
        Err(lacks_feature())
    }

    fn cancel_requests(&self, _: &[String]) -> io::Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn recover(&self, _: &[String], _: &dyn Fn(&mut Job)) -> io::Result<Vec<Job>> {
        self.find_nothing()
    }
}

fn lacks_feature() -> io::Error {
    io::Error::other("this build lacks the `sqlite` feature")
}

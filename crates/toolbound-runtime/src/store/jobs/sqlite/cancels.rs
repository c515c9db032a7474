//! Requests to end a job, as empty files in `cancels` in the state folder. Its server removes each.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::support::files;

pub(super) struct Cancels {
    folder: PathBuf,
    retention: Duration,
}

impl Cancels {
    pub(super) fn new(state_folder: &Path, retention: Duration) -> Self {
        Self {
            folder: state_folder.join("cancels"),
            retention,
        }
    }

    /// `id` is that of a stored job.
    pub(super) fn add(&self, id: &str) -> io::Result<()> {
        files::make_private_folder(&self.folder)?;
        // A request stays if its job ended before its server looked.
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let written = entry.metadata().and_then(|found| found.modified());
            if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > self.retention)) {
                files::remove_leftover(&entry.path());
            }
        }
        files::private()
            .create(true)
            .open(self.folder.join(id))
            .map(drop)
    }

    /// Takes the requests for any of `ids`.
    pub(super) fn take(&self, ids: &[String]) -> Vec<String> {
        let mut requested = Vec::new();
        if !files::is_absent(&self.folder) {
            let is_taken = |id: &&String| fs::remove_file(self.folder.join(id)).is_ok();
            requested.extend(ids.iter().filter(is_taken).cloned());
        }
        requested
    }
}

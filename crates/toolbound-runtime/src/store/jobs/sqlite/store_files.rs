//! The files of the job store: the database, SQLite's two side files, and what a fault leaves.
//!
//! Nothing here opens the database, since closing any descriptor of it would drop the locks of
//! this process's connections.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use limits_core::internal::fixed::runtime::{JOB_STORE_FAULTS_KEPT, JOB_STORE_NOTICE_BYTES};

use crate::store::jobs::store::DATABASE_FILE;
use crate::support::{clock, files};

const LOG: &str = "-wal";
const LOG_INDEX: &str = "-shm";
const SET_ASIDE: &str = ".damaged-";
const NOTICE_FILE: &str = "jobs.notice";

pub(super) struct StoreFiles {
    folder: PathBuf,
}

/// The inodes that the store's paths lead to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Identity {
    /// `None` if the file is missing or empty.
    pub(super) database: Option<u64>,
    side_files: [Option<u64>; 2],
}

impl StoreFiles {
    pub(super) fn new(state_folder: &Path) -> Self {
        Self {
            folder: state_folder.to_owned(),
        }
    }

    pub(super) fn has_folder(&self) -> bool {
        !files::is_absent(&self.folder)
    }

    pub(super) fn database(&self) -> PathBuf {
        self.path("")
    }

    pub(super) fn identity(&self) -> Identity {
        let database = match self.database().metadata() {
            Ok(found) if found.len() > 0 => Some(found.ino()),
            Ok(_) => None,
            Err(_) if files::is_absent(&self.database()) => None,
            // Something is there that cannot be examined. Opening it will say why.
            Err(_) => Some(0),
        };
        let inode = |suffix| Some(self.path(suffix).metadata().ok()?.ino());
        Identity {
            database,
            side_files: [LOG, LOG_INDEX].map(inode),
        }
    }

    /// A value that changes when the store is written to.
    pub(super) fn version(&self) -> [Option<SystemTime>; 2] {
        ["", LOG].map(|suffix| self.path(suffix).metadata().ok()?.modified().ok())
    }

    pub(super) fn remove_all(&self) -> io::Result<()> {
        for suffix in [LOG, LOG_INDEX, ""] {
            unless_absent(fs::remove_file(self.path(suffix)))?;
        }
        Ok(())
    }

    /// Removes the side files that are still those of `old`. They would corrupt another database.
    pub(super) fn remove_side_files_of(&self, old: Identity) -> io::Result<()> {
        let found = self.identity().side_files;
        for (index, suffix) in [LOG, LOG_INDEX].into_iter().enumerate() {
            if found[index] == old.side_files[index] {
                unless_absent(fs::remove_file(self.path(suffix)))?;
            }
        }
        Ok(())
    }

    /// Renames the database and its log so that SQLite's own tools can still open them together.
    /// Returns the new name.
    pub(super) fn set_aside(&self) -> io::Result<String> {
        let mut stamps = self.stamps_set_aside()?;
        let after_latest = stamps.last().map_or(0, |latest| latest.saturating_add(1));
        let stamp = clock::now_millis().max(after_latest);
        let aside = |stamp, suffix| self.path(&format!("{SET_ASIDE}{stamp}{suffix}"));
        for suffix in [LOG, ""] {
            unless_absent(fs::rename(self.path(suffix), aside(stamp, suffix)))?;
        }
        unless_absent(fs::remove_file(self.path(LOG_INDEX)))?;

        stamps.push(stamp);
        for &old in stamps.iter().rev().skip(JOB_STORE_FAULTS_KEPT) {
            for suffix in [LOG, ""] {
                files::remove_leftover(&aside(old, suffix));
            }
        }
        Ok(format!("{DATABASE_FILE}{SET_ASIDE}{stamp}"))
    }

    /// Notes a fault where [`notices`](Self::notices) finds it, in any process.
    pub(super) fn add_notice(&self, event: &str) -> io::Result<()> {
        let mut lines = self.notice_lines();
        lines.push(format!(
            "at {}, {event}",
            clock::timestamp(clock::now_millis())
        ));
        let latest = &lines[lines.len().saturating_sub(JOB_STORE_FAULTS_KEPT)..];
        let path = self.folder.join(NOTICE_FILE);
        let draft = files::write_draft(&path, (latest.join("\n") + "\n").as_bytes())?;
        fs::rename(draft, path)
    }

    pub(super) fn notices(&self) -> Vec<String> {
        let mut lines = self.notice_lines();
        if let Some(last) = lines.last_mut() {
            last.push_str(&format!(
                "; delete `{NOTICE_FILE}` in the state folder to dismiss this"
            ));
        }
        lines
    }

    fn notice_lines(&self) -> Vec<String> {
        let read = || {
            let file = files::open_regular(&self.folder.join(NOTICE_FILE))?;
            io::read_to_string(io::Read::take(file, JOB_STORE_NOTICE_BYTES))
        };
        let text = read().unwrap_or_default();
        text.lines().map(str::to_owned).collect()
    }

    /// The times in the names of the databases that have been set aside, oldest first.
    fn stamps_set_aside(&self) -> io::Result<Vec<i64>> {
        let prefix = format!("{DATABASE_FILE}{SET_ASIDE}");
        let mut stamps = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name();
            if let Some(Ok(stamp)) = name.to_string_lossy().strip_prefix(&prefix).map(str::parse) {
                stamps.push(stamp);
            }
        }
        stamps.sort_unstable();
        Ok(stamps)
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.folder.join(format!("{DATABASE_FILE}{suffix}"))
    }
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

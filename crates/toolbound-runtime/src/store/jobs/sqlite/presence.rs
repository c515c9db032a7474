//! Telling which servers are alive.
//!
//! A server that has jobs holds a lock on the file `servers/ID`. The kernel releases the lock
//! however the server dies, so this needs no heartbeat and is not misled by a reused process id.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::sync::lock;
use crate::support::{files, ids};

pub(super) struct Presence {
    folder: PathBuf,
    pub(super) server_id: String,
    locked_file: Mutex<Option<File>>,
}

impl Presence {
    pub(super) fn new(state_folder: &Path) -> Self {
        Self {
            folder: state_folder.join("servers"),
            // With an empty id this server cannot announce itself, and so accepts no job.
            server_id: ids::random("srv").unwrap_or_default(),
            locked_file: Mutex::new(None),
        }
    }

    /// Whether any server has had jobs here. A file is only removed when another takes its place.
    pub(super) fn has_seen_a_server(&self) -> bool {
        fs::read_dir(&self.folder).is_ok_and(|mut entries| entries.next().is_some())
    }

    /// Keeps other servers from starting or announcing themselves until the file is dropped.
    pub(super) fn exclude_others(&self, timeout: Duration) -> io::Result<File> {
        files::make_private_folder(&self.folder)?;
        files::lock_folder(&self.folder, timeout)
    }

    /// Shows this server as alive, and clears away the files of dead ones.
    pub(super) fn announce(&self, deadline: Instant) -> io::Result<()> {
        let own_path = self.folder.join(&self.server_id);
        let mut locked_file = lock(&self.locked_file);
        if locked_file.is_some() && !files::is_absent(&own_path) {
            return Ok(());
        }
        let _guard = self.exclude_others(deadline.saturating_duration_since(Instant::now()))?;
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if !files::is_locked(&path) {
                files::remove_leftover(&path);
            }
        }
        let file = files::private().create_new(true).open(own_path)?;
        file.try_lock()?;
        *locked_file = Some(file);
        Ok(())
    }

    pub(super) fn is_alive(&self, server_id: &str) -> bool {
        files::is_locked(&self.folder.join(server_id))
    }
}

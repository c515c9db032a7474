//! The audit log as `audit.jsonl` in the state folder, with its rotated files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use limits_core::Limits;

use super::AuditStore;
use crate::support::files::{self, SizeLimit};
use crate::support::sync::lock;

/// Appends to a log that other processes may share.
pub(crate) struct LocalAudit {
    folder: PathBuf,
    rotate_at: u64,
    rotated_files: usize,
    lock_timeout: Duration,
    size_limit: SizeLimit,
    open: Mutex<Option<OpenLog>>,
}

struct OpenLog {
    file: File,
    /// Shows whether the path still leads to `file`, or another process has rotated the log.
    inode: u64,
}

impl LocalAudit {
    pub(crate) fn new(folder: &Path, limits: &Limits) -> Self {
        Self {
            folder: folder.to_owned(),
            rotate_at: limits.max_audit_size() as u64,
            rotated_files: limits.max_audit_files(),
            lock_timeout: limits.state_lock_timeout(),
            size_limit: SizeLimit::of_process(),
            open: Mutex::new(None),
        }
    }

    fn open_current(&self, path: &Path) -> io::Result<OpenLog> {
        files::make_private_folder(&self.folder)?;
        let mut file = files::private()
            .read(true)
            .append(true)
            .create(true)
            .open(path)?;
        let metadata = file.metadata()?;
        // A full disk may have cut the last record short, and the next must start a new line.
        let mut last = [b'\n'];
        if let Some(offset) = metadata.len().checked_sub(1) {
            file.read_exact_at(&mut last, offset)?;
        }
        if last != [b'\n'] {
            file.write_all(b"\n")?;
        }
        Ok(OpenLog {
            file,
            inode: metadata.ino(),
        })
    }

    fn rotate(&self) -> io::Result<()> {
        for age in (0..self.rotated_files).rev() {
            if !files::is_absent(&self.path(age)) {
                fs::rename(self.path(age), self.path(age + 1))?;
            }
        }
        Ok(())
    }

    fn path(&self, age: usize) -> PathBuf {
        match age {
            0 => self.folder.join("audit.jsonl"),
            _ => self.folder.join(format!("audit.{age}.jsonl")),
        }
    }
}

impl AuditStore for LocalAudit {
    fn append(&self, line: &[u8], overrun: u64) -> io::Result<()> {
        let path = self.path(0);
        let is_full = |found: &fs::Metadata| {
            found.len() > 0
                && found.len() + line.len() as u64 > self.rotate_at.saturating_add(overrun)
        };
        let mut open = lock(&self.open);
        let mut found = path.metadata().ok();
        if found.as_ref().is_some_and(is_full) {
            match files::lock_folder(&self.folder, self.lock_timeout) {
                Ok(_guard) => {
                    // Another process may have rotated the log while this one waited for the lock.
                    if path.metadata().is_ok_and(|found| is_full(&found)) {
                        self.rotate()?;
                    }
                    found = None;
                }
                // A log that is too long is better than a lost record.
                Err(error) => tracing::warn!(%error, "cannot lock the audit log to rotate it"),
            }
        }
        let size = found.as_ref().map_or(0, fs::Metadata::len);
        self.size_limit.check(size + line.len() as u64)?;
        let mut log = match open.take() {
            Some(log) if found.is_some_and(|found| found.ino() == log.inode) => log,
            _ => self.open_current(&path)?,
        };
        // One appending write keeps the lines of several processes apart.
        log.file.write_all(line)?;
        *open = Some(log);
        Ok(())
    }

    fn read(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let longest_line = self
            .rotate_at
            .max(Limits::default().max_audit_size() as u64);
        for age in (0..=self.rotated_files).rev() {
            let path = self.path(age);
            if files::is_absent(&path) {
                continue;
            }
            let mut reader = BufReader::new(files::open_regular(&path)?);
            let mut line = Vec::new();
            while (&mut reader)
                .take(longest_line)
                .read_until(b'\n', &mut line)?
                > 0
            {
                if !line.trim_ascii().is_empty() {
                    visit(line.trim_ascii());
                }
                line.clear();
            }
        }
        Ok(())
    }
}

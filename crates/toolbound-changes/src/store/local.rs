//! The store as a folder of files, one for each object.

use std::fs::{self, DirBuilder, DirEntry, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use limits_core::Limits;
use limits_core::internal::fixed::changes::LOCK_RETRY;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use sha2::{Digest, Sha256};

use super::{Guard, Kind, Store};
use crate::terms::Patience;

const DRAFTS: &str = "drafts";
const RUNNING: &str = "running";

/// One workspace's store, in a folder beside those of other workspaces.
#[derive(Debug)]
pub struct LocalStore {
    folder: PathBuf,
    retention: Duration,
    /// The lock keeps other processes out, so a count is enough to name drafts.
    drafts: AtomicU64,
}

impl LocalStore {
    /// The store for `workspace` within `parent`. Nothing is made until it is needed.
    pub fn new(parent: &Path, workspace: &Path, limits: &Limits) -> Self {
        let digest = Sha256::digest(workspace.as_os_str().as_bytes());
        Self {
            folder: parent.join(hex::encode(&digest[..12])),
            retention: limits.change_retention(),
            drafts: AtomicU64::new(0),
        }
    }

    fn folder_of(&self, kind: Kind) -> PathBuf {
        self.folder.join(folder_name(kind))
    }

    /// Removes the store in `folder` if no call has used it for as long as changes are kept.
    fn remove_if_abandoned(&self, folder: &Path) -> io::Result<()> {
        let last_used = folder
            .join(folder_name(Kind::Ledger))
            .metadata()?
            .modified()?;
        if last_used.elapsed().is_ok_and(|age| age > self.retention) {
            let lock = Locked(File::open(folder)?);
            lock.0.try_lock()?;
            fs::remove_dir_all(folder)?;
        }
        Ok(())
    }
}

fn folder_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Ledger => "ledger",
        Kind::Index => "index",
        Kind::Change => "paths",
        Kind::Content => "contents",
    }
}

impl Store for LocalStore {
    fn lock(&self, patience: &Patience) -> io::Result<Option<Guard>> {
        let folder = in_new_folder(&self.folder, || File::open(&self.folder))?;
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Some(Box::new(Locked(folder)))),
                Err(TryLockError::WouldBlock) if patience.is_over() => return Ok(None),
                Err(TryLockError::WouldBlock) => thread::sleep(LOCK_RETRY),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    fn read(&self, kind: Kind, name: &str) -> io::Result<Option<Vec<u8>>> {
        if_found(fs::read(self.folder_of(kind).join(name)))
    }

    fn size(&self, kind: Kind, name: &str) -> io::Result<Option<u64>> {
        let metadata = if_found(self.folder_of(kind).join(name).metadata())?;
        Ok(metadata.map(|metadata| metadata.len()))
    }

    fn write(&self, kind: Kind, name: &str, bytes: &[u8]) -> io::Result<()> {
        // A write past `ulimit -f` raises a signal, which would kill a program that embeds this.
        let size_limit = getrlimit(Resource::Fsize).current;
        if size_limit.is_some_and(|limit| bytes.len() as u64 > limit) {
            return Err(Errno::FBIG.into());
        }
        let (drafts, folder) = (self.folder.join(DRAFTS), self.folder_of(kind));
        let draft = drafts.join(self.drafts.fetch_add(1, Ordering::Relaxed).to_string());
        let mut file = in_new_folder(&drafts, || create_private(&draft))?;
        let written = file
            .write_all(bytes)
            .and_then(|()| in_new_folder(&folder, || fs::rename(&draft, folder.join(name))));
        if written.is_err() {
            drop(fs::remove_file(&draft));
        }
        written
    }

    fn remove(&self, kind: Kind, name: &str) -> io::Result<()> {
        if_found(fs::remove_file(self.folder_of(kind).join(name))).map(drop)
    }

    fn list(&self, kind: Kind) -> io::Result<Vec<(String, u64)>> {
        let mut objects = Vec::new();
        for entry in entries_of(&self.folder_of(kind))? {
            if let Ok(name) = entry.file_name().into_string() {
                objects.push((name, entry.metadata()?.len()));
            }
        }
        Ok(objects)
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let disk = rustix::fs::statvfs(&self.folder)?;
        // Half is left for the work itself, which may share the disk.
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize) / 2)
    }

    fn hold(&self, id: &str) -> io::Result<Guard> {
        let folder = self.folder.join(RUNNING);
        let path = folder.join(id);
        let file = in_new_folder(&folder, || create_private(&path))?;
        file.try_lock()?;
        Ok(Box::new(Held { path, _file: file }))
    }

    fn is_held(&self, id: &str) -> bool {
        is_locked(&self.folder.join(RUNNING).join(id))
    }

    fn sweep(&self) -> io::Result<()> {
        for folder in [DRAFTS, RUNNING] {
            for entry in entries_of(&self.folder.join(folder))? {
                if !is_locked(&entry.path()) {
                    if_found(fs::remove_file(entry.path()))?;
                }
            }
        }
        for entry in entries_of(self.folder.parent().unwrap_or(&self.folder))? {
            // Trouble with another workspace's store is no reason to fail here.
            drop(self.remove_if_abandoned(&entry.path()));
        }
        Ok(())
    }
}

/// Closing the file is not enough, since a child that is being started has a copy of it.
#[derive(Debug)]
struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        drop(self.0.unlock());
    }
}

#[derive(Debug)]
struct Held {
    path: PathBuf,
    _file: File,
}

impl Drop for Held {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.path));
    }
}

fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
}

/// Runs `work`, and makes `folder` first if that turns out to be needed.
fn in_new_folder<T>(folder: &Path, work: impl Fn() -> io::Result<T>) -> io::Result<T> {
    if let Some(done) = if_found(work())? {
        return Ok(done);
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    work()
}

fn entries_of(folder: &Path) -> io::Result<Vec<DirEntry>> {
    if_found(fs::read_dir(folder))?
        .into_iter()
        .flatten()
        .collect()
}

fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

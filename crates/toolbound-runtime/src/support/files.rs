//! Reading and making files without hanging, growing or leaving them open to others.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use limits_core::Key;
use limits_core::internal::fixed::runtime::LOCK_RETRY;
use limits_core::internal::format_size;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::ids;

/// Opens a regular file. A FIFO in its place would block an ordinary open for ever.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(flags)
        .open(path)?;
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("not a regular file"))
    }
}

/// All that `reader` holds, or an error that names `key` if that is more than `limit` bytes.
pub(crate) fn read_whole(reader: impl Read, key: Key, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        let message = format!("larger than `{key}` ({})", format_size(limit as u64));
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// Whether nothing is at `path`. A dangling link or an unsearchable folder is not "nothing".
pub(crate) fn is_absent(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

pub(crate) fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options for a file that only its owner can read.
pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

/// Writes `bytes` to a new private file beside `path`, for the caller to link or rename into place.
pub(crate) fn write_draft(path: &Path, bytes: &[u8]) -> io::Result<PathBuf> {
    let draft = path.with_added_extension(ids::random("draft")?);
    let mut file = private().create_new(true).open(&draft)?;
    match file.write_all(bytes).and_then(|()| file.sync_all()) {
        Ok(()) => Ok(draft),
        Err(error) => fs::remove_file(&draft).and(Err(error)),
    }
}

/// Changes a file's content in one step, keeping its mode and any link to it.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = path.canonicalize()?;
    let old = path.metadata()?;
    let draft = write_draft(&path, bytes)?;
    // Only root can give a file away, and only root needs to.
    drop(std::os::unix::fs::chown(
        &draft,
        Some(old.uid()),
        Some(old.gid()),
    ));
    let replaced =
        fs::set_permissions(&draft, old.permissions()).and_then(|()| fs::rename(&draft, path));
    if replaced.is_err() {
        remove_leftover(&draft);
    }
    replaced
}

/// Removes a file that is no longer needed. A failure harms no call, so it is only logged.
pub(crate) fn remove_leftover(path: &Path) {
    if let Err(error) = fs::remove_file(path)
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(?path, %error, "cannot remove a file that is no longer needed");
    }
}

/// Keeps other processes and threads out of `folder` until the returned file is dropped.
///
/// It gives up after `timeout`, since a stopped process must not hang the others.
pub(crate) fn lock_folder(folder: &Path, timeout: Duration) -> io::Result<File> {
    let file = File::open(folder)?;
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if started.elapsed() < timeout => {
                thread::sleep(LOCK_RETRY);
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// Whether a living process holds a lock on the file at `path`.
pub(crate) fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        // The test lock is shared, so two processes that ask at once do not see each other's.
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// The size past which this process may not write a file, as `ulimit -f` sets it.
///
/// Such a write is cut short, and the next raises SIGXFSZ. That signal kills by default, and its
/// handling is the embedding program's business. So the stores ask here first.
#[derive(Clone, Copy)]
pub(crate) struct SizeLimit(Option<u64>);

impl SizeLimit {
    pub(crate) fn of_process() -> Self {
        Self(getrlimit(Resource::Fsize).current)
    }

    /// Fails as the kernel would, if a file may not have `size` bytes.
    pub(crate) fn check(self, size: u64) -> io::Result<()> {
        match self.0 {
            Some(limit) if size > limit => Err(Errno::FBIG.into()),
            _ => Ok(()),
        }
    }
}

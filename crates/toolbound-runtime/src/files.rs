//! Reading and making files without hanging, growing or leaving them open to others.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use limits_core::internal::format_size;
use rustix::fs::OFlags;

use crate::ids;
use crate::sync::lock;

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
pub(crate) fn read_whole(reader: impl Read, key: &str, limit: usize) -> io::Result<Vec<u8>> {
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
    replaced.inspect_err(|_| drop(fs::remove_file(draft)))
}

/// Keeps other processes and threads out of `folder` until the returned file is dropped.
pub(crate) fn lock_folder(folder: &Path, patience: Duration) -> io::Result<File> {
    // The kernel has no timed lock, and a stopped process must not hang the others.
    const RETRY: Duration = Duration::from_millis(1);
    let (file, started) = (File::open(folder)?, Instant::now());
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < patience => {
                std::thread::sleep(RETRY)
            }
            locked => return locked.map(|()| file).map_err(io::Error::from),
        }
    }
}

/// Whether a living process holds a lock on the file at `path`.
pub(crate) fn is_locked(path: &Path) -> bool {
    match File::open(path) {
        // Shared, so that two who ask at once do not take each other for the holder.
        Ok(file) => file.try_lock_shared().is_err(),
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// What changes whenever a file is replaced, written or given other permissions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    changed: SystemTime,
}

impl Stamp {
    pub(crate) fn of(metadata: &fs::Metadata) -> Self {
        let changed = Duration::new(
            metadata.ctime().try_into().unwrap_or_default(),
            metadata.ctime_nsec().try_into().unwrap_or_default(),
        );
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            changed: UNIX_EPOCH + changed,
        }
    }

    /// Whether any later change is sure to give another stamp. Two changes within one tick of
    /// the file system's clock share a time; a time without a fraction suggests the slowest clocks.
    pub(crate) fn is_settled(&self) -> bool {
        let is_coarse = self
            .changed
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|time| time.subsec_nanos() == 0);
        let tick = Duration::from_millis(if is_coarse { 2_000 } else { 50 });
        self.changed.elapsed().is_ok_and(|age| age > tick)
    }
}

/// A file that is parsed again only when it has changed. Asking costs one `stat`.
pub(crate) struct Watched<T> {
    path: PathBuf,
    limit: (&'static str, usize),
    settled: Mutex<Option<(Stamp, Arc<T>)>>,
}

impl<T> Watched<T> {
    pub(crate) fn new(path: PathBuf, limit_key: &'static str, limit: usize) -> Self {
        Self {
            path,
            limit: (limit_key, limit),
            settled: Mutex::new(None),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// What the file says now.
    pub(crate) fn get(&self, parse: impl FnOnce(Vec<u8>) -> io::Result<T>) -> io::Result<Arc<T>> {
        let stamp = Stamp::of(&self.path.metadata()?);
        let mut settled = lock(&self.settled);
        if let Some((_, value)) = settled.as_ref().filter(|(known, _)| *known == stamp) {
            return Ok(Arc::clone(value));
        }
        let is_settled = stamp.is_settled();
        let bytes = read_whole(open_regular(&self.path)?, self.limit.0, self.limit.1)?;
        let value = Arc::new(parse(bytes)?);
        *settled = is_settled.then(|| (stamp, Arc::clone(&value)));
        Ok(value)
    }
}

//! The cgroup that holds all the calls of one runner, and the removal of those that are left over.
//!
//! The runner locks that cgroup's folder, and passes the locked descriptor to each supervisor. So
//! the lock lasts until all of them have gone, however they go. Each looks for unlocked cgroups as
//! it lets go, and so does a runner that starts, and removes them with whatever still runs there.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use limits_core::Limits;
use limits_core::internal::fixed::cgroups::CREATION_ATTEMPTS;
use serde::{Deserialize, Serialize};

use super::{folder, home};
use crate::linux::procfs::path_of;

const PREFIX: &str = "toolbound-tools-";

/// One process's hold on the cgroup of a runner's tools.
pub(super) struct Tools {
    /// This field comes first, so that the lock is given up before the home is cleared.
    locked: File,
    _home: ClearedOnDrop,
}

struct ClearedOnDrop(File);

/// Names the cgroup of one supervisor's calls.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::linux) struct Serial(u64);

/// The runner's hold on the cgroup of one supervisor's calls. Dropping it ends what runs there and
/// removes it, which a killed supervisor cannot do.
pub(in crate::linux) struct Lease {
    tools: Arc<Tools>,
    serial: Serial,
}

impl Tools {
    fn create(home: &Path) -> io::Result<Self> {
        remove_unlocked(home);
        // Another runner may remove the new folder in the moment before it is locked.
        let mut made = Self::try_to_create(home);
        for _ in 1..CREATION_ATTEMPTS {
            made = made.or_else(|_| Self::try_to_create(home));
        }
        made
    }

    fn try_to_create(home: &Path) -> io::Result<Self> {
        let path = home.join(format!("{PREFIX}{:016x}", RandomState::new().hash_one(())));
        fs::create_dir(&path)?;
        let tools = Self::hold(File::open(&path)?.into())?;
        tools.locked.try_lock()?;
        folder::enable_controllers(&path)?;
        Ok(tools)
    }

    pub(super) fn hold(locked: OwnedFd) -> io::Result<Self> {
        let home = File::open(Path::new(&path_of(&locked)).join(".."))?;
        Ok(Self {
            locked: locked.into(),
            _home: ClearedOnDrop(home),
        })
    }

    pub(super) fn child(&self, serial: Serial) -> PathBuf {
        Path::new(&path_of(&self.locked)).join(serial.0.to_string())
    }
}

impl Drop for ClearedOnDrop {
    fn drop(&mut self) {
        remove_unlocked(Path::new(&path_of(&self.0)));
    }
}

fn remove_unlocked(home: &Path) {
    for cgroup in folder::children(home) {
        let name = cgroup.file_name().unwrap_or_default();
        if name.as_bytes().starts_with(PREFIX.as_bytes())
            && let Ok(opened) = File::open(&cgroup)
            && opened.try_lock().is_ok()
        {
            folder::remove(&cgroup);
        }
    }
}

impl Lease {
    /// A name for a new supervisor's cgroup, or why it can have none.
    pub(in crate::linux) fn new(limits: &Limits) -> Result<Self, String> {
        static SHARED: Mutex<Weak<Tools>> = Mutex::new(Weak::new());
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let home = home::path(limits.supervisor_wait())?;
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let tools = match shared.upgrade() {
            Some(tools) => tools,
            None => Arc::new(Tools::create(home).map_err(|cause| home::unusable(home, &cause))?),
        };
        *shared = Arc::downgrade(&tools);
        Ok(Self {
            tools,
            serial: Serial(SERIAL.fetch_add(1, Ordering::Relaxed)),
        })
    }

    pub(in crate::linux) fn serial(&self) -> Serial {
        self.serial
    }

    /// The locked folder, to pass to the supervisor.
    pub(in crate::linux) fn folder(&self) -> BorrowedFd<'_> {
        self.tools.locked.as_fd()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        folder::remove(&self.tools.child(self.serial));
    }
}

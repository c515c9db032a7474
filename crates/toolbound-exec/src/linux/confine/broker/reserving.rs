//! Notes the space that a call reserves with `fallocate`.
//!
//! That fills a disk in an instant, and the kernel does not count it as written. The file may be
//! closed before any sample sees it.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::caller::Caller;
use crate::linux::procfs::BLOCK_BYTES;

/// What a call has reserved on one device.
#[derive(Clone)]
pub(in crate::linux) struct Reserved {
    /// A folder on the device.
    pub(in crate::linux) folder: PathBuf,
    pub(in crate::linux) bytes: u64,
}

/// What has been reserved, by device.
#[derive(Default)]
pub(super) struct Reservations(Mutex<HashMap<u64, Reserved>>);

impl Reservations {
    /// Adds what `caller` is about to reserve.
    pub(super) fn note(&self, caller: &Caller<'_>) {
        if let Some((device, mut reserved)) = about_to_reserve(caller) {
            let mut sums = self.sums();
            let before = sums.get(&device).map_or(0, |sum| sum.bytes);
            reserved.bytes = reserved.bytes.saturating_add(before);
            sums.insert(device, reserved);
        }
    }

    pub(super) fn take(&self) -> Vec<Reserved> {
        std::mem::take(&mut *self.sums()).into_values().collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sums().is_empty()
    }

    fn sums(&self) -> MutexGuard<'_, HashMap<u64, Reserved>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn about_to_reserve(caller: &Caller<'_>) -> Option<(u64, Reserved)> {
    const ADDING_MODES: i32 = libc::FALLOC_FL_KEEP_SIZE | libc::FALLOC_FL_ZERO_RANGE;
    let &[descriptor, mode, offset, length, ..] = caller.arguments();
    let link = format!("/proc/{}/fd/{}", caller.thread(), descriptor as i32);
    let file = fs::metadata(&link).ok()?;
    // A file without a name goes when it is closed, and until then the samples see it.
    if mode as i32 & !ADDING_MODES != 0 || !file.is_file() || file.nlink() == 0 {
        return None;
    }
    let end = offset.saturating_add(length);
    let bytes = length.min(end.saturating_sub(file.blocks() * BLOCK_BYTES));
    let folder = fs::read_link(&link).ok()?.parent()?.to_owned();
    Some((file.dev(), Reserved { folder, bytes }))
}

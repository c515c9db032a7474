//! Noticing that a file has changed, without reading it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use limits_core::internal::fixed::runtime::{COARSE_FILE_CLOCK_TICK, FILE_CLOCK_TICK};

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
        let tick = if is_coarse {
            COARSE_FILE_CLOCK_TICK
        } else {
            FILE_CLOCK_TICK
        };
        self.age().is_some_and(|age| age > tick)
    }

    /// The time since the change, unless that lies in the future.
    pub(crate) fn age(&self) -> Option<Duration> {
        self.changed.elapsed().ok()
    }

    pub(crate) fn has_size(&self, bytes: usize) -> bool {
        self.size == bytes as u64
    }
}

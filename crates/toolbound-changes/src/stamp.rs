//! Telling from `stat` alone that a file has not changed.
//!
//! Every write sets a file's change time, and no program can set that back. But the clock behind it
//! advances in ticks, so two writes in one tick leave the same time. A stamp therefore proves
//! nothing unless its tick was already over when the file was read. Such a stamp is *settled*.

use std::time::{SystemTime, UNIX_EPOCH};

use limits_core::internal::fixed::changes::{CLOCK_TICK, COARSE_CLOCK_TICK};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

const NANOS_PER_SECOND: i64 = 1_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    inode: u64,
    pub(crate) size: u64,
    pub(crate) modified_ns: i64,
    changed_ns: i64,
}

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the types differ by architecture")]
    pub(crate) fn of(stat: &Stat) -> Self {
        let nanos =
            |seconds: i64, part: i64| seconds.wrapping_mul(NANOS_PER_SECOND).wrapping_add(part);
        Self {
            inode: stat.st_ino,
            size: stat.st_size as u64,
            modified_ns: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed_ns: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }

    /// Whether any write after `time` is sure to give the file another stamp.
    pub(crate) fn is_settled_at(&self, time: SystemTime) -> bool {
        let tick = if self.changed_ns % NANOS_PER_SECOND == 0 {
            COARSE_CLOCK_TICK
        } else {
            CLOCK_TICK
        };
        let now = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        i128::from(self.changed_ns) < now.saturating_sub(tick).as_nanos().cast_signed()
    }

    /// Whether the two differ at most as they do after `chmod`, or after another link is made.
    pub(crate) fn shows_no_write_since(&self, earlier: &Self) -> bool {
        (self.inode, self.size, self.modified_ns)
            == (earlier.inode, earlier.size, earlier.modified_ns)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn is_settled(changed_ms: i64, now_ms: u64) -> bool {
        let stamp = Stamp {
            inode: 1,
            size: 1,
            modified_ns: 0,
            changed_ns: changed_ms * 1_000_000,
        };
        stamp.is_settled_at(UNIX_EPOCH + Duration::from_millis(now_ms))
    }

    #[test]
    fn a_stamp_counts_only_once_its_tick_is_over() {
        assert!(!is_settled(10_004, 10_014));
        assert!(is_settled(10_004, 10_100));
        assert!(!is_settled(10_000, 11_999), "whole seconds");
        assert!(is_settled(10_000, 14_000));
        assert!(!is_settled(20_004, 10_000), "a time in the future");
    }
}

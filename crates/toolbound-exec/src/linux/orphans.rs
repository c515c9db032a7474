//! How the runner ends what a killed supervisor leaves behind, and nothing else.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use rustix::io::Errno;
use rustix::process::{self, Resource, Rlimit};
use serde::{Deserialize, Serialize};

use super::process::Process;
use super::procfs::{self, ProcStat};
use super::tree::TreeWalk;

/// Tells one supervisor's descendants from the runner's own children.
///
/// The tag is a value for the limit on file locks, which every descendant inherits, anyone can read,
/// and the kernel has not enforced since Linux 2.4.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct SupervisorTag(u64);

impl SupervisorTag {
    pub(super) fn new() -> Self {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let unique =
            u64::from(std::process::id()) << 32 | u64::from(SERIAL.fetch_add(1, Ordering::Relaxed));
        // A limit can only be lowered. The runner's own children keep the value that it has.
        let own = process::getrlimit(Resource::Locks)
            .maximum
            .unwrap_or(i64::MAX as u64);
        Self(own.saturating_sub(1 + unique % own.max(1)))
    }

    pub(super) fn apply(self) -> Result<(), Errno> {
        process::setrlimit(
            Resource::Locks,
            Rlimit {
                current: Some(self.0),
                maximum: Some(self.0),
            },
        )
    }

    /// Kills and reaps the adopted children that have this tag, and their descendants. Returns how many there were, or
    /// `None` if there may be more.
    pub(super) fn sweep(self, deadline: Instant) -> Option<usize> {
        let me = process::getpid();
        let adopts = me.is_init() || process::child_subreaper().is_ok_and(|flag| flag.is_some());
        let untagged = process::getrlimit(Resource::Locks).maximum;
        if !adopts || untagged == Some(self.0) {
            return None;
        }
        let is_child = |stat: &ProcStat| stat.parent == me.as_raw_pid();
        let mut walk = TreeWalk::default();
        loop {
            let mut orphans = procfs::find(is_child);
            orphans.retain(|&pid| procfs::lock_limit(pid) == Some(self.0));
            if orphans.is_empty() {
                return Some(walk.signalled().len());
            }
            // Nothing is waited for until the whole tree has had its signal.
            if !walk.kill_round(&orphans) && Instant::now() < deadline {
                continue;
            }
            for pid in orphans {
                if let Some(orphan) = Process::open(pid, is_child) {
                    orphan.reap_eventually(deadline);
                }
            }
            if Instant::now() >= deadline {
                return None;
            }
        }
    }
}

//! Lets the supervisors of one runner see each other's memory, for `tool_memory_share`.
//!
//! The ledger is a file in memory, which the runner makes and passes to each supervisor. Each has a
//! [`Slot`] there, in which it publishes the memory of its call. No one gives orders: a supervisor
//! ends its own call when it finds that the calls together hold too much, and that its own is the
//! largest. So the bound holds even while the runner is busy or stopped.
//!
//! The first slot is the runner's own. It holds the time of [`kill_programs_at`], for the same reason.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::memory::Memory;

/// The two ends of a [`Memory`].
type Entry = [[u8; size_of::<u64>()]; 2];

/// The runner's file, while any supervisor has a slot in it, and the slots that are taken.
static SLOTS: Mutex<(Weak<File>, BTreeSet<usize>)> = Mutex::new((Weak::new(), BTreeSet::new()));

/// The position of one supervisor's entry.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::linux) struct Slot(usize);

/// The runner's hold on a slot. Dropping it clears the entry, which a killed supervisor cannot do.
pub(in crate::linux) struct Reservation {
    file: Arc<File>,
    pub(in crate::linux) slot: Slot,
}

fn slots() -> MutexGuard<'static, (Weak<File>, BTreeSet<usize>)> {
    SLOTS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Reservation {
    pub(in crate::linux) fn new() -> io::Result<Self> {
        let (shared, taken) = &mut *slots();
        let file = match shared.upgrade() {
            Some(file) => file,
            None => Arc::new(memfd_create("toolbound-ledger", MemfdFlags::CLOEXEC)?.into()),
        };
        *shared = Arc::downgrade(&file);
        let mut position = 1;
        while !taken.insert(position) {
            position += 1;
        }
        Ok(Self {
            file,
            slot: Slot(position),
        })
    }

    pub(in crate::linux) fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        write(&self.file, self.slot, Memory::default());
        slots().1.remove(&self.slot.0);
    }
}

/// Has the supervisors kill their programs at `time`, unless this is called again before then. It
/// holds even if this process has been stopped, and spares programs that start after `time`.
pub fn kill_programs_at(time: Option<Instant>) {
    /// Keeps the file, and so the time, while there is no supervisor.
    static KEPT: Mutex<Option<Reservation>> = Mutex::new(None);
    let mut kept = KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if kept.is_none() {
        // Without the file no supervisor can start either.
        *kept = Reservation::new().ok();
    }
    let on_shared_clock =
        |time: Instant| since_boot() + time.saturating_duration_since(Instant::now());
    let nanoseconds = time.map_or(0, |time| on_shared_clock(time).as_nanos() as u64);
    if let Some(kept) = &*kept {
        let _ = kept.file.write_all_at(&nanoseconds.to_ne_bytes(), 0);
    }
}

/// An `Instant` cannot be passed to another process.
fn since_boot() -> Duration {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}

/// A supervisor's view of the ledger.
pub(in crate::linux) struct Ledger {
    file: File,
    slot: Slot,
}

impl Ledger {
    pub(in crate::linux) fn new(file: OwnedFd, slot: Slot) -> Self {
        Self {
            file: file.into(),
            slot,
        }
    }

    /// How long is left until the time of [`kill_programs_at`], if one is set.
    pub(super) fn time_until_kill(&self) -> Option<Duration> {
        let mut bytes = [0; size_of::<u64>()];
        self.file.read_exact_at(&mut bytes, 0).ok()?;
        let time = Duration::from_nanos(u64::from_ne_bytes(bytes));
        (!time.is_zero()).then(|| time.saturating_sub(since_boot()))
    }

    pub(super) fn publish(&self, memory: Memory) {
        write(&self.file, self.slot, memory);
    }

    pub(super) fn others(&self) -> Others {
        let size = self.file.metadata().map_or(0, |file| file.len() as usize);
        let mut entries = vec![Entry::default(); size / size_of::<Entry>()];
        let bytes = entries.as_flattened_mut().as_flattened_mut();
        // The file never shrinks, and an entry that could not be read stays empty.
        let _ = self.file.read_exact_at(bytes, 0);
        let mut others = Others::default();
        for (position, entry) in entries.into_iter().enumerate().skip(1) {
            if position != self.slot.0 {
                let [at_least, at_most] = entry.map(u64::from_ne_bytes);
                others.sum.at_least += at_least;
                others.sum.at_most += at_most;
                others.largest = others.largest.max(at_most);
            }
        }
        others
    }
}

fn write(file: &File, slot: Slot, memory: Memory) {
    let entry: Entry = [memory.at_least, memory.at_most].map(u64::to_ne_bytes);
    let start = (slot.0 * size_of::<Entry>()) as u64;
    // A write past the limit on file sizes would kill this process.
    let file_limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if start + size_of::<Entry>() as u64 <= file_limit {
        let _ = file.write_all_at(entry.as_flattened(), start);
    }
}

/// The memory of the other running calls. Below, `own` is this call's, and `share` is the bound.
#[derive(Default)]
pub(super) struct Others {
    sum: Memory,
    largest: u64,
}

impl Others {
    pub(super) fn room(&self, own: Memory, share: u64) -> u64 {
        share.saturating_sub(self.sum.at_most + own.at_most)
    }

    /// Whether the calls may hold too much. Each then counts its memory exactly.
    pub(super) fn may_pass(&self, own: Memory, share: u64) -> bool {
        self.sum.at_most + own.at_most > share
    }

    /// Whether the calls surely hold too much, and this one is surely the largest.
    pub(super) fn must_end(&self, own: Memory, share: u64) -> bool {
        self.sum.at_least + own.at_least > share && own.at_least >= self.largest
    }

    /// Whether the others have grown so far that this call must be ended, or counted exactly.
    pub(super) fn needs_sample(&self, own: Memory, share: u64) -> bool {
        self.must_end(own, share) || (self.may_pass(own, share) && own.at_least < own.at_most)
    }
}

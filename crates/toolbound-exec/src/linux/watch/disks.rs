//! Follows what a call writes to files, and the free space of the disks that it writes to.
//!
//! The kernel counts the bytes that a process stores, but does not say on which disk, and leaves
//! out `fallocate` and file systems in memory. So four signs are put together:
//!
//! - A file that the call has open for writing has grown.
//! - A sandbox's broker has seen the call reserve space.
//! - The kernel's count has grown. That is laid to the disks on which the call has files open, or
//!   else to all that it is known to use, starting with those of its own folders.
//! - A file system in memory has lost about as much space as the call has passed to `write`.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use limits_core::internal::fixed::sampling::{
    DISK_NOISE, FIRST_SAMPLE, REMEMBERED_FILES, WATCHED_DISKS, WRITE_MATCH_FACTOR,
};

use super::census::{Census, Spent};
use super::open_files::{FileId, OpenFile, open_for_writing};
use crate::launch::{Launch, as_path};
use crate::linux::confine::{PrivateContents, Reserved};

pub(super) struct Disks {
    min_free: u64,
    /// The device of a sandbox's private folders, which count as its memory and not as a disk.
    private_device: Option<u64>,
    disks: Vec<Disk>,
    /// The size of each written file when it was last seen.
    sizes: HashMap<FileId, u64>,
    /// A file that was made after this, and is not in `sizes`, has grown from nothing.
    remembered_since: SystemTime,
    last_spent: Spent,
}

/// What a sample found.
pub(super) struct Files {
    /// Bytes that the call has written to files.
    pub(super) written: u64,
    /// Bytes in files that lie in no folder, which count as the call's memory.
    pub(super) anonymous: u64,
    /// Bytes until a disk has too little free. `None` if the call is writing to such a disk.
    pub(super) room: Option<u64>,
}

struct Disk {
    device: u64,
    /// The topmost folder, which unlike a deeper one the call cannot remove.
    top: PathBuf,
    is_in_memory: bool,
    /// The free space at the last sample.
    free: u64,
    /// The space that must stay free. It is set by the first sample that knows of the disk.
    floor: Option<u64>,
    /// How much the call's open files have grown here.
    grown: u64,
    /// How much the call has reserved here.
    reserved: u64,
    /// How much space was lost here in step with the call's writes.
    matched: u64,
}

/// The bytes that each sign lays to one disk since the last sample.
#[derive(Clone, Copy)]
struct Signs {
    growth: u64,
    reserved: u64,
    stored: u64,
    passed: u64,
}

impl Disks {
    pub(super) fn new(launch: &Launch, began: Instant, private: Option<PrivateContents>) -> Self {
        let mut disks = Self {
            min_free: launch.bounds.min_free_disk,
            private_device: private.map(|private| private.device),
            disks: Vec::new(),
            sizes: HashMap::new(),
            // The clock of a file system lags by up to a tick.
            remembered_since: SystemTime::now() - began.elapsed() - FIRST_SAMPLE,
            last_spent: Spent::default(),
        };
        if let Some(grants) = &launch.grants {
            for folder in grants.writable() {
                disks.find_or_add(as_path(folder));
            }
        } else {
            disks.find_or_add(as_path(&launch.cwd));
        }
        disks
    }

    /// Whether any disk has lost more than `bytes` since the last sample.
    pub(super) fn have_lost(&self, bytes: u64) -> bool {
        let lost = |disk: &Disk| disk.free.saturating_sub(disk.free_now());
        let mut disks = self.disks.iter();
        disks.any(|disk| lost(disk) > bytes.max(DISK_NOISE))
    }

    pub(super) fn update(&mut self, census: &Census, spent: Spent, reserved: &[Reserved]) -> Files {
        let stored = spent.stored - self.last_spent.stored;
        let passed = spent.passed - self.last_spent.passed;
        self.last_spent = spent;

        let mut anonymous = 0;
        let mut growths: HashMap<usize, u64> = HashMap::new();
        for (id, file) in open_for_writing(census) {
            if file.is_anonymous() {
                anonymous += file.bytes;
            } else if let Some(disk) = self.disk_of(id, &file) {
                *growths.entry(disk).or_default() += self.growth(id, &file, stored + passed);
            }
        }

        let mut reservations: HashMap<usize, u64> = HashMap::new();
        for Reserved { folder, bytes } in reserved {
            if let Some(disk) = self.find_or_add(folder) {
                let sum = reservations.entry(disk).or_default();
                *sum = sum.saturating_add(*bytes);
            }
        }

        let knows_where = growths.keys().any(|&disk| !self.disks[disk].is_in_memory);
        let mut room = Some(u64::MAX);
        for (position, disk) in self.disks.iter_mut().enumerate() {
            let growth = growths.get(&position).copied();
            let stored_here = if growth.is_some() || !knows_where {
                stored
            } else {
                0
            };
            let signs = Signs {
                growth: growth.unwrap_or(0),
                reserved: reservations.get(&position).copied().unwrap_or(0),
                stored: stored_here,
                passed,
            };
            // `None` is less than any number, so one full disk decides.
            room = room.min(disk.update(signs, self.min_free));
        }
        Files {
            written: self.written(spent),
            anonymous,
            room,
        }
    }

    /// Two signs often show the same bytes, so the larger counts and not their sum.
    fn written(&self, spent: Spent) -> u64 {
        let (mut on_disks, mut in_memory) = (0_u64, 0_u64);
        for disk in &self.disks {
            let taken = disk.grown.max(disk.reserved);
            if disk.is_in_memory {
                in_memory = in_memory.saturating_add(taken.max(disk.matched));
            } else {
                on_disks = on_disks.saturating_add(taken);
            }
        }
        on_disks.max(spent.stored).saturating_add(in_memory)
    }

    /// How much the call has added to `file`. It has written `written` bytes since the last sample.
    fn growth(&mut self, id: FileId, file: &OpenFile, written: u64) -> u64 {
        let is_new = id.created > Some(self.remembered_since);
        let before = self.sizes.insert(id, file.bytes);
        if self.sizes.len() > REMEMBERED_FILES {
            self.sizes.clear();
            self.remembered_since = SystemTime::now();
        }
        if is_new {
            return file.bytes.saturating_sub(before.unwrap_or(0));
        }
        // An older file, such as a log, may be growing by someone else's writes.
        let growth = file.bytes.saturating_sub(before.unwrap_or(file.bytes));
        growth.min(written)
    }

    fn disk_of(&mut self, id: FileId, file: &OpenFile) -> Option<usize> {
        // In an overlay, a file and its folder can have different devices.
        self.find(id.device)
            .or_else(|| self.find_or_add(file.path.parent()?))
    }

    fn find(&self, device: u64) -> Option<usize> {
        self.disks.iter().position(|disk| disk.device == device)
    }

    fn find_or_add(&mut self, path: &Path) -> Option<usize> {
        let device = device_of(path)?;
        if self.private_device == Some(device) {
            return None;
        }
        if let Some(position) = self.find(device) {
            return Some(position);
        }
        let is_on_device = |folder: &&Path| device_of(folder) == Some(device);
        let top = path.ancestors().take_while(is_on_device).last()?;
        let about = rustix::fs::statfs(top).ok()?;
        // A file system without blocks, such as `/proc`, cannot be filled.
        if about.f_blocks == 0 || self.disks.len() == WATCHED_DISKS {
            return None;
        }
        self.disks.push(Disk {
            device,
            top: top.to_owned(),
            is_in_memory: i128::from(about.f_type) == i128::from(libc::TMPFS_MAGIC),
            free: 0,
            floor: None,
            grown: 0,
            reserved: 0,
            matched: 0,
        });
        Some(self.disks.len() - 1)
    }
}

impl Disk {
    fn free_now(&self) -> u64 {
        match rustix::fs::statvfs(&self.top) {
            Ok(about) => about.f_bavail.saturating_mul(about.f_frsize),
            Err(_) => self.free,
        }
    }

    /// Takes in what the call has written since the last sample, and gives [`Files::room`].
    fn update(&mut self, signs: Signs, min_free: u64) -> Option<u64> {
        let Signs {
            growth,
            reserved,
            stored,
            passed,
        } = signs;
        let free = self.free_now();
        let lost = self.free.saturating_sub(free);
        self.free = free;
        self.grown += growth;
        self.reserved = self.reserved.saturating_add(reserved);

        let mut written = growth.max(reserved);
        if !self.is_in_memory {
            written = written.max(stored);
        } else if lost.max(passed) / WRITE_MATCH_FACTOR <= lost.min(passed) {
            self.matched += lost.min(passed);
            written = written.max(lost.min(passed));
        }
        // The first sample has no earlier one to show a loss.
        let has_lost = lost > 0 || self.floor.is_none();
        let free_at_start = free.saturating_add(written);
        let floor = *self.floor.get_or_insert(min_free.min(free_at_start / 2));
        if free < floor && has_lost && written > 0 {
            return None;
        }
        Some(free.saturating_sub(floor))
    }
}

fn device_of(path: &Path) -> Option<u64> {
    Some(fs::metadata(path).ok()?.dev())
}

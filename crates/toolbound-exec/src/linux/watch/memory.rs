//! Adds up the memory of a call's processes.
//!
//! A process's resident size is quick to read, but counts a page once for each process that maps
//! it. Its proportional size divides the page among them, but the kernel must walk every page to
//! give that. So the quick figures give a range, and the slow ones are read only when it matters.

use rustix::process::Pid;

use super::census::Census;
use crate::linux::procfs::{self, Table};

/// A range of bytes.
#[derive(Clone, Copy, Default)]
pub(super) struct Memory {
    pub(super) at_least: u64,
    pub(super) at_most: u64,
}

impl Memory {
    /// The same range, given that the whole machine holds only `machine` bytes.
    pub(super) fn within(self, machine: u64) -> Self {
        Self {
            at_most: self.at_most.min(machine).max(self.at_least),
            ..self
        }
    }
}

/// The resident sizes of a call's processes, without file cache.
pub(super) struct Resident {
    processes: Vec<Process>,
    /// Bytes that no process's size need show, such as files that exist only in memory.
    outside_processes: u64,
}

struct Process {
    pid: Pid,
    folder: String,
    possible_lender: Option<Pid>,
    private: u64,
    shared: u64,
}

impl Resident {
    pub(super) fn read(census: &Census, in_files: u64) -> Self {
        let mut processes = Vec::new();
        for member in &census.members {
            let folder = member.folder();
            let status = Table::read(format!("{folder}/status"));
            processes.push(Process {
                pid: member.pid,
                folder,
                possible_lender: member.possible_lender(),
                private: status.bytes("RssAnon").unwrap_or(0),
                shared: status.bytes("RssShmem").unwrap_or(0),
            });
        }
        Self {
            processes,
            outside_processes: in_files,
        }
    }

    /// For a call whose memory the kernel has already added up.
    pub(super) fn exactly(bytes: u64) -> Self {
        Self {
            processes: Vec::new(),
            outside_processes: bytes,
        }
    }

    pub(super) fn estimate(&self) -> Memory {
        let mut at_least = self.outside_processes;
        let (mut private, mut shared) = (0, 0);
        for process in &self.processes {
            at_least = at_least.max(self.total(process.private, process.shared));
            private += process.private;
            shared += process.shared;
        }
        Memory {
            at_least,
            at_most: self.total(private, shared),
        }
    }

    pub(super) fn count_exactly(&self) -> Memory {
        let estimate = self.estimate();
        if estimate.at_least == estimate.at_most {
            return estimate;
        }
        let (mut private, mut shared) = (0, 0);
        for process in &self.processes {
            if process.borrows_its_memory() {
                continue;
            }
            let sizes = Table::read(format!("{}/smaps_rollup", process.folder));
            if let (Some(own), Some(part)) = (sizes.bytes("Pss_Anon"), sizes.bytes("Pss_Shmem")) {
                private += own;
                shared += part;
            } else {
                // The process is not dumpable, or has ended and now counts for nothing.
                let status = Table::read(format!("{}/status", process.folder));
                private += status.bytes("RssAnon").unwrap_or(0);
                shared += status.bytes("RssShmem").unwrap_or(0);
            }
        }
        let bytes = self.total(private, shared).max(estimate.at_least);
        Memory {
            at_least: bytes,
            at_most: bytes,
        }
    }

    /// The `shared` mappings are often of the very files that are in memory, and must count once.
    fn total(&self, private: u64, shared: u64) -> u64 {
        private + shared.max(self.outside_processes)
    }
}

impl Process {
    /// A child of `vfork` runs in its parent's memory, and even its proportional size is the whole.
    fn borrows_its_memory(&self) -> bool {
        let sizes = |pid| procfs::stat(pid).map(|stat| (stat.virtual_size, stat.resident_pages));
        self.possible_lender
            .is_some_and(|parent| sizes(parent) == sizes(self.pid))
    }
}

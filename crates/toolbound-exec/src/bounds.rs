//! The bounds on what a running program takes from the machine, and what it was seen to take.

use std::fmt;
use std::time::Duration;

use limits_core::internal::fixed::sampling::DEFAULT_PERCENT_OF_TASKS;
use limits_core::internal::key;
use limits_core::{Key, Limits, Source};
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, os};

/// A limit for which a running program is ended. Each stands for one key of [`Limits`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bound {
    /// `max_processes`.
    MaxProcesses,
    /// `max_tool_memory`.
    MaxToolMemory,
    /// `tool_memory_share`.
    ToolMemoryShare,
    /// `max_cpu_time`.
    MaxCpuTime,
    /// `max_disk_write`.
    MaxDiskWrite,
    /// `min_free_disk`.
    MinFreeDisk,
}

impl Bound {
    pub(crate) const ALL: [Self; 6] = [
        Self::MaxProcesses,
        Self::MaxToolMemory,
        Self::ToolMemoryShare,
        Self::MaxCpuTime,
        Self::MaxDiskWrite,
        Self::MinFreeDisk,
    ];

    /// The key that sets this bound.
    pub fn key(self) -> Key {
        match self {
            Self::MaxProcesses => key::max_processes,
            Self::MaxToolMemory => key::max_tool_memory,
            Self::ToolMemoryShare => key::tool_memory_share,
            Self::MaxCpuTime => key::max_cpu_time,
            Self::MaxDiskWrite => key::max_disk_write,
            Self::MinFreeDisk => key::min_free_disk,
        }
    }

    /// Fails if someone has set this bound, since `reason` keeps it from being enforced.
    pub(crate) fn refuse_if_set(self, limits: &Limits, reason: &str) -> Result<(), Error> {
        let key = self.key();
        if limits.source(key) == Source::Default || limits.get(key) == "unlimited".into() {
            return Ok(());
        }
        let message = format!("`{key}` cannot be enforced here, so nothing was run: {reason}");
        Err(Error::new(ErrorKind::BoundUnavailable, message))
    }
}

/// What held a run to its bounds. It displays and serialises in snake case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Enforcement {
    /// A supervisor measured the processes from time to time. This guards against accidents only.
    Sampling,
    /// The kernel held the processes and the memory to their bounds, in a cgroup of the run's own.
    /// Processor time and disks were sampled.
    Cgroup,
}

impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a program and its descendants took together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub(crate) cpu_ms: u64,
    pub(crate) peak_memory: u64,
    pub(crate) peak_processes: u64,
    pub(crate) enforced_by: Enforcement,
}

impl Usage {
    /// Processor time.
    pub fn cpu_time(&self) -> Duration {
        Duration::from_millis(self.cpu_ms)
    }

    /// The most bytes of memory that were seen at once, counted as for `max_tool_memory`.
    pub fn peak_memory(&self) -> u64 {
        self.peak_memory
    }

    /// The most processes and threads that were seen at once.
    pub fn peak_processes(&self) -> u64 {
        self.peak_processes
    }

    /// What held the run to its bounds.
    pub fn enforced_by(&self) -> Enforcement {
        self.enforced_by
    }
}

/// The bound on processes. The default gives way to a lower limit of the kernel's, or a call could
/// take every process that its user may have, and leave Toolbound none.
pub fn max_processes(limits: &Limits) -> Option<u64> {
    let limit = limits.max_processes().limit()?;
    if limits.source(key::max_processes) != Source::Default {
        return Some(limit);
    }
    let share = os::total_tasks().saturating_mul(DEFAULT_PERCENT_OF_TASKS) / 100;
    Some(limit.min(share))
}

/// The values of the bounds for one run. `None` stands for "unlimited".
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub(crate) max_processes: Option<u64>,
    pub(crate) max_tool_memory: Option<u64>,
    pub(crate) tool_memory_share: u64,
    pub(crate) max_cpu_time: Option<Duration>,
    pub(crate) max_disk_write: Option<u64>,
    pub(crate) min_free_disk: u64,
}

impl Bounds {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            max_processes: max_processes(limits),
            max_tool_memory: limits.max_tool_memory().limit(),
            tool_memory_share: limits.tool_memory_share() as u64,
            max_cpu_time: limits.max_cpu_time().limit(),
            max_disk_write: limits.max_disk_write().limit(),
            min_free_disk: limits.min_free_disk() as u64,
        }
    }

    /// Bytes for all running tools together, on a machine that has `total` bytes.
    pub(crate) fn shared_memory(&self, total: u64) -> u64 {
        total / 100 * self.tool_memory_share
    }
}

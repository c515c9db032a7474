//! The cgroup of one call: its limits, and what the kernel says that the call has done there.
//!
//! Making a cgroup takes about a third as long as starting a program. So a supervisor makes the
//! next one while it is idle, and keeps one in which the last call has left no trace.

use std::cell::Cell;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use limits_core::internal::fixed::cgroups::LARGEST_RESIDUE;
use rustix::process::Pid;

use super::folder::{self, count};
use super::tools::{Serial, Tools};
use crate::Bound;
use crate::bounds::Bounds;
use crate::linux::procfs::{PAGE_BYTES, parse_pid};

/// The kernel has no more ids than this, and refuses a higher `pids.max`.
const MOST_TASK_IDS: u64 = 1 << 22;

/// A supervisor's supply of cgroups, one at a time.
pub(in crate::linux) struct CallCgroups {
    /// This field comes first, so that the cgroup is removed while its parent is still held.
    current: Option<CallCgroup>,
    tools: Tools,
    serial: Serial,
}

pub(in crate::linux) struct CallCgroup {
    path: PathBuf,
    folder: File,
    peak_tasks: Gauge,
    charged_memory: Gauge,
    memory_events: Gauge,
    times: Gauge,
    /// The `memory_events` of all calls together.
    ceiling_events: Gauge,
    /// `None` until the first call.
    limits: Option<KernelLimits>,
    /// The figures below are from before the running call began.
    earlier_cpu_time: Duration,
    earlier_ceiling_hits: u64,
    has_been_killed: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq)]
struct KernelLimits {
    max_processes: u64,
    /// The lower of the two bounds on memory, and which that is.
    memory: (u64, Bound),
    /// Bytes for all calls together.
    ceiling: u64,
}

/// A short file that is kept open, since every call reads it.
struct Gauge(File);

impl CallCgroups {
    pub(in crate::linux) fn new(tools: OwnedFd, serial: Serial) -> Result<Self, String> {
        let failed = |cause| format!("making one failed, which needs Linux 6.1 or later: {cause}");
        let tools = Tools::hold(tools).map_err(failed)?;
        Ok(Self {
            current: Some(CallCgroup::create(tools.child(serial)).map_err(failed)?),
            tools,
            serial,
        })
    }

    /// Replaces the last call's cgroup, unless that is as good as new.
    pub(in crate::linux) fn prepare_next_call(&mut self) {
        if let Some(cgroup) = &mut self.current
            && cgroup.is_as_new()
        {
            cgroup.earlier_cpu_time += cgroup.cpu_time();
            return;
        }
        // The new one has the same name, so the old one must go first.
        self.current = None;
        self.current = CallCgroup::create(self.tools.child(self.serial)).ok();
    }

    /// Sets the limits for a call that is about to start, on a machine with `total_memory` bytes.
    pub(in crate::linux) fn begin_call(&mut self, bounds: &Bounds, total_memory: u64) {
        let limits = KernelLimits::new(bounds, total_memory);
        if let Some(cgroup) = &mut self.current
            && cgroup.begin_call(limits).is_err()
        {
            self.current = None;
        }
    }

    /// The call's cgroup, unless the kernel has refused it.
    pub(in crate::linux) fn current(&self) -> Option<&CallCgroup> {
        self.current.as_ref()
    }
}

impl KernelLimits {
    fn new(bounds: &Bounds, total_memory: u64) -> Self {
        let share = bounds.shared_memory(total_memory);
        Self {
            max_processes: bounds.max_processes.unwrap_or(u64::MAX),
            memory: match bounds.max_tool_memory {
                Some(own) if own <= share => (own, Bound::MaxToolMemory),
                _ => (share, Bound::ToolMemoryShare),
            },
            // At this limit the kernel kills the call with the largest process, which need not be
            // the largest call. So it lies above the share, and the supervisors get to choose first.
            ceiling: share.midpoint(total_memory),
        }
    }
}

impl CallCgroup {
    fn create(path: PathBuf) -> io::Result<Self> {
        fs::create_dir(&path)?;
        let made = Self::set_up(path.clone());
        if made.is_err() {
            folder::remove(&path);
        }
        made
    }

    fn set_up(path: PathBuf) -> io::Result<Self> {
        folder::write(&path, "memory.oom.group", "1")?;
        // With swap, a call at its bound would be swapped out and not ended. Not every kernel has it.
        let _ = folder::write(&path, "memory.swap.max", "0");
        let gauge = |name| File::open(path.join(name)).map(Gauge);
        Ok(Self {
            folder: File::open(&path)?,
            peak_tasks: gauge("pids.peak")?,
            charged_memory: gauge("memory.current")?,
            memory_events: gauge("memory.events.local")?,
            times: gauge("cpu.stat")?,
            ceiling_events: gauge("../memory.events.local")?,
            limits: None,
            earlier_cpu_time: Duration::ZERO,
            earlier_ceiling_hits: 0,
            has_been_killed: Cell::new(false),
            path,
        })
    }

    /// The kernel's peaks and counts cannot be reset, and a file in memory stays charged.
    fn is_as_new(&self) -> bool {
        let events = self.memory_events.text();
        !self.has_been_killed.get()
            && matches!(self.peak_tasks.text().trim_end(), "0" | "1")
            && count(&events, "oom") + count(&events, "oom_kill") == 0
            && self.charged_memory.number() <= LARGEST_RESIDUE
    }

    fn begin_call(&mut self, limits: KernelLimits) -> io::Result<()> {
        self.earlier_ceiling_hits = count(&self.ceiling_events.text(), "oom");
        if self.limits == Some(limits) {
            return Ok(());
        }
        // One task more is let in, so that the peak shows for certain that the bound was passed.
        let tasks = limits.max_processes.saturating_add(1).min(MOST_TASK_IDS);
        folder::write(&self.path, "pids.max", &tasks.to_string())?;
        folder::write(&self.path, "memory.max", &limits.memory.0.to_string())?;
        // An embedding program can give its calls different shares. The ceiling suits the largest.
        let ceiling = folder::read(&self.path, "../memory.max").parse::<u64>();
        if !ceiling.is_ok_and(|ceiling| ceiling >= limits.ceiling) {
            folder::write(&self.path, "../memory.max", &limits.ceiling.to_string())?;
        }
        self.limits = Some(limits);
        Ok(())
    }

    pub(in crate::linux) fn descriptor(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }

    /// The most processes and threads that the call has had at once.
    pub(in crate::linux) fn peak_tasks(&self) -> u64 {
        self.peak_tasks.number()
    }

    /// The bound on memory for which the kernel has killed the call, and the bytes that the call
    /// is known to have held. A kill because the whole machine ran out is not one of these.
    pub(in crate::linux) fn memory_bound_reached(&self) -> Option<(u64, Bound)> {
        let events = self.memory_events.text();
        if count(&events, "oom") > 0 {
            return Some(self.limits?.memory);
        }
        let has_hit_ceiling = count(&events, "oom_kill") > 0
            && count(&self.ceiling_events.text(), "oom") > self.earlier_ceiling_hits;
        if has_hit_ceiling {
            return Some((0, Bound::ToolMemoryShare));
        }
        None
    }

    /// Bytes that the call holds, less the caches that the kernel can take back.
    pub(in crate::linux) fn memory(&self) -> u64 {
        let sizes = folder::read(&self.path, "memory.stat");
        let held = ["anon", "shmem", "sock", "kernel"].map(|name| count(&sizes, name));
        let caches = count(&sizes, "slab_reclaimable");
        held.iter().sum::<u64>().saturating_sub(caches)
    }

    pub(in crate::linux) fn cpu_time(&self) -> Duration {
        let all = Duration::from_micros(count(&self.times.text(), "usage_usec"));
        all.saturating_sub(self.earlier_cpu_time)
    }

    /// Kills every process at once, however fast they fork, and returns their ids.
    pub(in crate::linux) fn kill(&self) -> Vec<Pid> {
        let members = folder::read(&self.path, "cgroup.procs");
        self.has_been_killed.set(true);
        let _ = folder::write(&self.path, "cgroup.kill", "1");
        members.lines().filter_map(parse_pid).collect()
    }
}

impl Drop for CallCgroup {
    fn drop(&mut self) {
        folder::remove(&self.path);
    }
}

impl Gauge {
    fn text(&self) -> String {
        let mut bytes = [0; PAGE_BYTES];
        let length = self.0.read_at(&mut bytes, 0).unwrap_or(0);
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    }

    fn number(&self) -> u64 {
        self.text().trim_end().parse().unwrap_or(0)
    }
}

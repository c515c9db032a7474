//! Finds the processes of a call, and adds up the time and the writes that they have spent.

use std::collections::{HashMap, HashSet};
use std::ops::AddAssign;
use std::time::Duration;

use limits_core::internal::fixed::sampling::{BORROWER_FAULTS, CROWDING_CALL};
use rustix::process::{self, Pid};

use super::machine::{self, Level};
use super::pause::Pause;
use crate::linux::procfs::{self, ProcStat, Table};
use crate::linux::sys;

/// The descendants of this supervisor.
pub(super) struct Census {
    /// Each comes after its parent.
    pub(super) members: Vec<Member>,
    /// Processes and threads, zombies included.
    pub(super) tasks: u64,
}

pub(super) struct Member {
    pub(super) pid: Pid,
    stat: ProcStat,
    /// The kernel passes a child's totals on to its parent only if the parent waits for it.
    is_waited_for: bool,
}

impl Census {
    /// Stops early once it has found more than `most` tasks. The machine was at `before` earlier.
    pub(super) fn take(most: Option<u64>, before: Level, pause: &mut Pause) -> Self {
        let mut census = Self {
            members: Vec::new(),
            tasks: 0,
        };
        let mut pending = Vec::new();
        let mut runnable = 0;
        for child in procfs::children(process::getpid()) {
            pending.push((child, true));
        }
        let mut seen = HashSet::new();
        while let Some((pid, is_waited_for)) = pending.pop() {
            // A process whose parent exits during the walk can be listed under two parents.
            if !seen.insert(pid) {
                continue;
            }
            let Some(stat) = procfs::stat(pid) else {
                continue;
            };
            census.tasks += stat.threads.max(1);
            let found = census.tasks + pending.len() as u64;
            if most.is_some_and(|most| found > most) {
                census.tasks = found;
                break;
            }
            // A fork bomb would leave this process too few turns ever to finish the count.
            if stat.is_runnable {
                runnable += 1;
                if runnable % CROWDING_CALL == 0 && machine::has_growing_crowd(before) {
                    pause.begin();
                }
            }
            for child in procfs::children(pid) {
                pending.push((child, !stat.ignores_children));
            }
            census.members.push(Member {
                pid,
                stat,
                is_waited_for,
            });
        }
        if census.tasks > machine::crowd() {
            pause.lower_priority();
        }
        census
    }
}

impl Member {
    /// The folder in `/proc` that shows this process's memory and descriptors. The first thread's
    /// shows neither once that thread has ended.
    pub(super) fn folder(&self) -> String {
        let mut thread = self.pid;
        if self.stat.virtual_size == 0 && self.stat.threads > 1 {
            thread = procfs::threads(self.pid).last().unwrap_or(thread);
        }
        format!("/proc/{}/task/{thread}", self.pid)
    }

    /// The parent, if this may be a child of `vfork` that has not executed its program yet.
    pub(super) fn possible_lender(&self) -> Option<Pid> {
        if self.stat.page_faults >= BORROWER_FAULTS {
            return None;
        }
        Pid::from_raw(self.stat.parent)
    }
}

/// Totals that only grow.
#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub(super) cpu: Duration,
    /// Bytes written to files on disks, by `write` or through a mapping.
    pub(super) stored: u64,
    /// Bytes passed to `write` and its like, whether for a file, a pipe or a device.
    pub(super) passed: u64,
}

impl AddAssign for Spent {
    fn add_assign(&mut self, other: Self) {
        self.cpu += other.cpu;
        self.stored += other.stored;
        self.passed += other.passed;
    }
}

/// What a call has spent, in processes that are running and in those that have gone.
pub(super) struct Spending {
    /// What earlier calls of this supervisor spent.
    earlier: Spent,
    /// The running processes whose totals will be lost when they end.
    not_waited_for: HashMap<Pid, Spent>,
    /// What such processes had spent when they were last seen.
    lost: Spent,
    total: Spent,
    /// The sum of `passed` at the last sample. It falls when this supervisor reaps a process.
    last_passed: u64,
}

impl Spending {
    pub(super) fn from_now() -> Self {
        Self {
            earlier: reaped(),
            not_waited_for: HashMap::new(),
            lost: Spent::default(),
            total: Spent::default(),
            last_passed: 0,
        }
    }

    pub(super) fn update(&mut self, census: &Census) -> Spent {
        let mut sum = self.reaped_in_this_call();
        let mut gone = std::mem::take(&mut self.not_waited_for);
        // Parents are read first, so a child that is reaped meanwhile is missed, not counted twice.
        for member in &census.members {
            let io = Table::read(format!("/proc/{}/io", member.pid));
            let spent = Spent {
                cpu: member.stat.cpu,
                stored: io.number("write_bytes").unwrap_or(0),
                passed: io.number("wchar").unwrap_or(0),
            };
            sum += spent;
            gone.remove(&member.pid);
            if !member.is_waited_for {
                self.not_waited_for.insert(member.pid, spent);
            }
        }
        for spent in gone.into_values() {
            self.lost += spent;
        }
        sum += self.lost;
        self.total = Spent {
            cpu: self.total.cpu.max(sum.cpu),
            stored: self.total.stored.max(sum.stored),
            passed: self.total.passed + sum.passed.saturating_sub(self.last_passed),
        };
        self.last_passed = sum.passed;
        self.total
    }

    pub(super) fn final_cpu(&self) -> Duration {
        let reaped = self.reaped_in_this_call().cpu + self.lost.cpu;
        self.total.cpu.max(reaped)
    }

    fn reaped_in_this_call(&self) -> Spent {
        let all = reaped();
        Spent {
            cpu: all.cpu.saturating_sub(self.earlier.cpu),
            stored: all.stored.saturating_sub(self.earlier.stored),
            passed: 0,
        }
    }
}

/// What the processes that this supervisor has reaped spent.
fn reaped() -> Spent {
    let (cpu, blocks) = sys::usage_of_children();
    Spent {
        cpu,
        stored: blocks * procfs::BLOCK_BYTES,
        passed: 0,
    }
}

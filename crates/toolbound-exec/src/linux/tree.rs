//! Signals whole trees of processes, without waiting for any of them to end.
//!
//! An id from `/proc` may have been given to another process by the time it is used. So only this
//! process's own unreaped children are signalled by id. Every other process is opened as a pidfd,
//! and is signalled only if it still has the parent under which it was found, or has been adopted.

use std::collections::HashSet;
use std::time::Instant;

use limits_core::internal::fixed::exec::KILLS_PER_ROUND;
use rustix::process::{self, Pid, Signal};

use super::process::Process;
use super::wait::is_past;
use super::{procfs, sys};

/// A walk down from some of this process's children, which signals each process once.
#[derive(Default)]
pub(super) struct TreeWalk {
    /// Processes that have been found and not yet signalled, each after its parent.
    pending: Vec<(Pid, Pid)>,
    signalled: HashSet<Pid>,
}

impl TreeWalk {
    pub(super) fn signalled(&self) -> &HashSet<Pid> {
        &self.signalled
    }

    /// Notes processes that have had their signal by other means.
    pub(super) fn add_signalled(&mut self, processes: Vec<Pid>) {
        self.signalled.extend(processes);
    }

    /// Sends SIGTERM to each child that has not had it, and to that child's descendants. A process
    /// may start others after its SIGTERM in order to clean up. They get none while it lives.
    pub(super) fn terminate_new_children(&mut self, deadline: Instant) {
        self.add_children_of(process::getpid());
        while !self.pending.is_empty() && !is_past(Some(deadline)) {
            self.signal_next(Process::terminate);
        }
    }

    /// Kills `children` with their process groups, and then some of their descendants. Returns
    /// false if it has found more of those, which the next round goes on with.
    ///
    /// Killing a whole group outruns a process that keeps forking, which a walk could chase for
    /// ever. That is why a round is short: the caller soon has new children, with other groups.
    pub(super) fn kill_round(&mut self, children: &[Pid]) -> bool {
        let own_group = procfs::stat(process::getpid()).map(|own| own.group);
        for &child in children {
            if self.signalled.insert(child) {
                self.add_children_of(child);
            }
            // The child is not reaped, so its group's id has not been reused either. Any group but
            // this process's own lies in a session that the program made.
            if let Ok(group) = process::getpgid(Some(child))
                && own_group.is_some_and(|own| own != group.as_raw_pid())
            {
                sys::signal_group(group, Signal::KILL);
            }
            sys::kill_process(child);
        }
        for _ in 0..KILLS_PER_ROUND {
            self.signal_next(|process| process.signal(Signal::KILL));
        }
        self.pending.is_empty()
    }

    fn add_children_of(&mut self, parent: Pid) {
        for child in procfs::children(parent) {
            self.pending.push((parent, child));
        }
    }

    /// Parents go first, or a shell would see its child die and run its next command.
    fn signal_next(&mut self, send: impl FnOnce(&Process)) {
        let Some((parent, pid)) = self.pending.pop() else {
            return;
        };
        if self.signalled.contains(&pid) {
            return;
        }
        let parents = [parent, process::getpid()].map(Pid::as_raw_pid);
        let Some(process) = Process::open(pid, |stat| {
            parents.contains(&stat.parent) && !stat.is_zombie
        }) else {
            return;
        };
        // The children are listed first, since they pass to another parent when this one dies.
        self.add_children_of(pid);
        send(&process);
        self.signalled.insert(pid);
    }
}

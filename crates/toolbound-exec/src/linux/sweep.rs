//! How a supervisor ends and reaps everything that descends from it.
//!
//! A supervisor is a subreaper: when a process below it dies, that process's children become the
//! supervisor's own. So once the supervisor has no child left, no descendant is left either,
//! however they have forked or changed sessions. The leader is the program that the call started.
//!
//! The sweep begins when the leader has exited or the runner has asked for a stop. Every descendant
//! gets SIGTERM, and whatever is left after `kill_grace` gets SIGKILL. An id from `/proc` may have
//! been given to another process by the time it is used. So the supervisor signals by id only its
//! own unreaped children, and all others through a pidfd whose parent it has checked.

use std::collections::HashSet;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::process::{self, Pid, Signal, WaitOptions};

use super::process::{Process, ending};
use super::procfs;
use super::wait::{is_past, wait_readable};
use crate::Ending;
use crate::launch::KillTimeouts;

/// The processes of one call.
pub(super) struct Descendants<'a> {
    child_events: BorrowedFd<'a>,
    leader: Pid,
    leader_ending: Option<Ending>,
    any_left: bool,
    /// The processes that have been sent a signal.
    signalled: HashSet<Pid>,
}

impl<'a> Descendants<'a> {
    pub(super) fn new(leader: Pid, child_events: BorrowedFd<'a>) -> Self {
        Self {
            child_events,
            leader,
            leader_ending: None,
            any_left: true,
            signalled: HashSet::new(),
        }
    }

    /// How the program ended, or `None` if `interruption` became readable first.
    pub(super) fn wait_for_leader(&mut self, interruption: BorrowedFd<'_>) -> Option<Ending> {
        loop {
            let [_, interrupted] = wait_readable([self.child_events, interruption], None);
            self.reap();
            if interrupted || self.leader_ending.is_some() {
                return self.leader_ending;
            }
        }
    }

    /// Sends SIGTERM, then SIGKILL, and says whether everything has ended in time.
    pub(super) fn sweep(&mut self, kill_timeouts: KillTimeouts) -> bool {
        let start = Instant::now();
        let kill_at = start + kill_timeouts.kill_grace;
        while self.any_left && Instant::now() < kill_at {
            self.terminate_new_children(kill_at);
            wait_readable([self.child_events], Some(kill_at));
            self.reap();
        }
        self.kill_until(Some(start + kill_timeouts.kill_wait));
        !self.any_left
    }

    /// Each round kills the children, which makes children of the next generation.
    pub(super) fn kill_until(&mut self, deadline: Option<Instant>) {
        while self.any_left && !is_past(deadline) {
            for child in procfs::children(process::getpid()) {
                self.signalled.insert(child);
                kill_with_group(child);
            }
            wait_readable([self.child_events], deadline);
            self.reap();
        }
    }

    pub(super) fn leftovers(&self) -> usize {
        self.signalled.len() - usize::from(self.signalled.contains(&self.leader))
    }

    /// Sends SIGTERM to each child that has not had it, and to that child's descendants. A process
    /// may start others after its SIGTERM in order to clean up. They get none while it lives.
    fn terminate_new_children(&mut self, deadline: Instant) {
        let me = process::getpid();
        let children_of = |parent| {
            procfs::children(parent)
                .into_iter()
                .map(move |pid| (parent, pid))
        };
        let mut pending: Vec<_> = children_of(me).collect();
        while let Some((parent, pid)) = pending.pop()
            && Instant::now() < deadline
        {
            if self.signalled.contains(&pid) {
                continue;
            }
            let parents = [parent, me].map(Pid::as_raw_pid);
            let found = Process::open(pid, |stat| {
                parents.contains(&stat.parent) && !stat.is_zombie
            });
            if let Some(process) = found {
                // Parents go first, or a shell would see its child die and run its next command.
                pending.extend(children_of(pid));
                process.terminate();
                self.signalled.insert(pid);
            }
        }
    }

    fn reap(&mut self) {
        let mut event = [0; size_of::<libc::signalfd_siginfo>()];
        let _ = rustix::io::read(self.child_events, &mut event);
        self.any_left = loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader && self.leader_ending.is_none() => {
                    self.leader_ending =
                        Some(ending(status.exit_status(), status.terminating_signal()));
                }
                Ok(Some(_)) => {}
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
    }
}

/// Kills a child of this process that has not been reaped, so neither its id nor its group's can
/// have been reused. The group lies in a session that the program made, and killing all of it at
/// once outruns a process that keeps forking.
pub(super) fn kill_with_group(child: Pid) {
    if let Ok(group) = process::getpgid(Some(child))
        && procfs::stat(process::getpid()).is_some_and(|own| own.group != group.as_raw_pid())
        && !group.is_init()
    {
        let _ = process::kill_process_group(group, Signal::KILL);
    }
    let _ = process::kill_process(child, Signal::KILL);
}

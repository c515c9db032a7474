//! How a supervisor ends and reaps everything that descends from it.
//!
//! A supervisor is a subreaper: when a process below it dies, that process's children become the
//! supervisor's own. So once the supervisor has no child left, no descendant is left either,
//! however they have forked or changed sessions. The leader is the program that the call started.
//!
//! The sweep begins when the leader has exited, passed a bound or been asked to stop. Every descendant
//! gets SIGTERM, and whatever is left after `kill_grace` gets SIGKILL. Each signal goes down the
//! whole tree in one pass. Waiting for a generation to die before killing the next would take a
//! turn of the scheduler for each, and on a busy machine a long chain would outlast `kill_wait`.
//! If the call has a cgroup, the kernel first kills all that is in there.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use limits_core::internal::fixed::sampling::SHORTEST_WAIT;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::cgroup::CallCgroup;
use super::process::ending;
use super::tree::TreeWalk;
use super::wait::{is_past, wait_readable};
use super::watch::Watch;
use super::{procfs, sys};
use crate::Ending;
use crate::launch::KillTimeouts;

/// The processes of one call.
pub(super) struct Descendants<'a> {
    child_events: BorrowedFd<'a>,
    cgroup: Option<&'a CallCgroup>,
    leader: Pid,
    leader_ending: Option<Ending>,
    any_left: bool,
    terminated: TreeWalk,
    killed: TreeWalk,
}

impl<'a> Descendants<'a> {
    pub(super) fn new(
        leader: Pid,
        child_events: BorrowedFd<'a>,
        cgroup: Option<&'a CallCgroup>,
    ) -> Self {
        Self {
            child_events,
            cgroup,
            leader,
            leader_ending: None,
            any_left: true,
            terminated: TreeWalk::default(),
            killed: TreeWalk::default(),
        }
    }

    /// How the program ended or must be ended, or `None` if `interruption` became readable first.
    pub(super) fn wait_for_leader(
        &mut self,
        interruption: BorrowedFd<'_>,
        watch: &mut Watch<'_>,
    ) -> Option<Ending> {
        let mut has_reaped_all = true;
        loop {
            let due = watch.due();
            let mut wake_at = if has_reaped_all { due } else { Instant::now() };
            match watch.kill_time() {
                time if is_past(time) => return Some(Ending::Cancelled),
                time => wake_at = wake_at.min(time.unwrap_or(wake_at)),
            }
            let [_, interrupted] = wait_readable([self.child_events, interruption], Some(wake_at));
            // A fork bomb makes orphans faster than they can be reaped, which must not put off a check.
            has_reaped_all = self.reap_until(Some(due.max(Instant::now() + SHORTEST_WAIT)));
            if let Some(ending) = self.leader_ending {
                return match watch.check_at_exit(self.leader, self.any_left) {
                    Ok(()) => Some(ending),
                    Err(bound) => Some(Ending::OverLimit(bound)),
                };
            }
            if interrupted {
                return None;
            }
            if is_past(Some(due))
                && let Err(bound) = watch.check(self.leader)
            {
                // One signal stops most of a call, before the sweep has had to list anything.
                sys::signal_group(self.leader, Signal::STOP);
                return Some(Ending::OverLimit(bound));
            }
        }
    }

    /// Sends SIGINT to the group of the leader, which must not have been reaped.
    pub(super) fn interrupt(&self) {
        sys::signal_group(self.leader, Signal::INT);
    }

    /// Sends SIGTERM, then SIGKILL, and says whether everything has ended in time.
    pub(super) fn sweep(&mut self, kill_timeouts: KillTimeouts) -> bool {
        let start = Instant::now();
        let kill_at = start + kill_timeouts.kill_grace;
        while self.any_left && Instant::now() < kill_at {
            self.terminated.terminate_new_children(kill_at);
            wait_readable([self.child_events], Some(kill_at));
            self.reap();
        }
        if self.any_left
            && let Some(cgroup) = self.cgroup
        {
            self.killed.add_signalled(cgroup.kill());
        }
        self.kill_until(Some(start + kill_timeouts.kill_wait));
        !self.any_left
    }

    /// Sends SIGKILL until no descendant is left, or until `deadline`.
    pub(super) fn kill_until(&mut self, deadline: Option<Instant>) {
        while self.any_left && !is_past(deadline) {
            let children = procfs::children(process::getpid());
            if self.killed.kill_round(&children) {
                wait_readable([self.child_events], deadline);
            }
            self.reap();
        }
    }

    /// How many processes besides the leader have been sent a signal.
    pub(super) fn leftovers(&self) -> usize {
        let signalled = self.terminated.signalled().union(self.killed.signalled());
        signalled.filter(|&&pid| pid != self.leader).count()
    }

    fn reap(&mut self) {
        self.reap_until(None);
    }

    /// Reaps the children that have ended. Returns false if `deadline` came first.
    fn reap_until(&mut self, deadline: Option<Instant>) -> bool {
        let mut event = [0; size_of::<libc::signalfd_siginfo>()];
        let _ = rustix::io::read(self.child_events, &mut event);
        self.any_left = loop {
            if is_past(deadline) {
                return false;
            }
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
        true
    }
}

//! Holds a call still during a sample that it would otherwise outrun.

use limits_core::internal::fixed::sampling::CROWD_NICENESS;
use rustix::process::{Pid, Signal, getpgid, getpid, setpriority_pgrp};

use crate::linux::{procfs, sys};

/// A stop of the program's process group.
///
/// Dropping it leaves the group stopped, so that a call which has passed a bound cannot grow
/// before it is killed.
pub(super) struct Pause {
    group: Option<Pid>,
    has_begun: bool,
}

impl Pause {
    /// `leader` must stay unreaped, so that its id cannot come to name someone else's group.
    pub(super) fn of_group(leader: Pid) -> Self {
        Self {
            group: Some(leader),
            has_begun: false,
        }
    }

    /// For a `leader` that has been reaped. Only an unreaped child in its group now holds the id.
    pub(super) fn of_leftovers(leader: Pid) -> Self {
        let mut children = procfs::children(getpid()).into_iter();
        let is_held = children.any(|child| getpgid(Some(child)) == Ok(leader));
        Self {
            group: if is_held { Some(leader) } else { None },
            has_begun: false,
        }
    }

    pub(super) fn begin(&mut self) {
        if !self.has_begun {
            self.has_begun = true;
            self.signal(Signal::STOP);
        }
    }

    /// Has a group that had to be paused yield to everything else from now on, so that the
    /// supervisor and other calls still get their turns.
    pub(super) fn lower_priority(&self) {
        if self.has_begun && self.group.is_some() {
            let _ = setpriority_pgrp(self.group, CROWD_NICENESS);
        }
    }

    pub(super) fn end(self) {
        if self.has_begun {
            self.signal(Signal::CONT);
        }
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            sys::signal_group(group, signal);
        }
    }
}

//! Holds on to a process by a pidfd, which unlike its id can never come to name another.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Instant;
use std::{io, thread};

use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

use super::procfs::{self, ProcStat};
use super::sys;
use super::wait::wait_readable;
use crate::Ending;

#[derive(Clone)]
pub(super) struct Process {
    pub(super) pid: Pid,
    pidfd: Arc<OwnedFd>,
}

impl Process {
    pub(super) fn new(pid: Pid, pidfd: OwnedFd) -> Self {
        Self {
            pid,
            pidfd: Arc::new(pidfd),
        }
    }

    /// The process with this id, if it is still the one that `is_expected` describes.
    pub(super) fn open(pid: Pid, is_expected: impl FnOnce(&ProcStat) -> bool) -> Option<Self> {
        let pidfd = process::pidfd_open(pid, PidfdFlags::empty()).ok()?;
        if !is_expected(&procfs::stat(pid)?) {
            return None;
        }
        Some(Self::new(pid, pidfd))
    }

    /// Becomes readable when the process has ended.
    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    pub(super) fn signal(&self, signal: Signal) {
        // The process may have ended already. One that may not be signalled shows up as a survivor.
        sys::send_signal(self.descriptor(), signal);
    }

    /// Sends SIGTERM, and SIGCONT so that a stopped process can act on it.
    pub(super) fn terminate(&self) {
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }

    /// Waits for the process's end, and says whether that came by `deadline`.
    pub(super) fn ends_by(&self, deadline: Instant) -> bool {
        wait_readable([self.descriptor()], Some(deadline)) == [true]
    }

    /// Reaps this child if it has ended.
    pub(super) fn try_reap(&self) -> io::Result<Option<Ending>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        let status = process::waitid(WaitId::PidFd(self.descriptor()), options)?;
        Ok(status.map(|status| ending(status.exit_status(), status.terminating_signal())))
    }

    /// Reaps this child whenever it ends. If that is after `deadline`, a new thread waits for it.
    pub(super) fn reap_eventually(&self, deadline: Instant) {
        if self.ends_by(deadline) {
            let _ = self.try_reap();
            return;
        }
        let child = self.clone();
        let _ = thread::Builder::new().name("reaper".into()).spawn(move || {
            wait_readable([child.descriptor()], None);
            let _ = child.try_reap();
        });
    }
}

pub(super) fn ending(code: Option<i32>, signal: Option<i32>) -> Ending {
    match code {
        Some(code) => Ending::Exited(code),
        None => Ending::Signaled(signal.unwrap_or(0)),
    }
}

//! Starting a program, and holding on to a process by something that cannot be reused.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Instant;
use std::{io, iter, thread};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{self, Pid, PidfdFlags, Resource, Signal, WaitId, WaitIdOptions};

use super::procfs::{self, Family};
use super::sys::{self, Parent, Plan, Step};
use crate::error::show;
use crate::launch::{Descriptors, Launch, as_path};
use crate::{Ending, Error, ErrorKind};

/// One process. Signals sent through this never reach another that has been given its id.
#[derive(Clone)]
pub(super) struct Process {
    pub(super) pid: Pid,
    pub(super) handle: Arc<OwnedFd>,
}

impl Process {
    pub(super) fn spawn(plan: &Plan<'_>) -> Result<Self, (Step, Errno)> {
        sys::spawn(plan).map(|(pid, handle)| Self {
            pid,
            handle: handle.into(),
        })
    }

    /// The process with this id, if it is still the one that `is_expected` describes.
    pub(super) fn open(pid: Pid, is_expected: impl Fn(&Family) -> bool) -> Option<Self> {
        let handle = process::pidfd_open(pid, PidfdFlags::empty()).ok()?.into();
        is_expected(&procfs::family(pid)?).then_some(Self { pid, handle })
    }

    pub(super) fn signal(&self, signal: Signal) {
        // It may have ended already. One that may not be signalled shows up as a survivor.
        let _ = process::pidfd_send_signal(&self.handle, signal);
    }

    /// SIGTERM, which a stopped process can only act on once it is continued.
    pub(super) fn terminate(&self) {
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }

    /// Whether it ends by `deadline`.
    pub(super) fn ends_by(&self, deadline: Instant) -> bool {
        wait_readable([self.handle.as_fd()], Some(deadline)) == [true]
    }

    /// Reaps this child if it has ended.
    pub(super) fn try_reap(&self) -> io::Result<Option<Ending>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG;
        let status = process::waitid(WaitId::PidFd(self.handle.as_fd()), options)?;
        Ok(status.map(|status| ending(status.exit_status(), status.terminating_signal())))
    }

    /// Reaps this child whenever it ends. Only one that outstays `deadline` costs a thread.
    pub(super) fn reap_eventually(&self, deadline: Instant) {
        if self.ends_by(deadline) {
            let _ = self.try_reap();
            return;
        }
        let child = self.clone();
        let _ = thread::Builder::new().name("reaper".into()).spawn(move || {
            wait_readable([child.handle.as_fd()], None);
            let _ = child.try_reap();
        });
    }
}

pub(super) fn ending(code: Option<i32>, signal: Option<i32>) -> Ending {
    code.map_or(Ending::Signaled(signal.unwrap_or(0)), Ending::Exited)
}

/// Waits until one of `descriptors` is readable or closed, and says which are. None is, if
/// `deadline` came first.
pub(super) fn wait_readable<const N: usize>(
    descriptors: [BorrowedFd<'_>; N],
    deadline: Option<Instant>,
) -> [bool; N] {
    let mut polled = descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    let _ = rustix::io::retry_on_intr(|| {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        rustix::event::poll(&mut polled, timeout.as_ref())
    });
    polled.map(|polled| !polled.revents().is_empty())
}

/// Starts the program of `launch` in a session of its own, confined by `ruleset` if there is one.
pub(super) fn start_program(
    launch: &Launch,
    descriptors: Descriptors<'_>,
    parent: Parent,
    ruleset: Option<BorrowedFd<'_>>,
) -> Result<Process, Error> {
    let args = iter::once(&launch.program).chain(&launch.args);
    let variables = launch.environment.split_inclusive(|&byte| byte == 0);
    let data_limit = launch.memory.map(|bytes| {
        let ceiling = process::getrlimit(Resource::Data).maximum;
        (Resource::Data, bytes.min(ceiling.unwrap_or(u64::MAX)))
    });
    let plan = Plan {
        program: &launch.program,
        args: &args.map(|arg| arg.as_c_str()).collect::<Vec<_>>(),
        environment: &variables
            .flat_map(CStr::from_bytes_with_nul)
            .collect::<Vec<_>>(),
        cwd: &launch.cwd,
        descriptors,
        limit: data_limit,
        parent,
        // The thread that starts a program stays with it to the end, so this cannot fire early.
        dies_with_parent: true,
        namespaces: 0,
        ruleset,
    };
    Process::spawn(&plan).map_err(|(step, errno)| explain(launch, step, errno))
}

fn explain(launch: &Launch, step: Step, errno: Errno) -> Error {
    let (program, cause) = (as_path(&launch.program), io::Error::from(errno));
    let (kind, remedy) = match (step, errno) {
        (Step::Prepare, _) | (_, Errno::NOMEM | Errno::AGAIN | Errno::MFILE | Errno::NFILE) => {
            return Error::system(&format!("start {}", show(program)), cause);
        }
        (Step::Confine, _) => return Error::no_sandbox(format!("Landlock failed: {cause}")),
        (Step::EnterFolder, _) => {
            let folder = show(as_path(&launch.cwd));
            let message =
                format!("cannot work in {folder}: {cause}; make it, or name another folder");
            return Error::new(ErrorKind::Folder, message);
        }
        (_, Errno::TOOBIG) => (
            ErrorKind::InvalidCommand,
            "pass less, or send long text as input",
        ),
        (_, Errno::NOENT) if program.exists() => (
            ErrorKind::Program,
            "the file is there, so its interpreter is missing: check its `#!` line and line ends",
        ),
        (_, Errno::NOEXEC) => (
            ErrorKind::Program,
            "give a script a `#!` line, or build it for this machine",
        ),
        (_, Errno::ACCESS) if launch.grants.is_some() => (
            ErrorKind::Program,
            "check that it is an executable file, and that the sandbox may read its interpreter",
        ),
        (_, Errno::ACCESS) => (
            ErrorKind::Program,
            "check that it is an executable file (`chmod +x`)",
        ),
        (_, Errno::TXTBSY) => (
            ErrorKind::Program,
            "it is being written; try again afterwards",
        ),
        _ => (ErrorKind::Program, "install it, or correct its path"),
    };
    Error::new(
        kind,
        format!("cannot run {}: {cause}; {remedy}", show(program)),
    )
}

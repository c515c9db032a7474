//! Runs a function of this program in a process of its own, which can only compute and talk to the
//! runner.
//!
//! Such a process is a *worker*. Its `supervisor` is a copy of this program that prepares the
//! function once, and then forks a worker for each run. A fork is several times quicker than
//! starting the program and preparing again. What the runner says to a worker does not pass through
//! the supervisor, so no worker inherits anything of an earlier run.
//!
//! These supervisors are kept apart from those of the `pool`, which have seen tools' secrets.

mod supervisor;

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use limits_core::Limits;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::{self, Gid, Signal, Uid};
use serde::{Deserialize, Serialize};

use super::orphans::SupervisorTag;
use super::pipes::null_device;
use super::pool::spawn_copy;
use super::process::Process;
use super::wait::wait_readable;
use super::wire::{self, Following};
use super::{sys, why_no_supervisors};
use crate::{Ending, Error};
pub(super) use supervisor::NAME as SUPERVISOR_NAME;

/// The supervisors that wait for a run.
static IDLE: Mutex<Vec<Supervisor>> = Mutex::new(Vec::new());

/// The memory of a worker, in bytes. The kernel refuses it more.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct WorkerRoom {
    /// What it may allocate.
    pub heap: u64,
    /// How deep its stack may grow. The worker is told if the user's limit allows less.
    pub stack: u64,
}

#[derive(Serialize, Deserialize)]
enum Request {
    /// Comes with the worker's socket.
    Start(SupervisorTag, WorkerRoom),
    /// Is answered with how the worker ended, once it has been reaped.
    End,
}

/// What this program's workers do. One crate of the program submits it with `inventory::submit!`, so
/// that [`init`](crate::init) finds it although that crate depends on this one.
#[derive(Debug)]
pub struct WorkerKind {
    /// Is called once in each supervisor, and must start no thread.
    pub prepare: fn() -> Work,
}

inventory::collect!(WorkerKind);

/// Each worker calls its own copy of this, with a socket that keeps packets apart.
pub type Work = Box<dyn FnOnce(OwnedFd, WorkerRoom)>;

pub(super) fn supervisor_main() -> ! {
    match inventory::iter::<WorkerKind>().next() {
        Some(kind) => supervisor::main((kind.prepare)()),
        None => sys::exit_at_once(1),
    }
}

/// Ends the calling worker at once, from wherever it is.
pub fn exit_worker() -> ! {
    sys::exit_at_once(0)
}

/// A running worker. Dropping it kills the worker.
pub struct Worker {
    /// `None` once it has been returned to the idle list.
    supervisor: Option<Supervisor>,
    idle_supervisors: usize,
    supervisor_wait: Duration,
}

impl Worker {
    /// Starts a worker, and returns the runner's end of its socket.
    ///
    /// # Errors
    /// If there can be no supervisor. If the supervisor cannot start the worker, the socket is
    /// closed and [`end`](Self::end) says why.
    pub fn start(room: WorkerRoom, limits: &Limits) -> Result<(Self, OwnedFd), Error> {
        if let Some(reason) = why_no_supervisors() {
            return Err(Error::no_sandbox(reason));
        }
        let failed = |cause: io::Error| Error::system("start a script's process", cause);
        let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
        let (socket, far_end) = net::socketpair(AddressFamily::UNIX, kind, flags, None)
            .map_err(|errno| failed(errno.into()))?;
        let start = |supervisor: &Supervisor| {
            let request = Request::Start(supervisor.tag, room);
            wire::send(supervisor.socket.as_fd(), &request, &[far_end.as_fd()])
        };

        let kept = idle().pop();
        let supervisor = match kept {
            // A supervisor may have been killed while it waited.
            Some(kept) if kept.identity == identity() && start(&kept).is_ok() => kept,
            _ => {
                let new = Supervisor::start(limits).map_err(failed)?;
                start(&new).map_err(failed)?;
                new
            }
        };
        let worker = Self {
            supervisor: Some(supervisor),
            idle_supervisors: limits.idle_supervisors(),
            supervisor_wait: limits.supervisor_wait(),
        };
        Ok((worker, socket))
    }

    /// Kills the worker if it still runs, and waits until it is gone. `None` means that its
    /// supervisor was lost, and the worker with it.
    ///
    /// # Errors
    /// If the worker was never started, or could not be confined.
    pub fn end(mut self) -> Result<Option<Ending>, Error> {
        let Some(supervisor) = self.supervisor.take() else {
            return Ok(None);
        };
        let socket = supervisor.socket.as_fd();
        if wire::send(socket, &Request::End, &[]).is_ok() {
            wait_readable([socket], Some(Instant::now() + self.supervisor_wait));
        }
        let Ok((ending, _)) = wire::receive::<Result<Ending, Error>>(socket, Following::Nothing)
        else {
            supervisor.kill();
            return Ok(None);
        };
        let mut idle = idle();
        if idle.len() < self.idle_supervisors {
            idle.push(supervisor);
        }
        drop(idle);
        ending.map(Some)
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Worker").finish_non_exhaustive()
    }
}

/// The runner's end of one supervisor. Dropping it ends the supervisor and its worker.
struct Supervisor {
    process: Process,
    socket: UnixStream,
    tag: SupervisorTag,
    /// A runner that gives up its rights must not go on using supervisors that kept them.
    identity: (Uid, Gid),
    kill_wait: Duration,
}

impl Supervisor {
    fn start(limits: &Limits) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(limits.supervisor_wait()))?;
        socket.set_write_timeout(Some(limits.supervisor_wait()))?;
        let null = null_device()?;
        Ok(Self {
            process: spawn_copy(supervisor::NAME, [far_end.as_fd(), null, null], 0, None)?,
            socket,
            tag: SupervisorTag::new(),
            identity: identity(),
            kill_wait: limits.kill_wait(),
        })
    }

    /// The kernel kills the worker with its supervisor, and the runner may then have to reap both.
    fn kill(self) {
        let deadline = Instant::now() + self.kill_wait;
        self.process.signal(Signal::KILL);
        self.process.ends_by(deadline);
        self.tag.sweep(deadline);
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        self.process
            .reap_eventually(Instant::now() + self.kill_wait);
    }
}

pub(super) fn release_supervisors() {
    let released = std::mem::take(&mut *idle());
    drop(released);
}

fn idle() -> MutexGuard<'static, Vec<Supervisor>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn identity() -> (Uid, Gid) {
    (process::geteuid(), process::getegid())
}

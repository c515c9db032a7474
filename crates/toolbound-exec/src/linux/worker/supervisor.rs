//! The life of a supervisor of workers, and the first steps of each worker.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::panic::{self, AssertUnwindSafe};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions};

use super::{Request, WorkerRoom};
use crate::linux::confine::seal;
use crate::linux::process::ending;
use crate::linux::procfs::Table;
use crate::linux::sys;
use crate::linux::wait::wait_readable;
use crate::linux::wire::{self, Following};
use crate::{Ending, Error};

/// The `argv[0]` that tells a copy of the program to be a supervisor of workers.
pub(in crate::linux) const NAME: &CStr = c"toolbound-supervisor-for-scripts";

/// The exit code of a worker that could not be confined, and so has run nothing.
const NOT_CONFINED: u8 = 125;

/// Serves the runner at the other end of the standard input, until it has gone.
pub(super) fn main(work: impl FnOnce(OwnedFd, WorkerRoom)) -> ! {
    let _ = serve(io::stdin().as_fd(), work);
    sys::exit_at_once(0)
}

fn serve(runner: BorrowedFd<'_>, work: impl FnOnce(OwnedFd, WorkerRoom)) -> io::Result<()> {
    rustix::thread::set_name(c"supervisor")?;
    // Workers inherit this, so no tool can read a script's memory, and a crash leaves no core file.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let own_size = Table::read("/proc/self/status").bytes("VmSize");
    let own_size = own_size.ok_or(Errno::NOENT)?;
    let supervisor = process::getpid();
    loop {
        let (Request::Start(tag, room), mut received) = next_request(runner)? else {
            return Ok(());
        };
        tag.apply()?;
        let socket = received.pop().ok_or(Errno::MFILE)?;
        let worker = match sys::fork().transpose() {
            Some(worker) => worker,
            None => {
                let Ok(room) = confine(socket.as_fd(), room, own_size, supervisor) else {
                    sys::exit_at_once(NOT_CONFINED)
                };
                // A panic must not unwind into this loop, or the worker would act as a supervisor.
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(socket, room)));
                sys::exit_at_once(u8::from(outcome.is_err()))
            }
        };
        drop(socket);

        // Whatever comes next, the closing of the socket included, means that the worker must end.
        let _ = next_request(runner);
        let ending = match worker {
            Ok(worker) => kill_and_reap(worker),
            Err(errno) => Err(Error::system("start a script's process", errno)),
        };
        wire::send(runner, &ending, &[])?;
    }
}

fn next_request(runner: BorrowedFd<'_>) -> io::Result<(Request, Vec<OwnedFd>)> {
    wait_readable([runner], None);
    wire::receive(runner, Following::More)
}

/// Runs in a new worker, and returns the room that it really has.
fn confine(
    socket: BorrowedFd<'_>,
    mut room: WorkerRoom,
    inherited_size: u64,
    supervisor: Pid,
) -> Result<WorkerRoom, Errno> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(supervisor) {
        return Err(Errno::SRCH);
    }
    rustix::thread::set_name(c"script")?;
    room.stack = set_limit(Resource::Stack, room.stack)?;
    let growth = room.heap.saturating_add(room.stack);
    set_limit(Resource::As, inherited_size.saturating_add(growth))?;
    seal(socket)?;
    Ok(room)
}

/// Sets a limit to `wanted`, or as near as the user may, and returns the value.
fn set_limit(resource: Resource, wanted: u64) -> Result<u64, Errno> {
    let value = wanted.min(process::getrlimit(resource).maximum.unwrap_or(u64::MAX));
    let limit = Rlimit {
        current: Some(value),
        maximum: Some(value),
    };
    process::setrlimit(resource, limit)?;
    Ok(value)
}

fn kill_and_reap(worker: Pid) -> Result<Ending, Error> {
    // The worker has not been reaped, so its id cannot have come to name another process.
    sys::kill_process(worker);
    let reaped = retry_on_intr(|| process::waitpid(Some(worker), WaitOptions::empty()));
    let (_, status) = reaped
        .and_then(|reaped| reaped.ok_or(Errno::CHILD))
        .map_err(|errno| Error::system("wait for a script's process", errno))?;
    if status.exit_status() == Some(NOT_CONFINED.into()) {
        return Err(Error::no_sandbox(
            "JavaScript needs seccomp, which this machine does not offer; write the script in Nodus",
        ));
    }
    Ok(ending(status.exit_status(), status.terminating_signal()))
}

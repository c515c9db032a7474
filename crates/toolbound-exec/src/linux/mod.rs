//! Starting, containing and confining processes on Linux.
//!
//! The runner is the process that uses this crate. It (`supervised`, `pool`) hands each call over a
//! socket (`wire`) to a `supervisor`, which starts the program (`start`, `confine`), holds it to
//! its bounds (`watch`, `cgroup`) and ends what it leaves behind (`sweep`). A runner that has not opted
//! in to supervisors starts the program itself, and ends only its process `group`. A `worker`
//! runs a function of this program in place of another program.

mod advice;
mod cgroup;
mod confine;
mod files;
mod group;
mod inherited;
mod network;
mod orphans;
mod pipes;
mod pool;
mod probe;
mod process;
mod procfs;
mod start;
mod supervised;
mod supervisor;
mod sweep;
mod sys;
mod terminal;
mod tree;
mod wait;
mod watch;
mod wire;
mod worker;
mod writers;

use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};

use limits_core::Limits;
use rustix::process::{DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior};

pub(crate) use self::advice::{HOW_TO_GET_A_CGROUP, how_to_get_namespaces};
pub use self::cgroup::MovePermit;
pub use self::confine::assume_landlock_version;
pub(crate) use self::files::{can_stand_in_for, file_id};
use self::group::Group;
pub use self::network::{NetworkEvent, NetworkLink, NetworkNamespace, with_network_link};
pub(crate) use self::pipes::{
    WriteOrder, read_what_is_there, resize_pipe, set_nonblocking, unread_bytes,
};
pub(crate) use self::probe::probe;
use self::supervised::Supervised;
pub use self::sys::return_free_memory;
pub(crate) use self::terminal::Terminal;
pub(crate) use self::wait::{Interest, Wakeup, is_past, wait};
pub(crate) use self::watch::total_tasks;
pub use self::watch::{kill_programs_at, total_memory};
pub use self::worker::{Work, Worker, WorkerKind, WorkerRoom, exit_worker};
pub use self::writers::{is_on_local_disk, is_open_for_writing};
use crate::launch::{Descriptors, Launch, Running};
use crate::{Bound, Error};

static OPTED_IN: AtomicBool = AtomicBool::new(false);

pub(crate) fn init() {
    // A privileged copy would start any program for whoever ran it under a supervisor's name.
    if sys::has_raised_rights() {
        return;
    }
    let name = std::env::args_os().next().unwrap_or_default();
    if name.as_bytes() == supervisor::NAME.to_bytes() {
        supervisor::main();
    }
    if name.as_bytes() == worker::SUPERVISOR_NAME.to_bytes() {
        worker::supervisor_main();
    }
    if name.as_bytes() == network::MAKER_NAME.to_bytes() {
        network::maker_main();
    }
    OPTED_IN.store(true, Ordering::Relaxed);
}

pub(crate) fn harden() {
    sys::hide_environment();
    // Neither call can fail with these arguments. `orphans` checks adoption before it relies on it.
    let _ = set_child_subreaper(Some(getpid()));
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
}

pub(crate) fn release_supervisors() {
    pool::release_supervisors();
    worker::release_supervisors();
}

pub(crate) fn start(
    launch: &Launch,
    descriptors: Descriptors<BorrowedFd<'_>>,
    limits: &Limits,
) -> Result<Box<dyn Running>, Error> {
    match why_no_supervisors() {
        None => {
            if !procfs::counts_writes() {
                let reason = "this kernel does not count a process's writes; lift the limit";
                Bound::MaxDiskWrite.refuse_if_set(limits, reason)?;
            }
            Ok(Box::new(Supervised::start(launch, descriptors, limits)?))
        }
        Some(reason) if launch.grants.is_some() => Err(Error::no_sandbox(reason)),
        Some(reason) => {
            for bound in Bound::ALL {
                bound.refuse_if_set(limits, reason)?;
            }
            Ok(Box::new(Group::start(launch, descriptors)?))
        }
    }
}

fn why_no_supervisors() -> Option<&'static str> {
    if sys::has_raised_rights() {
        Some("a set-user-ID or set-capability program gets no supervisors; run it as a plain one")
    } else if !OPTED_IN.load(Ordering::Relaxed) {
        Some("this program has no supervisors; call `toolbound_exec::init()` first in `main`")
    } else if !procfs::is_usable() {
        Some("supervisors need `/proc`; mount one for this PID namespace")
    } else {
        None
    }
}

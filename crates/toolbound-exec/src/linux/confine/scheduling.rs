//! Keeps a sandboxed program from changing the priority or the processors of others.
//!
//! The kernel lets any process do that to the rest of its user's, and a supervisor or the runner
//! would pass the change on to every later call. The filter allows these calls when they name the
//! caller by the id zero. It refers the others to the broker, since `pthread_setaffinity_np` and
//! `renice $!` name a program's own threads and children by their ids.

use std::ffi::c_long;

use libc::seccomp_notif;
use limits_core::internal::fixed::exec::DEEPEST_PROCESS;
use rustix::io::Errno;
use rustix::process::{self, Pid};

use crate::linux::procfs;

/// A system call that changes how another process is scheduled.
pub(super) struct Call {
    pub(super) number: c_long,
    /// Which argument is the id of the thread, process or process group.
    pub(super) id_argument: usize,
    /// The value of the first argument that makes the id a user's, if the call has one.
    pub(super) whole_user: Option<u32>,
}

const PRIO_USER: u32 = 2;
const IOPRIO_WHO_USER: u32 = 3;

pub(super) const CALLS: [Call; 6] = [
    Call::by_id(libc::SYS_sched_setaffinity),
    Call::by_id(libc::SYS_sched_setattr),
    Call::by_id(libc::SYS_sched_setparam),
    Call::by_id(libc::SYS_sched_setscheduler),
    Call::by_kind_and_id(libc::SYS_setpriority, PRIO_USER),
    Call::by_kind_and_id(libc::SYS_ioprio_set, IOPRIO_WHO_USER),
];

impl Call {
    const fn by_id(number: c_long) -> Self {
        Self {
            number,
            id_argument: 0,
            whole_user: None,
        }
    }

    const fn by_kind_and_id(number: c_long, whole_user: u32) -> Self {
        Self {
            number,
            id_argument: 1,
            whole_user: Some(whole_user),
        }
    }

    /// Checks that `request` names something inside the sandbox. A process group has the id of its
    /// leader, and never holds processes from both sides, since the sandbox has its own sessions.
    pub(super) fn check(&self, request: &seccomp_notif) -> Result<(), Errno> {
        let id = request.data.args[self.id_argument] as i32;
        let target = Pid::from_raw(id.max(0)).ok_or(Errno::INVAL)?;
        // In a PID namespace that the program has made, every id is that of one of its own.
        if procfs::is_in_another_pid_namespace(request.pid) || descends_from_supervisor(target)? {
            Ok(())
        } else {
            Err(Errno::PERM)
        }
    }
}

fn descends_from_supervisor(target: Pid) -> Result<bool, Errno> {
    let supervisor = process::getpid();
    let mut current = target;
    for _ in 0..DEEPEST_PROCESS {
        current = match procfs::stat(current).map(|stat| Pid::from_raw(stat.parent)) {
            Some(Some(parent)) if parent == supervisor => return Ok(true),
            Some(Some(parent)) => parent,
            Some(None) => return Ok(false),
            None if current == target => return Err(Errno::SRCH),
            // An ancestor has just ended, so the target now has another line of parents.
            None => target,
        };
    }
    Ok(false)
}

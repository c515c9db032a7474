//! Keeps a sandboxed program from changing the priority or the processors of others.
//!
//! The kernel lets any process do that to the rest of its user's, and a supervisor or the runner
//! would pass the change on to every later call. The filter allows these calls when they name the
//! caller by the id zero. It refers the others to the broker, since `pthread_setaffinity_np` and
//! `renice $!` name a program's own threads and children by their ids.

use std::ffi::c_long;

use rustix::io::Errno;

use super::caller::Caller;
use super::inside;

/// A system call that changes how another process is scheduled.
pub(in crate::linux::confine) struct Call {
    pub(in crate::linux::confine) number: c_long,
    /// Which argument is the id of the thread, process or process group.
    pub(in crate::linux::confine) id_argument: usize,
    /// The value of the first argument that makes the id a user's, if the call has one.
    pub(in crate::linux::confine) whole_user: Option<u32>,
}

const PRIO_USER: u32 = 2;
const IOPRIO_WHO_USER: u32 = 3;

pub(in crate::linux::confine) const CALLS: [Call; 6] = [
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

    /// Checks that the caller names something inside the sandbox. A process group has the id of its
    /// leader, and never holds processes from both sides, since the sandbox has its own sessions.
    pub(super) fn check(&self, caller: &Caller<'_>) -> Result<(), Errno> {
        inside::check_process(caller, caller.arguments()[self.id_argument] as i32)
    }
}

//! Tells a sandbox's own processes from all others. Its own are the supervisor's descendants.

use limits_core::internal::fixed::exec::DEEPEST_PROCESS;
use rustix::io::Errno;
use rustix::process::{self, Pid};

use super::caller::Caller;
use crate::linux::procfs;

/// Checks that `id` means a process or a thread inside the sandbox, when the caller uses it.
pub(super) fn check_process(caller: &Caller<'_>, id: i32) -> Result<(), Errno> {
    let target = Pid::from_raw(id.max(0)).ok_or(Errno::INVAL)?;
    // In a PID namespace that the program has made, every id is that of one of its own.
    if procfs::is_in_another_pid_namespace(caller.thread()) || descends_from_supervisor(target)? {
        Ok(())
    } else {
        Err(Errno::PERM)
    }
}

/// The same for a process group. Any one member tells, since the sandbox has its own sessions.
pub(super) fn check_group(caller: &Caller<'_>, group: i32) -> Result<(), Errno> {
    let leader = check_process(caller, group);
    if leader != Err(Errno::SRCH) {
        return leader;
    }
    for member in procfs::find(|stat| stat.group == group) {
        let verdict = check_process(caller, member.as_raw_pid());
        if verdict != Err(Errno::SRCH) {
            return verdict;
        }
    }
    Err(Errno::SRCH)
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

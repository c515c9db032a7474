//! Keeps a sandboxed program's signals among its own processes.
//!
//! Landlock does that from Linux 6.12 on, and a PID namespace does it on any kernel. The filter
//! refers signals to the broker only where there is neither.

use std::ffi::c_long;

use rustix::io::Errno;

use super::caller::Caller;
use super::inside;

/// The calls that signal the process or the thread whose id is their first argument.
pub(in crate::linux::confine) const CALLS: [c_long; 5] = [
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
];

/// Checks the target of one of the [`CALLS`], or of `fcntl` with `F_SETOWN`.
pub(super) fn check(caller: &Caller<'_>) -> Result<(), Errno> {
    let id = match caller.call_number() {
        libc::SYS_fcntl => caller.arguments()[2] as i32,
        _ => caller.arguments()[0] as i32,
    };
    match id {
        // This is the caller's own group, or nobody.
        0 => Ok(()),
        1.. => inside::check_process(caller, id),
        // This is every process of the user's.
        -1 => Err(Errno::PERM),
        ..-1 => inside::check_group(caller, id.saturating_neg()),
    }
}

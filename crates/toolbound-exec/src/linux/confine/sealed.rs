//! The confinement of a worker: a list of the few system calls that it may make.
//!
//! It needs neither Landlock nor namespaces, since no call on the list takes a path or an address.

use std::ffi::c_long;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::Errno;

use super::bpf::{WHOLE, allow, argument, fail, on, only_calls_up_to, when, when_any_bit};
use super::filter::{ARCHITECTURE, NEWEST_REVIEWED_CALL};
use crate::linux::sys;

/// Calls that concern only the process's own memory, the time, randomness and its own end.
const HARMLESS: &[c_long] = &[
    libc::SYS_brk,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_clock_gettime,
    libc::SYS_gettimeofday,
    libc::SYS_getrandom,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigreturn,
    libc::SYS_exit_group,
];

/// Leaves this process no way to reach anything outside itself but `socket`.
pub(in crate::linux) fn seal(socket: BorrowedFd<'_>) -> Result<(), Errno> {
    let architecture = ARCHITECTURE.ok_or(Errno::NOSYS)?;
    let own_socket = when(argument(0), WHOLE, &[socket.as_raw_fd() as u32], allow());
    let no_code = when_any_bit(argument(2), libc::PROT_EXEC as u32, fail(libc::EPERM));
    let no_file = when_any_bit(argument(3), libc::MAP_ANONYMOUS as u32, allow());
    let gives_back = when(argument(2), WHOLE, &[libc::MADV_DONTNEED as u32], allow());
    let filter = [
        only_calls_up_to(architecture, NEWEST_REVIEWED_CALL),
        on(HARMLESS, allow()),
        on(&[libc::SYS_sendto, libc::SYS_recvfrom], own_socket),
        on(&[libc::SYS_mmap], [no_code, no_file].concat()),
        on(&[libc::SYS_madvise], gives_back),
        fail(libc::EPERM),
    ];
    rustix::thread::set_no_new_privs(true)?;
    sys::install_filter(&filter.concat(), false)?;
    Ok(())
}

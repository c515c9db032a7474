//! The seccomp filter: it closes the ways out of a sandbox that Landlock leaves open.
//!
//! It is a list of rules, each of which tests a system call's number and arguments and then gives a
//! verdict or goes on to the next. A call that no rule decides is allowed. Each version of Landlock
//! checks more, so some rules are there only on an older kernel.

use std::ffi::{c_int, c_long};

use super::bpf::{
    Code, WHOLE, allow, argument, fail, on, only_calls_up_to, verdict, when, when_any_bit,
    when_argument_is,
};
use super::broker::{attributes, scheduling, signals, sockets};
use super::{Confinement, Internet};
use crate::linux::sys;

/// The kernel's name for this processor's calling convention, where the filter knows it.
pub(super) const ARCHITECTURE: Option<u32> = cfg_select! {
    all(target_arch = "x86_64", target_pointer_width = "64") => Some(0xC000_003E),
    all(target_arch = "aarch64", target_endian = "little") => Some(0xC000_00B7),
    _ => None,
};

/// The number of `mseal`. Later calls include new ways to change a file's attributes, so the filter
/// answers them as an older kernel would. That also covers the x32 calls, whose numbers are far higher.
pub(super) const NEWEST_REVIEWED_CALL: u32 = 462;

/// Calls that act without passing the filter, reach what other programs share, or look into the kernel.
const ABSENT: &[c_long] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_syslog,
    // A detached mount would give files other paths, and the broker goes by paths.
    libc::SYS_fsopen,
    libc::SYS_fspick,
    libc::SYS_open_tree,
    // Its mode is in memory, where the filter cannot look for the set-user-ID bit.
    libc::SYS_openat2,
    // Its flags would need the same checks as those of `openat`, and only privileged programs use it.
    libc::SYS_open_by_handle_at,
];

/// Programs take "not supported" for a file system without extended attributes, and carry on.
const EXTENDED_ATTRIBUTES: &[c_long] = &[
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

/// The bits of a socket's type that are not flags.
const SOCKET_TYPE: u32 = 0xF;

/// What the filter depends on, besides the confinement.
#[derive(Clone, Copy)]
pub(super) struct Surroundings {
    pub(super) has_namespaces: bool,
    pub(super) has_broker: bool,
}

pub(super) fn build(confinement: Confinement, surroundings: Surroundings) -> Code {
    let refer = if surroundings.has_broker {
        verdict(libc::SECCOMP_RET_USER_NOTIF)
    } else {
        fail(libc::EPERM)
    };
    let own_process_only = [when(argument(0), WHOLE, &[0], allow()), fail(libc::EPERM)].concat();
    let attribute_calls: Vec<c_long> = attributes::CALLS.iter().map(|call| call.number).collect();
    let mut code = only_calls_up_to(ARCHITECTURE.unwrap_or(0), NEWEST_REVIEWED_CALL);
    if !confinement.landlock.has_truncation() {
        code.extend(truncation(&refer));
    }
    if !confinement.landlock.has_scopes() {
        if surroundings.has_namespaces {
            code.extend(signals_to_supervisor());
        } else if surroundings.has_broker {
            code.extend(signals_to_others(&refer));
        }
    }
    if surroundings.has_broker && confinement.needs_socket_broker() {
        let unix = when(argument(0), WHOLE, &[libc::AF_UNIX as u32], refer.clone());
        code.extend(on(&[libc::SYS_socket], unix));
        code.extend(on(&sockets::CALLS, refer.clone()));
    }
    if surroundings.has_broker {
        code.extend(on(&[libc::SYS_fallocate], refer.clone()));
    }
    match confinement.internet {
        Internet::HandedOver => code.extend(on(&[libc::SYS_connect], refer.clone())),
        Internet::OwnNamespace if surroundings.has_broker => {
            code.extend(on(&[libc::SYS_bind, libc::SYS_connect], refer.clone()));
        }
        _ => {}
    }
    if confinement.has_masks && surroundings.has_namespaces {
        code.extend(mount_namespaces());
    }
    [
        code,
        newer_clone(),
        file_creation(),
        on(&[libc::SYS_ioctl], device_requests()),
        on(ABSENT, fail(libc::ENOSYS)),
        on(EXTENDED_ATTRIBUTES, fail(libc::EOPNOTSUPP)),
        on(&attribute_calls, refer.clone()),
        on(&[libc::SYS_prlimit64], own_process_only),
        scheduling_changes(&refer),
        network(confinement, surroundings),
        allow(),
    ]
    .concat()
}

/// Refuses a new mount namespace, which the masks that are added during a call would not reach.
fn mount_namespaces() -> Code {
    let asks_for_one = when_any_bit(argument(0), libc::CLONE_NEWNS as u32, fail(libc::EPERM));
    on(&[libc::SYS_clone, libc::SYS_unshare], asks_for_one)
}

/// Leaves `clone3` to the supervisor. Its flags are in memory, and can ask for a mount namespace or
/// for another cgroup, which Landlock does not check. Programs fall back on `clone`.
fn newer_clone() -> Code {
    let from_supervisor = when_argument_is(5, sys::signal_password(), allow());
    on(
        &[libc::SYS_clone3],
        [from_supervisor, fail(libc::ENOSYS)].concat(),
    )
}

/// Keeps a file that may only be read from being emptied.
///
/// `ftruncate` and `creat` need no rule: they need a file that is open for writing, and every
/// Landlock checks that. `openat2` is absent.
fn truncation(refer: &Code) -> Code {
    // Both bits of the access mode together mean neither reading nor writing.
    let without_writing =
        [libc::O_RDONLY, libc::O_ACCMODE].map(|mode| (mode | libc::O_TRUNC) as u32);
    let mask = (libc::O_ACCMODE | libc::O_TRUNC) as u32;
    let check_open = |flags| when(argument(flags), mask, &without_writing, fail(libc::EACCES));
    [
        on(&[libc::SYS_truncate], refer.clone()),
        on(&[libc::SYS_openat], check_open(2)),
        #[cfg(target_arch = "x86_64")]
        on(&[libc::SYS_open], check_open(1)),
    ]
    .concat()
}

/// In a PID namespace the supervisor, which has the id 1, is the only other process to be seen.
fn signals_to_supervisor() -> Code {
    on(
        &signals::CALLS,
        when(argument(0), WHOLE, &[1], fail(libc::EPERM)),
    )
}

/// Refers each signal that names its target by an id, and refuses the other ways to name one.
fn signals_to_others(refer: &Code) -> Code {
    const F_SETOWN_EX: u32 = 15;
    const FIOSETOWN: u32 = 0x8901;
    const SIOCSPGRP: u32 = 0x8902;
    // The supervisor is under this filter too. If its signals waited for the broker, a program
    // could put off its own end by keeping the broker busy.
    let from_supervisor = when_argument_is(5, sys::signal_password(), allow());
    let request = |values: &[u32], then| when(argument(1), WHOLE, values, then);
    [
        on(
            &[libc::SYS_kill, libc::SYS_pidfd_send_signal],
            from_supervisor,
        ),
        on(&signals::CALLS, refer.clone()),
        // A descriptor could be swapped after a check. Programs fall back on `kill`.
        on(&[libc::SYS_pidfd_send_signal], fail(libc::ENOSYS)),
        // These choose who gets a signal when a file is ready.
        on(
            &[libc::SYS_fcntl],
            [
                request(&[libc::F_SETOWN as u32], refer.clone()),
                request(&[F_SETOWN_EX], fail(libc::EPERM)),
            ]
            .concat(),
        ),
        on(
            &[libc::SYS_ioctl],
            request(&[FIOSETOWN, SIOCSPGRP], fail(libc::EPERM)),
        ),
    ]
    .concat()
}

/// Refuses to make a file that has the set-user-ID or the set-group-ID bit from the start.
fn file_creation() -> Code {
    // The other half of `O_TMPFILE` is `O_DIRECTORY`, which alone makes nothing.
    const CREATING: u32 = (libc::O_CREAT | (libc::O_TMPFILE & !libc::O_DIRECTORY)) as u32;
    let check_mode = |mode| {
        when_any_bit(
            argument(mode),
            libc::S_ISUID | libc::S_ISGID,
            fail(libc::EPERM),
        )
    };
    // Unless the flags ask for a new file, the mode that follows them means nothing.
    let check_open = |flags| {
        let check = when_any_bit(argument(flags), CREATING, check_mode(flags + 1));
        [check, allow()].concat()
    };
    [
        on(&[libc::SYS_openat], check_open(2)),
        on(&[libc::SYS_mknodat], check_mode(2)),
        #[cfg(target_arch = "x86_64")]
        on(&[libc::SYS_open], check_open(1)),
        #[cfg(target_arch = "x86_64")]
        on(&[libc::SYS_creat, libc::SYS_mknod], check_mode(1)),
    ]
    .concat()
}

/// Allows a change to the caller, refuses one to all of a user's processes, and refers the rest.
fn scheduling_changes(refer: &Code) -> Code {
    let mut code = Code::new();
    for call in &scheduling::CALLS {
        let mut rule = Code::new();
        if let Some(whole_user) = call.whole_user {
            rule.extend(when(argument(0), WHOLE, &[whole_user], fail(libc::EPERM)));
        }
        rule.extend(when(argument(call.id_argument), WHOLE, &[0], allow()));
        rule.extend(refer);
        code.extend(on(&[call.number], rule));
    }
    code
}

/// File systems take requests that change a file through a descriptor that was opened for reading.
fn device_requests() -> Code {
    const FAMILY: u32 = 0xFF00;
    const TERMINALS_AND_PIPES: u32 = 0x5400;
    const SOCKETS: u32 = 0x8900;
    let harmless =
        [libc::FICLONE, libc::FICLONERANGE, libc::FS_IOC_GETFLAGS].map(|request| request as u32);
    [
        // This would load one of the kernel's line disciplines, which have had many faults.
        when(
            argument(1),
            WHOLE,
            &[libc::TIOCSETD as u32],
            fail(libc::EPERM),
        ),
        when(
            argument(1),
            FAMILY,
            &[TERMINALS_AND_PIPES, SOCKETS],
            allow(),
        ),
        when(argument(1), WHOLE, &harmless, allow()),
        fail(libc::ENOTTY),
    ]
    .concat()
}

fn network(
    Confinement {
        landlock, internet, ..
    }: Confinement,
    surroundings: Surroundings,
) -> Code {
    let is = |index, mask, values: &[c_int], then| {
        let values: Vec<u32> = values.iter().map(|&value| value as u32).collect();
        when(argument(index), mask, &values, then)
    };
    let unix = |then| is(0, WHOLE, &[libc::AF_UNIX], then);
    let inet = |then| is(0, WHOLE, &[libc::AF_INET, libc::AF_INET6], then);

    let own_unix = if landlock.has_unix_sockets() {
        unix(allow())
    } else {
        Code::new()
    };
    // A pair of datagram sockets could still send to any other socket by its path.
    let connected_pair = unix(is(
        1,
        SOCKET_TYPE,
        &[libc::SOCK_STREAM, libc::SOCK_SEQPACKET],
        allow(),
    ));
    // Landlock's ports hold for plain TCP only.
    let tcp = is(
        1,
        SOCKET_TYPE,
        &[libc::SOCK_STREAM],
        is(2, WHOLE, &[0, libc::IPPROTO_TCP], allow()),
    );
    // This reaches only the kernel, and shows no more than `/proc/net` does. Node asks for the
    // interfaces even when it will use none.
    let list_interfaces = |then| {
        let routes = is(2, WHOLE, &[libc::NETLINK_ROUTE], then);
        is(0, WHOLE, &[libc::AF_NETLINK], routes)
    };
    let checked_interfaces = if surroundings.has_broker {
        list_interfaces(verdict(libc::SECCOMP_RET_USER_NOTIF))
    } else {
        list_interfaces(allow())
    };
    let internet_sockets = match internet {
        Internet::None => checked_interfaces,
        Internet::HandedOver => [inet(tcp), checked_interfaces].concat(),
        Internet::OwnNamespace => [inet(allow()), checked_interfaces].concat(),
        Internet::OutgoingTcp => [inet(tcp), list_interfaces(allow())].concat(),
        Internet::Any => [inet(allow()), list_interfaces(allow())].concat(),
    };
    let mut code = [
        on(
            &[libc::SYS_socket],
            [own_unix.clone(), internet_sockets, fail(libc::EACCES)].concat(),
        ),
        on(
            &[libc::SYS_socketpair],
            [own_unix, connected_pair, fail(libc::EACCES)].concat(),
        ),
    ]
    .concat();
    if internet.is_outgoing_tcp() {
        // These take a port, or connect to one, without the call that Landlock checks.
        let fast_open = |flags| {
            is(
                flags,
                libc::MSG_FASTOPEN as u32,
                &[libc::MSG_FASTOPEN],
                fail(libc::EOPNOTSUPP),
            )
        };
        code.extend(on(&[libc::SYS_listen], fail(libc::EACCES)));
        code.extend(on(&[libc::SYS_sendto, libc::SYS_sendmmsg], fast_open(3)));
        code.extend(on(&[libc::SYS_sendmsg], fast_open(2)));
    }
    code
}

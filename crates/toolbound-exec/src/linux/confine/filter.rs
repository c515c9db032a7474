//! The seccomp filter: it closes the ways out of a sandbox that Landlock leaves open.
//!
//! The filter is a classic BPF program that the kernel runs on each system call. It is a list of
//! rules, each of which tests the call's number and arguments and then gives a verdict or goes on
//! to the next. A call that no rule decides is allowed.
//!
//! The program is put together by hand because no library fits. `seccompiler` cannot refer a call
//! to a listener, which the broker needs, and gives one verdict for all of a filter's rules, where
//! this one needs several error numbers. `libseccomp` can do both, but is a C library that every
//! user would have to install.

use std::ffi::{c_int, c_long};
use std::mem::offset_of;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W,
    seccomp_data, sock_filter,
};

use super::{Confinement, Internet, broker, scheduling};

/// The kernel's name for this processor's calling convention, where the filter knows it.
pub(super) const ARCHITECTURE: Option<u32> = cfg_select! {
    all(target_arch = "x86_64", target_pointer_width = "64") => Some(0xC000_003E),
    all(target_arch = "aarch64", target_endian = "little") => Some(0xC000_00B7),
    _ => None,
};

/// The number of `mseal`. Later calls include new ways to change a file's attributes, so the filter
/// answers them as an older kernel would. That also covers the x32 calls, whose numbers are far higher.
const NEWEST_REVIEWED_CALL: u32 = 462;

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
const WHOLE: u32 = u32::MAX;

type Code = Vec<sock_filter>;

pub(super) fn fail_with(errno: c_int) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// The filter. `refer` is its verdict on the calls that only the broker can judge.
pub(super) fn build(confinement: Confinement, refer: u32) -> Code {
    let own_process_only = [when(argument(0), WHOLE, &[0], allow()), fail(libc::EPERM)].concat();
    let attribute_calls: Vec<c_long> = broker::CALLS.iter().map(|call| call.number).collect();
    [
        vec![
            load(offset_of!(seccomp_data, arch)),
            jump(BPF_JEQ, ARCHITECTURE.unwrap_or(0), 1, 0),
        ],
        verdict(libc::SECCOMP_RET_KILL_PROCESS),
        vec![
            load(offset_of!(seccomp_data, nr)),
            jump(BPF_JGT, NEWEST_REVIEWED_CALL, 0, 1),
        ],
        fail(libc::ENOSYS),
        file_creation(),
        on(&[libc::SYS_ioctl], device_requests()),
        on(ABSENT, fail(libc::ENOSYS)),
        on(EXTENDED_ATTRIBUTES, fail(libc::EOPNOTSUPP)),
        on(&attribute_calls, verdict(refer)),
        on(&[libc::SYS_prlimit64], own_process_only),
        scheduling_changes(refer),
        network(confinement),
        allow(),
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
fn scheduling_changes(refer: u32) -> Code {
    let mut code = Code::new();
    for call in &scheduling::CALLS {
        let mut rule = Code::new();
        if let Some(whole_user) = call.whole_user {
            rule.extend(when(argument(0), WHOLE, &[whole_user], fail(libc::EPERM)));
        }
        rule.extend(when(argument(call.id_argument), WHOLE, &[0], allow()));
        rule.extend(verdict(refer));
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

fn network(Confinement { landlock, internet }: Confinement) -> Code {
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
    let list_interfaces = is(
        0,
        WHOLE,
        &[libc::AF_NETLINK],
        is(2, WHOLE, &[libc::NETLINK_ROUTE], allow()),
    );
    let internet_sockets = match internet {
        Internet::None => Code::new(),
        Internet::OutgoingTcp => [inet(tcp), list_interfaces].concat(),
        Internet::Any => [inet(allow()), list_interfaces].concat(),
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
    if internet == Internet::OutgoingTcp {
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

fn on(calls: &[c_long], then: Code) -> Code {
    let numbers: Vec<u32> = calls.iter().map(|&call| call as u32).collect();
    when(offset_of!(seccomp_data, nr), WHOLE, &numbers, then)
}

/// Where the low half of an argument is. The kernel reads no more of any that is tested here.
fn argument(index: usize) -> usize {
    offset_of!(seccomp_data, args) + index * size_of::<u64>()
}

/// Runs `then` if the masked word at `offset` is one of `values`. Without a verdict, it goes on.
fn when(offset: usize, mask: u32, values: &[u32], then: Code) -> Code {
    let mut code = vec![load(offset), statement(BPF_ALU | BPF_AND | BPF_K, mask)];
    for (index, &value) in values.iter().enumerate() {
        let later = values.len() - 1 - index;
        code.push(jump(
            BPF_JEQ,
            value,
            later,
            if later == 0 { then.len() } else { 0 },
        ));
    }
    code.extend(then);
    code
}

/// Runs `then` if the word at `offset` has any of `bits`.
fn when_any_bit(offset: usize, bits: u32, then: Code) -> Code {
    let mut code = vec![load(offset), jump(BPF_JSET, bits, 0, then.len())];
    code.extend(then);
    code
}

fn allow() -> Code {
    verdict(libc::SECCOMP_RET_ALLOW)
}

fn fail(errno: c_int) -> Code {
    verdict(fail_with(errno))
}

fn verdict(action: u32) -> Code {
    vec![statement(BPF_RET | BPF_K, action)]
}

fn load(offset: usize) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset as u32)
}

/// Skips one or the other number of instructions.
fn jump(test: u32, value: u32, if_true: usize, if_false: usize) -> sock_filter {
    let distance = |skipped| u8::try_from(skipped).expect("every branch of the filter is short");
    sock_filter {
        jt: distance(if_true),
        jf: distance(if_false),
        ..statement(BPF_JMP | test | BPF_K, value)
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

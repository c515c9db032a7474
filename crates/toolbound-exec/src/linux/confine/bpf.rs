//! The parts of a seccomp filter, which is a classic BPF program that runs on each system call.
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

pub(super) type Code = Vec<sock_filter>;

/// The mask that leaves a word as it is.
pub(super) const WHOLE: u32 = u32::MAX;

/// Kills a caller with another calling convention, and has no system call later than `newest`.
pub(super) fn only_calls_up_to(architecture: u32, newest: u32) -> Code {
    [
        vec![
            load(offset_of!(seccomp_data, arch)),
            jump(BPF_JEQ, architecture, 1, 0),
        ],
        verdict(libc::SECCOMP_RET_KILL_PROCESS),
        vec![
            load(offset_of!(seccomp_data, nr)),
            jump(BPF_JGT, newest, 0, 1),
        ],
        fail(libc::ENOSYS),
    ]
    .concat()
}

pub(super) fn on(calls: &[c_long], then: Code) -> Code {
    let numbers: Vec<u32> = calls.iter().map(|&call| call as u32).collect();
    when(offset_of!(seccomp_data, nr), WHOLE, &numbers, then)
}

/// Where the low half of an argument is. The kernel reads no more of an `int`.
pub(super) fn argument(index: usize) -> usize {
    offset_of!(seccomp_data, args) + index * size_of::<u64>()
}

/// Runs `then` if the masked word at `offset` is one of `values`. Without a verdict, it goes on.
pub(super) fn when(offset: usize, mask: u32, values: &[u32], then: Code) -> Code {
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
pub(super) fn when_any_bit(offset: usize, bits: u32, then: Code) -> Code {
    let mut code = vec![load(offset), jump(BPF_JSET, bits, 0, then.len())];
    code.extend(then);
    code
}

/// Runs `then` if both halves of an argument are those of `value`.
pub(super) fn when_argument_is(index: usize, value: u64, then: Code) -> Code {
    let high_half = argument(index) + size_of::<u32>();
    let then = when(high_half, WHOLE, &[(value >> 32) as u32], then);
    when(argument(index), WHOLE, &[value as u32], then)
}

pub(super) fn allow() -> Code {
    verdict(libc::SECCOMP_RET_ALLOW)
}

pub(super) fn fail(errno: c_int) -> Code {
    verdict(libc::SECCOMP_RET_ERRNO | errno as u32)
}

pub(super) fn verdict(action: u32) -> Code {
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

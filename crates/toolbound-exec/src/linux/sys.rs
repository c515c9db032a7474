//! The system calls that have no safe wrapper. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::convert::Infallible;
use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::LazyLock;
use std::time::Duration;
use std::{io, ptr};

use limits_core::internal::fixed::exec::CHILD_STACK_SIZE;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::{self, CapabilitySet, CapabilitySets, LinkNameSpaceType};

/// The kernel's signal set, one bit a signal. The C library's calls would hide two of them.
type SignalSet = u64;

/// How to start a process.
pub(super) struct Plan<'a> {
    pub(super) program: &'a CStr,
    /// The file to execute in place of `program`.
    pub(super) program_file: Option<BorrowedFd<'a>>,
    pub(super) args: &'a [&'a CStr],
    pub(super) environment: &'a [&'a CStr],
    pub(super) cwd: &'a CStr,
    pub(super) stdio: [BorrowedFd<'a>; 3],
    /// Whether the standard input is a terminal, which is to control the process's session.
    pub(super) has_terminal: bool,
    pub(super) limits: &'a [(Resource, u64)],
    pub(super) parent: Parent,
    /// Whether the process gets SIGKILL when the calling thread ends.
    pub(super) dies_with_parent: bool,
    /// `CLONE_NEW*` flags.
    pub(super) namespaces: c_int,
    /// The network to start in. The new namespaces are made from there.
    pub(super) network: Option<OtherNetwork<'a>>,
    /// A Landlock ruleset to obey.
    pub(super) ruleset: Option<BorrowedFd<'a>>,
    /// The folder of a cgroup to run in.
    pub(super) cgroup: Option<BorrowedFd<'a>>,
}

/// A network namespace, and the user namespace that owns it unless that is this process's own.
#[derive(Clone, Copy)]
pub(super) struct OtherNetwork<'a> {
    pub(super) user: Option<BorrowedFd<'a>>,
    pub(super) network: BorrowedFd<'a>,
}

/// What a child would inherit from the calling process.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parent {
    /// Any signal handling, and any descriptors.
    Unknown,
    /// Nothing: the caller has called [`become_clean_parent`], and was itself started by [`spawn`].
    Clean,
}

/// Where starting a process failed.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Prepare,
    EnterFolder,
    Confine,
    Execute,
}

/// What the child borrows from its suspended parent.
struct Shared<'a> {
    plan: &'a Plan<'a>,
    args: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    /// The plan's cgroup, if the child could not be started in it.
    cgroup_to_join: Cell<Option<BorrowedFd<'a>>>,
    failure: Cell<Option<(Step, Errno)>>,
}

/// Starts a process without copying this one.
pub(super) fn spawn(plan: &Plan<'_>) -> Result<Pid, (Step, Errno)> {
    let (pid, _) = clone_and_execute(plan, 0)?;
    Ok(pid)
}

/// Like [`spawn`], and also returns a pidfd for the process.
pub(super) fn spawn_with_pidfd(plan: &Plan<'_>) -> Result<(Pid, OwnedFd), (Step, Errno)> {
    match clone_and_execute(plan, libc::CLONE_PIDFD)? {
        (pid, Some(pidfd)) => Ok((pid, pidfd)),
        // A kernel before Linux 5.2 ignores CLONE_PIDFD.
        (pid, None) => {
            kill_and_reap(pid);
            Err((Step::Prepare, Errno::NOSYS))
        }
    }
}

/// `pidfd_flag` is `CLONE_PIDFD` or zero.
fn clone_and_execute(
    plan: &Plan<'_>,
    pidfd_flag: c_int,
) -> Result<(Pid, Option<OwnedFd>), (Step, Errno)> {
    extern "C" fn child(shared: *mut c_void) -> c_int {
        // SAFETY: this is the `Shared` below, whose thread is suspended until this child has
        // executed a program or exited.
        let shared = unsafe { &*shared.cast::<Shared<'_>>() };
        let joined = shared.cgroup_to_join.get().map_or(Ok(()), join_cgroup);
        let Err(failure) = match joined {
            Ok(()) => shared.plan.carry_out(&shared.args, &shared.environment),
            Err(errno) => Err((Step::Prepare, errno)),
        };
        shared.failure.set(Some(failure));
        127
    }

    let shared = Shared {
        plan,
        args: pointer_list(plan.args),
        environment: pointer_list(plan.environment),
        cgroup_to_join: Cell::new(None),
        failure: Cell::new(None),
    };
    let mut stack = Box::<[u128]>::new_uninit_slice(CHILD_STACK_SIZE / size_of::<u128>());
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | pidfd_flag | plan.namespaces;
    let mut pidfd: c_int = -1;

    let old_mask = match plan.parent {
        Parent::Unknown => Some(set_signal_mask(SignalSet::MAX)),
        Parent::Clean => None,
    };
    // SAFETY: the child shares this memory, so it must not allocate, lock, unwind or run a signal
    // handler. `carry_out` only makes system calls, and signals stay blocked until it has reset
    // their handlers. It runs on its own aligned stack, and CLONE_VFORK keeps all that it borrows alive.
    let mut clone = |flags: c_int| unsafe {
        let argument = (&raw const shared).cast_mut().cast();
        let in_cgroup = plan
            .cgroup
            .map(|cgroup| clone_into(cgroup, child, &mut stack, flags, argument, &mut pidfd));
        match in_cgroup {
            // Docker's filter refuses that call.
            None | Some(Err(Errno::NOSYS | Errno::PERM)) => {
                shared.cgroup_to_join.set(plan.cgroup);
                let stack_top = stack.as_mut_ptr_range().end.cast();
                let flags = flags | libc::SIGCHLD;
                checked(libc::clone(child, stack_top, flags, argument, &raw mut pidfd).into())
            }
            Some(cloned) => cloned,
        }
    };
    let cloned = match plan.network {
        Some(network) => in_other_network(network, || clone(flags | libc::CLONE_PARENT)),
        None => clone(flags),
    };
    if let Some(old_mask) = old_mask {
        set_signal_mask(old_mask);
    }

    let pid = cloned.map_err(|errno| (Step::Prepare, errno))?;
    let pid = Pid::from_raw(pid as i32).ok_or((Step::Prepare, Errno::SRCH))?;
    // SAFETY: the number is still -1, or is the descriptor that the kernel has just made.
    let pidfd = unsafe { own(pidfd.into()) }.ok();
    if let Some(failure) = shared.failure.get() {
        kill_and_reap(pid);
        return Err(failure);
    }
    Ok((pid, pidfd))
}

/// Like the C library's `clone`, and the child starts in `cgroup`. Only `clone3` can do that, and it
/// has no wrapper there.
///
/// # Safety
/// As for `clone`: `child` must be fit to run with these `flags`, on `stack` and with `argument`.
#[cfg(all(target_arch = "x86_64", target_pointer_width = "64"))]
unsafe fn clone_into(
    cgroup: BorrowedFd<'_>,
    child: extern "C" fn(*mut c_void) -> c_int,
    stack: &mut [MaybeUninit<u128>],
    flags: c_int,
    argument: *mut c_void,
    pidfd: &mut c_int,
) -> Result<c_long, Errno> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    // A sibling inherits this process's exit signal, and the kernel refuses to be given one.
    let is_sibling = flags & libc::CLONE_PARENT != 0;
    let exit_signal = if is_sibling { 0 } else { libc::SIGCHLD };
    let request = libc::clone_args {
        flags: flags as u64 | CLONE_INTO_CGROUP,
        pidfd: ptr::from_mut(pidfd) as u64,
        child_tid: 0,
        parent_tid: 0,
        exit_signal: exit_signal as u64,
        stack: stack.as_mut_ptr() as u64,
        stack_size: size_of_val(stack) as u64,
        tls: 0,
        set_tid: 0,
        set_tid_size: 0,
        cgroup: cgroup.as_raw_fd() as u64,
    };
    let result: c_long;
    // SAFETY: the request has the size given, and points to live memory. The parent leaves the block
    // as after any system call. The child gets 0, finds the same registers and the aligned top of
    // `stack`, and exits without leaving the block, so it never touches the parent's frames.
    unsafe {
        std::arch::asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, r13",
            "call r12",
            "mov edi, eax",
            "mov eax, {exit}",
            "syscall",
            "2:",
            exit = const libc::SYS_exit,
            inlateout("rax") libc::SYS_clone3 => result,
            in("rdi") &raw const request,
            in("rsi") size_of_val(&request),
            in("r9") signal_password(),
            in("r12") child,
            in("r13") argument,
            out("rcx") _,
            out("r11") _,
        );
    }
    if result < 0 {
        return Err(Errno::from_raw_os_error(-result as i32));
    }
    Ok(result)
}

/// On other processors the child joins its cgroup afterwards.
#[cfg(not(all(target_arch = "x86_64", target_pointer_width = "64")))]
unsafe fn clone_into(
    _: BorrowedFd<'_>,
    _: extern "C" fn(*mut c_void) -> c_int,
    _: &mut [MaybeUninit<u128>],
    _: c_int,
    _: *mut c_void,
    _: &mut c_int,
) -> Result<c_long, Errno> {
    Err(Errno::NOSYS)
}

/// Moves this process to `cgroup`. That can take milliseconds, unlike starting there.
fn join_cgroup(cgroup: BorrowedFd<'_>) -> Result<(), Errno> {
    let to_write = OFlags::WRONLY | OFlags::CLOEXEC;
    let members = rustix::fs::openat(cgroup, c"cgroup.procs", to_write, Mode::empty())?;
    rustix::io::write(members, b"0")?;
    Ok(())
}

/// Runs `work` in `network`, in a child that shares this process's memory and descriptors.
///
/// The child could be killed at any point, so `work` should only make system calls.
pub(super) fn in_other_network<T>(
    network: OtherNetwork<'_>,
    mut work: impl FnMut() -> Result<T, Errno>,
) -> Result<T, Errno> {
    extern "C" fn child(job: *mut c_void) -> c_int {
        // SAFETY: this is the `job` below, whose thread is suspended until this child has exited.
        let job = unsafe { &mut *job.cast::<&mut dyn FnMut()>() };
        job();
        0
    }

    let mut enter_and_work = || {
        if let Some(user) = network.user {
            thread::move_into_link_name_space(user, Some(LinkNameSpaceType::User))?;
        }
        thread::move_into_link_name_space(network.network, Some(LinkNameSpaceType::Network))?;
        work()
    };
    let mut result = Err(Errno::INTR);
    let mut job: &mut dyn FnMut() = &mut || result = enter_and_work();
    let mut stack = Box::<[u128]>::new_uninit_slice(CHILD_STACK_SIZE / size_of::<u128>());
    let stack_top: *mut MaybeUninit<u128> = stack.as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;

    let old_mask = set_signal_mask(SignalSet::MAX);
    // SAFETY: CLONE_VFORK suspends this thread, so the child has the sole use of all that it borrows,
    // thread-local data included. It runs on its own aligned stack, with every signal blocked, and
    // a panic cannot unwind out of an `extern "C"` function.
    let cloned = checked(c_long::from(unsafe {
        libc::clone(child, stack_top.cast(), flags, (&raw mut job).cast())
    }));
    set_signal_mask(old_mask);

    let pid = Pid::from_raw(cloned? as i32).ok_or(Errno::SRCH)?;
    let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty()));
    result
}

/// The list that `execve` takes: a pointer to each string, and then a null pointer.
/// Copies this process, and returns the copy's id in the original. Only a supervisor may call it.
pub(super) fn fork() -> Result<Option<Pid>, Errno> {
    // SAFETY: the copy must not meet a lock that another thread held. A supervisor has one thread,
    // since it takes over the program at the first line of `main`.
    let child = checked(unsafe { libc::fork() }.into())?;
    Ok(Pid::from_raw(child as i32))
}

/// Ends this process without running the exit handlers of the program that it is a copy of.
pub(super) fn exit_at_once(code: u8) -> ! {
    // SAFETY: the call has no requirements.
    unsafe { libc::_exit(code.into()) }
}

fn pointer_list(strings: &[&CStr]) -> Vec<*const c_char> {
    let pointers = strings.iter().map(|string| string.as_ptr());
    pointers.chain([ptr::null()]).collect()
}

fn kill_and_reap(child: Pid) {
    let _ = process::kill_process(child, Signal::KILL);
    let _ = rustix::io::retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()));
}

impl Plan<'_> {
    /// Runs in the child: session, descriptors, limits, folder, sandbox, signals, then the program.
    fn carry_out(
        &self,
        args: &[*const c_char],
        environment: &[*const c_char],
    ) -> Result<Infallible, (Step, Errno)> {
        self.prepare().map_err(|errno| (Step::Prepare, errno))?;
        process::chdir(self.cwd).map_err(|errno| (Step::EnterFolder, errno))?;
        if let Some(ruleset) = self.ruleset {
            obey_ruleset(ruleset).map_err(|errno| (Step::Confine, errno))?;
        }
        set_signal_mask(0);
        let (file, path, flags) = match self.program_file {
            Some(file) => (file.as_raw_fd(), c"", libc::AT_EMPTY_PATH),
            None => (libc::AT_FDCWD, self.program, 0),
        };
        let (path, args, environment) = (path.as_ptr(), args.as_ptr(), environment.as_ptr());
        // SAFETY: the path is a C string, and both lists are C strings followed by a null pointer.
        unsafe { libc::syscall(libc::SYS_execveat, file, path, args, environment, flags) };
        Err((Step::Execute, last_errno()))
    }

    fn prepare(&self) -> Result<(), Errno> {
        process::setsid()?;
        if self.dies_with_parent {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
        }
        // The standard library keeps 0 to 2 open, so no source is overwritten before it is copied.
        for (target, source) in (0..).zip(self.stdio) {
            // SAFETY: the child has its own table of descriptors, so no owner loses one.
            checked(unsafe { libc::dup3(source.as_raw_fd(), target, 0) }.into())?;
        }
        if self.has_terminal {
            process::ioctl_tiocsctty(self.stdio[0])?;
        }
        if self.parent == Parent::Unknown {
            close_others_on_exec();
            reset_signal_handling();
        }
        for &(resource, value) in self.limits {
            process::setrlimit(
                resource,
                Rlimit {
                    current: Some(value),
                    maximum: Some(value),
                },
            )?;
        }
        if self.namespaces & libc::CLONE_NEWUSER != 0 {
            // Executing the supervisor would drop this capability, which it needs in order to mount.
            let kept = CapabilitySet::SYS_ADMIN;
            let all = thread::capabilities(None)?;
            thread::set_capabilities(
                None,
                CapabilitySets {
                    inheritable: kept,
                    ..all
                },
            )?;
            thread::configure_capability_in_ambient_set(kept, true)?;
        }
        Ok(())
    }
}

fn close_others_on_exec() {
    // SAFETY: the call takes no pointer and closes nothing yet.
    let result = unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    };
    if result == 0 {
        return;
    }
    // Before Linux 5.11, or where a filter refuses that call.
    let limit = process::getrlimit(Resource::Nofile).current;
    let limit = limit.and_then(|limit| limit.try_into().ok());
    for descriptor in 3..limit.unwrap_or(c_int::MAX) {
        // SAFETY: as above. A number that is not open gives an error.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

fn reset_signal_handling() {
    // All zero is the kernel's `sigaction` for the default handling.
    let default = [0_u64; 4];
    let no_old = ptr::null_mut::<c_void>();
    for signal in 1..=SignalSet::BITS {
        // SAFETY: `default` is as large as the structure that the kernel reads.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                &raw const default,
                no_old,
                size_of::<SignalSet>(),
            )
        };
    }
}

/// Blocks exactly these signals on this thread, and returns those that were blocked before.
fn set_signal_mask(new: SignalSet) -> SignalSet {
    let mut old: SignalSet = 0;
    let size = size_of::<SignalSet>();
    // SAFETY: both pointers are to sets of the size given.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            libc::SIG_SETMASK,
            &raw const new,
            &raw mut old,
            size,
        )
    };
    old
}

/// Blocks every signal and resets its handling, so that children need only unblock them.
///
/// Returns a descriptor that is readable once a child has changed state.
pub(super) fn become_clean_parent() -> Result<OwnedFd, Errno> {
    set_signal_mask(SignalSet::MAX);
    reset_signal_handling();
    let watched: SignalSet = 1 << (libc::SIGCHLD - 1);
    let size = size_of::<SignalSet>();
    let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
    // SAFETY: the pointer is to a set of the size given, and the call returns a new descriptor.
    unsafe {
        own(libc::syscall(
            libc::SYS_signalfd4,
            -1,
            &raw const watched,
            size,
            flags,
        ))
    }
}

/// A thread's policy and priority, its processors, and its priority for input and output.
#[derive(PartialEq)]
pub(super) struct Scheduling {
    attributes: [u64; 8],
    /// One bit for each of the 8,192 processors that a kernel can be built for.
    processors: [u64; 128],
    io_priority: c_long,
}

/// How this thread is scheduled. A part that the kernel will not tell is the same every time.
pub(super) fn scheduling() -> Scheduling {
    const IOPRIO_WHO_PROCESS: c_int = 1;
    let mut attributes = [0_u64; 8];
    let mut processors = [0_u64; 128];
    // SAFETY: each pointer is to a buffer of the size given, which the kernel fills with integers.
    let io_priority = unsafe {
        libc::syscall(
            libc::SYS_sched_getattr,
            0,
            &raw mut attributes,
            size_of_val(&attributes),
            0,
        );
        libc::syscall(
            libc::SYS_sched_getaffinity,
            0,
            size_of_val(&processors),
            &raw mut processors,
        );
        libc::syscall(libc::SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0)
    };
    Scheduling {
        attributes,
        processors,
        io_priority,
    }
}

/// Whether this program was given rights that its caller lacks, as by a set-user-ID bit.
pub(super) fn has_raised_rights() -> bool {
    // SAFETY: the call has no precondition.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Moves the variables to the heap and wipes the block that `/proc` shows, even to root.
///
/// It does nothing if another thread exists, since that one might be reading them.
pub(super) fn hide_environment() {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    // The folder has a link for itself, one for its parent and one for each thread.
    let Ok(threads @ rustix::fs::Stat { st_nlink: 3, .. }) = rustix::fs::stat("/proc/self/task")
    else {
        return;
    };
    // SAFETY: no other thread exists, and the standard library keeps no pointer into the list. The
    // list is null or ends in null, and holds C strings. Those that lie above this frame are in the
    // writable block that the kernel put at the top of the stack. Each copy lives for ever.
    unsafe {
        let mut slot = environ;
        while let Some(entry) = slot.as_mut()
            && !entry.is_null()
        {
            if entry.addr() > (&raw const threads).addr() {
                let copy = CStr::from_ptr(*entry).to_owned();
                entry.write_bytes(0, copy.count_bytes());
                *entry = copy.into_raw();
            }
            slot = slot.add(1);
        }
    }
}

/// Sets `MOUNT_ATTR_*` flags on a mount and on every mount below it.
pub(super) fn add_mount_attributes(mount: BorrowedFd<'_>, attributes: u64) -> Result<(), Errno> {
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: the path is a C string, and the other pointer is to a structure of the size given.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
            &raw const change,
            size_of_val(&change),
        )
    })?;
    Ok(())
}

/// The version of Landlock that this kernel offers.
pub(super) fn landlock_version() -> Result<u32, Errno> {
    const ASK_VERSION: u32 = 1;
    let no_ruleset = ptr::null::<c_void>();
    // SAFETY: with this flag the kernel expects a null pointer and reads nothing.
    checked(unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            no_ruleset,
            0_usize,
            ASK_VERSION,
        )
    })
    .map(|version| version as u32)
}

/// Puts this thread and its future children under a Landlock ruleset.
pub(super) fn obey_ruleset(ruleset: BorrowedFd<'_>) -> Result<(), Errno> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })?;
    Ok(())
}

/// Puts this thread and its future children under a seccomp filter.
///
/// `with_listener` asks for a descriptor on which the calls that the filter refers can be answered.
pub(super) fn install_filter(
    filter: &[libc::sock_filter],
    with_listener: bool,
) -> Result<Option<OwnedFd>, Errno> {
    let program = libc::sock_fprog {
        len: filter.len().try_into().map_err(|_| Errno::TOOBIG)?,
        filter: filter.as_ptr().cast_mut(),
    };
    let listen =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let flags = if with_listener { listen } else { 0 };
    // SAFETY: `program` describes `filter`, which the kernel only reads, and copies.
    let result = checked(unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        )
    })?;
    if !with_listener {
        return Ok(None);
    }
    // SAFETY: with the flag for a listener, the call has returned a new descriptor.
    unsafe { own(result) }.map(Some)
}

/// A number that only this process knows. Its signals and `clone3` carry it in an argument that the
/// kernel does not use, so that a filter can tell them from a sandboxed program's.
pub(super) fn signal_password() -> u64 {
    static PASSWORD: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(()));
    *PASSWORD
}

/// Signals a process or, if `id` is negative, to a process group. It may have gone.
fn kill(id: c_int, signal: Signal) {
    // SAFETY: the call takes no pointer.
    unsafe {
        libc::syscall(
            libc::SYS_kill,
            id,
            signal.as_raw(),
            0,
            0,
            0,
            signal_password(),
        )
    };
}

pub(super) fn kill_process(process: Pid) {
    kill(process.as_raw_pid(), Signal::KILL);
}

pub(super) fn signal_group(group: Pid, signal: Signal) {
    // The id -1 would mean every process.
    if !group.is_init() {
        kill(-group.as_raw_pid(), signal);
    }
}

/// Signals the process of a pidfd. It may have gone.
pub(super) fn send_signal(pidfd: BorrowedFd<'_>, signal: Signal) {
    let no_details = ptr::null::<c_void>();
    // SAFETY: the only pointer may be null.
    unsafe {
        libc::syscall(
            libc::SYS_pidfd_send_signal,
            pidfd.as_raw_fd(),
            signal.as_raw(),
            no_details,
            0,
            0,
            signal_password(),
        )
    };
}

/// Waits for a system call that the filter has referred to `listener`.
pub(super) fn receive_call(listener: BorrowedFd<'_>) -> Result<libc::seccomp_notif, Errno> {
    // SAFETY: the structure is all integers, and is the one that this request fills in.
    unsafe {
        let mut call: libc::seccomp_notif = std::mem::zeroed();
        checked(
            libc::ioctl(
                listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_RECV,
                &raw mut call,
            )
            .into(),
        )?;
        Ok(call)
    }
}

/// Whether the referred call is still waiting. If so, its process id has not been reused.
pub(super) fn is_call_waiting(listener: BorrowedFd<'_>, id: u64) -> bool {
    // SAFETY: this request reads one `u64`.
    unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
            &raw const id,
        ) == 0
    }
}

/// Copies `file` into the process of a referred call, under `number` or else the first free one.
pub(super) fn give_descriptor(
    listener: BorrowedFd<'_>,
    id: u64,
    file: BorrowedFd<'_>,
    number: Option<i32>,
    closes_on_exec: bool,
) -> Result<i32, Errno> {
    let request = libc::seccomp_notif_addfd {
        id,
        flags: if number.is_some() {
            libc::SECCOMP_ADDFD_FLAG_SETFD as u32
        } else {
            0
        },
        srcfd: file.as_raw_fd() as u32,
        newfd: number.unwrap_or(0) as u32,
        newfd_flags: if closes_on_exec {
            libc::O_CLOEXEC as u32
        } else {
            0
        },
    };
    // SAFETY: the structure is the one that this request reads.
    let given = unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_ADDFD,
            &raw const request,
        )
    };
    checked(given.into())?;
    Ok(given)
}

/// The process that made the other end of a Unix socket listen, or 0 if it is in no PID namespace
/// that this one can see. `rustix` has no way to give that 0.
pub(super) fn peer_process(socket: BorrowedFd<'_>) -> Result<u32, Errno> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the pointers are to the structure that this option fills in, and to its size.
    let result = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &raw mut size,
        )
    };
    checked(result.into())?;
    Ok(peer.pid as u32)
}

/// Answers a referred call. Its process may have been killed meanwhile, which is no error.
pub(super) fn answer_call(listener: BorrowedFd<'_>, mut answer: libc::seccomp_notif_resp) {
    // SAFETY: the structure is the one that this request takes.
    unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SEND,
            &raw mut answer,
        )
    };
}

/// Gives the kernel the free pages in the middle of the heap, which glibc would otherwise keep.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free, under the allocator's own locks.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Takes the descriptor that a system call has just returned, or its error.
///
/// # Safety
/// `result` must be negative, or an open descriptor that nothing else owns.
unsafe fn own(result: c_long) -> Result<OwnedFd, Errno> {
    let descriptor = checked(result)? as c_int;
    // SAFETY: the caller promises that nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

/// Takes a read lease on `file` and gives it back. That fails with `EAGAIN` if some process has
/// the file open for writing.
pub(super) fn try_read_lease(file: BorrowedFd<'_>) -> Result<(), Errno> {
    const F_SETSIG: c_int = 10;
    let control = |command: c_int, argument: c_int| {
        // SAFETY: these `fcntl` commands take an integer and touch no memory, and `file` is open.
        checked(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) }.into())
    };
    // A writer who opens the file meanwhile has the lease's holder signalled. The usual signal,
    // SIGIO, would end this process, whereas SIGURG is ignored.
    control(F_SETSIG, libc::SIGURG)?;
    control(libc::F_SETLEASE, libc::F_RDLCK)?;
    control(libc::F_SETLEASE, libc::F_UNLCK)?;
    Ok(())
}

/// The processor time of all reaped descendants, and the blocks that they wrote.
pub(super) fn usage_of_children() -> (Duration, u64) {
    // SAFETY: the structure is all integers, and is the one that this call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    let time = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    let cpu = time(usage.ru_utime) + time(usage.ru_stime);
    (cpu, usage.ru_oublock as u64)
}

/// The processor time that the calling thread has taken.
pub(super) fn thread_cpu_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or_default()
}

/// The processor time that all threads of `process` have taken, or `None` if it has gone.
pub(super) fn process_cpu_time(process: Pid) -> Option<Duration> {
    // This is how the kernel names a process's exact clock. `clock_getcpuclockid` costs one more call.
    const EXACT_CLOCK: libc::clockid_t = 2;
    read_clock(!process.as_raw_pid() << 3 | EXACT_CLOCK)
}

fn read_clock(clock: libc::clockid_t) -> Option<Duration> {
    // SAFETY: the structure is all integers, and is the one that this call fills in.
    let (result, time) = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        (libc::clock_gettime(clock, &raw mut time), time)
    };
    (result == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

fn checked(result: c_long) -> Result<c_long, Errno> {
    if result < 0 {
        Err(last_errno())
    } else {
        Ok(result)
    }
}

fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}

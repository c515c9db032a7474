//! Starts the program of a call, and explains why if that fails.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::BorrowedFd;

use limits_core::internal::fixed::sampling::PROCESS_BACKSTOP_MARGIN;
use rustix::io::Errno;
use rustix::process::{self, Pid, Resource};

use super::pipes::null_device;
use super::process::Process;
use super::procfs;
use super::sys::{self, Parent, Plan, Step};
use crate::error::show;
use crate::launch::{Descriptors, Launch, as_path};
use crate::{Error, ErrorKind};

/// Starts the program as a child of the runner. The kernel kills it if the calling thread ends.
pub(super) fn start_in_runner(
    launch: &Launch,
    descriptors: Descriptors<BorrowedFd<'_>>,
) -> Result<Process, Error> {
    let (pid, pidfd) = start(
        launch,
        descriptors,
        Parent::Unknown,
        None,
        None,
        None,
        sys::spawn_with_pidfd,
    )?;
    Ok(Process::new(pid, pidfd))
}

/// Starts the program as a child of a supervisor, with the `ruleset` and in the `cgroup` if it has them.
pub(super) fn start_in_supervisor(
    launch: &Launch,
    descriptors: Descriptors<BorrowedFd<'_>>,
    ruleset: Option<BorrowedFd<'_>>,
    cgroup: Option<BorrowedFd<'_>>,
    has_user_namespace: bool,
) -> Result<Pid, Error> {
    // Outside a user namespace, the kernel would count all of the user's processes against this.
    let task_limit = match launch.bounds.max_processes {
        Some(most) if has_user_namespace => Some(2 * most + PROCESS_BACKSTOP_MARGIN),
        _ => None,
    };
    start(
        launch,
        descriptors,
        Parent::Clean,
        ruleset,
        cgroup,
        task_limit,
        sys::spawn,
    )
}

fn start<T>(
    launch: &Launch,
    descriptors: Descriptors<BorrowedFd<'_>>,
    parent: Parent,
    ruleset: Option<BorrowedFd<'_>>,
    cgroup: Option<BorrowedFd<'_>>,
    task_limit: Option<u64>,
    spawn: fn(&Plan<'_>) -> Result<T, (Step, Errno)>,
) -> Result<T, Error> {
    let stdin = match descriptors.stdin {
        Some(stdin) => stdin,
        None => null_device().map_err(|cause| Error::system("open the null device", cause))?,
    };
    let stdout = descriptors.stdout;
    let mut args = vec![launch.program.as_c_str()];
    args.extend(launch.args.iter().map(|arg| arg.as_c_str()));
    let environment: Vec<&CStr> = launch
        .environment
        .split_inclusive(|&byte| byte == 0)
        .flat_map(CStr::from_bytes_with_nul)
        .collect();
    let mut limits = Vec::new();
    for (resource, value) in [
        (Resource::Data, launch.memory),
        (Resource::Nproc, task_limit),
    ] {
        if let Some(value) = value {
            let ceiling = process::getrlimit(resource).maximum;
            limits.push((resource, value.min(ceiling.unwrap_or(u64::MAX))));
        }
    }
    let pinned_path = descriptors.program.and_then(path_under_proc);
    let (program, program_file) = match &pinned_path {
        Some(path) => (path, None),
        None => (&launch.program, descriptors.program),
    };
    let plan = Plan {
        program,
        program_file,
        args: &args,
        environment: &environment,
        cwd: &launch.cwd,
        stdio: [stdin, stdout, descriptors.stderr.unwrap_or(stdout)],
        has_terminal: launch.has_terminal,
        limits: &limits,
        parent,
        // The thread that starts a program monitors it to its end, so this cannot fire early.
        dies_with_parent: true,
        namespaces: 0,
        network: None,
        ruleset,
        cgroup,
    };
    spawn(&plan).map_err(|(step, errno)| explain(launch, step, errno))
}

/// A path that executes exactly this open file, if one should be used in place of the descriptor.
///
/// A program that is executed by descriptor is told that its path is `/dev/fd/N`. Multi-call
/// programs such as uutils then take `N` for their name, but go by `argv[0]` under `/proc`.
fn path_under_proc(file: BorrowedFd<'_>) -> Option<CString> {
    // Given the descriptor, the kernel refuses a script. Given this path, it would start the
    // interpreter on a descriptor that is closed by then.
    let mut start = [0; 2];
    let is_script = rustix::io::pread(file, &mut start, 0).is_ok() && start == *b"#!";
    if is_script || !procfs::is_usable() {
        return None;
    }
    CString::new(procfs::path_of(file)).ok()
}

fn explain(launch: &Launch, step: Step, errno: Errno) -> Error {
    let program = as_path(&launch.program);
    let cause = io::Error::from(errno);
    let (kind, remedy) = match (step, errno) {
        (Step::Prepare, _) | (_, Errno::NOMEM | Errno::AGAIN | Errno::MFILE | Errno::NFILE) => {
            return Error::system(&format!("start {}", show(program)), cause);
        }
        (Step::Confine, _) => return Error::no_sandbox(format!("Landlock failed: {cause}")),
        (Step::EnterFolder, _) => {
            let folder = show(as_path(&launch.cwd));
            let message =
                format!("cannot work in {folder}: {cause}; make it, or name another folder");
            return Error::new(ErrorKind::Folder, message);
        }
        (_, Errno::TOOBIG) => (
            ErrorKind::InvalidCommand,
            "pass less, or send long text as input",
        ),
        (_, Errno::NOENT) if program.exists() => (
            ErrorKind::Program,
            "the file is there, so its interpreter is missing: check its `#!` line and line ends",
        ),
        (_, Errno::NOEXEC) => (
            ErrorKind::Program,
            "give a script a `#!` line, or build it for this machine",
        ),
        (_, Errno::ACCESS) if launch.grants.is_some() => (
            ErrorKind::Program,
            "check that it is an executable file, and that the sandbox may read its interpreter",
        ),
        (_, Errno::ACCESS) => (
            ErrorKind::Program,
            "check that it is an executable file (`chmod +x`)",
        ),
        (_, Errno::TXTBSY) => (
            ErrorKind::Program,
            "it is being written; try again afterwards",
        ),
        _ => (ErrorKind::Program, "install it, or correct its path"),
    };
    Error::new(
        kind,
        format!("cannot run {}: {cause}; {remedy}", show(program)),
    )
}

//! Makes a socket's file for a sandboxed program, with no more rights than the program has.
//!
//! Programs ask a socket for its name and pass that on, so it must be bound to the very path that
//! the program gave. Such a path cannot be checked beforehand, as its links could change. Instead,
//! a thread takes on the program's own Landlock ruleset, and the kernel does the checking.

use std::ffi::OsStr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::thread;

use rustix::fs::{self, Mode};
use rustix::io::Errno;
use rustix::net::{self, SocketAddrUnix};
use rustix::process;

use crate::linux::confine::broker::caller::Caller;
use crate::linux::sys;

pub(super) fn to_path(
    caller: &Caller<'_>,
    socket: &OwnedFd,
    path: &[u8],
    ruleset: BorrowedFd<'_>,
) -> Result<(), Errno> {
    let (folder, path) = starting_point(caller, Path::new(OsStr::from_bytes(path)))?;
    let address = SocketAddrUnix::new(path)?;
    // The file gets the socket's mode, less the supervisor's own umask.
    fs::fchmod(
        socket,
        (Mode::RWXU | Mode::RWXG | Mode::RWXO) - caller.umask()?,
    )?;
    caller.confirm()?;

    // The working folder is the whole supervisor's, and Docker lets no thread have its own. The
    // other threads use only absolute paths.
    process::fchdir(folder)?;
    let bound = thread::scope(|scope| {
        let confined = thread::Builder::new().spawn_scoped(scope, || {
            sys::obey_ruleset(ruleset)?;
            net::bind(socket, &address)
        });
        let confined = confined.map_err(|_| Errno::NOBUFS)?;
        confined.join().unwrap_or(Err(Errno::IO))
    });
    process::chdir("/")?;
    bound
}

/// The folder that the path counts from, and the path from there.
fn starting_point<'a>(caller: &Caller<'_>, path: &'a Path) -> Result<(OwnedFd, &'a Path), Errno> {
    // A socket's path is short, so programs reach a deep folder through its descriptor.
    if (path.starts_with("/proc") || path.starts_with("/dev/fd"))
        && let (Some(parent), Some(name)) = (path.parent(), path.file_name())
    {
        let parent = caller.open(libc::AT_FDCWD, parent.as_os_str().as_bytes(), false)?;
        return Ok((parent, Path::new(name)));
    }
    // An absolute path must work even from a folder that cannot be entered.
    let start: &[u8] = if path.is_absolute() { b"/" } else { b"." };
    Ok((caller.open(libc::AT_FDCWD, start, false)?, path))
}

//! What the runner needs to know and set about its pipes.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;

use rustix::fs::OFlags;

/// A pipe is widened to this once it has carried as much. Pipe memory is rationed for each user,
/// so only a flood gets it.
pub(crate) const FLOOD_PIPE_SIZE: usize = 1 << 20;

pub(crate) fn widen_pipe(pipe: BorrowedFd<'_>) {
    // A refusal costs only speed.
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, FLOOD_PIPE_SIZE);
}

pub(crate) fn set_nonblocking(pipe: BorrowedFd<'_>) -> io::Result<()> {
    Ok(rustix::fs::fcntl_setfl(pipe, OFlags::NONBLOCK)?)
}

pub(crate) fn unread_bytes(pipe: BorrowedFd<'_>) -> usize {
    rustix::io::ioctl_fionread(pipe).map_or(0, |count| count as usize)
}

pub(crate) fn null_device() -> io::Result<BorrowedFd<'static>> {
    static NULL: OnceLock<File> = OnceLock::new();
    if let Some(null) = NULL.get() {
        return Ok(null.as_fd());
    }
    let opened = File::options().read(true).write(true).open("/dev/null")?;
    Ok(NULL.get_or_init(|| opened).as_fd())
}

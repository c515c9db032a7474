//! What the runner needs to know and set about its pipes.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

use rustix::event::{Timespec, epoll};
use rustix::fs::OFlags;

pub(crate) fn resize_pipe(pipe: BorrowedFd<'_>, bytes: usize) -> io::Result<()> {
    rustix::pipe::fcntl_setpipe_size(pipe, bytes)?;
    Ok(())
}

pub(crate) fn set_nonblocking(pipe: BorrowedFd<'_>) -> io::Result<()> {
    Ok(rustix::fs::fcntl_setfl(pipe, OFlags::NONBLOCK)?)
}

/// Reads from a descriptor that does not wait, and returns how much there was.
pub(crate) fn read_what_is_there(source: BorrowedFd<'_>, buffer: &mut [u8]) -> usize {
    rustix::io::read(source, buffer).unwrap_or(0)
}

pub(crate) fn unread_bytes(pipe: BorrowedFd<'_>) -> usize {
    rustix::io::ioctl_fionread(pipe).map_or(0, |count| count as usize)
}

/// Tells which of two pipes was written to first. `poll` cannot, but `epoll` keeps its events in order.
pub(crate) struct WriteOrder(OwnedFd);

impl WriteOrder {
    pub(crate) fn new(readers: [BorrowedFd<'_>; 2]) -> io::Result<Self> {
        let watch = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for (index, reader) in (0..).zip(readers) {
            let each_write = epoll::EventFlags::IN | epoll::EventFlags::ET;
            epoll::add(&watch, reader, epoll::EventData::new_u64(index), each_write)?;
        }
        Ok(Self(watch))
    }

    /// The index of the pipe with the oldest write that has not been reported yet.
    pub(crate) fn next(&self) -> Option<usize> {
        let mut events = [MaybeUninit::uninit()];
        let (events, _) = epoll::wait(&self.0, &mut events, Some(&Timespec::default())).ok()?;
        let data = events.first()?.data;
        Some(data.u64() as usize)
    }
}

pub(super) fn null_device() -> io::Result<BorrowedFd<'static>> {
    static NULL: OnceLock<File> = OnceLock::new();
    if let Some(null) = NULL.get() {
        return Ok(null.as_fd());
    }
    let opened = File::options().read(true).write(true).open("/dev/null")?;
    Ok(NULL.get_or_init(|| opened).as_fd())
}

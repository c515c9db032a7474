//! Waiting for descriptors, with a deadline.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

/// One thing to wait for.
#[derive(Clone, Copy)]
pub(crate) enum Interest<'a> {
    /// The descriptor has data, or its other end has been closed.
    Read(BorrowedFd<'a>),
    /// The descriptor has room.
    Write(BorrowedFd<'a>),
    /// Never ready.
    Nothing,
}

/// Waits until one of `interests` is ready, and says which are. None is, if `deadline` came first.
pub(crate) fn wait<const N: usize>(
    interests: [Interest<'_>; N],
    deadline: Option<Instant>,
) -> io::Result<[bool; N]> {
    let mut polled = interests.map(|interest| match interest {
        Interest::Read(descriptor) => PollFd::from_borrowed_fd(descriptor, PollFlags::IN),
        Interest::Write(descriptor) => PollFd::from_borrowed_fd(descriptor, PollFlags::OUT),
        // The kernel skips an entry whose number is negative, as this one is.
        Interest::Nothing => PollFd::from_borrowed_fd(rustix::fs::CWD, PollFlags::empty()),
    });
    rustix::io::retry_on_intr(|| {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        rustix::event::poll(&mut polled, timeout.as_ref())
    })?;
    Ok(polled.map(|polled| !polled.revents().is_empty()))
}

/// Like [`wait`], for callers that look again anyway: a failed wait counts as nothing ready.
pub(super) fn wait_readable<const N: usize>(
    descriptors: [BorrowedFd<'_>; N],
    deadline: Option<Instant>,
) -> [bool; N] {
    wait(descriptors.map(Interest::Read), deadline).unwrap_or([false; N])
}

/// Whether there is a deadline and it has come.
pub(crate) fn is_past(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

/// Lets one thread end another's [`wait`].
pub(crate) struct Wakeup(OwnedFd);

impl Wakeup {
    pub(crate) fn new() -> io::Result<Self> {
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        Ok(Self(rustix::event::eventfd(0, flags)?))
    }

    /// Ready from a [`wake`](Self::wake) until the next [`clear`](Self::clear).
    pub(crate) fn interest(&self) -> Interest<'_> {
        Interest::Read(self.0.as_fd())
    }

    pub(crate) fn wake(&self) {
        // This fails only if the counter is full, and a full counter is ready.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    pub(crate) fn clear(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; size_of::<u64>()]);
    }
}

//! Waiting for sockets in a way that another thread can end.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use rustix::event::{self, EventfdFlags, PollFd, PollFlags, Timespec};

/// Once it is raised, every wait on it fails.
#[derive(Debug)]
pub(crate) struct Stop(OwnedFd);

/// How long a step may wait.
#[derive(Clone, Copy)]
pub(crate) struct Patience<'a> {
    pub(crate) stop: &'a Stop,
    pub(crate) deadline: Instant,
}

impl Stop {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(event::eventfd(0, EventfdFlags::CLOEXEC)?))
    }

    pub(crate) fn raise(&self) {
        // This fails only if the counter is full, and a full counter is ready.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Waits until one of `sockets` is ready, and says which are. None is, if `deadline` came first.
    ///
    /// The error's kind is `Interrupted` if this has been raised.
    pub(crate) fn wait<'a>(
        &'a self,
        mut sockets: Vec<PollFd<'a>>,
        deadline: Option<Instant>,
    ) -> io::Result<Vec<bool>> {
        sockets.push(PollFd::new(&self.0, PollFlags::IN));
        rustix::io::retry_on_intr(|| {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let timeout = left.and_then(|left| Timespec::try_from(left).ok());
            event::poll(&mut sockets, timeout.as_ref())
        })?;
        let mut ready = Vec::from_iter(sockets.iter().map(|socket| !socket.revents().is_empty()));
        if ready.pop() == Some(true) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(ready)
    }
}

impl Patience<'_> {
    pub(crate) fn wait_for(self, socket: &impl AsFd, flags: PollFlags) -> io::Result<()> {
        let sockets = vec![PollFd::new(socket, flags)];
        if self.stop.wait(sockets, Some(self.deadline))? == [false] {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    }
}

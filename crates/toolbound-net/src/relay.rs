//! Carries bytes both ways between a program and its peer.
//!
//! Each direction is a [`Flow`], which reads only when it holds nothing, so a slow reader slows the
//! writer down and memory stays flat. The end of one direction is passed on while the other goes on.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use limits_core::Limits;
use limits_core::internal::fixed::net::{BULK_PIPE_BYTES, BULK_TRANSFER};
use rustix::event::{PollFd, PollFlags};
use rustix::net::sockopt;
use rustix::pipe::{self, PipeFlags, SpliceFlags};

use crate::stop::Stop;
use crate::tally::Counters;

/// Two connected sockets that never block, and what the relay between them obeys.
pub(crate) struct Relay<'a> {
    pub(crate) program: &'a TcpStream,
    pub(crate) peer: &'a TcpStream,
    pub(crate) counters: &'a Counters,
    pub(crate) limits: &'a Limits,
    pub(crate) stop: &'a Stop,
}

impl Relay<'_> {
    /// Runs until both directions have ended, and calls `on_all_sent` when the program's has.
    ///
    /// The error's kind is `TimedOut` if nothing has moved for too long.
    pub(crate) fn run(&self, mut on_all_sent: impl FnMut()) -> io::Result<()> {
        self.program.set_nodelay(true)?;
        self.peer.set_nodelay(true)?;
        let size = self.limits.tool_connection_buffer();
        let mut outgoing = Flow::new(self.program, self.peer, &self.counters.sent, size);
        let mut incoming = Flow::new(self.peer, self.program, &self.counters.received, size);
        loop {
            let mut flows = vec![&mut outgoing, &mut incoming];
            flows.retain(|flow| flow.end.is_none());
            if flows.is_empty() {
                return outgoing.end.into_iter().chain(incoming.end).collect();
            }
            let interests = flows.iter().map(|flow| flow.interest()).collect();
            let deadline = Instant::now() + self.limits.tool_connection_idle_timeout();
            let ready = self.stop.wait(interests, Some(deadline))?;
            if !ready.contains(&true) {
                return Err(ErrorKind::TimedOut.into());
            }
            for (flow, is_ready) in flows.into_iter().zip(ready) {
                if is_ready {
                    flow.advance()?;
                }
            }
            if outgoing.end.is_some() {
                on_all_sent();
            }
        }
    }
}

/// Makes the closing of `socket` a reset, so that its peer does not take a failure for the end.
pub(crate) fn reset_on_close(socket: &TcpStream) {
    let _ = sockopt::set_socket_linger(socket, Some(Duration::ZERO));
}

struct Flow<'a> {
    from: &'a TcpStream,
    to: &'a TcpStream,
    counter: &'a AtomicU64,
    size: usize,
    store: Store,
    /// Bytes that have been read and not yet written.
    held: usize,
    carried: u64,
    /// A failure here is one to write. What the other side has already sent is still delivered.
    end: Option<io::Result<()>>,
}

enum Store {
    Buffer { bytes: Vec<u8>, filled: usize },
    Pipe { reader: OwnedFd, writer: OwnedFd },
}

impl<'a> Flow<'a> {
    fn new(from: &'a TcpStream, to: &'a TcpStream, counter: &'a AtomicU64, size: usize) -> Self {
        Self {
            from,
            to,
            counter,
            size,
            store: Store::Buffer {
                bytes: vec![0; size],
                filled: 0,
            },
            held: 0,
            carried: 0,
            end: None,
        }
    }

    fn interest(&self) -> PollFd<'a> {
        match self.held {
            0 => PollFd::new(self.from, PollFlags::IN),
            _ => PollFd::new(self.to, PollFlags::OUT),
        }
    }

    /// Reads and writes once at most. Fails if reading does.
    fn advance(&mut self) -> io::Result<()> {
        if self.held == 0 {
            self.use_pipe_if_bulky();
            match self.read() {
                Ok(0) => {
                    // If this fails the other side has gone, which the other flow will see.
                    let _ = self.to.shutdown(Shutdown::Write);
                    self.end = Some(Ok(()));
                    return Ok(());
                }
                Ok(count) => self.held = count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        match self.write() {
            Ok(count) => {
                self.held -= count;
                self.carried += count as u64;
                self.counter.fetch_add(count as u64, Ordering::Relaxed);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(error) => self.end = Some(Err(error)),
        }
        Ok(())
    }

    fn use_pipe_if_bulky(&mut self) {
        if self.carried < BULK_TRANSFER || matches!(self.store, Store::Pipe { .. }) {
            return;
        }
        let size = self.size.max(BULK_PIPE_BYTES);
        match pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK) {
            Ok((reader, writer)) if pipe::fcntl_setpipe_size(&writer, size).is_ok() => {
                self.size = size;
                self.store = Store::Pipe { reader, writer };
            }
            // The user's ration of pipes is spent. Try again after as many bytes.
            _ => self.carried = 0,
        }
    }

    fn read(&mut self) -> io::Result<usize> {
        match &mut self.store {
            Store::Buffer { bytes, filled } => {
                *filled = self.from.read(bytes)?;
                Ok(*filled)
            }
            Store::Pipe { writer, .. } => Ok(pipe::splice(
                self.from,
                None,
                writer,
                None,
                self.size,
                SpliceFlags::NONBLOCK,
            )?),
        }
    }

    fn write(&mut self) -> io::Result<usize> {
        match &self.store {
            Store::Buffer { bytes, filled } => self.to.write(&bytes[filled - self.held..*filled]),
            Store::Pipe { reader, .. } => Ok(pipe::splice(
                reader,
                None,
                self.to,
                None,
                self.held,
                SpliceFlags::NONBLOCK,
            )?),
        }
    }
}

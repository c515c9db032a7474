//! The runner's end of the socket. Every wait on it ends with the script's time.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use limits_core::internal::fixed::js::PACKET_SIZE;
use limits_core::internal::{Subscription, on_cancel};
use limits_core::{Budget, Cancel};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown};
use serde::Serialize;

use super::{Host, Stop};
use crate::failure::Failure;
use crate::protocol::{BODY, Envelope, MESSAGE, PRINTED, Request, write_packets};

/// Why the runner stops serving a script before the script says that it has ended.
pub(super) enum Interruption {
    Stop(Stop),
    /// The process has gone, or has broken the protocol.
    Lost,
}

impl From<Stop> for Interruption {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl From<Failure> for Interruption {
    fn from(failure: Failure) -> Self {
        Self::Stop(failure.into())
    }
}

pub(super) struct Connection<'a> {
    pub(super) host: &'a mut dyn Host,
    pub(super) deadline: Option<Instant>,
    socket: Arc<OwnedFd>,
    cancel: &'a Cancel,
    /// The last one received.
    packet: Vec<u8>,
    _wake_on_cancel: Subscription,
}

impl<'a> Connection<'a> {
    pub(super) fn new(
        socket: OwnedFd,
        host: &'a mut dyn Host,
        deadline: Option<Instant>,
        cancel: &'a Cancel,
    ) -> Self {
        let socket = Arc::new(socket);
        let to_close = Arc::clone(&socket);
        let wake = move || {
            let _ = net::shutdown(to_close, Shutdown::Both);
        };
        Self {
            host,
            deadline,
            socket,
            cancel,
            packet: Vec::with_capacity(PACKET_SIZE),
            _wake_on_cancel: on_cancel(cancel, wake),
        }
    }

    /// Fails if the script has been cancelled, or has used up all the time that it can get.
    pub(super) fn check_time(&mut self) -> Result<(), Stop> {
        if self.cancel.is_cancelled() {
            return Err(Stop::Cancelled);
        }
        if self.deadline.is_some_and(|time| Instant::now() >= time) {
            let later = self
                .host
                .extend_deadline()
                .ok_or(Stop::TimedOut { hint: None })?;
            self.deadline = Budget::limit(later);
        }
        Ok(())
    }

    /// The next request. What the script prints before it goes to the host.
    pub(super) fn next_request(&mut self) -> Result<Envelope<Request>, Interruption> {
        loop {
            self.receive_packet()?;
            match self.packet.split_first() {
                Some((&PRINTED, text)) => self.host.printed(&String::from_utf8_lossy(text)),
                Some((&MESSAGE, json)) => {
                    return serde_json::from_slice(json).map_err(|_| Interruption::Lost);
                }
                _ => return Err(Interruption::Lost),
            }
        }
    }

    /// The body of the last request. The caller has made room for `size` bytes.
    pub(super) fn read_body(&mut self, size: usize) -> Result<Vec<u8>, Interruption> {
        let mut body = Vec::with_capacity(size);
        while body.len() < size {
            self.receive_packet()?;
            match self.packet.split_first() {
                Some((&BODY, piece)) if piece.len() <= size - body.len() => body.extend(piece),
                _ => return Err(Interruption::Lost),
            }
        }
        Ok(body)
    }

    pub(super) fn send(
        &mut self,
        message: impl Serialize,
        body: &[&[u8]],
    ) -> Result<(), Interruption> {
        let sent = write_packets(message, body, |packet| self.send_packet(packet));
        match sent {
            // The process may have said why it ended, so that is left for the next read to find.
            Err(Interruption::Lost) => Ok(()),
            other => other,
        }
    }

    /// Passes on what the script printed last. Its process is gone, so nothing more can arrive.
    pub(super) fn read_remaining_output(&mut self) {
        let _ = net::shutdown(&self.socket, Shutdown::Both);
        while self.try_receive().is_ok() && !self.packet.is_empty() {
            if let Some((&PRINTED, text)) = self.packet.split_first() {
                self.host.printed(&String::from_utf8_lossy(text));
            }
        }
    }

    fn send_packet(&mut self, packet: &[u8]) -> Result<(), Interruption> {
        loop {
            self.check_time()?;
            let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
            match net::send(&self.socket, packet, flags) {
                Ok(_) => return Ok(()),
                Err(Errno::AGAIN) => self.wait_for(PollFlags::OUT),
                Err(_) => return Err(Interruption::Lost),
            }
        }
    }

    fn receive_packet(&mut self) -> Result<(), Interruption> {
        loop {
            self.check_time()?;
            match self.try_receive() {
                Ok(()) if !self.packet.is_empty() => return Ok(()),
                Err(Errno::AGAIN) => self.wait_for(PollFlags::IN),
                _ if self.cancel.is_cancelled() => return Err(Stop::Cancelled.into()),
                _ => return Err(Interruption::Lost),
            }
        }
    }

    fn try_receive(&mut self) -> Result<(), Errno> {
        self.packet.clear();
        let mut receive = || {
            let room = spare_capacity(&mut self.packet);
            net::recv(&self.socket, room, RecvFlags::DONTWAIT).map(drop)
        };
        match receive() {
            // The process left something unread. That is reported once, ahead of what it sent.
            Err(Errno::CONNRESET) => receive(),
            other => other,
        }
    }

    fn wait_for(&mut self, readiness: PollFlags) {
        let until = earlier(self.deadline, self.host.still_running());
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        let timeout = left.and_then(|left| Timespec::try_from(left).ok());
        // The caller tries again whatever this gives.
        let _ = poll(
            &mut [PollFd::new(&self.socket, readiness)],
            timeout.as_ref(),
        );
    }
}

/// `None` stands for never.
pub(super) fn earlier(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    [a, b].into_iter().flatten().min()
}

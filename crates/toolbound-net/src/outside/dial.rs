//! Connects to whichever of a host's addresses answers first.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::time::Instant;

use limits_core::internal::fixed::net::{MOST_ADDRESSES, NEXT_ADDRESS_DELAY};
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily};

use crate::stop::Patience;

/// Tries the addresses in order, and does not wait long for one before it tries the next as well.
/// So a machine whose IPv6 leads nowhere still connects. `new_socket` makes one that never blocks.
pub(crate) fn first_to_answer(
    addresses: &[SocketAddr],
    new_socket: impl Fn(AddressFamily) -> io::Result<OwnedFd>,
    patience: Patience<'_>,
) -> io::Result<TcpStream> {
    let mut untried = addresses.iter().take(MOST_ADDRESSES).peekable();
    let mut pending: Vec<TcpStream> = Vec::new();
    let mut first_failure = None;
    // The call may have ended while its host was looked up.
    patience.stop.wait(Vec::new(), Some(Instant::now()))?;
    loop {
        if let Some(address) = untried.next() {
            match begin(address, &new_socket) {
                Ok(socket) => pending.push(socket),
                Err(cause) => {
                    first_failure.get_or_insert(cause);
                    continue;
                }
            }
        }
        if pending.is_empty() {
            return Err(first_failure.unwrap_or(ErrorKind::AddrNotAvailable.into()));
        }
        let until = match untried.peek() {
            Some(_) => patience.deadline.min(Instant::now() + NEXT_ADDRESS_DELAY),
            None => patience.deadline,
        };
        let sockets = pending
            .iter()
            .map(|socket| PollFd::new(socket, PollFlags::OUT));
        let ready = patience.stop.wait(sockets.collect(), Some(until))?;
        if let Some(position) = ready.iter().position(|&is_ready| is_ready) {
            let socket = pending.remove(position);
            match socket.take_error()? {
                None => return Ok(socket),
                Some(cause) => first_failure = first_failure.or(Some(cause)),
            }
        } else if Instant::now() >= patience.deadline {
            return Err(ErrorKind::TimedOut.into());
        }
    }
}

fn begin(
    address: &SocketAddr,
    new_socket: impl Fn(AddressFamily) -> io::Result<OwnedFd>,
) -> io::Result<TcpStream> {
    let socket = new_socket(match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    })?;
    match net::connect(&socket, address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket.into()),
        Err(errno) => Err(errno.into()),
    }
}

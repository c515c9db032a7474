//! Reading and writing the head of an HTTP message, on a socket that never blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

use limits_core::internal::fixed::net::HEAD_SIZE;
use rustix::event::PollFlags;

use crate::stop::Patience;

/// Reads up to the empty line that ends a head, and leaves what follows in the socket.
pub(crate) fn read_head(mut socket: &TcpStream, patience: Patience<'_>) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut waiting = vec![0; HEAD_SIZE];
    while head.len() < HEAD_SIZE {
        patience.wait_for(socket, PollFlags::IN)?;
        let count = socket.peek(&mut waiting[head.len()..])?;
        if count == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let start = head.len();
        for &byte in &waiting[start..start + count] {
            head.push(byte);
            if is_whole(&head) {
                break;
            }
        }
        socket.read_exact(&mut head[start..])?;
        if is_whole(&head) {
            return Ok(head);
        }
    }
    Err(io::Error::new(
        ErrorKind::InvalidData,
        "its head is too long",
    ))
}

fn is_whole(head: &[u8]) -> bool {
    head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n")
}

pub(crate) fn write_all(
    mut socket: &TcpStream,
    mut bytes: &[u8],
    patience: Patience<'_>,
) -> io::Result<()> {
    while !bytes.is_empty() {
        match socket.write(bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                patience.wait_for(socket, PollFlags::OUT)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

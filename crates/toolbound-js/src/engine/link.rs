//! The script's end of the socket.
//!
//! Nothing here calls QuickJS, so its allocator can use the socket at any moment. If the runner has
//! gone or has stopped listening, the process exits.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;

use limits_core::internal::fixed::js::PACKET_SIZE;
use rustix::buffer::spare_capacity;
use rustix::io::retry_on_intr;
use rustix::net::{self, RecvFlags, SendFlags};
use serde::de::DeserializeOwned;
use toolbound_exec::internal::exit_worker;

use crate::protocol::{End, Envelope, PRINTED, Request, packet_room, write_packets};

static SOCKET: OnceLock<OwnedFd> = OnceLock::new();

pub(super) fn connect(socket: OwnedFd) {
    SOCKET.get_or_init(|| socket);
}

pub(super) fn print(mut text: &str) {
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(packet_room()));
        send_packet(&[&[PRINTED], piece.as_bytes()].concat());
        text = rest;
    }
}

pub(super) fn send(request: Request, body: &[&[u8]]) {
    let Ok(()) = write_packets::<Infallible>(request, body, |packet| {
        send_packet(packet);
        Ok(())
    });
}

/// The next message, and the parts of its body.
pub(super) fn receive<T: DeserializeOwned>() -> (T, Vec<Vec<u8>>) {
    let mut packet = Vec::with_capacity(PACKET_SIZE);
    let Ok(envelope) = serde_json::from_slice::<Envelope<T>>(receive_packet(&mut packet)) else {
        exit_worker()
    };
    let mut body = Vec::new();
    for size in envelope.sizes {
        let mut part = Vec::new();
        if part.try_reserve_exact(size).is_err() {
            end(End::OutOfMemory, &[]);
        }
        while part.len() < size {
            part.extend_from_slice(receive_packet(&mut packet));
        }
        body.push(part);
    }
    (envelope.message, body)
}

pub(super) fn end(end: End, body: &[&[u8]]) -> ! {
    send(Request::End(end), body);
    exit_worker()
}

fn socket() -> &'static OwnedFd {
    SOCKET.get().unwrap_or_else(|| exit_worker())
}

fn send_packet(packet: &[u8]) {
    if retry_on_intr(|| net::send(socket(), packet, SendFlags::NOSIGNAL)).is_err() {
        exit_worker();
    }
}

/// What the next packet holds after its first byte.
fn receive_packet(packet: &mut Vec<u8>) -> &[u8] {
    packet.clear();
    let _ = retry_on_intr(|| net::recv(socket(), spare_capacity(packet), RecvFlags::empty()));
    packet.get(1..).unwrap_or_else(|| exit_worker())
}

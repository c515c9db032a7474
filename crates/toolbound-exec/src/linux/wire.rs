//! The messages between the runner and a supervisor.
//!
//! Both ends are the same build of the same program. A message is its length and its body, and
//! descriptors travel with its first byte. End of file means that the other end has gone.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::confine::{Confinement, Namespaces};
use super::orphans::Mark;
use crate::launch::Report;
use crate::{Containment, Error};

/// Room for the three standard streams and the program's file.
const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(4));

const HEADER_SIZE: usize = size_of::<usize>();

/// The first message to a supervisor.
#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    pub(super) mark: Mark,
    pub(super) confinement: Option<Confinement>,
    /// Those that it was started in, and must finish setting up.
    pub(super) namespaces: Option<Namespaces>,
}

/// A supervisor's answer to [`Setup`].
pub(super) type Ready = Result<Abilities, SetupFailure>;

#[derive(Serialize, Deserialize)]
pub(super) struct Abilities {
    pub(super) containment: Containment,
    /// Why a sandboxed program cannot change modes and times even in its own folders.
    pub(super) broker_lack: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum SetupFailure {
    /// A supervisor without namespaces may still work.
    Namespaces(String),
    Other(Error),
}

/// Every later message to a supervisor. `L` is a `Launch`, borrowed when it is sent.
#[derive(Serialize, Deserialize)]
pub(super) enum Request<L> {
    Run(L),
    /// Ignored if the program has already ended.
    Stop,
}

/// A supervisor's answer to [`Request::Run`], sent once nothing is left running.
#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) outcome: Result<Report, Error>,
    /// Otherwise it has survivors or files still to clear away, and ends when it has.
    pub(super) is_free: bool,
}

pub(super) fn send(
    socket: BorrowedFd<'_>,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; HEADER_SIZE]).map_err(garbled)?;
    let length = frame.len() - HEADER_SIZE;
    frame[..HEADER_SIZE].copy_from_slice(&length.to_ne_bytes());

    let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(descriptors));
    }
    let mut unsent = &frame[..];
    while !unsent.is_empty() {
        let parts = [IoSlice::new(unsent)];
        let count =
            retry_on_intr(|| net::sendmsg(socket, &parts, &mut control, SendFlags::NOSIGNAL))?;
        unsent = &unsent[count..];
        control.clear();
    }
    Ok(())
}

/// The next message and its descriptors. Fails with `WouldBlock` if none has begun to arrive.
pub(super) fn receive<T: DeserializeOwned>(
    socket: BorrowedFd<'_>,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut header = [0; HEADER_SIZE];
    let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let start = net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut header)],
        &mut control,
        flags,
    )?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    // All or none: a program whose file was lost on the way must not be run by its path instead.
    if start.flags.contains(ReturnFlags::CTRUNC) {
        descriptors.clear();
    }
    fill(socket, &mut header[start.bytes..])?;
    let mut body = vec![0; usize::from_ne_bytes(header)];
    fill(socket, &mut body)?;
    Ok((postcard::from_bytes(&body).map_err(garbled)?, descriptors))
}

fn fill(socket: BorrowedFd<'_>, mut buffer: &mut [u8]) -> io::Result<()> {
    while !buffer.is_empty() {
        match retry_on_intr(|| rustix::io::read(socket, &mut *buffer))? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => buffer = &mut buffer[count..],
        }
    }
    Ok(())
}

fn garbled(cause: postcard::Error) -> io::Error {
    io::Error::other(cause.to_string())
}

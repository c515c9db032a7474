//! The messages between the runner and a supervisor.
//!
//! Both ends are the same build of the same program. A message is its length and its body, and
//! descriptors travel with its first byte. End of file means that the other end has gone.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use limits_core::internal::fixed::exec::USUAL_MESSAGE_SIZE;
use rustix::io::retry_on_intr;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cgroup::Serial;
use super::confine::{Confinement, Namespaces};
use super::network::LinkPlan;
use super::orphans::SupervisorTag;
use super::watch::Slot;
use crate::launch::{Descriptors, Report};
use crate::masks::MaskList;
use crate::{Containment, Error};

/// Room for the three standard streams and the program's file.
const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(4));

const HEADER_SIZE: usize = size_of::<usize>();

/// The first message to a supervisor. The file of the ledger travels with it, and then the folder
/// in which to make the `cgroup`.
#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    pub(super) ledger_slot: Slot,
    /// What to call the cgroup of its calls, or why they have none.
    pub(super) cgroup: Result<Serial, String>,
    pub(super) tag: SupervisorTag,
    pub(super) confinement: Option<Confinement>,
    /// The namespaces that the supervisor was started in, and must finish setting up.
    pub(super) namespaces: Option<Namespaces>,
}

/// A supervisor's answer to [`Setup`].
pub(super) type Ready = Result<Abilities, SetupFailure>;

#[derive(Serialize, Deserialize)]
pub(super) struct Abilities {
    pub(super) containment: Containment,
    /// Why a sandboxed program cannot change modes and times even in its own folders.
    pub(super) broker_unavailable_reason: Option<String>,
    /// Why its calls are only sampled.
    pub(super) cgroup_unavailable_reason: Option<String>,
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
    Run(L, Descriptors<()>),
    /// Ignored if the program has already ended.
    Stop,
    /// SIGINT for the program's process group. Ignored if the program has already ended.
    Interrupt,
    /// The masks have changed, or could not be found. Ignored if the program has already ended.
    Mask(Result<MaskList, String>),
    /// Comes before the first call, with the socket for the broker's reports.
    Link(LinkPlan),
}

/// A supervisor's answers to [`Request::Run`].
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// The program is running. This is sent only if the launch has `confirm_start`. The ends of
    /// the program's terminal travel with it.
    Started,
    /// Nothing is left running, or the supervisor has given up waiting for that.
    Finished {
        outcome: Result<Report, Error>,
        /// False if the supervisor has survivors or files still to clear away, or if the program
        /// has changed its settings. The runner then retires it.
        is_reusable: bool,
    },
}

/// What may come on the socket after the message that is being received.
#[derive(Clone, Copy)]
pub(super) enum Following {
    /// Another message may, and must stay in the socket so that a wait sees it.
    More,
    /// Nothing does until the receiver has answered, so one read can take the whole message.
    Nothing,
}

pub(super) fn send(
    socket: BorrowedFd<'_>,
    message: &impl Serialize,
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<()> {
    let mut frame = Vec::with_capacity(USUAL_MESSAGE_SIZE);
    frame.resize(HEADER_SIZE, 0);
    let mut frame = postcard::to_extend(message, frame).map_err(garbled)?;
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
    following: Following,
) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut header = [0; HEADER_SIZE];
    let mut body = match following {
        Following::More => Vec::new(),
        Following::Nothing => vec![0; USUAL_MESSAGE_SIZE],
    };
    let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let start = net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut header), IoSliceMut::new(&mut body)],
        &mut control,
        flags,
    )?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            descriptors.extend(received);
        }
    }
    // If some descriptors were lost on the way, the rest could be taken for the wrong ones.
    if start.flags.contains(ReturnFlags::CTRUNC) {
        descriptors.clear();
    }
    fill(socket, &mut header[start.bytes.min(HEADER_SIZE)..])?;
    let length = usize::from_ne_bytes(header);
    let arrived = start.bytes.saturating_sub(HEADER_SIZE).min(length);
    body.resize(length, 0);
    fill(socket, &mut body[arrived..])?;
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

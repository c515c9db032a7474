//! Judges the system calls that the filter can neither allow nor refuse by their numbers alone.
//!
//! The seccomp filter suspends such a call and refers it to a listener. The broker is the thread of
//! the supervisor that reads the listener, and it is not under the filter itself.
//!
//! While a call is suspended, the program's other threads can change its memory and swap its
//! descriptors. So the broker lets a call go on only if its verdict rests on numbers, which cannot
//! change, as in `scheduling` and `signals`. Otherwise it does the work itself, on what it has
//! checked, and passes the result back as that of the system call, as in `attributes` and
//! `sockets`.

pub(super) mod attributes;
mod caller;
mod inside;
mod internet;
mod reserving;
pub(super) mod scheduling;
pub(super) mod signals;
pub(super) mod sockets;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;

use libc::seccomp_notif_resp;
use rustix::io::Errno;

use self::caller::Caller;
pub(super) use self::internet::LinkEnd;
use self::reserving::Reservations;
pub(in crate::linux) use self::reserving::Reserved;
use self::sockets::{Refusal, Sockets};
use super::writable::Writable;
use crate::Error;
use crate::linux::sys;

/// The supervisor's end of the broker.
pub(super) struct Broker {
    call: Arc<Mutex<CurrentCall>>,
    /// This has a lock of its own, so that a sample never waits for the broker's other work.
    reservations: Arc<Reservations>,
}

/// What the broker knows of the call that is running.
#[derive(Default)]
struct CurrentCall {
    writable: Writable,
    /// `None` where the broker has no part in Unix sockets.
    sockets: Option<Sockets>,
    link: Option<LinkEnd>,
}

/// How a referred call succeeds.
enum Answer {
    /// The broker has done what the call asks for.
    Done,
    /// The broker has given the caller a descriptor with this number.
    Descriptor(i32),
    /// The kernel carries out the call.
    GoOn,
}

impl Broker {
    /// Starts the thread, and then has it answer on the listener that `listen` makes, if it can.
    pub(super) fn start(
        listen: impl FnOnce() -> Result<OwnedFd, Errno>,
    ) -> Result<Result<Self, Errno>, Error> {
        let call = Arc::<Mutex<CurrentCall>>::default();
        let (sender, receiver) = mpsc::sync_channel::<OwnedFd>(1);
        let reservations = Arc::<Reservations>::default();
        let shared = (Arc::clone(&call), Arc::clone(&reservations));
        thread::Builder::new()
            .spawn(move || {
                if let Ok(listener) = receiver.recv() {
                    serve(listener.as_fd(), &shared.0, &shared.1);
                }
            })
            .map_err(|cause| Error::system("start a thread in a supervisor", cause))?;
        let listener = match listen() {
            Ok(listener) => listener,
            Err(errno) => return Ok(Err(errno)),
        };
        let _ = sender.send(listener);
        Ok(Ok(Self { call, reservations }))
    }

    /// Sets what may be changed from now on.
    pub(super) fn allow(&self, writable: Writable) {
        lock(&self.call).writable = writable;
    }

    /// Serves a network link from now on.
    pub(super) fn link(&self, link: LinkEnd) {
        lock(&self.call).link = Some(link);
    }

    pub(super) fn has_reserved(&self) -> bool {
        !self.reservations.is_empty()
    }

    /// What has been reserved since this was last asked.
    pub(super) fn take_reserved(&self) -> Vec<Reserved> {
        self.reservations.take()
    }

    /// Serves the Unix sockets of the next call, whose program obeys `ruleset`.
    pub(super) fn open_sockets(&self, ruleset: OwnedFd) {
        lock(&self.call).sockets = Some(Sockets::new(ruleset));
    }

    /// Forgets the sockets of the call that has ended, and says whether one was refused.
    pub(super) fn close_sockets(&self) -> Option<Refusal> {
        lock(&self.call).sockets.take()?.refusal()
    }
}

fn lock(call: &Mutex<CurrentCall>) -> MutexGuard<'_, CurrentCall> {
    call.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Should this ever return, the listener closes and every referred call fails.
fn serve(listener: BorrowedFd<'_>, call: &Mutex<CurrentCall>, reservations: &Reservations) {
    loop {
        let request = match sys::receive_call(listener) {
            Ok(request) => request,
            // The caller was interrupted, or killed.
            Err(Errno::INTR | Errno::NOENT) => continue,
            Err(_) => return,
        };
        let mut answer = seccomp_notif_resp {
            id: request.id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match judge(&Caller::new(listener, &request), call, reservations) {
            Ok(Answer::Done) => {}
            Ok(Answer::Descriptor(number)) => answer.val = number.into(),
            Ok(Answer::GoOn) => answer.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Err(errno) => answer.error = -errno.raw_os_error(),
        }
        sys::answer_call(listener, answer);
    }
}

fn judge(
    caller: &Caller<'_>,
    call: &Mutex<CurrentCall>,
    reservations: &Reservations,
) -> Result<Answer, Errno> {
    // The supervisor itself changes modes as it removes the temporary folder.
    if caller.thread() == std::process::id() {
        return Ok(Answer::GoOn);
    }
    let number = caller.call_number();
    if let Some(call) = scheduling::CALLS.iter().find(|call| call.number == number) {
        call.check(caller)?;
        return Ok(Answer::GoOn);
    }
    if signals::CALLS.contains(&number) || number == libc::SYS_fcntl {
        signals::check(caller)?;
        return Ok(Answer::GoOn);
    }
    if number == libc::SYS_socket && caller.arguments()[0] as i32 == libc::AF_NETLINK {
        // In a user namespace of its own making, a program could use this socket to set up routes
        // and queues, which is a common way to attack a kernel. Elsewhere it can only look.
        if !caller.shares_user_namespace() {
            return Err(Errno::ACCESS);
        }
        return Ok(Answer::GoOn);
    }
    if number == libc::SYS_fallocate {
        reservations.note(caller);
        return Ok(Answer::GoOn);
    }
    let CurrentCall {
        writable,
        sockets,
        link,
    } = &mut *lock(call);
    if matches!(number, libc::SYS_bind | libc::SYS_connect)
        && let Some(link) = link
        && let Some(answer) = link.judge(caller)?
    {
        return Ok(answer);
    }
    if number == libc::SYS_socket {
        return sockets.as_mut().ok_or(Errno::ACCESS)?.create(caller);
    }
    if sockets::CALLS.contains(&number) {
        return sockets
            .as_mut()
            .ok_or(Errno::ACCESS)?
            .judge(caller, writable);
    }
    let mut calls = attributes::CALLS.iter().chain([&attributes::TRUNCATE]);
    let call = calls.find(|call| call.number == number);
    attributes::change(call.ok_or(Errno::NOSYS)?, caller, writable)?;
    Ok(Answer::Done)
}

//! Judges the system calls that the filter can neither allow nor refuse by their numbers alone.
//!
//! The seccomp filter suspends such a call and refers it to a listener. The broker is the thread of
//! the supervisor that reads the listener, and it is not under the filter itself.
//!
//! While a call is suspended, the program's other threads can change its memory and swap its
//! descriptors. So the broker lets a call go on only if its verdict rests on numbers, which cannot
//! change, as in `scheduling` and `signals`. Otherwise it does the work itself, on what it has
//! checked, and passes the result back as that of the system call, as in `attributes`.

pub(super) mod attributes;
mod caller;
mod inside;
pub(super) mod scheduling;
pub(super) mod signals;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;

use libc::seccomp_notif_resp;
use rustix::fs;
use rustix::io::Errno;

use self::caller::Caller;
use crate::Error;
use crate::launch::as_path;
use crate::linux::procfs::path_of;
use crate::linux::sys;

/// The supervisor's end of the broker.
pub(super) struct Broker {
    writable: Arc<Mutex<Writable>>,
}

/// The folders that the current call may write.
#[derive(Default)]
struct Writable(Vec<PathBuf>);

/// How a referred call succeeds.
enum Answer {
    /// The broker has done what the call asks for.
    Done,
    /// The kernel carries out the call.
    GoOn,
}

impl Broker {
    /// Starts the thread, and then has it answer on the listener that `listen` makes, if it can.
    pub(super) fn start(
        listen: impl FnOnce() -> Result<OwnedFd, Errno>,
    ) -> Result<Result<Self, Errno>, Error> {
        let writable = Arc::<Mutex<Writable>>::default();
        let (sender, receiver) = mpsc::sync_channel::<OwnedFd>(1);
        let shared = Arc::clone(&writable);
        thread::Builder::new()
            .spawn(move || {
                if let Ok(listener) = receiver.recv() {
                    serve(listener.as_fd(), &shared);
                }
            })
            .map_err(|cause| Error::system("start a thread in a supervisor", cause))?;
        let listener = match listen() {
            Ok(listener) => listener,
            Err(errno) => return Ok(Err(errno)),
        };
        let _ = sender.send(listener);
        Ok(Ok(Self { writable }))
    }

    /// Sets the folders of the next call.
    pub(super) fn allow(&self, folders: Vec<PathBuf>) {
        *self.writable.lock().unwrap_or_else(PoisonError::into_inner) = Writable(folders);
    }
}

impl Writable {
    fn contains(&self, file: &OwnedFd) -> Result<bool, Errno> {
        let place = fs::readlink(path_of(file), Vec::new())?;
        let place = as_path(&place);
        Ok(self.0.iter().any(|folder| place.starts_with(folder)))
    }
}

/// Should this ever return, the listener closes and every referred call fails.
fn serve(listener: BorrowedFd<'_>, writable: &Mutex<Writable>) {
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
        match judge(&Caller::new(listener, &request), writable) {
            Ok(Answer::Done) => {}
            Ok(Answer::GoOn) => answer.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Err(errno) => answer.error = -errno.raw_os_error(),
        }
        sys::answer_call(listener, answer);
    }
}

fn judge(caller: &Caller<'_>, writable: &Mutex<Writable>) -> Result<Answer, Errno> {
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
    let writable = writable.lock().unwrap_or_else(PoisonError::into_inner);
    let mut calls = attributes::CALLS.iter().chain([&attributes::TRUNCATE]);
    let call = calls.find(|call| call.number == number);
    attributes::change(call.ok_or(Errno::NOSYS)?, caller, &writable)?;
    Ok(Answer::Done)
}

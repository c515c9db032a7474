//! Changes a file's mode, owner or times for a sandboxed program, if it may write the file.
//!
//! Landlock does not check these calls, and builds need them, so they can be neither allowed nor
//! refused outright. The seccomp filter suspends such a call and refers it to a listener. The broker
//! is the thread of the supervisor that reads the listener, and it is not under the filter itself.
//!
//! The broker reads the path from the caller's memory, opens the file, and checks that it lies in a
//! folder that the current call may write. It then makes the change itself, to the file that it has
//! open, and passes the result back as that of the caller's system call. Letting the caller go on
//! instead would not be safe, since the caller could swap the path after the check.
//!
//! The calls in `scheduling` come here too. All of their arguments that matter are numbers, which
//! cannot be swapped, so the broker lets the caller go on with one that passes the check.

use std::ffi::{CStr, c_long};
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;

use libc::{seccomp_notif, seccomp_notif_resp};
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid};
use rustix::io::Errno;

use super::scheduling;
use crate::Error;
use crate::launch::as_path;
use crate::linux::procfs::path_of;
use crate::linux::sys;

/// The same on every processor, but not yet named for all by the `libc` crate.
const SYS_FCHMODAT2: c_long = 452;

/// The system calls that change attributes, and how to read their arguments.
pub(super) const CALLS: &[Call] = &[
    Call::new(libc::SYS_fchmod, Target::Descriptor, Change::Mode),
    Call::new(libc::SYS_fchmodat, Target::At, Change::Mode),
    Call::new(SYS_FCHMODAT2, Target::AtWithFlags, Change::Mode),
    Call::new(libc::SYS_fchown, Target::Descriptor, Change::Owner),
    Call::new(libc::SYS_fchownat, Target::AtWithFlags, Change::Owner),
    Call::new(
        libc::SYS_utimensat,
        Target::AtWithFlags,
        Change::Times(Precision::Nanoseconds),
    ),
    #[cfg(target_arch = "x86_64")]
    Call::new(libc::SYS_chmod, Target::Path, Change::Mode),
    #[cfg(target_arch = "x86_64")]
    Call::new(libc::SYS_chown, Target::Path, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    Call::new(libc::SYS_lchown, Target::Link, Change::Owner),
    #[cfg(target_arch = "x86_64")]
    Call::new(
        libc::SYS_utime,
        Target::Path,
        Change::Times(Precision::Seconds),
    ),
    #[cfg(target_arch = "x86_64")]
    Call::new(
        libc::SYS_utimes,
        Target::Path,
        Change::Times(Precision::Microseconds),
    ),
    #[cfg(target_arch = "x86_64")]
    Call::new(
        libc::SYS_futimesat,
        Target::At,
        Change::Times(Precision::Microseconds),
    ),
];

pub(super) struct Call {
    pub(super) number: c_long,
    target: Target,
    change: Change,
}

/// How a call's first arguments name the file.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Target {
    Descriptor,
    Path,
    /// A path whose last link is not followed.
    Link,
    /// A folder's descriptor and a path.
    At,
    /// The same, with `AT_` flags as the last argument.
    AtWithFlags,
}

/// What the arguments after the name of the file ask for.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    Mode,
    Owner,
    Times(Precision),
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
enum Precision {
    Seconds,
    Microseconds,
    Nanoseconds,
}

/// The supervisor's end of the broker.
pub(super) struct Broker {
    writable: Arc<Mutex<Vec<PathBuf>>>,
}

impl Broker {
    /// Starts the thread, and then has it answer on the listener that `listen` makes, if it can.
    pub(super) fn start(
        listen: impl FnOnce() -> Result<OwnedFd, Errno>,
    ) -> Result<Result<Self, Errno>, Error> {
        let writable = Arc::<Mutex<Vec<PathBuf>>>::default();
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
        *self.writable.lock().unwrap_or_else(PoisonError::into_inner) = folders;
    }
}

/// Should this ever return, the listener closes and every referred call fails.
fn serve(listener: BorrowedFd<'_>, writable: &Mutex<Vec<PathBuf>>) {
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
        match judge(listener, &request, writable) {
            Ok(Answer::Done) => {}
            Ok(Answer::GoOn) => answer.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Err(errno) => answer.error = -errno.raw_os_error(),
        }
        sys::answer_call(listener, answer);
    }
}

/// How a referred call succeeds.
enum Answer {
    /// The broker has done what the call asks for.
    Done,
    /// The kernel carries out the call.
    GoOn,
}

fn judge(
    listener: BorrowedFd<'_>,
    request: &seccomp_notif,
    writable: &Mutex<Vec<PathBuf>>,
) -> Result<Answer, Errno> {
    // The supervisor itself changes modes as it removes the temporary folder.
    if request.pid == std::process::id() {
        return Ok(Answer::GoOn);
    }
    let number = c_long::from(request.data.nr);
    if let Some(call) = scheduling::CALLS.iter().find(|call| call.number == number) {
        call.check(request)?;
        return Ok(Answer::GoOn);
    }
    let writable = writable.lock().unwrap_or_else(PoisonError::into_inner);
    change_attributes(listener, request, &writable)?;
    Ok(Answer::Done)
}

fn change_attributes(
    listener: BorrowedFd<'_>,
    request: &seccomp_notif,
    writable: &[PathBuf],
) -> Result<(), Errno> {
    let call = CALLS
        .iter()
        .find(|call| call.number == c_long::from(request.data.nr));
    let call = call.ok_or(Errno::NOSYS)?;
    let caller = Caller(request.pid);
    let (file, values) = call.open_target(&caller, &request.data.args)?;
    let path = path_of(&file);
    let place = fs::readlink(&path, Vec::new())?;
    let is_writable = writable
        .iter()
        .any(|folder| as_path(&place).starts_with(folder));
    if !is_writable || !sys::is_call_waiting(listener, request.id) {
        return Err(Errno::PERM);
    }
    match call.change {
        Change::Mode => {
            let mode = Mode::from_bits_truncate(values[0] as u32);
            // A file with one of these bits gives its owner's rights to whoever runs it, outside
            // any sandbox. On a folder they give nobody any rights.
            if mode.intersects(Mode::SUID | Mode::SGID)
                && FileType::from_raw_mode(fs::fstat(&file)?.st_mode) != FileType::Directory
            {
                return Err(Errno::PERM);
            }
            fs::chmod(path, mode)
        }
        Change::Owner => {
            // The largest id stands for "leave as it is".
            let id = |value: u64| match value as u32 {
                u32::MAX => None,
                id => Some(id),
            };
            fs::chown(
                path,
                id(values[0]).map(Uid::from_raw),
                id(values[1]).map(Gid::from_raw),
            )
        }
        Change::Times(precision) => fs::utimensat(
            CWD,
            path,
            &caller.times(values[0], precision)?,
            AtFlags::empty(),
        ),
    }
}

impl Call {
    const fn new(number: c_long, target: Target, change: Change) -> Self {
        Self {
            number,
            target,
            change,
        }
    }

    /// The file that `args` name, and the arguments that follow its name.
    fn open_target<'a>(
        &self,
        caller: &Caller,
        args: &'a [u64; 6],
    ) -> Result<(OwnedFd, &'a [u64]), Errno> {
        let (folder, address, values) = match self.target {
            Target::Descriptor => (args[0] as i32, None, &args[1..]),
            Target::Path | Target::Link => (libc::AT_FDCWD, Some(args[0]), &args[1..]),
            // Given no path, the calls for times mean the descriptor itself.
            _ if args[1] == 0 && matches!(self.change, Change::Times(_)) => {
                (args[0] as i32, None, &args[2..])
            }
            Target::At | Target::AtWithFlags => (args[0] as i32, Some(args[1]), &args[2..]),
        };
        let flags = AtFlags::from_bits_retain(match (self.target, self.change) {
            (Target::Link, _) => libc::AT_SYMLINK_NOFOLLOW as u32,
            (Target::AtWithFlags, Change::Owner) => values[2] as u32,
            (Target::AtWithFlags, _) => values[1] as u32,
            _ => 0,
        });
        let path = address.map(|address| caller.path(address)).transpose()?;
        let file = match path.as_deref() {
            None if folder < 0 => Err(Errno::BADF),
            Some([]) if !flags.contains(AtFlags::EMPTY_PATH) => Err(Errno::NOENT),
            None | Some([]) => caller.descriptor(folder),
            Some(path) => caller.open(folder, path, flags.contains(AtFlags::SYMLINK_NOFOLLOW)),
        };
        Ok((file?, values))
    }
}

/// The thread that made a call.
struct Caller(u32);

impl Caller {
    fn descriptor(&self, number: i32) -> Result<OwnedFd, Errno> {
        let path = match number {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0),
            _ => format!("/proc/{}/fd/{number}", self.0),
        };
        let opened = fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        opened.map_err(|errno| {
            if errno == Errno::NOENT {
                Errno::BADF
            } else {
                errno
            }
        })
    }

    fn open(&self, folder: i32, path: &[u8], keep_link: bool) -> Result<OwnedFd, Errno> {
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, keep_link);
        // The C library names open files this way, and here "self" would be the supervisor.
        let own = ["/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"];
        if let Some(rest) = own
            .iter()
            .find_map(|prefix| path.strip_prefix(prefix.as_bytes()))
        {
            fs::open(
                [format!("/proc/{}/fd/", self.0).as_bytes(), rest].concat(),
                flags,
                Mode::empty(),
            )
        } else if path.starts_with(b"/") {
            fs::open(path, flags, Mode::empty())
        } else {
            fs::openat(self.descriptor(folder)?, path, flags, Mode::empty())
        }
    }

    /// As much of the caller's memory from `address` on as can be read into `buffer`.
    fn read<'a>(&self, address: u64, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
        let memory = File::open(format!("/proc/{}/mem", self.0)).map_err(|_| Errno::PERM)?;
        let count = memory.read_at(buffer, address).map_err(|_| Errno::FAULT)?;
        Ok(&buffer[..count])
    }

    fn path(&self, address: u64) -> Result<Vec<u8>, Errno> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let path = CStr::from_bytes_until_nul(self.read(address, &mut buffer)?);
        Ok(path.map_err(|_| Errno::NAMETOOLONG)?.to_bytes().to_vec())
    }

    fn times(&self, address: u64, precision: Precision) -> Result<Timestamps, Errno> {
        let mut buffer = [0; 4 * size_of::<i64>()];
        let bytes = if address == 0 {
            &[]
        } else {
            self.read(address, &mut buffer)?
        };
        let words: Vec<i64> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|&word| i64::from_ne_bytes(word))
            .collect();
        let [access, change] = match (precision, &words[..]) {
            _ if address == 0 => [(0, fs::UTIME_NOW); 2],
            (Precision::Seconds, &[access, change, ..]) => [(access, 0), (change, 0)],
            (Precision::Microseconds, &[a, b, c, d]) => {
                [(a, b.saturating_mul(1000)), (c, d.saturating_mul(1000))]
            }
            (Precision::Nanoseconds, &[a, b, c, d]) => [(a, b), (c, d)],
            _ => return Err(Errno::FAULT),
        }
        .map(|(tv_sec, tv_nsec)| Timespec { tv_sec, tv_nsec });
        Ok(Timestamps {
            last_access: access,
            last_modification: change,
        })
    }
}

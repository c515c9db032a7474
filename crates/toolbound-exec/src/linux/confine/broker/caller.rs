//! What the broker can see of a thread whose system call is suspended.

use std::borrow::Cow;
use std::ffi::{CStr, c_long};
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use libc::seccomp_notif;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use crate::linux::sys;

/// The thread that made a call.
pub(super) struct Caller<'a> {
    listener: BorrowedFd<'a>,
    request: &'a seccomp_notif,
}

impl<'a> Caller<'a> {
    pub(super) fn new(listener: BorrowedFd<'a>, request: &'a seccomp_notif) -> Self {
        Self { listener, request }
    }

    pub(super) fn thread(&self) -> u32 {
        self.request.pid
    }

    pub(super) fn call_number(&self) -> c_long {
        self.request.data.nr.into()
    }

    pub(super) fn arguments(&self) -> &'a [u64; 6] {
        &self.request.data.args
    }

    /// Checks that the thread still waits. If so, what was read by its id so far was its own.
    pub(super) fn confirm(&self) -> Result<(), Errno> {
        if sys::is_call_waiting(self.listener, self.request.id) {
            Ok(())
        } else {
            Err(Errno::PERM)
        }
    }

    /// The file that the thread has open under this number, or its working folder.
    pub(super) fn descriptor(&self, number: i32) -> Result<OwnedFd, Errno> {
        let path = match number {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread()),
            _ => format!("/proc/{}/fd/{number}", self.thread()),
        };
        match fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NOENT) => Err(Errno::BADF),
            opened => opened,
        }
    }

    /// The file that `path` names for the thread, counted from its descriptor `folder`.
    pub(super) fn open(&self, folder: i32, path: &[u8], keep_link: bool) -> Result<OwnedFd, Errno> {
        let mut flags = OFlags::PATH | OFlags::CLOEXEC;
        flags.set(OFlags::NOFOLLOW, keep_link);
        if path.starts_with(b"/") {
            fs::open(&*self.without_self(path), flags, Mode::empty())
        } else {
            fs::openat(self.descriptor(folder)?, path, flags, Mode::empty())
        }
    }

    /// The C library names open files through `/proc/self`, which here would be the supervisor.
    fn without_self<'p>(&self, path: &'p [u8]) -> Cow<'p, [u8]> {
        for (prefix, entry) in [
            ("/proc/self/", ""),
            ("/proc/thread-self/", ""),
            ("/dev/fd/", "fd/"),
        ] {
            if let Some(rest) = path.strip_prefix(prefix.as_bytes()) {
                let own = format!("/proc/{}/{entry}", self.thread());
                return [own.as_bytes(), rest].concat().into();
            }
        }
        path.into()
    }

    /// Gives the thread a copy of `file`, and returns the number that it has there.
    pub(super) fn give(&self, file: &OwnedFd, closes_on_exec: bool) -> Result<i32, Errno> {
        sys::give_descriptor(
            self.listener,
            self.request.id,
            file.as_fd(),
            None,
            closes_on_exec,
        )
    }

    /// Puts a copy of `file` in place of the thread's descriptor `number`.
    pub(super) fn replace(&self, number: i32, file: &OwnedFd) -> Result<(), Errno> {
        let closes_on_exec = self.flags(number)?.contains(OFlags::CLOEXEC);
        sys::give_descriptor(
            self.listener,
            self.request.id,
            file.as_fd(),
            Some(number),
            closes_on_exec,
        )?;
        Ok(())
    }

    /// The flags of the thread's descriptor `number`.
    pub(super) fn flags(&self, number: i32) -> Result<OFlags, Errno> {
        self.octal_field(&format!("fdinfo/{number}"), "flags:")
            .map(OFlags::from_bits_retain)
    }

    /// Multipath TCP counts, since Go listens with it unless told otherwise.
    pub(super) fn is_tcp_socket(&self, number: i32) -> bool {
        let path = format!("/proc/{}/fd/{number}", self.thread());
        let mut protocol = [0; b"MPTCPv6\0".len()];
        fs::getxattr(path, "system.sockprotoname", &mut protocol).is_ok()
            && (protocol.starts_with(b"TCP") || protocol.starts_with(b"MPTCP"))
    }

    pub(super) fn umask(&self) -> Result<Mode, Errno> {
        self.octal_field("status", "Umask:")
            .map(Mode::from_raw_mode)
    }

    /// The number after `label` in one of the thread's files in `/proc`.
    fn octal_field(&self, file: &str, label: &str) -> Result<u32, Errno> {
        let content = std::fs::read(format!("/proc/{}/{file}", self.thread()));
        let content = content.map_err(|_| Errno::BADF)?;
        // A thread's name may be any bytes.
        let content = String::from_utf8_lossy(&content);
        let field = content.lines().find_map(|line| line.strip_prefix(label));
        u32::from_str_radix(field.ok_or(Errno::IO)?.trim(), 8).map_err(|_| Errno::IO)
    }

    /// Whether the thread is known to be in the supervisor's user namespace. Only the thread itself
    /// could change that, and it is suspended.
    pub(super) fn shares_user_namespace(&self) -> bool {
        let own = std::fs::read_link("/proc/self/ns/user");
        let other = std::fs::read_link(format!("/proc/{}/ns/user", self.thread()));
        match (own, other) {
            (Ok(own), Ok(other)) => own == other,
            // A kernel without user namespaces has no such link.
            (Err(error), _) => error.kind() == ErrorKind::NotFound,
            _ => false,
        }
    }

    pub(super) fn is_readable(&self) -> bool {
        self.memory().is_ok()
    }

    fn memory(&self) -> Result<File, Errno> {
        File::open(format!("/proc/{}/mem", self.thread())).map_err(|_| Errno::PERM)
    }

    /// As much of the thread's memory from `address` on as can be read into `buffer`.
    pub(super) fn read<'b>(&self, address: u64, buffer: &'b mut [u8]) -> Result<&'b [u8], Errno> {
        let count = self
            .memory()?
            .read_at(buffer, address)
            .map_err(|_| Errno::FAULT)?;
        Ok(&buffer[..count])
    }

    pub(super) fn path(&self, address: u64) -> Result<Vec<u8>, Errno> {
        let mut buffer = [0; libc::PATH_MAX as usize];
        let path = CStr::from_bytes_until_nul(self.read(address, &mut buffer)?);
        Ok(path.map_err(|_| Errno::NAMETOOLONG)?.to_bytes().to_vec())
    }
}

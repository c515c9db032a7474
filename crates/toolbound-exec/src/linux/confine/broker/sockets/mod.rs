//! Lets a sandboxed program use Unix sockets among its own processes, before Linux 7.1.
//!
//! An older Landlock does not check `connect` on a Unix socket, so a program that held an
//! unconnected one could reach Docker, an SSH agent or the desktop. Checking the address would not
//! help, since the program could change it after the check. So the program never holds such a socket:
//!
//! - `socket` gives it a placeholder, which is one end of a connected pair.
//! - `bind` swaps the placeholder for a socket that the broker has bound and that already listens.
//! - `connect` swaps it for a socket that the broker has connected to one of those.
//!
//! The kernel refuses to connect a socket that is connected or listens. The broker can therefore
//! let every call on any other descriptor go on, whatever the program swaps in meanwhile. That is
//! what leaves TCP to the kernel, and it needs no `pidfd_getfd`, which Docker refuses.
//!
//! Datagram sockets stay refused, since each of their messages can name an address.

mod address;
mod bind;

use std::collections::VecDeque;
use std::ffi::c_long;
use std::os::fd::{AsFd, OwnedFd};

use limits_core::internal::fixed::exec::{REMEMBERED_LISTENERS, WAITING_SOCKETS};
use rustix::fs::{self, FileType};
use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use self::address::Address;
use super::caller::Caller;
use super::{Answer, Writable};
use crate::linux::procfs::path_of;
use crate::linux::sys;

/// The calls that are referred whatever their socket is, since the filter cannot see that.
pub(in crate::linux::confine) const CALLS: [c_long; 3] =
    [libc::SYS_bind, libc::SYS_connect, libc::SYS_listen];

/// The Unix sockets of one call.
pub(super) struct Sockets {
    /// The program's Landlock ruleset.
    ruleset: OwnedFd,
    /// The broker's copies of placeholders, for their options. The least likely to be used is first.
    placeholders: VecDeque<(FileId, OwnedFd)>,
    listeners: VecDeque<Listener>,
    refusal: Option<Refusal>,
}

/// A socket that Linux 7.1 would have allowed.
#[derive(Clone, Copy)]
pub(in crate::linux::confine) enum Refusal {
    Datagram,
    /// The broker cannot read the memory of a process that is not dumpable.
    UnreadableCaller,
}

struct Listener {
    socket: FileId,
    name: Name,
}

#[derive(PartialEq)]
enum Name {
    File(FileId),
    Abstract(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    fn of(file: impl AsFd) -> Result<Self, Errno> {
        let stat = fs::fstat(file)?;
        Ok(Self {
            device: stat.st_dev,
            inode: stat.st_ino,
        })
    }
}

impl Sockets {
    pub(super) fn new(ruleset: OwnedFd) -> Self {
        Self {
            ruleset,
            placeholders: VecDeque::new(),
            listeners: VecDeque::new(),
            refusal: None,
        }
    }

    pub(super) fn refusal(&self) -> Option<Refusal> {
        self.refusal
    }

    /// Answers `socket` for the Unix family.
    pub(super) fn create(&mut self, caller: &Caller<'_>) -> Result<Answer, Errno> {
        let kind_and_flags = caller.arguments()[1] as u32;
        let flags = SocketFlags::from_bits_truncate(kind_and_flags);
        let kind = SocketType::from_raw(kind_and_flags & !flags.bits());
        if kind != SocketType::STREAM && kind != SocketType::SEQPACKET {
            self.refusal = Some(Refusal::Datagram);
            return Err(Errno::ACCESS);
        }
        if !caller.is_readable() {
            self.refusal = Some(Refusal::UnreadableCaller);
            return Err(Errno::ACCESS);
        }
        let own_flags = flags | SocketFlags::CLOEXEC;
        let (placeholder, _) = net::socketpair(AddressFamily::UNIX, kind, own_flags, None)?;
        let id = FileId::of(&placeholder)?;
        let number = caller.give(&placeholder, flags.contains(SocketFlags::CLOEXEC))?;
        if self.placeholders.len() == WAITING_SOCKETS {
            self.placeholders.pop_front();
        }
        self.placeholders.push_back((id, placeholder));
        Ok(Answer::Descriptor(number))
    }

    /// Answers one of the [`CALLS`].
    pub(super) fn judge(
        &mut self,
        caller: &Caller<'_>,
        writable: &Writable,
    ) -> Result<Answer, Errno> {
        let number = caller.arguments()[0] as i32;
        let Ok(id) = caller.descriptor(number).and_then(FileId::of) else {
            return Ok(Answer::GoOn);
        };
        if caller.call_number() == libc::SYS_listen {
            // Listening again would make the program the socket's owner, whom `connect` checks.
            let is_listening = self.listeners.iter().any(|listener| listener.socket == id);
            return Ok(if is_listening {
                Answer::Done
            } else {
                Answer::GoOn
            });
        }
        let position = self.placeholders.iter().position(|entry| entry.0 == id);
        let Some((_, placeholder)) = position.and_then(|at| self.placeholders.remove(at)) else {
            return Ok(Answer::GoOn);
        };
        if let Err(errno) = self.replace(caller, number, &placeholder, writable) {
            // Most programs now close the socket, but some try again.
            self.placeholders.push_front((id, placeholder));
            return Err(errno);
        }
        Ok(Answer::Done)
    }

    /// Puts a bound or a connected socket in place of the caller's descriptor `number`.
    fn replace(
        &mut self,
        caller: &Caller<'_>,
        number: i32,
        placeholder: &OwnedFd,
        writable: &Writable,
    ) -> Result<(), Errno> {
        let address = Address::read(caller)?;
        let socket = socket_like(placeholder)?;
        if caller.call_number() == libc::SYS_bind {
            self.listen(caller, &socket, &address)?;
        } else {
            self.connect(caller, &socket, &address, writable)?;
        }
        fs::fcntl_setfl(&socket, fs::fcntl_getfl(placeholder)?)?;
        caller.replace(number, &socket)
    }

    fn listen(
        &mut self,
        caller: &Caller<'_>,
        socket: &OwnedFd,
        address: &Address,
    ) -> Result<(), Errno> {
        let name = match address {
            Address::Path(path) => {
                bind::to_path(caller, socket, path, self.ruleset.as_fd())?;
                Name::File(FileId::of(caller.open(libc::AT_FDCWD, path, true)?)?)
            }
            Address::Abstract(name) => {
                net::bind(socket, &SocketAddrUnix::new_abstract_name(name)?)?;
                Name::Abstract(name.clone())
            }
            Address::Unnamed => {
                net::bind(socket, &SocketAddrUnix::new_unnamed())?;
                let chosen = SocketAddrUnix::try_from(net::getsockname(socket)?)?;
                Name::Abstract(chosen.abstract_name().ok_or(Errno::INVAL)?.to_vec())
            }
        };
        // The kernel shortens this to its longest queue. The broker cannot wait for room in one.
        net::listen(socket, i32::MAX)?;
        if self.listeners.len() == REMEMBERED_LISTENERS {
            self.listeners.pop_front();
        }
        let socket = FileId::of(socket)?;
        self.listeners.push_back(Listener { socket, name });
        Ok(())
    }

    fn connect(
        &self,
        caller: &Caller<'_>,
        socket: &OwnedFd,
        address: &Address,
        writable: &Writable,
    ) -> Result<(), Errno> {
        let is_own = |name| self.listeners.iter().any(|listener| listener.name == name);
        match address {
            Address::Path(path) => {
                let file = caller.open(libc::AT_FDCWD, path, false)?;
                if !writable.contains(&file)? {
                    return Err(Errno::ACCESS);
                }
                if !is_own(Name::File(FileId::of(&file)?)) {
                    return Err(refusal_for(&file)?);
                }
                net::connect(socket, &SocketAddrUnix::new(path_of(&file))?)?;
            }
            Address::Abstract(name) if is_own(Name::Abstract(name.clone())) => {
                net::connect(socket, &SocketAddrUnix::new_abstract_name(name)?)?;
            }
            Address::Abstract(_) => return Err(Errno::CONNREFUSED),
            Address::Unnamed => return Err(Errno::INVAL),
        }
        // Another program may have taken the name since. It then gets no byte from this one.
        if sys::peer_process(socket.as_fd())? != std::process::id() {
            return Err(Errno::ACCESS);
        }
        Ok(())
    }
}

/// A new socket that never blocks, with the kind and the options of `model`.
fn socket_like(model: &OwnedFd) -> Result<OwnedFd, Errno> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(
        AddressFamily::UNIX,
        sockopt::socket_type(model)?,
        flags,
        None,
    )?;
    sockopt::set_socket_passcred(&socket, sockopt::socket_passcred(model)?)?;
    for timeout in [Timeout::Recv, Timeout::Send] {
        sockopt::set_socket_timeout(&socket, timeout, sockopt::socket_timeout(model, timeout)?)?;
    }
    // The kernel doubles the size that it is given.
    sockopt::set_socket_send_buffer_size(&socket, sockopt::socket_send_buffer_size(model)? / 2)?;
    Ok(socket)
}

/// The error for a file that is not one of this call's sockets.
///
/// A daemon clears away an earlier call's socket only if it is told that nobody listens there.
fn refusal_for(file: &OwnedFd) -> Result<Errno, Errno> {
    if FileType::from_raw_mode(fs::fstat(file)?.st_mode) != FileType::Socket {
        return Ok(Errno::CONNREFUSED);
    }
    // Connecting a datagram socket sends nothing, so a program that does listen is not disturbed.
    let probe = net::socket_with(
        AddressFamily::UNIX,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    match net::connect(probe, &SocketAddrUnix::new(path_of(file))?) {
        Err(Errno::CONNREFUSED) => Ok(Errno::CONNREFUSED),
        _ => Ok(Errno::ACCESS),
    }
}

//! A network namespace that several supervisors can share.
//!
//! An unprivileged user can enter a network namespace only from the user namespace that owns it,
//! and a process with threads cannot enter a user namespace at all. So a short-lived copy of this
//! program, the maker, creates both and sends the runner a descriptor of each. Whatever the runner
//! needs done inside is then done by a child that lives for a few system calls.
//!
//! A supervisor makes a user namespace of its own below the maker's. Neither it nor its programs
//! have any right over the network namespace, whereas the runner, as the owner, has them all.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::time::Instant;

use limits_core::Limits;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType};
use rustix::process::Signal;

use super::interface;
use crate::linux::confine::Namespaces;
use crate::linux::pipes::null_device;
use crate::linux::pool::{self, NAMESPACES_UNAVAILABLE_REASON};
use crate::linux::sys::{self, OtherNetwork};
use crate::linux::wait::wait_readable;
use crate::linux::why_no_supervisors;
use crate::linux::wire::{self, Following};

/// The `argv[0]` that tells a copy of the program to be a maker.
pub(in crate::linux) const MAKER_NAME: &CStr = c"toolbound-network";

/// Why this machine refused a network namespace. Once this is set, none is tried again.
static UNAVAILABLE_REASON: OnceLock<String> = OnceLock::new();

/// A network that has only a loopback. It lasts until this and its supervisors have gone.
#[derive(Debug)]
pub struct NetworkNamespace {
    /// Root needs none.
    user: Option<OwnedFd>,
    network: OwnedFd,
}

enum Failure {
    /// This machine does not allow it.
    Refused(String),
    /// Something has run out, so another try may work.
    System(io::Error),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        Self::System(cause)
    }
}

impl NetworkNamespace {
    /// The first of the addresses that the loopback has besides its usual ones. Their block is set
    /// aside for benchmarks (RFC 2544), so no real host has one.
    pub const SPARE_ADDRESSES: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
    /// The length of that block's prefix.
    pub const SPARE_PREFIX: u8 = 15;

    /// A new namespace, or `None` if this machine gives sandboxes none.
    ///
    /// # Errors
    /// If the system has run out of something.
    pub fn new(limits: &Limits) -> io::Result<Option<Self>> {
        if Self::unavailable_reason().is_some() {
            return Ok(None);
        }
        match Self::make(limits) {
            Ok(namespace) => Ok(Some(namespace)),
            Err(Failure::System(cause)) => Err(cause),
            Err(Failure::Refused(reason)) => {
                let _ = UNAVAILABLE_REASON.set(reason);
                Ok(None)
            }
        }
    }

    /// Why sandboxes get no network namespace, as far as that is known yet.
    pub fn unavailable_reason() -> Option<&'static str> {
        let refusal = NAMESPACES_UNAVAILABLE_REASON
            .get()
            .or(UNAVAILABLE_REASON.get());
        why_no_supervisors().or(refusal.map(String::as_str))
    }

    /// A new socket of this network, which never blocks. The runner may bind it to any port.
    ///
    /// # Errors
    /// If the system has run out of something, or lacks this family.
    pub fn socket(&self, family: AddressFamily, kind: SocketType) -> io::Result<OwnedFd> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let create = || net::socket_with(family, kind, flags, None);
        Ok(sys::in_other_network(self.descriptors(), create)?)
    }

    /// Opens a file under `/proc/self/net` as it is in this network.
    ///
    /// # Errors
    /// If the system has run out of something, or has no such file.
    pub fn open_table(&self, path: &CStr) -> io::Result<File> {
        let open = || fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty());
        Ok(sys::in_other_network(self.descriptors(), open)?.into())
    }

    pub(in crate::linux) fn descriptors(&self) -> OtherNetwork<'_> {
        OtherNetwork {
            user: self.user.as_ref().map(AsFd::as_fd),
            network: self.network.as_fd(),
        }
    }

    fn make(limits: &Limits) -> Result<Self, Failure> {
        // The maker gets a supervisor's namespaces too, to show that a supervisor can have them.
        let namespaces = Namespaces::for_this_user();
        let flags = namespaces.clone_flags() | libc::CLONE_NEWNET;
        let (socket, far_end) = UnixStream::pair()?;
        wire::send(socket.as_fd(), &namespaces, &[])?;
        let null = null_device()?;
        let maker = pool::spawn_copy(MAKER_NAME, [far_end.as_fd(), null, null], flags, None)
            .map_err(|errno| failure("creating one", errno.into()))?;
        drop(far_end);

        let deadline = Instant::now() + limits.supervisor_wait();
        wait_readable([socket.as_fd()], Some(deadline));
        let answer = wire::receive::<Result<(), String>>(socket.as_fd(), Following::Nothing);
        maker.signal(Signal::KILL);
        maker.reap_eventually(Instant::now() + limits.kill_wait());
        let (made, mut descriptors) = answer.map_err(|cause| failure("setting one up", cause))?;
        made.map_err(Failure::Refused)?;

        let network = descriptors.pop().ok_or(io::Error::from(Errno::MFILE))?;
        let namespace = Self {
            user: descriptors.pop(),
            network,
        };
        namespace
            .socket(AddressFamily::NETLINK, SocketType::RAW)
            .and_then(|routes| interface::set_up_loopback(&routes))
            .map_err(|cause| failure("setting up its loopback", cause))?;
        Ok(namespace)
    }
}

fn failure(step: &str, cause: io::Error) -> Failure {
    match Errno::from_io_error(&cause) {
        Some(Errno::AGAIN | Errno::NOMEM | Errno::NOBUFS | Errno::MFILE | Errno::NFILE) => {
            Failure::System(cause)
        }
        _ => Failure::Refused(format!("{step} failed: {cause}")),
    }
}

/// The whole life of a maker, which was started in the namespaces that the runner wants.
pub(in crate::linux) fn maker_main() -> ! {
    let stdin = io::stdin();
    let socket = stdin.as_fd();
    if let Ok((namespaces, _)) = wire::receive(socket, Following::Nothing) {
        let _ = match open_own_namespaces(namespaces) {
            Ok(files) => {
                let descriptors = Vec::from_iter(files.iter().map(AsFd::as_fd));
                wire::send(socket, &Ok::<(), String>(()), &descriptors)
            }
            Err(reason) => wire::send(socket, &Err::<(), String>(reason), &[]),
        };
    }
    std::process::exit(0)
}

/// The user namespace, if it is a new one, and then the network namespace.
fn open_own_namespaces(namespaces: Namespaces) -> Result<Vec<File>, String> {
    namespaces.finish()?;
    let mut paths = vec!["/proc/self/ns/net"];
    if namespaces.clone_flags() & libc::CLONE_NEWUSER != 0 {
        paths.insert(0, "/proc/self/ns/user");
    }
    let files: io::Result<Vec<File>> = paths.into_iter().map(File::open).collect();
    files.map_err(|cause| format!("opening them failed: {cause}"))
}

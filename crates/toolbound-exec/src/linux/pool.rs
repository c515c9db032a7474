//! The runner's pool of supervisors.
//!
//! Starting a supervisor costs about as much as starting a tool, so each is started on first need
//! and kept for later calls. A call takes a [`Handle`] out of the idle list, or starts a new
//! supervisor if none of the right [`Kind`] is there, and puts the handle back afterwards. The list
//! holds at most `idle_supervisors`. The pool does not bound how many calls run at once.
//!
//! A supervisor that is not kept is retired: the runner closes its socket, which tells it to end,
//! and reaps it.

use std::ffi::{CStr, CString, c_int};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{env, io};

use limits_core::Limits;
use limits_core::internal::key;
use rustix::io::Errno;
use rustix::process::{self, Gid, Uid};

use super::cgroup::Lease;
use super::confine::{Confinement, Namespaces};
use super::network::{NetworkLink, NetworkNamespace};
use super::orphans::SupervisorTag;
use super::pipes::null_device;
use super::process::Process;
use super::sys::{self, Parent, Plan};
use super::wait::wait_readable;
use super::watch::Reservation;
use super::wire::{self, Abilities, Following, Ready, Setup, SetupFailure};
use super::{procfs, supervisor};
use crate::masks::Masks;
use crate::{Error, ErrorKind};

/// Leads to the running program even after its file has been replaced or deleted.
const OWN_PROGRAM: &CStr = c"/proc/self/exe";

/// The supervisors that wait for a call. The most recently used comes last.
static IDLE: Mutex<Vec<Arc<Handle>>> = Mutex::new(Vec::new());

/// Why this machine refused namespaces. Once this is set, they are not tried again.
pub(super) static NAMESPACES_UNAVAILABLE_REASON: OnceLock<String> = OnceLock::new();

/// What a supervisor cannot change once it has started.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    /// A runner that gives up its rights must not go on using supervisors that kept them.
    identity: (Uid, Gid),
    confinement: Option<Confinement>,
    /// How often the runner's mounts had changed. A supervisor's mount namespace is a copy that
    /// may miss later mounts, so a change makes the supervisors for sandboxes stale.
    mount_changes: u64,
}

/// The runner's end of one supervisor.
pub(super) struct Handle {
    pub(super) process: Process,
    pub(super) tag: SupervisorTag,
    pub(super) abilities: Abilities,
    socket: UnixStream,
    kind: Kind,
    /// The masks of its first call. A supervisor never takes a mask away, so it serves no others.
    masks: OnceLock<Weak<Masks>>,
    kill_wait: Duration,
    _ledger_slot: Reservation,
    _cgroup: Option<Lease>,
}

pub(super) fn release_supervisors() {
    let released = std::mem::take(&mut *idle());
    retire_all(&released);
}

/// Ends the idle supervisors of a network link that has gone.
pub(super) fn release_supervisors_of_link(id: u64) {
    let is_of_link = |handle: &mut Arc<Handle>| {
        let confinement = handle.kind.confinement;
        confinement.is_some_and(|confinement| confinement.network_link == Some(id))
    };
    let released: Vec<_> = idle().extract_if(.., is_of_link).collect();
    retire_all(&released);
}

fn retire_all(handles: &[Arc<Handle>]) {
    // Tell them all before waiting for any, so that they end at the same time.
    for handle in handles {
        handle.close_socket();
    }
    for handle in handles {
        handle.retire(Instant::now() + handle.kill_wait);
    }
}

fn idle() -> MutexGuard<'static, Vec<Arc<Handle>>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Kind {
    fn new(confinement: Option<Confinement>) -> Self {
        Self {
            identity: (process::geteuid(), process::getegid()),
            confinement,
            mount_changes: if confinement.is_some() {
                procfs::mount_changes()
            } else {
                0
            },
        }
    }
}

impl Handle {
    /// An idle supervisor of this kind. It may have been killed while it waited.
    pub(super) fn take_idle(
        confinement: Option<Confinement>,
        masks: Option<&Arc<Masks>>,
    ) -> Option<Arc<Self>> {
        let kind = Kind::new(confinement);
        let mut idle = idle();
        let fits = |handle: &Arc<Self>| {
            handle.kind == kind && handle.masks.get().map(Weak::as_ptr) == masks.map(Arc::as_ptr)
        };
        if let Some(position) = idle.iter().rposition(fits) {
            return Some(idle.remove(position));
        }
        let is_stale = |handle: &mut Arc<Self>| {
            handle.kind.confinement.is_some() && handle.kind.mount_changes < kind.mount_changes
                || handle.has_outdated_masks()
        };
        let stale: Vec<_> = idle.extract_if(.., is_stale).collect();
        drop(idle);
        retire_all(&stale);
        None
    }

    /// A new supervisor, in namespaces if it is for sandboxes and this machine allows them.
    pub(super) fn start(
        confinement: Option<Confinement>,
        link: Option<&NetworkLink>,
        limits: &Limits,
    ) -> Result<Arc<Self>, Error> {
        let kind = Kind::new(confinement);
        let mut namespaces = None;
        if confinement.is_some() && NAMESPACES_UNAVAILABLE_REASON.get().is_none() {
            namespaces = Some(Namespaces::for_this_user());
        }
        let network = link.and_then(|link| link.namespace.as_deref());
        let handle = loop {
            if network.is_some() && namespaces.is_none() {
                return Err(Error::no_sandbox(
                    "this machine has just refused namespaces; call again to run without them",
                ));
            }
            match Self::start_in(namespaces, network, kind, limits) {
                Ok(handle) => break handle,
                Err(SetupFailure::Other(error)) => return Err(error),
                Err(SetupFailure::Namespaces(reason)) => {
                    let _ = NAMESPACES_UNAVAILABLE_REASON.set(reason);
                    namespaces = None;
                }
            }
        };
        if let Some(link) = link
            && let Err(cause) = link.attach(&handle)
        {
            handle.retire(Instant::now() + limits.kill_wait());
            return Err(Error::system("give a supervisor its network", cause));
        }
        Ok(handle.into())
    }

    fn start_in(
        namespaces: Option<Namespaces>,
        network: Option<&NetworkNamespace>,
        kind: Kind,
        limits: &Limits,
    ) -> Result<Self, SetupFailure> {
        let failed = |cause| SetupFailure::Other(Error::system("start a supervisor", cause));
        let (socket, far_end) = UnixStream::pair().map_err(failed)?;
        socket
            .set_read_timeout(Some(limits.supervisor_wait()))
            .map_err(failed)?;
        socket
            .set_write_timeout(Some(limits.supervisor_wait()))
            .map_err(failed)?;
        let ledger = Reservation::new().map_err(failed)?;
        let cgroup = Lease::new(limits);
        let mut passed = vec![ledger.file()];
        passed.extend(cgroup.iter().map(Lease::folder));
        let setup = Setup {
            ledger_slot: ledger.slot,
            cgroup: cgroup.as_ref().map(Lease::serial).map_err(String::clone),
            tag: SupervisorTag::new(),
            confinement: kind.confinement,
            namespaces,
        };
        wire::send(socket.as_fd(), &setup, &passed).map_err(failed)?;

        let null = null_device().map_err(failed)?;
        let stdio = [far_end.as_fd(), null, null];
        let flags = namespaces.map_or(0, Namespaces::clone_flags);
        let process =
            spawn_copy(supervisor::NAME, stdio, flags, network).map_err(|errno| match errno {
                Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE => failed(errno.into()),
                _ if namespaces.is_none() || network.is_some() => failed(errno.into()),
                _ => SetupFailure::Namespaces(format!(
                    "creating them failed: {}",
                    io::Error::from(errno)
                )),
            })?;
        drop(far_end);

        wait_readable(
            [socket.as_fd()],
            Some(Instant::now() + limits.supervisor_wait()),
        );
        let ready = match wire::receive::<Ready>(socket.as_fd(), Following::Nothing) {
            Ok((ready, _)) => ready,
            // Some seccomp policies kill a process for a call that they forbid.
            Err(cause) if namespaces.is_some() && cause.kind() == io::ErrorKind::UnexpectedEof => {
                Err(SetupFailure::Namespaces(
                    "a process was killed for setting them up".into(),
                ))
            }
            Err(cause) => no_answer(cause),
        };
        if ready.is_err() {
            process.signal(process::Signal::KILL);
            process.reap_eventually(Instant::now() + limits.kill_wait());
        }
        Ok(Self {
            process,
            tag: setup.tag,
            abilities: ready?,
            socket,
            kind,
            masks: OnceLock::new(),
            kill_wait: limits.kill_wait(),
            _ledger_slot: ledger,
            _cgroup: cgroup.ok(),
        })
    }

    /// Keeps this supervisor from any call that does not have these very masks.
    pub(super) fn dedicate_to(&self, masks: &Arc<Masks>) {
        self.masks.get_or_init(|| Arc::downgrade(masks));
    }

    fn has_outdated_masks(&self) -> bool {
        let Some(masks) = self.masks.get() else {
            return false;
        };
        masks
            .upgrade()
            .is_none_or(|masks| masks.outdated.is_cancelled())
    }

    pub(super) fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Keeps this supervisor for a later call, in place of the longest unused if the pool is full.
    pub(super) fn put_back(self: Arc<Self>, idle_supervisors: usize) {
        let mut idle = idle();
        idle.push(self);
        let excess = idle.len().saturating_sub(idle_supervisors);
        let evicted: Vec<_> = idle.drain(..excess).collect();
        drop(idle);
        retire_all(&evicted);
    }

    /// Tells the supervisor to end whatever it runs, and then itself.
    fn close_socket(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    /// Closes the socket, and waits for the supervisor's end until `deadline` at most.
    pub(super) fn retire(&self, deadline: Instant) {
        self.close_socket();
        self.process.reap_eventually(deadline);
    }
}

/// Starts this program again under `name`, in `network` and in new `namespaces`.
pub(super) fn spawn_copy(
    name: &CStr,
    stdio: [BorrowedFd<'_>; 3],
    namespaces: c_int,
    network: Option<&NetworkNamespace>,
) -> Result<Process, Errno> {
    // The program may need this to find its libraries. No other variable is a supervisor's business.
    let libraries = env::var_os("LD_LIBRARY_PATH");
    let libraries = libraries
        .and_then(|path| CString::new([b"LD_LIBRARY_PATH=", path.as_bytes()].concat()).ok());
    let plan = Plan {
        program: OWN_PROGRAM,
        args: &[name],
        environment: &Vec::from_iter(libraries.as_deref()),
        cwd: c"/",
        program_file: None,
        stdio,
        has_terminal: false,
        limits: &[],
        parent: Parent::Unknown,
        // A supervisor outlives this thread, and learns of the runner's death from its socket.
        dies_with_parent: false,
        namespaces,
        network: network.map(NetworkNamespace::descriptors),
        ruleset: None,
        cgroup: None,
    };
    let (pid, pidfd) = sys::spawn_with_pidfd(&plan).map_err(|(_, errno)| errno)?;
    Ok(Process::new(pid, pidfd))
}

fn no_answer(cause: io::Error) -> Ready {
    let message = format!(
        "a new supervisor did not answer: {cause}; if this machine is very busy, raise \
         `{}`, and check that `toolbound_exec::init()` comes first in `main`",
        key::supervisor_wait
    );
    Err(SetupFailure::Other(Error::new(ErrorKind::System, message)))
}

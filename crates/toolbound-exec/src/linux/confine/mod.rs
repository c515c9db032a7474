//! Enforces a sandbox.
//!
//! No one feature of the kernel does that, so several are laid over each other. Landlock `rules`
//! say which files a program may open and which ports it may reach. A seccomp `filter` refuses the
//! system calls that Landlock does not check. Builds need some of those, such as `chmod` and `nice`,
//! so the filter refers them to a `broker`, which judges each one. `namespaces` hide other processes, and
//! end the program's if the supervisor dies. Only the namespaces are optional, so a program is
//! allowed the same with and without them.
//!
//! What all calls have in common is a [`Confinement`]. A supervisor applies it to itself once, as
//! it makes its [`Confiner`], and its programs inherit it: the namespaces, fewer capabilities and
//! the filter. What differs from call to call is the Landlock ruleset and a private `temp` folder.
//! The new process takes on the ruleset just before it executes the program.

mod bpf;
mod broker;
mod filter;
mod namespaces;
mod rules;
mod shortfalls;
mod temp;

use std::ffi::CStr;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use self::broker::Broker;
use self::filter::Surroundings;
pub(super) use self::namespaces::Namespaces;
pub(super) use self::rules::Landlock;
use self::rules::Rules;
pub use self::rules::assume_landlock_version;
pub(super) use self::temp::remove_temp;
use super::sys;
use crate::launch::{Grants, as_path};
use crate::{Error, Network};

/// The part of a sandbox that is fixed for the life of a supervisor.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Confinement {
    pub(super) landlock: Landlock,
    internet: Internet,
}

/// The internet sockets that a program may create.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Internet {
    None,
    OutgoingTcp,
    Any,
}

impl Confinement {
    /// What enforces `network` on this machine, or why nothing can.
    pub(super) fn new(network: &Network) -> Result<Self, String> {
        if filter::ARCHITECTURE.is_none() {
            return Err("it needs an x86-64 or ARM64 processor".into());
        }
        let landlock = Landlock::detect()?;
        let internet = match network {
            Network::Off => Internet::None,
            Network::On => Internet::Any,
            Network::Ports(_) if landlock.has_ports() => Internet::OutgoingTcp,
            Network::Ports(_) => {
                return Err("a list of ports needs Linux 6.7 or later; \
                            upgrade, or switch the network wholly on or off"
                    .into());
            }
        };
        Ok(Self { landlock, internet })
    }

    /// Whether only the broker can give a program its own Unix sockets. With a list of ports
    /// nothing may listen, on any kernel.
    fn needs_socket_broker(self) -> bool {
        !self.landlock.has_unix_sockets() && self.internet != Internet::OutgoingTcp
    }
}

/// A supervisor's means of confining its programs.
pub(super) struct Confiner {
    confinement: Confinement,
    rules: Rules,
    broker: Result<Broker, Errno>,
}

impl Confiner {
    /// Confines the calling thread for good, as far as all of its calls have in common.
    pub(super) fn new(confinement: Confinement, has_namespaces: bool) -> Result<Self, Error> {
        let refused = |step: &'static str| {
            move |errno| {
                let cause = io::Error::from(errno);
                Error::no_sandbox(format!(
                    "{step} failed: {cause}; allow it in this container or kernel"
                ))
            }
        };
        drop_capabilities().map_err(refused("dropping privileges"))?;
        let filter = |has_broker| {
            filter::build(
                confinement,
                Surroundings {
                    has_namespaces,
                    has_broker,
                },
            )
        };
        // A thread inherits the filter, so the broker's thread is started before there is one.
        let broker =
            Broker::start(|| sys::install_filter(&filter(true), true)?.ok_or(Errno::BADF))?;
        if broker.is_err() {
            // Only one listener can watch a process, and some containers already have one.
            sys::install_filter(&filter(false), false)
                .map_err(refused("installing a seccomp filter"))?;
        }
        Ok(Self {
            confinement,
            rules: Rules::new(confinement),
            broker,
        })
    }

    /// Whether a program's signals stay inside the sandbox, even without namespaces.
    pub(super) fn limits_signals(&self) -> bool {
        self.confinement.landlock.has_scopes() || self.broker.is_ok()
    }

    pub(super) fn broker_unavailable_reason(&self) -> Option<String> {
        let cause = io::Error::from(*self.broker.as_ref().err()?);
        Some(format!(
            "seccomp refused a listener, so they cannot be changed anywhere: {cause}"
        ))
    }

    /// Does what can be done for the next call before it has come.
    pub(super) fn prepare_next_call(&mut self) {
        self.rules.prepare();
    }

    /// Makes the folders of one call, and returns the ruleset that its program must obey.
    pub(super) fn open(
        &mut self,
        grants: &Grants,
        program: &CStr,
        program_file: Option<BorrowedFd<'_>>,
    ) -> Result<OwnedFd, Error> {
        temp::make_temp(&grants.temp)?;
        if let Ok(broker) = &self.broker {
            broker.allow(
                grants
                    .writable()
                    .map(|folder| as_path(folder).to_owned())
                    .collect(),
            );
        }
        let ruleset = self.rules.build(grants, program, program_file)?;
        if let Ok(broker) = &self.broker
            && self.confinement.needs_socket_broker()
        {
            let copy = ruleset.try_clone();
            broker.open_sockets(copy.map_err(|cause| Error::system("copy a ruleset", cause))?);
        }
        Ok(ruleset)
    }

    /// What this machine could not give the call that has just ended, where that may have mattered.
    pub(super) fn shortfalls(&self, grants: &Grants, has_failed: bool) -> Vec<String> {
        match &self.broker {
            Ok(broker) => shortfalls::with_broker(broker.close_sockets(), has_failed),
            Err(_) => shortfalls::without_broker(self.confinement, grants, has_failed),
        }
    }
}

/// Root keeps only its rights over other users' files, which the sandbox confines like any other.
fn drop_capabilities() -> Result<(), Errno> {
    thread::set_no_new_privs(true)?;
    let over_files = CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::CHOWN;
    let kept = thread::capabilities(None)?.effective & over_files;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    thread::set_capabilities(None, sets)
}

//! Enforces a sandbox.
//!
//! Set up once for each supervisor: `namespaces` where they are allowed, fewer capabilities, and a
//! seccomp `filter` for what Landlock does not cover, with a `broker` for modes and times. Set up
//! for each call: Landlock `rules`, and a `temp` folder. Only the namespaces are optional, so a
//! program is allowed the same with and without them.

mod broker;
mod filter;
mod namespaces;
mod rules;
mod temp;

use std::ffi::CStr;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use self::broker::Broker;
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
}

/// A supervisor's means of confining its programs.
pub(super) struct Confiner {
    rules: Rules,
    broker: Result<Broker, Errno>,
}

impl Confiner {
    /// Confines the calling thread for good, as far as all of its calls have in common.
    pub(super) fn new(confinement: Confinement) -> Result<Self, Error> {
        let refused = |step: &'static str| {
            move |errno| {
                let cause = io::Error::from(errno);
                Error::no_sandbox(format!(
                    "{step} failed: {cause}; allow it in this container or kernel"
                ))
            }
        };
        drop_capabilities().map_err(refused("dropping privileges"))?;
        // The broker's thread must exist before the filter does, so that it is not under it.
        let broker = Broker::start(|| {
            let filter = filter::build(confinement, libc::SECCOMP_RET_USER_NOTIF);
            sys::install_filter(&filter, true)?.ok_or(Errno::BADF)
        })?;
        if broker.is_err() {
            // Only one listener can watch a process, and some containers already have one.
            let filter = filter::build(confinement, filter::fail_with(libc::EPERM));
            sys::install_filter(&filter, false).map_err(refused("installing a seccomp filter"))?;
        }
        Ok(Self {
            rules: Rules::new(confinement.landlock),
            broker,
        })
    }

    pub(super) fn broker_lack(&self) -> Option<String> {
        let cause = io::Error::from(*self.broker.as_ref().err()?);
        Some(format!(
            "seccomp refused a listener, so they cannot be changed anywhere: {cause}"
        ))
    }

    /// Makes the folders of one call, and returns the ruleset that its program must obey.
    pub(super) fn open(
        &self,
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
        self.rules.build(grants, program, program_file)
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

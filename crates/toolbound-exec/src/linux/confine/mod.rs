//! Enforces a sandbox.
//!
//! No one feature of the kernel does that, so several are laid over each other. Landlock `rules`
//! say which files a program may open and which ports it may reach. A seccomp `filter` refuses the
//! system calls that Landlock does not check. Builds need some of those, such as `chmod` and `nice`,
//! so the filter refers them to a `broker`, which judges each one. `namespaces` hide other processes, and
//! end the program's if the supervisor dies. Only the namespaces are optional. With them comes a
//! `view` that has a private `/tmp`. It also enforces `masks`, which otherwise fall to Landlock.
//!
//! What all calls have in common is a [`Confinement`]. A supervisor applies it to itself once, as
//! it makes its [`Confiner`], and its programs inherit it: the namespaces, fewer capabilities and
//! the filter. What differs from call to call is the Landlock ruleset and a private `temp` folder.
//! The new process takes on the ruleset just before it executes the program.

mod bpf;
mod broker;
mod filter;
mod masks;
mod namespaces;
mod rules;
mod sealed;
mod shortfalls;
mod temp;
mod view;
mod writable;

use std::cell::RefCell;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

pub(super) use self::broker::Reserved;
use self::broker::{Broker, LinkEnd};
use self::filter::Surroundings;
use self::masks::Masker;
pub(super) use self::namespaces::Namespaces;
pub(super) use self::rules::Landlock;
pub use self::rules::assume_landlock_version;
use self::rules::{Program, Rules};
pub(super) use self::sealed::seal;
pub(super) use self::temp::remove_temp;
use self::view::ReplacedFile;
pub(super) use self::view::{PrivateContents, View};
use self::writable::Writable;
use super::network::LinkPlan;
use super::sys;
use super::terminal::Terminal;
use crate::launch::{Grants, as_path};
use crate::masks::MaskList;
use crate::{Error, Network};

/// The part of a sandbox that is fixed for the life of a supervisor.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Confinement {
    pub(super) landlock: Landlock,
    internet: Internet,
    has_masks: bool,
    /// The id of the only network link that the supervisor serves.
    pub(super) network_link: Option<u64>,
}

/// The internet sockets that a program may create.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Internet {
    None,
    OutgoingTcp,
    Any,
    /// Any, in the namespace of a network link.
    OwnNamespace,
    /// TCP, which only the broker connects, for a network link that has no namespace.
    HandedOver,
}

impl Internet {
    fn is_outgoing_tcp(self) -> bool {
        matches!(self, Self::OutgoingTcp | Self::HandedOver)
    }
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
        Ok(Self {
            landlock,
            internet,
            has_masks: false,
            network_link: None,
        })
    }

    /// What enforces `grants` on this machine, or why nothing can.
    pub(super) fn for_call(grants: &Grants) -> Result<Self, String> {
        let mut confinement = Self::new(&grants.network)?;
        confinement.has_masks = grants.masks.is_some();
        if let Some(link) = &grants.network_link {
            confinement.network_link = Some(link.id);
            confinement.internet = match link.namespace {
                Some(_) => Internet::OwnNamespace,
                None => Internet::HandedOver,
            };
        }
        Ok(confinement)
    }

    /// Whether Landlock allows only the TCP ports that a call lists.
    fn has_port_rules(self) -> bool {
        self.internet.is_outgoing_tcp() && self.landlock.has_ports()
    }

    /// Whether only the broker can give a program its own Unix sockets. With a list of ports
    /// nothing may listen, on any kernel.
    fn needs_socket_broker(self) -> bool {
        !self.landlock.has_unix_sockets() && !self.internet.is_outgoing_tcp()
    }
}

/// A supervisor's means of confining its programs.
pub(super) struct Confiner {
    confinement: Confinement,
    rules: Rules,
    broker: Result<Broker, Errno>,
    view: Option<View>,
    masker: RefCell<Masker>,
    replaced_files: Vec<ReplacedFile>,
}

impl Confiner {
    /// Confines the calling thread for good, as far as all of its calls have in common.
    pub(super) fn new(confinement: Confinement, view: Option<View>) -> Result<Self, Error> {
        let has_namespaces = view.is_some();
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
            rules: Rules::new(confinement, view.as_ref().is_some_and(View::has_terminals)),
            broker,
            view,
            masker: RefCell::default(),
            replaced_files: Vec::new(),
        })
    }

    /// Serves a network link from now on. The broker's reports go to the socket `reports`.
    pub(super) fn link(&mut self, plan: &LinkPlan, reports: OwnedFd) {
        self.replaced_files = plan.files.iter().cloned().map(ReplacedFile::new).collect();
        if let Ok(broker) = &self.broker {
            broker.link(LinkEnd {
                confinement: self.confinement,
                reports,
                handed_over: plan.handed_over.clone(),
            });
        }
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

    /// Clears away what the last call has left, and does what can be done for the next.
    pub(super) fn prepare_next_call(&mut self) -> Result<(), Error> {
        if let Some(view) = &self.view {
            view.discard_if_used()?;
        }
        self.rules.prepare();
        Ok(())
    }

    /// Makes the folders of one call, and returns the ruleset that its program must obey.
    ///
    /// It may put another descriptor of the same file in place of `program_file`.
    pub(super) fn open(
        &mut self,
        grants: &Grants,
        program: &CStr,
        program_file: &mut Option<OwnedFd>,
        terminal: Option<&Terminal>,
    ) -> Result<OwnedFd, Error> {
        let view = self.view.as_ref();
        if let Some(view) = view {
            view.discard_unless_made_for(&grants.private)?;
        }
        let masker = self.masker.get_mut();
        if let Some(list) = &grants.masks {
            masker.adopt(list)?;
        }
        temp::make_temp(&grants.temp)?;
        let mut private_folders = &[][..];
        if let Some(view) = view {
            view.make_private(&grants.private)?;
            private_folders = &grants.private.folders;
            for file in &mut self.replaced_files {
                file.cover(view)?;
            }
        }
        if grants.masks.is_some() {
            masker.enforce(view, program_file)?;
        }
        self.tell_broker(grants);
        // What is left there belongs to the last call.
        self.take_reserved();
        let program = Program {
            path: program,
            file: program_file.as_ref().map(AsFd::as_fd),
            terminal: terminal.map(|terminal| terminal.program_end.as_fd()),
        };
        let narrowing = self.masker.get_mut().narrowing();
        let ruleset = self
            .rules
            .build(grants, program, private_folders, narrowing)?;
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
        let mut remarks = match &self.broker {
            Ok(broker) => shortfalls::with_broker(broker.close_sockets(), has_failed),
            Err(_) => shortfalls::without_broker(self.confinement, grants, has_failed),
        };
        remarks.extend(self.masker.borrow().remark());
        remarks
    }

    /// What the running call's private `/tmp` and `/dev/shm` hold, if it has them.
    pub(super) fn private_contents(&self) -> Option<PrivateContents> {
        self.view.as_ref()?.private_contents()
    }

    /// Whether [`take_reserved`](Self::take_reserved) has anything to give.
    pub(super) fn has_reserved(&self) -> bool {
        self.broker.as_ref().is_ok_and(Broker::has_reserved)
    }

    /// The space that the running call has reserved since this was last asked.
    pub(super) fn take_reserved(&self) -> Vec<Reserved> {
        let broker = self.broker.as_ref();
        broker.map(Broker::take_reserved).unwrap_or_default()
    }

    /// Enforces `list` on the running program too, or says why that must end.
    pub(super) fn mask_again(&self, list: &MaskList, grants: &Grants) -> Result<(), String> {
        self.masker
            .borrow_mut()
            .adopt(list)
            .map_err(|error| error.reason())?;
        self.tell_broker(grants);
        self.masker
            .borrow()
            .enforce_again(self.view.as_ref(), grants)
    }

    /// Lets the call's temporary folder be removed. Says whether another call may follow.
    pub(super) fn close(&self, grants: &Grants) -> bool {
        let view = self.view.as_ref();
        view.is_none_or(|view| view.uncover(&grants.temp).is_ok() && view.is_reusable())
    }

    fn tell_broker(&self, grants: &Grants) {
        if let Ok(broker) = &self.broker {
            broker.allow(Writable {
                folders: grants
                    .writable()
                    .map(|folder| as_path(folder).to_owned())
                    .collect(),
                private_mounts: self
                    .view
                    .as_ref()
                    .map(View::private_mounts)
                    .unwrap_or_default(),
                masks: self.masker.borrow().set(),
            });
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

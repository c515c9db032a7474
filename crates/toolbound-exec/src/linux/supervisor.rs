//! The life of a supervisor process: it runs one call at a time, so every orphan is that call's.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::process::{self, DumpableBehavior};

use super::confine::{Confiner, remove_temp};
use super::spawn::{start_program, wait_readable};
use super::sweep::Descendants;
use super::sys::{self, Parent};
use super::wire::{self, Abilities, Ready, Reply, Request, Setup, SetupFailure};
use crate::launch::{Descriptors, Launch, Report};
use crate::{Containment, Error};

/// The `argv[0]` that tells a copy of the program to be a supervisor.
pub(super) const NAME: &CStr = c"toolbound-supervisor";

struct Supervisor<'a> {
    socket: BorrowedFd<'a>,
    child_events: OwnedFd,
    containment: Containment,
    confiner: Option<Confiner>,
}

/// Serves the runner at the other end of the standard input, until it has gone.
pub(super) fn main() -> ! {
    let _ = serve(io::stdin().as_fd());
    std::process::exit(0)
}

fn serve(socket: BorrowedFd<'_>) -> io::Result<()> {
    wait_readable([socket], None);
    let (supervisor, abilities) = match Supervisor::new(socket, &wire::receive(socket)?.0) {
        Ok(ready) => ready,
        Err(failure) => return wire::send(socket, &Ready::Err(failure), &[]),
    };
    wire::send(socket, &Ready::Ok(abilities), &[])?;
    loop {
        wait_readable([socket], None);
        if let (Request::Run(launch), descriptors) = wire::receive(socket)? {
            supervisor.run(&launch, descriptors)?;
        }
    }
}

impl<'a> Supervisor<'a> {
    fn new(socket: BorrowedFd<'a>, setup: &Setup) -> Result<(Self, Abilities), SetupFailure> {
        let failed = |errno| SetupFailure::Other(Error::system("set up a supervisor", errno));
        let child_events = sys::become_clean_parent().map_err(failed)?;
        rustix::thread::set_name(c"supervisor").map_err(failed)?;
        process::set_child_subreaper(Some(process::getpid())).map_err(failed)?;
        setup.mark.apply().map_err(failed)?;
        if let Some(namespaces) = setup.namespaces {
            namespaces.finish().map_err(SetupFailure::Namespaces)?;
        }
        // It holds secrets. This comes after the id maps, which it would put out of reach.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(failed)?;

        let confiner = setup.confinement.map(Confiner::new).transpose();
        let confiner = confiner.map_err(SetupFailure::Other)?;
        let containment = match setup.confinement {
            _ if setup.namespaces.is_some() => Containment::Namespace,
            Some(confinement) if confinement.landlock.has_scopes() => {
                Containment::ShieldedSupervisor
            }
            _ => Containment::Supervisor,
        };
        let broker_lack = confiner.as_ref().and_then(Confiner::broker_lack);
        let supervisor = Self {
            socket,
            child_events,
            containment,
            confiner,
        };
        Ok((
            supervisor,
            Abilities {
                containment,
                broker_lack,
            },
        ))
    }

    fn run(&self, launch: &Launch, descriptors: Vec<OwnedFd>) -> io::Result<()> {
        let mut survivors = None;
        let outcome = self.start(launch, descriptors).map(|mut descendants| {
            // Whatever comes on the socket now, a request to stop or its end, means the same.
            let own_ending = descendants.wait_for_leader(self.socket);
            let all_ended = descendants.sweep(launch.patience);
            let report = Report {
                own_ending,
                leftovers: descendants.leftovers(),
                containment: if all_ended {
                    self.containment
                } else {
                    Containment::Incomplete
                },
            };
            survivors = (!all_ended).then_some(descendants);
            report
        });
        let is_free = survivors.is_none()
            && launch.grants.as_ref().is_none_or(|grants| {
                remove_temp(
                    &grants.temp,
                    Some(Instant::now() + grants.temp_removal_wait),
                )
            });
        let sent = wire::send(self.socket, &Reply { outcome, is_free }, &[]);
        if !is_free {
            if let Some(mut survivors) = survivors {
                survivors.kill_until(None);
            }
            if let Some(grants) = &launch.grants {
                remove_temp(&grants.temp, None);
            }
        }
        sent
    }

    fn start(&self, launch: &Launch, received: Vec<OwnedFd>) -> Result<Descendants<'_>, Error> {
        let [stdin, stdout, stderr, program @ ..] = &received[..] else {
            return Err(Error::system(
                "pass pipes to a supervisor",
                rustix::io::Errno::MFILE,
            ));
        };
        let descriptors = Descriptors {
            stdio: [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()],
            program: program.first().map(AsFd::as_fd),
        };
        let ruleset = match (&self.confiner, &launch.grants) {
            (Some(confiner), Some(grants)) => {
                Some(confiner.open(grants, &launch.program, descriptors.program)?)
            }
            (None, None) => None,
            _ => {
                return Err(Error::no_sandbox(
                    "the call reached the wrong kind of supervisor",
                ));
            }
        };
        let leader = start_program(
            launch,
            descriptors,
            Parent::Clean,
            ruleset.as_ref().map(AsFd::as_fd),
        )?;
        Ok(Descendants::new(leader.pid, self.child_events.as_fd()))
    }
}

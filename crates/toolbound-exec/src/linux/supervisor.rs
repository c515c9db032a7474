//! The life of a supervisor process.
//!
//! A supervisor is a copy of the runner's own program that stands between the runner and a tool.
//! It exists because only an ancestor can be sure to find every descendant of a process, and the
//! runner cannot tell one call's orphans from another's. A supervisor runs one call at a time, so
//! every orphan that it adopts belongs to that call.
//!
//! Its standard input is a socket to the runner. It reads a `Setup`, confines itself if it is for
//! sandboxes, and says that it is ready. For each call it then starts the program, watches it until it
//! exits, passes a bound or must stop, sweeps up the descendants, and sends a report. The
//! program's input and output go straight to the runner's pipes. When the socket closes, the runner
//! has gone or has retired this supervisor, which ends what is running and exits.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior, Pid};

use super::cgroup::{CallCgroup, CallCgroups};
use super::confine::{Confiner, View, remove_temp};
use super::inherited::InheritedSettings;
use super::start::start_in_supervisor;
use super::sweep::Descendants;
use super::sys;
use super::terminal::Terminal;
use super::wait::wait_readable;
use super::watch::{Ledger, Watch, total_memory};
use super::wire::{self, Abilities, Following, Ready, Reply, Request, Setup, SetupFailure};
use crate::launch::{Descriptors, Launch, Report};
use crate::{Containment, Ending, Error};

/// The `argv[0]` that tells a copy of the program to be a supervisor.
pub(super) const NAME: &CStr = c"toolbound-supervisor";

struct Supervisor<'a> {
    socket: BorrowedFd<'a>,
    child_events: OwnedFd,
    containment: Containment,
    confiner: Option<Confiner>,
    ledger: Ledger,
    cgroups: Result<CallCgroups, String>,
    has_user_namespace: bool,
    /// `None` for sandboxes, whose programs cannot change these.
    inherited: Option<InheritedSettings>,
}

/// Serves the runner at the other end of the standard input, until it has gone.
pub(super) fn main() -> ! {
    let _ = serve(io::stdin().as_fd());
    std::process::exit(0)
}

fn serve(socket: BorrowedFd<'_>) -> io::Result<()> {
    wait_readable([socket], None);
    let (setup, received) = wire::receive(socket, Following::Nothing)?;
    let mut supervisor = match Supervisor::new(socket, &setup, received) {
        Ok(supervisor) => supervisor,
        Err(failure) => return wire::send(socket, &Ready::Err(failure), &[]),
    };
    wire::send(socket, &Ready::Ok(supervisor.abilities()), &[])?;
    loop {
        if let Some(confiner) = &mut supervisor.confiner {
            confiner.prepare_next_call().map_err(io::Error::other)?;
        }
        if let Ok(cgroups) = &mut supervisor.cgroups {
            cgroups.prepare_next_call();
        }
        wait_readable([socket], None);
        let (request, mut received) = wire::receive(socket, Following::More)?;
        if let (Request::Link(plan), Some(confiner)) = (&request, &mut supervisor.confiner) {
            confiner.link(plan, received.pop().ok_or(Errno::MFILE)?);
        }
        if let Request::Run(launch, expected) = request {
            let mut received = received.into_iter();
            let descriptors = expected.try_map(|()| received.next().ok_or(Errno::MFILE));
            let began = Instant::now();
            let leader = match descriptors {
                Ok(descriptors) => supervisor.start(&launch, descriptors),
                Err(errno) => Err(Error::system("pass pipes to a supervisor", errno)),
            };
            supervisor.finish_call(&launch, leader, began)?;
        }
    }
}

impl<'a> Supervisor<'a> {
    fn new(
        socket: BorrowedFd<'a>,
        setup: &Setup,
        received: Vec<OwnedFd>,
    ) -> Result<Self, SetupFailure> {
        let failed = |errno| SetupFailure::Other(Error::system("set up a supervisor", errno));
        let mut received = received.into_iter();
        let mut next_received = || received.next().ok_or(Errno::MFILE).map_err(failed);
        let ledger = next_received()?;
        let cgroups = match &setup.cgroup {
            Ok(serial) => CallCgroups::new(next_received()?, *serial),
            Err(reason) => Err(reason.clone()),
        };
        let child_events = sys::become_clean_parent().map_err(failed)?;
        rustix::thread::set_name(c"supervisor").map_err(failed)?;
        process::set_child_subreaper(Some(process::getpid())).map_err(failed)?;
        setup.tag.apply().map_err(failed)?;
        let mut view = None;
        if let Some(namespaces) = setup.namespaces {
            namespaces.finish().map_err(SetupFailure::Namespaces)?;
            view = Some(View::new().map_err(SetupFailure::Namespaces)?);
        }
        // Tools must not read the secrets of other calls from this process. This comes after the
        // namespaces, since a process that is not dumpable cannot write its own id maps.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(failed)?;

        let confiner = setup
            .confinement
            .map(|confinement| Confiner::new(confinement, view))
            .transpose();
        let confiner = confiner.map_err(SetupFailure::Other)?;
        let containment = match &confiner {
            _ if setup.namespaces.is_some() => Containment::Namespace,
            Some(confiner) if confiner.limits_signals() => Containment::ShieldedSupervisor,
            _ => Containment::Supervisor,
        };
        Ok(Self {
            socket,
            child_events,
            containment,
            ledger: Ledger::new(ledger, setup.ledger_slot),
            cgroups,
            has_user_namespace: setup
                .namespaces
                .is_some_and(|namespaces| namespaces.clone_flags() & libc::CLONE_NEWUSER != 0),
            inherited: if confiner.is_none() {
                Some(InheritedSettings::note())
            } else {
                None
            },
            confiner,
        })
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            containment: self.containment,
            broker_unavailable_reason: self
                .confiner
                .as_ref()
                .and_then(Confiner::broker_unavailable_reason),
            cgroup_unavailable_reason: self.cgroups.as_ref().err().cloned(),
        }
    }

    fn cgroup(&self) -> Option<&CallCgroup> {
        self.cgroups.as_ref().ok()?.current()
    }

    fn start(
        &mut self,
        launch: &Launch,
        mut descriptors: Descriptors<OwnedFd>,
    ) -> Result<Pid, Error> {
        let terminal = Terminal::for_launch(launch)?;
        let ruleset = match (&mut self.confiner, &launch.grants) {
            (Some(confiner), Some(grants)) => {
                let (program, file) = (&launch.program, &mut descriptors.program);
                Some(confiner.open(grants, program, file, terminal.as_ref())?)
            }
            (None, None) => None,
            _ => {
                return Err(Error::no_sandbox(
                    "the call reached the wrong kind of supervisor",
                ));
            }
        };
        let ruleset = ruleset.as_ref().map(AsFd::as_fd);
        if let Ok(cgroups) = &mut self.cgroups {
            cgroups.begin_call(&launch.bounds, total_memory());
        }
        let cgroup = self.cgroup().map(CallCgroup::descriptor);
        let leader = start_in_supervisor(
            launch,
            Terminal::in_place_of(terminal.as_ref(), descriptors.borrowed()),
            ruleset,
            cgroup,
            self.has_user_namespace,
        )?;
        if launch.confirm_start {
            let ends = Vec::from_iter(terminal.iter().flat_map(Terminal::ends));
            // If this fails the runner has gone, which the wait for the program will see.
            let _ = wire::send(self.socket, &Reply::Started, &ends);
        }
        Ok(leader)
    }

    /// Waits for the program if it has started, clears up, and answers the runner.
    fn finish_call(
        &self,
        launch: &Launch,
        leader: Result<Pid, Error>,
        began: Instant,
    ) -> io::Result<()> {
        let mut survivors = None;
        let outcome = match leader {
            Ok(leader) => {
                let (confiner, cgroup) = (self.confiner.as_ref(), self.cgroup());
                let mut descendants = Descendants::new(leader, self.child_events.as_fd(), cgroup);
                let watch = Watch::new(launch, &self.ledger, confiner, cgroup, began);
                let report = self.follow(launch, &mut descendants, watch);
                if report.containment == Containment::Incomplete {
                    survivors = Some(descendants);
                }
                Ok(report)
            }
            Err(error) => Err(error),
        };
        let mut is_reusable = survivors.is_none()
            && self
                .inherited
                .as_ref()
                .is_none_or(InheritedSettings::are_unchanged);
        if let (Some(confiner), Some(grants)) = (&self.confiner, &launch.grants) {
            is_reusable &= confiner.close(grants);
        }
        if is_reusable && let Some(grants) = &launch.grants {
            let deadline = Instant::now() + grants.temp_removal_wait;
            is_reusable = remove_temp(&grants.temp, Some(deadline));
        }
        let sent = wire::send(
            self.socket,
            &Reply::Finished {
                outcome,
                is_reusable,
            },
            &[],
        );

        // The runner has its answer, so what is left may take as long as it needs.
        if let Some(mut survivors) = survivors {
            survivors.kill_until(None);
        }
        if !is_reusable && let Some(grants) = &launch.grants {
            remove_temp(&grants.temp, None);
        }
        sent
    }

    /// Waits for the program's end, a bound or a request to stop, and then ends every descendant.
    fn follow(
        &self,
        launch: &Launch,
        descendants: &mut Descendants<'_>,
        mut watch: Watch<'_>,
    ) -> Report {
        let mut remarks = Vec::new();
        let mut kill_timeouts = launch.kill_timeouts;
        let mut own_ending = descendants.wait_for_leader(self.socket, &mut watch);
        while own_ending.is_none()
            && let Some(obeyed) = self.obey_request(launch, descendants)
        {
            if let Err(reason) = obeyed {
                remarks.push(format!(
                    "the call was ended to keep files hidden or protected: {reason}"
                ));
                kill_timeouts.kill_grace = Duration::ZERO;
                break;
            }
            own_ending = descendants.wait_for_leader(self.socket, &mut watch);
        }
        watch.leave_ledger();
        if matches!(own_ending, Some(Ending::OverLimit(_) | Ending::Cancelled)) {
            // A program that is taking the machine down would go on with that during its grace, and
            // one past its kill time is already counted as ended elsewhere.
            kill_timeouts.kill_grace = Duration::ZERO;
        }
        let all_ended = descendants.sweep(kill_timeouts);
        if let (Some(confiner), Some(grants)) = (&self.confiner, &launch.grants) {
            remarks.extend(confiner.shortfalls(grants, own_ending != Some(Ending::Exited(0))));
        }
        Report {
            own_ending,
            remarks,
            leftovers: descendants.leftovers(),
            containment: if all_ended {
                self.containment
            } else {
                Containment::Incomplete
            },
            usage: watch.usage(),
        }
    }

    /// Carries out the next request. `None` means stop, as the closing of the socket does, and an
    /// error says why new masks cannot be enforced.
    fn obey_request(
        &self,
        launch: &Launch,
        descendants: &Descendants<'_>,
    ) -> Option<Result<(), String>> {
        let (request, _) = wire::receive::<Request<()>>(self.socket, Following::More).ok()?;
        match request {
            Request::Interrupt => {
                descendants.interrupt();
                Some(Ok(()))
            }
            Request::Mask(masks) => {
                let (confiner, grants) = (self.confiner.as_ref()?, launch.grants.as_ref()?);
                Some(masks.and_then(|masks| confiner.mask_again(&masks, grants)))
            }
            _ => None,
        }
    }
}

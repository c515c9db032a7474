//! The runner's side of a call that a supervisor runs.

use std::ffi::CString;
use std::io::ErrorKind::WouldBlock;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::Limits;
use rustix::process::Signal;

use super::confine::{Confinement, remove_temp};
use super::pool::Handle;
use super::procfs;
use super::wire::{self, Reply, Request};
use crate::launch::{Descriptors, Launch, Report, Running};
use crate::{Containment, Ending, Error};

pub(super) struct Supervised {
    supervisor: Arc<Handle>,
    temp: Option<CString>,
    kill_wait: Duration,
    idle_supervisors: usize,
    stopped_at: Option<Instant>,
    state: State,
}

enum State {
    Busy,
    Idle,
    /// Dead, or still clearing up.
    Spent,
}

impl Supervised {
    pub(super) fn start(
        launch: &Launch,
        descriptors: Descriptors<'_>,
        limits: &Limits,
    ) -> Result<Self, Error> {
        let grants = launch.grants.as_ref();
        let confinement = grants
            .map(|grants| Confinement::new(&grants.network))
            .transpose();
        let confinement = confinement.map_err(Error::no_sandbox)?;
        let descriptors: Vec<_> = descriptors
            .stdio
            .into_iter()
            .chain(descriptors.program)
            .collect();
        let supervisor = loop {
            let idle = Handle::take_idle(confinement);
            let is_new = idle.is_none();
            let supervisor = idle.map_or_else(|| Handle::start(confinement, limits), Ok)?;
            let Err(cause) = wire::send(supervisor.socket(), &Request::Run(launch), &descriptors)
            else {
                break supervisor;
            };
            supervisor.process.signal(Signal::KILL);
            supervisor.retire(Instant::now() + limits.kill_wait());
            if is_new {
                return Err(Error::system("hand the call to a supervisor", cause));
            }
        };
        Ok(Self {
            supervisor,
            temp: grants.map(|grants| grants.temp.clone()),
            kill_wait: limits.kill_wait(),
            idle_supervisors: limits.idle_supervisors(),
            stopped_at: None,
            state: State::Busy,
        })
    }

    fn give_up_at(&self) -> Instant {
        self.stopped_at.unwrap_or_else(Instant::now) + self.kill_wait
    }

    /// The supervisor was killed, and the kernel has killed the program with it.
    fn recover(&self) -> Report {
        let Handle {
            process,
            mark,
            abilities,
            ..
        } = &*self.supervisor;
        let deadline = self.give_up_at();
        process.signal(Signal::KILL);
        // Its children are adopted, or its namespace is emptied, only as it ends.
        let ended = match abilities.containment {
            _ if !process.ends_by(deadline) => None,
            Containment::Namespace => Some(0),
            _ => {
                // It bears the mark too, and must not be taken for an orphan.
                let _ = process.try_reap();
                mark.sweep(deadline)
            }
        };
        if let (Some(temp), Some(_)) = (&self.temp, ended) {
            remove_temp(temp, Some(deadline));
        }
        let killed = Ending::Signaled(Signal::KILL.as_raw());
        Report {
            own_ending: self.stopped_at.is_none().then_some(killed),
            leftovers: ended.unwrap_or(0).saturating_sub(1),
            containment: ended.map_or(Containment::Incomplete, |_| abilities.containment),
        }
    }
}

impl Running for Supervised {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.supervisor.socket()
    }

    fn stop(&mut self) {
        self.stopped_at = Some(Instant::now());
        // If this fails the supervisor is dead, which the socket will show.
        let _ = wire::send(self.descriptor(), &Request::<()>::Stop, &[]);
        self.supervisor.process.signal(Signal::CONT);
    }

    /// SIGKILL is the supervisor's job, unless the program keeps it suspended.
    fn force(&mut self) {
        let process = &self.supervisor.process;
        if procfs::family(process.pid).is_some_and(|family| family.is_stopped) {
            process.signal(Signal::KILL);
        }
    }

    fn try_finish(&mut self) -> Result<Option<Report>, Error> {
        let Reply { outcome, is_free } = match wire::receive(self.descriptor()) {
            Ok((reply, _)) => reply,
            Err(error) if error.kind() == WouldBlock => return Ok(None),
            Err(_) => Reply {
                outcome: Ok(self.recover()),
                is_free: false,
            },
        };
        self.state = if is_free { State::Idle } else { State::Spent };
        outcome.map(Some)
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        match self.state {
            State::Idle => Arc::clone(&self.supervisor).put_back(self.idle_supervisors),
            State::Busy => self.supervisor.retire(self.give_up_at()),
            State::Spent => self.supervisor.retire(Instant::now()),
        }
    }
}

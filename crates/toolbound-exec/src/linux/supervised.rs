//! The runner's side of a call that a supervisor runs.

use std::convert::Infallible;
use std::ffi::CString;
use std::io::ErrorKind::WouldBlock;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::Limits;
use rustix::io::Errno;
use rustix::process::Signal;

use super::confine::{Confinement, remove_temp};
use super::pool::Handle;
use super::procfs;
use super::terminal::Terminal;
use super::wire::{self, Following, Reply, Request};
use crate::launch::{Descriptors, Launch, Report, Running};
use crate::masks::MaskList;
use crate::{Containment, Ending, Error};

pub(super) struct Supervised {
    supervisor: Arc<Handle>,
    temp: Option<CString>,
    kill_wait: Duration,
    idle_supervisors: usize,
    stopped_at: Option<Instant>,
    awaits_confirmation: bool,
    has_terminal: bool,
    terminal: Option<Terminal>,
    state: State,
}

enum State {
    Busy,
    Idle,
    /// The supervisor is dead, or has said that it must not have another call.
    NotReusable,
}

impl Supervised {
    pub(super) fn start(
        launch: &Launch,
        descriptors: Descriptors<BorrowedFd<'_>>,
        limits: &Limits,
    ) -> Result<Self, Error> {
        let grants = launch.grants.as_ref();
        let confinement = match grants {
            Some(grants) => Some(Confinement::for_call(grants).map_err(Error::no_sandbox)?),
            None => None,
        };
        let current_masks = grants.and_then(|grants| grants.current_masks.as_ref());
        let masks = current_masks.map(|current| &current.masks);
        let link = grants.and_then(|grants| grants.network_link.as_deref());
        let mut passed = Vec::new();
        let Ok(expected) = descriptors.try_map(|descriptor| {
            passed.push(descriptor);
            Ok::<(), Infallible>(())
        });
        let request = Request::Run(launch, expected);
        // An idle supervisor may have been killed while it waited. The next one is then tried.
        let supervisor = loop {
            let (supervisor, is_new) = match Handle::take_idle(confinement, masks) {
                Some(idle) => (idle, false),
                None => (Handle::start(confinement, link, limits)?, true),
            };
            let Err(cause) = wire::send(supervisor.socket(), &request, &passed) else {
                break supervisor;
            };
            supervisor.process.signal(Signal::KILL);
            supervisor.retire(Instant::now() + limits.kill_wait());
            if is_new {
                return Err(Error::system("hand the call to a supervisor", cause));
            }
        };
        if let Some(masks) = masks {
            supervisor.dedicate_to(masks);
        }
        Ok(Self {
            supervisor,
            temp: grants.map(|grants| grants.temp.clone()),
            kill_wait: limits.kill_wait(),
            idle_supervisors: limits.idle_supervisors(),
            stopped_at: None,
            awaits_confirmation: launch.confirm_start,
            has_terminal: launch.has_terminal,
            terminal: None,
            state: State::Busy,
        })
    }

    fn give_up_at(&self) -> Instant {
        self.stopped_at.unwrap_or_else(Instant::now) + self.kill_wait
    }

    /// Clears up after a supervisor that was killed. The kernel has killed the program with it.
    fn recover(&self) -> Report {
        let Handle {
            process,
            tag,
            abilities,
            ..
        } = &*self.supervisor;
        let deadline = self.give_up_at();
        process.signal(Signal::KILL);
        // The supervisor's children are adopted, or its namespace is emptied, only as it ends.
        let ended = match abilities.containment {
            _ if !process.ends_by(deadline) => None,
            Containment::Namespace => Some(0),
            _ => {
                // The supervisor has the tag too. Reap it first, or it would count as an orphan.
                let _ = process.try_reap();
                tag.sweep(deadline)
            }
        };
        if ended.is_some()
            && let Some(temp) = &self.temp
        {
            remove_temp(temp, Some(deadline));
        }
        let killed = Ending::Signaled(Signal::KILL.as_raw());
        Report {
            own_ending: if self.stopped_at.is_none() {
                Some(killed)
            } else {
                None
            },
            leftovers: ended.unwrap_or(0).saturating_sub(1),
            containment: if ended.is_some() {
                abilities.containment
            } else {
                Containment::Incomplete
            },
            remarks: Vec::new(),
            usage: None,
        }
    }
}

impl Running for Supervised {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.supervisor.socket()
    }

    fn has_started(&self) -> bool {
        !self.awaits_confirmation
    }

    fn take_terminal(&mut self) -> Option<Terminal> {
        self.terminal.take()
    }

    fn interrupt(&mut self) {
        // If this fails the supervisor is dead, which the socket will show.
        let _ = wire::send(self.descriptor(), &Request::<()>::Interrupt, &[]);
    }

    fn stop(&mut self) {
        self.stopped_at = Some(Instant::now());
        // If this fails the supervisor is dead, which the socket will show.
        let _ = wire::send(self.descriptor(), &Request::<()>::Stop, &[]);
        self.supervisor.process.signal(Signal::CONT);
    }

    /// The supervisor sends SIGKILL itself. If the program keeps it suspended, kill the supervisor.
    fn force(&mut self) {
        let process = &self.supervisor.process;
        if procfs::stat(process.pid).is_some_and(|stat| stat.is_stopped) {
            process.signal(Signal::KILL);
        }
    }

    fn mask(&mut self, masks: Result<MaskList, String>) {
        if wire::send(self.descriptor(), &Request::<()>::Mask(masks), &[]).is_err() {
            // The program must not run on without the masks, and it dies with its supervisor.
            self.supervisor.process.signal(Signal::KILL);
        }
    }

    fn try_finish(&mut self) -> Result<Option<Report>, Error> {
        let following = if self.awaits_confirmation {
            Following::More
        } else {
            Following::Nothing
        };
        let (outcome, is_reusable) = match wire::receive(self.descriptor(), following) {
            Ok((Reply::Started, ends)) => {
                self.awaits_confirmation = false;
                self.terminal = Terminal::from_ends(ends);
                if self.has_terminal && self.terminal.is_none() {
                    return Err(Error::system(
                        "receive the program's terminal",
                        Errno::MFILE,
                    ));
                }
                return Ok(None);
            }
            Ok((
                Reply::Finished {
                    outcome,
                    is_reusable,
                },
                _,
            )) => (outcome, is_reusable),
            Err(error) if error.kind() == WouldBlock => return Ok(None),
            Err(_) => (Ok(self.recover()), false),
        };
        self.state = if is_reusable {
            State::Idle
        } else {
            State::NotReusable
        };
        outcome.map(Some)
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        match self.state {
            State::Idle => Arc::clone(&self.supervisor).put_back(self.idle_supervisors),
            State::Busy => self.supervisor.retire(self.give_up_at()),
            State::NotReusable => self.supervisor.retire(Instant::now()),
        }
    }
}

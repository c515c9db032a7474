//! Running a program without a supervisor: only its process group can be found and ended.

use std::collections::HashSet;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::process::{self, Pid, Signal, WaitOptions};

use super::process::Process;
use super::procfs::{self, ProcStat};
use super::start::start_in_runner;
use super::terminal::Terminal;
use crate::launch::{Descriptors, KillTimeouts, Launch, Report, Running};
use crate::{Containment, Error, ErrorKind};

pub(super) struct Group {
    /// Until the leader is reaped, its id cannot come to name someone else's group.
    leader: Process,
    is_reaped: bool,
    terminal: Option<Terminal>,
    kill_timeouts: KillTimeouts,
    stopped_at: Option<Instant>,
    /// The other members that have been sent SIGTERM.
    leftovers: HashSet<Pid>,
}

impl Group {
    pub(super) fn start(
        launch: &Launch,
        descriptors: Descriptors<BorrowedFd<'_>>,
    ) -> Result<Self, Error> {
        let terminal = Terminal::for_launch(launch)?;
        Ok(Self {
            leader: start_in_runner(
                launch,
                Terminal::in_place_of(terminal.as_ref(), descriptors),
            )?,
            terminal,
            is_reaped: false,
            kill_timeouts: launch.kill_timeouts,
            stopped_at: None,
            leftovers: HashSet::new(),
        })
    }

    fn is_member(&self) -> impl Fn(&ProcStat) -> bool + Copy + use<> {
        let group = self.leader.pid.as_raw_pid();
        move |stat| stat.group == group && !stat.is_zombie
    }

    fn signal(&self, signal: Signal) {
        let _ = process::kill_process_group(self.leader.pid, signal);
    }

    /// Ends the members that outlived the leader, and says whether all have gone.
    fn sweep(&mut self) -> bool {
        let since = self.stopped_at.unwrap_or_else(Instant::now);
        let kill_at = since + self.kill_timeouts.kill_grace;
        let give_up_at = since + self.kill_timeouts.kill_wait;
        let is_member = self.is_member();
        while process::test_kill_process_group(self.leader.pid).is_ok() {
            let members = procfs::find(is_member);
            if members.is_empty() {
                // Zombies are left, or members that `/proc` does not show.
                self.signal(Signal::KILL);
            }
            let now = Instant::now();
            let mut last = None;
            for &pid in &members {
                let Some(member) = Process::open(pid, is_member) else {
                    continue;
                };
                if self.leftovers.insert(member.pid) {
                    member.terminate();
                }
                if now >= kill_at {
                    member.signal(Signal::KILL);
                }
                last = Some(member);
            }
            let deadline = if now < kill_at { kill_at } else { give_up_at };
            if let Some(member) = last {
                member.ends_by(deadline);
            }
            // Members are this process's to reap if it is PID 1, or adopts orphans.
            while let Ok(Some(_)) = process::waitpgid(self.leader.pid, WaitOptions::NOHANG) {}
            if members.is_empty() || now >= give_up_at {
                return members.is_empty();
            }
        }
        true
    }
}

impl Running for Group {
    fn descriptor(&self) -> BorrowedFd<'_> {
        self.leader.descriptor()
    }

    fn has_started(&self) -> bool {
        true
    }

    fn take_terminal(&mut self) -> Option<Terminal> {
        self.terminal.take()
    }

    fn interrupt(&mut self) {
        self.signal(Signal::INT);
    }

    fn stop(&mut self) {
        self.stopped_at = Some(Instant::now());
        self.leftovers.extend(procfs::find(self.is_member()));
        self.leftovers.remove(&self.leader.pid);
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
    }

    fn force(&mut self) {
        self.signal(Signal::KILL);
    }

    fn try_finish(&mut self) -> Result<Option<Report>, Error> {
        let Some(ending) = self.leader.try_reap().transpose() else {
            return Ok(None);
        };
        self.is_reaped = true;
        let is_complete = self.sweep();
        let ending = ending.map_err(|cause| {
            let message = format!(
                "the program ran, but its exit status is lost: {cause}; \
                 do not ignore SIGCHLD or reap every child, or call `toolbound_exec::init`"
            );
            Error::new(ErrorKind::System, message)
        })?;
        Ok(Some(Report {
            remarks: Vec::new(),
            own_ending: if self.stopped_at.is_none() {
                Some(ending)
            } else {
                None
            },
            leftovers: self.leftovers.len(),
            containment: if is_complete {
                Containment::ProcessGroup
            } else {
                Containment::Incomplete
            },
            usage: None,
        }))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.is_reaped {
            return;
        }
        self.force();
        let since = self.stopped_at.unwrap_or_else(Instant::now);
        self.leader
            .reap_eventually(since + self.kill_timeouts.kill_wait);
    }
}

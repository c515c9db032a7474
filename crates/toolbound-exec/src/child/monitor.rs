//! Sees a program to its end: its own, or the one that its deadline or a cancel brings.
//!
//! A [`Monitor`] never waits by itself. Its owner waits for the monitor's `interests` until its
//! `alarm`, and then calls `advance`. A program that must stop gets SIGTERM, and SIGKILL after
//! `kill_grace`. After `kill_wait` the monitor gives up, and reports [`Containment::Incomplete`].

use std::cell::Cell;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::internal::{Subscription, on_cancel};
use limits_core::{Budget, Cancel, Limits};

use super::cannot_watch;
use crate::launch::{Descriptors, KillTimeouts, Launch, Report, Running};
use crate::masks::CurrentMasks;
use crate::os::{self, Interest, Terminal, Wakeup};
use crate::{Command, Containment, Ending, Error, Hooks, Usage};

/// All of an outcome that does not come from the output.
pub(crate) struct End {
    pub(crate) ending: Ending,
    /// The time budget, which the suffix of a timeout names.
    pub(crate) budget: Duration,
    pub(crate) duration: Duration,
    pub(crate) leftovers: usize,
    pub(crate) containment: Option<Containment>,
    pub(crate) remarks: Vec<String>,
    pub(crate) usage: Option<Usage>,
}

/// The reasons for which a program may have to stop, and the first one that has come.
pub(super) struct StopConditions {
    began: Instant,
    counted_from: Instant,
    budget: Budget<Duration>,
    cancel: Option<Cancel>,
    reason: Option<Ending>,
}

impl StopConditions {
    pub(super) fn new(command: &Command<'_>) -> Self {
        let began = Instant::now();
        Self {
            began,
            counted_from: command.counted_from.unwrap_or(began),
            budget: command.timeout,
            cancel: command.cancel.clone(),
            reason: None,
        }
    }

    /// A handle that stops this program alone. The command's own cancel still holds.
    pub(super) fn add_cancel(&mut self) -> Cancel {
        let own = self.cancel.as_ref().map_or_else(Cancel::new, Cancel::child);
        self.cancel = Some(own.clone());
        own
    }

    /// Whether the program must stop.
    pub(super) fn check(&mut self, now: Instant, hooks: &mut dyn Hooks) -> bool {
        if self.reason.is_some() {
            return true;
        }
        if self.cancel.as_ref().is_some_and(Cancel::is_cancelled) {
            self.reason = Some(Ending::Cancelled);
        } else if self.is_budget_spent(now) {
            if let Some(longer) = hooks.deadline_passed() {
                self.budget = self.budget.max(longer);
            }
            if self.is_budget_spent(now) {
                self.reason = Some(Ending::TimedOut);
            }
        }
        self.reason.is_some()
    }

    /// How the run has ended. There is no `report` if the program was never started.
    pub(super) fn end(&self, report: Option<Report>) -> End {
        let own_ending = report.as_ref().and_then(|report| report.own_ending);
        End {
            // A program is only stopped for a reason, so one of the two is there.
            ending: own_ending.or(self.reason).unwrap_or(Ending::Cancelled),
            budget: self.budget.limit().unwrap_or_default(),
            duration: self.began.elapsed(),
            leftovers: report.as_ref().map_or(0, |report| report.leftovers),
            containment: report.as_ref().map(|report| report.containment),
            usage: report.as_ref().and_then(|report| report.usage),
            remarks: report.map(|report| report.remarks).unwrap_or_default(),
        }
    }

    fn deadline(&self) -> Option<Instant> {
        self.budget.deadline_from(self.counted_from)
    }

    fn is_budget_spent(&self, now: Instant) -> bool {
        self.deadline().is_some_and(|deadline| now >= deadline)
    }
}

/// A program and its descendants. Dropping the monitor ends them.
pub(super) struct Monitor {
    program: Box<dyn Running>,
    conditions: StopConditions,
    cancel_wakeup: Option<CancelWakeup>,
    /// The sandbox's masks, and what has the wake-up ring once they are outdated.
    masks: Option<(CurrentMasks, Subscription)>,
    kill_timeouts: KillTimeouts,
    phase: Phase,
}

/// How far the stopping of a program has got. Both times are that of SIGTERM.
#[derive(Clone, Copy)]
enum Phase {
    Running,
    Terminating { since: Instant },
    Killing { since: Instant },
}

impl Monitor {
    /// Starts the program. Without a supervisor, the kernel kills it if this thread ends first.
    pub(super) fn start(
        launch: &Launch,
        descriptors: Descriptors<BorrowedFd<'_>>,
        limits: &Limits,
        conditions: StopConditions,
    ) -> Result<Self, Error> {
        let grants = launch.grants.as_ref();
        let current_masks = grants.and_then(|grants| grants.current_masks.clone());
        let mut cancel_wakeup = None;
        let mut masks = None;
        if conditions.cancel.is_some() || current_masks.is_some() {
            let wakeup = CancelWakeup::new(conditions.cancel.as_ref()).map_err(cannot_watch)?;
            if let Some(current) = current_masks {
                let subscription = wakeup.subscribe(&current.masks.outdated);
                masks = Some((current, subscription));
            }
            cancel_wakeup = Some(wakeup);
        }
        Ok(Self {
            program: os::start(launch, descriptors, limits)?,
            conditions,
            cancel_wakeup,
            masks,
            kill_timeouts: launch.kill_timeouts,
            phase: Phase::Running,
        })
    }

    /// News of the program, and the wake-up of a cancel.
    pub(super) fn interests(&self) -> [Interest<'_>; 2] {
        let cancel = match &self.cancel_wakeup {
            Some(cancel) => cancel.wakeup.interest(),
            None => Interest::Nothing,
        };
        [Interest::Read(self.program.descriptor()), cancel]
    }

    /// When to call [`advance`](Self::advance) even if nothing is ready.
    pub(super) fn alarm(&self) -> Option<Instant> {
        match self.phase {
            Phase::Running => self.conditions.deadline(),
            Phase::Terminating { since } => Some(since + self.kill_timeouts.kill_grace),
            Phase::Killing { since } => Some(since + self.kill_timeouts.kill_wait),
        }
    }

    /// Whether the start that [`Launch::confirm_start`] asks about has been confirmed.
    pub(super) fn has_started(&self) -> bool {
        self.program.has_started()
    }

    pub(super) fn take_terminal(&mut self) -> Option<Terminal> {
        self.program.take_terminal()
    }

    pub(super) fn interrupt(&mut self) {
        if matches!(self.phase, Phase::Running) {
            self.program.interrupt();
        }
    }

    /// Has the next [`advance`](Self::advance) stop the program.
    pub(super) fn stop(&mut self) {
        self.conditions.reason.get_or_insert(Ending::Cancelled);
    }

    /// Acts on the [interests](Self::interests) that are ready, and on the time.
    pub(super) fn advance(
        &mut self,
        [has_news, is_woken]: [bool; 2],
        hooks: &mut dyn Hooks,
    ) -> Result<Option<End>, Error> {
        if is_woken && let Some(cancel) = &self.cancel_wakeup {
            cancel.wakeup.clear();
        }
        if has_news && let Some(report) = self.program.try_finish()? {
            return Ok(Some(self.conditions.end(Some(report))));
        }

        let now = Instant::now();
        let must_stop = self.conditions.check(now, hooks);
        let is_due = self.alarm().is_some_and(|alarm| now >= alarm);
        match self.phase {
            Phase::Running if must_stop => {
                self.program.stop();
                self.phase = Phase::Terminating { since: now };
            }
            Phase::Terminating { since } if is_due => {
                self.program.force();
                self.phase = Phase::Killing { since };
            }
            Phase::Killing { .. } if is_due => {
                let report = self.program.try_finish()?.unwrap_or(Report {
                    own_ending: None,
                    leftovers: 0,
                    containment: Containment::Incomplete,
                    remarks: Vec::new(),
                    usage: None,
                });
                return Ok(Some(self.conditions.end(Some(report))));
            }
            Phase::Running => self.renew_outdated_masks(),
            _ => {}
        }
        Ok(None)
    }

    fn renew_outdated_masks(&mut self) {
        let (Some((current, subscription)), Some(wakeup)) = (&mut self.masks, &self.cancel_wakeup)
        else {
            return;
        };
        if current.masks.outdated.is_cancelled() {
            let renewed = current.renew();
            if renewed.is_ok() {
                *subscription = wakeup.subscribe(&current.masks.outdated);
            } else {
                // The supervisor ends the program, and the source is not asked again.
                self.masks = None;
            }
            self.program.mask(renewed);
        }
    }
}

thread_local! {
    /// Kept from one run to the next. A late wake-up for an earlier run only costs a turn.
    static SPARE_WAKEUP: Cell<Option<Arc<Wakeup>>> = const { Cell::new(None) };
}

/// Ends a wait when another thread cancels.
struct CancelWakeup {
    wakeup: Arc<Wakeup>,
    subscription: Option<Subscription>,
}

impl CancelWakeup {
    fn new(cancel: Option<&Cancel>) -> io::Result<Self> {
        let wakeup = match SPARE_WAKEUP.try_with(Cell::take) {
            Ok(Some(wakeup)) => wakeup,
            _ => Arc::new(Wakeup::new()?),
        };
        let mut new = Self {
            wakeup,
            subscription: None,
        };
        new.subscription = cancel.map(|cancel| new.subscribe(cancel));
        Ok(new)
    }

    /// Has `cancel` end a wait, for as long as the subscription is kept.
    fn subscribe(&self, cancel: &Cancel) -> Subscription {
        let wakeup = Arc::clone(&self.wakeup);
        on_cancel(cancel, move || wakeup.wake())
    }
}

impl Drop for CancelWakeup {
    fn drop(&mut self) {
        let _ = SPARE_WAKEUP.try_with(|spare| spare.set(Some(Arc::clone(&self.wakeup))));
    }
}

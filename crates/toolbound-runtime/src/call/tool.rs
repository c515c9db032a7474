//! Running a tool's program, and wording how it ended.

use std::os::fd::AsFd;
use std::time::Duration;

use limits_core::internal::{Allowance, Reservation, format_duration, format_size};
use limits_core::{Budget, Lane, Limits};
use toolbound_allowlist::Row;
use toolbound_exec::{Command, Ending, ErrorKind, Hooks, Outcome, Output};

use super::plan::Plan;
use super::{Call, Run};
use crate::engine::Engine;
use crate::error::{Cause, Refusal};
use crate::output::Recorder;
use crate::pool::{Holder, NoSeat, Seat};
use crate::{CallResult, Status};

const TOOL_POOL: &str = "max_running_tools";

/// What a call has from the script that made it.
pub(super) struct InScript {
    pub(super) limits: Limits,
    /// Its seats then count as a job's from the start, since they could not be taken back.
    pub(super) may_become_job: bool,
    pub(super) allowance: Allowance,
    /// The part of it that holds this call's arguments and output.
    pub(super) memory: Reservation,
    /// What the script would have needed, if the last request for memory was refused.
    pub(super) refused: Option<usize>,
}

impl InScript {
    fn grow(&mut self, bytes: usize) -> bool {
        // The VM names the limit from this figure, and by then the output has been let go.
        let needed = if self.allowance.free() < bytes {
            self.limits.max_memory() + 1
        } else {
            bytes
        };
        self.refused = (!self.memory.grow(bytes)).then_some(needed);
        self.refused.is_none()
    }
}

impl Engine {
    /// A seat for one process. It comes before the checks, which a long wait would make stale.
    fn tool_seat(
        &self,
        call: &Call,
        run: &mut Run<'_>,
        base: &Limits,
        lane: Lane,
        may_become_job: bool,
    ) -> Result<Seat, Refusal> {
        let mut holders = call.caller.holders();
        if run.entry.lane == Lane::Job || may_become_job {
            holders.push(Holder::JobLane);
            holders.extend(
                call.caller
                    .grant()
                    .map(|grant| Holder::JobsOf(grant.id().into())),
            );
        }
        if let Some(seat) = self.pools.tools.try_seat(&holders) {
            return Ok(seat);
        }
        let rules = self.policy.rules(&self.limits)?;
        let budget = self
            .plan(&rules, call, base.clone(), &mut run.entry)?
            .limits
            .timeout(lane);
        let seat =
            self.pools
                .tools
                .wait(holders, self.latest_start(budget, run.since), &run.cancel);
        let seat = seat.map_err(|reason| reason.refusal(TOOL_POOL))?;
        self.authorize(call).map(|()| seat)
    }

    pub(super) fn run_tool(
        &self,
        call: &Call,
        run: &mut Run<'_>,
        script: Option<&mut InScript>,
    ) -> Result<CallResult, Refusal> {
        let base = script
            .as_ref()
            .map_or(&self.limits, |script| &script.limits);
        // A script's own end, which may move to the job lane, is the bound on its tools.
        let lane = if script.is_some() {
            Lane::Direct
        } else {
            run.entry.lane
        };
        let may_become_job = script.as_ref().is_some_and(|script| script.may_become_job);
        let _seat = self.tool_seat(call, run, base, lane, may_become_job)?;
        let rules = self.policy.rules(&self.limits)?;
        let Plan {
            row,
            limits,
            command,
            invocation,
        } = self.plan(&rules, call, base.clone(), &mut run.entry)?;
        let budget = limits.timeout(lane);
        let must_stop = || super::must_stop(&run.cancel, budget.deadline_from(run.since));
        let pinned =
            rules
                .verify(&row, &limits, must_stop)
                .map_err(|refusal| match must_stop() {
                    true if run.cancel.is_cancelled() => NoSeat::Cancelled.refusal(TOOL_POOL),
                    true => Cause::QueueTimeout.because(
                        "the call used up its time while its program was hashed; try again",
                    ),
                    false => refusal,
                })?;

        let command = command
            .timeout(budget)
            .counted_from(run.since)
            .cancel(&run.cancel);
        let command = pinned
            .iter()
            .map(AsFd::as_fd)
            .fold(command, Command::program_file);
        let recorder = Recorder::new(&self.outputs, call.caller.name(), limits.max_output());
        let mut follower = Follower {
            run,
            limits: &limits,
            recorder,
            script,
        };
        let outcome = command
            .run_with(&mut follower)
            .map_err(|error| match error.kind() {
                ErrorKind::SandboxUnavailable => {
                    Cause::SandboxUnavailable.because(error).at_line(row.line())
                }
                _ => Cause::SpawnFailed.because(error),
            })?;

        let mut result = result_of(outcome, &row, &limits);
        result.notes.extend_from_slice(invocation.notes());
        follower.recorder.finish(&mut result);
        if follower.script.is_none() {
            result.notes.extend(run.advice_on_timeout(&result, &limits));
        }
        Ok(result)
    }
}

impl Run<'_> {
    /// What a remote caller can do about having run out of time.
    pub(super) fn advice_on_timeout(&self, result: &CallResult, limits: &Limits) -> Option<String> {
        let as_job = limits.timeout(Lane::Job);
        let would_help = self.entry.lane == Lane::Sync && as_job > limits.timeout(Lane::Sync);
        (result.status == Status::TimedOut && would_help).then(|| {
            let time = as_job
                .limit()
                .map_or("no time limit".to_owned(), format_duration);
            format!("with `_async` set to true it runs as a job, which has {time}")
        })
    }
}

fn result_of(outcome: Outcome, row: &Row<'_>, limits: &Limits) -> CallResult {
    let ending = outcome.ending();
    let mut result = match ending {
        Ending::Exited(code) => CallResult {
            ok: Some(row.ok_codes().contains(&code)),
            ..CallResult::new(Status::Exited)
        },
        Ending::Signaled(signal) => CallResult {
            signal: Some(signal),
            ..CallResult::new(Status::Signaled)
        },
        Ending::TimedOut => CallResult::new(Status::TimedOut),
        Ending::OutputTooLarge => {
            let most = format_size(limits.max_capture() as u64);
            let message = format!(
                "the output is over {most}, so none is returned; ask for less, or raise `max_capture`"
            );
            Cause::OutputTooLarge
                .because(message)
                .by_limit("max_capture")
                .into()
        }
        _ => CallResult::new(Status::Cancelled),
    };
    result.containment = outcome.containment().map(|level| level.to_string());
    result.exit_code = result.containment.is_some().then(|| ending.exit_code());
    (result.leftovers, result.binary, result.masked) =
        (outcome.leftovers(), outcome.binary(), outcome.masked());
    match outcome.into_output() {
        Output::Window(window) => result.with_window(window),
        Output::Full { stdout, stderr, .. } => result.with_streams(stdout, stderr),
        _ => crate::error::lost().into(),
    }
}

/// Follows a running program on behalf of its call.
struct Follower<'a, 'r> {
    run: &'a mut Run<'r>,
    limits: &'a Limits,
    recorder: Recorder<'a>,
    script: Option<&'a mut InScript>,
}

impl Hooks for Follower<'_, '_> {
    fn text(&mut self, text: &str) {
        self.run.observe(&mut self.recorder, text);
    }

    fn deadline_passed(&mut self) -> Option<Budget<Duration>> {
        self.run.overtime(self.limits)
    }

    fn may_grow(&mut self, bytes: usize) -> bool {
        self.script.as_mut().is_none_or(|script| script.grow(bytes))
    }
}

//! The one call path: token, allowlist, arguments, lane, run. The caller then records the result.

mod host;
mod plan;
pub(crate) mod request;
mod script;
mod source;
mod tool;

use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::internal::quote;
use limits_core::{Budget, Cancel, Lane, Limits, Source};
use toolbound_allowlist::{Row, RowLane};

use crate::CallResult;
use crate::audit::Entry;
use crate::engine::Engine;
use crate::error::{Cause, Refusal};
use crate::jobs::LiveOutput;
use crate::output::{self, Query, Recorder};
use crate::sync::lock;
pub use plan::{Confinement, DryRun};
pub use request::{Arguments, Call, Caller};
use request::{READ_OUTPUT, RUN_SCRIPT, invalid};
pub(crate) use script::Functions;
pub(crate) use source::read_script;

/// One call on its way: where it runs, since when, and what is known for its record.
pub(crate) struct Run<'a> {
    pub(crate) entry: Entry,
    /// When the budget began to be spent.
    pub(crate) since: Instant,
    pub(crate) cancel: Cancel,
    /// Where the output also goes, for a call that is or may become a job.
    pub(crate) live: Option<LiveOutput>,
    pub(crate) hand_over: Option<HandOver<'a>>,
}

/// Asked once when the sync budget is spent. It says whether the call is now a job.
type HandOver<'a> = Box<dyn FnOnce(&Entry) -> bool + 'a>;

impl Run<'_> {
    pub(crate) fn new(call: &Call, lane: Lane) -> Self {
        Self {
            entry: Entry::new(call.caller.name(), &call.name, lane),
            since: Instant::now(),
            cancel: call.cancel.clone(),
            live: None,
            hand_over: None,
        }
    }

    pub(crate) fn into_entry(self) -> Entry {
        self.entry
    }

    fn budget(&self, limits: &Limits) -> Budget<Duration> {
        limits.timeout(self.entry.lane)
    }

    /// The longer budget of the job lane, if the call can move there.
    fn overtime(&mut self, limits: &Limits) -> Option<Budget<Duration>> {
        let hand_over = self.hand_over.take()?;
        let mut entry = self.entry.clone();
        entry.lane = Lane::Job;
        (limits.timeout(Lane::Job) > self.budget(limits) && hand_over(&entry)).then(|| {
            self.entry = entry;
            self.budget(limits)
        })
    }

    fn observe(&self, recorder: &mut Recorder<'_>, text: &str) {
        recorder.push(text);
        if let Some(live) = &self.live {
            lock(live).push(text);
        }
    }
}

impl Engine {
    pub(crate) fn perform(self: &Arc<Self>, call: &Call, run: &mut Run<'_>) -> CallResult {
        let result = self
            .authorize(call)
            .and_then(|()| match call.name.as_str() {
                _ if call.is_async && run.entry.lane != Lane::Job => Err(no_jobs_here()),
                RUN_SCRIPT => self.run_script(call, run),
                READ_OUTPUT => self.read_output(call, run),
                _ => self.run_tool(call, run, None),
            });
        result
            .unwrap_or_else(CallResult::from)
            .with_duration(run.since.elapsed())
    }

    /// The first step. It is taken again after any wait, since a token can lapse meanwhile.
    pub(crate) fn authorize(&self, call: &Call) -> Result<(), Refusal> {
        if let Some(grant) = call.caller.grant() {
            self.tokens
                .confirm(grant)
                .map_err(|error| Cause::Unauthorized.because(error))?;
        }
        if call.caller.may_call(&call.name) {
            return Ok(());
        }
        Err(Cause::OutOfScope.because(format!(
            "your token does not cover {}; use a listed tool, or ask the operator for a wider token",
            quote(&call.name)
        )))
    }

    /// The limits of `call` and the lane that it asks a server for.
    pub(crate) fn route(&self, call: &Call) -> Result<(Limits, RowLane), Refusal> {
        self.authorize(call)?;
        let (limits, lane) = match call.name.as_str() {
            RUN_SCRIPT if self.policy.config.scripts_outlive_sync => {
                (self.limits.clone(), RowLane::Auto)
            }
            name if request::is_built_in(name) => (self.limits.clone(), RowLane::Sync),
            name => {
                let rules = self.policy.rules(&self.limits)?;
                let row = rules.row(name, &call.caller)?;
                (limits_of(&row, self.limits.clone()), row.lane())
            }
        };
        Ok((
            call.limits_over(limits)?,
            if call.is_async { RowLane::Job } else { lane },
        ))
    }

    /// When a call stops waiting for a seat. Started later, it would likely be killed half done.
    pub(crate) fn latest_start(&self, budget: Budget<Duration>, since: Instant) -> Option<Instant> {
        let wait = budget.map(|time| time - self.limits.least_time_to_start().min(time / 2));
        wait.deadline_from(since)
    }

    /// Refuses now what could not start later, so that a bad call does not become a job.
    pub(crate) fn rehearse(&self, call: &Call, entry: &mut Entry) -> Result<(), Refusal> {
        match call.name.as_str() {
            RUN_SCRIPT => call
                .expect_only(&["source"])
                .and_then(|()| call.text("source"))
                .map(|source| entry.set_source(source.as_bytes())),
            READ_OUTPUT => Err(invalid("`read_output` answers at once; leave out `_async`")),
            _ => {
                let rules = self.policy.rules(&self.limits)?;
                self.plan(&rules, call, self.limits.clone(), entry)
                    .map(drop)
            }
        }
    }

    fn read_output(&self, call: &Call, run: &Run<'_>) -> Result<CallResult, Refusal> {
        let limits = call.limits_over(self.limits.clone())?;
        call.expect_only(&["output_id", "offset", "limit", "pattern"])?;
        let id = call.text("output_id")?;
        let limit = call
            .count("limit", 1)?
            .and_then(|limit| usize::try_from(limit).ok());
        let query = Query {
            offset: call.count("offset", 0)?.unwrap_or(0),
            limit: limit.unwrap_or(usize::MAX).min(limits.max_output()),
            pattern: call
                .optional_text("pattern")?
                .filter(|pattern| !pattern.is_empty()),
        };
        let stored = self.outputs.open(id, call.caller.name()).ok_or_else(|| {
            Cause::UnknownOutput.because(format!(
                "you have no stored output {}; it may have expired, so run the tool again",
                quote(id)
            ))
        })?;
        let deadline = run.budget(&limits).deadline_from(run.since);
        output::read(stored, &query, &limits, || must_stop(&run.cancel, deadline))
    }
}

fn must_stop(cancel: &Cancel, deadline: Option<Instant>) -> bool {
    cancel.is_cancelled() || deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

fn no_jobs_here() -> Refusal {
    invalid("only a call sent to a server can become a job; leave out `_async`")
}

pub(crate) fn limits_of(row: &Row<'_>, base: Limits) -> Limits {
    base.with(row.overrides(), Source::Row)
}

//! Finding a job, and waiting for news of it.
//!
//! A job of this server's is in memory, and says when it has news. Any other is read from the store,
//! and a caller who waits for it reads it again at intervals. No thread is held during either wait:
//! the call is handed back, and comes here again with its `finished_wait`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::Lane;
use limits_core::internal::fixed::runtime::JOB_POLL_INTERVAL;
use regex::Regex;

use super::answer::answer_about;
use super::view::View;
use crate::model::{Answer, Cause, Refusal};
use crate::schedule::WaitEnd;
use crate::store::jobs::{Job, LiveJob, Watch};
use crate::tools::{AwaitedJob, Context, Resource, Stop, Wait};

/// Asks for a job at its `ending`, or as it stands at `deadline`.
pub(in crate::tools) struct Query {
    source: Source,
    deadline: Instant,
    ending: Ending,
    view: View,
}

/// What ends the wait early.
pub(super) enum Ending {
    JobEnd,
    /// Also a new question for a person, or output that matches.
    News(Option<Regex>),
}

enum Source {
    Memory(Arc<LiveJob>),
    Store { job_id: String },
    AfterWait(AwaitedJob, WaitEnd),
}

impl Query {
    pub(super) fn new(
        job_id: &str,
        wait: Duration,
        ending: Ending,
        view: View,
        context: &mut Context<'_>,
    ) -> Result<Self, Refusal> {
        if context.limits.max_output() < context.services.policy.limits.max_output() {
            return Err(Cause::InvalidLimits.because(
                "`_limits`: a job's output is cut as it runs; give `max_output` to the call that starts it",
            ));
        }
        let budget = context.limits.timeout(Lane::Sync).limit();
        let deadline = context.since + wait.min(budget.unwrap_or_default());
        let in_store = || Source::Store {
            job_id: job_id.to_owned(),
        };
        let source = match context.finished_wait.take() {
            Some((AwaitedJob::Elsewhere(_), WaitEnd::Deadline)) if Instant::now() < deadline => {
                in_store()
            }
            Some((job, end)) => Source::AfterWait(job, end),
            None => {
                let jobs = &context.services.stores.jobs;
                match jobs.live(job_id, context.call.caller.name()) {
                    Some(live) => Source::Memory(live),
                    None => in_store(),
                }
            }
        };
        Ok(Self {
            source,
            deadline,
            ending,
            view,
        })
    }

    pub(super) fn resource(&self) -> Resource {
        match self.source {
            Source::Store { .. } => Resource::JobStore,
            Source::Memory(_) | Source::AfterWait(..) => Resource::Nothing,
        }
    }

    /// This server's job, on the call's first pass only. So whatever is done to it is done once.
    pub(super) fn job_to_act_on(&self) -> Option<&LiveJob> {
        match &self.source {
            Source::Memory(live) => Some(live),
            _ => None,
        }
    }

    pub(super) fn answer(self, context: &Context<'_>) -> Result<Answer, Stop> {
        let has_until = matches!(self.ending, Ending::News(Some(_)));
        let (awaited, end) = match self.source {
            Source::AfterWait(awaited, end) => (awaited, end),
            Source::Memory(live) => {
                live.note_use();
                let watch = match self.ending {
                    Ending::JobEnd => None,
                    Ending::News(until) => {
                        Some(live.controls.output.watch(self.view.start(&live), until))
                    }
                };
                let has_news = watch.as_ref().is_some_and(|watch| watch.news.is_set())
                    || (watch.is_some() && self.view.shows_questions() && live.has_new_question());
                let job = AwaitedJob::Here(live, watch);
                let deadline = self.deadline;
                if !has_news && Instant::now() < deadline {
                    return Err(Wait::ForJob { job, deadline }.into());
                }
                (job, WaitEnd::Happened)
            }
            Source::Store { job_id } => {
                let job = read_stored(&job_id, context)?;
                let is_final = job.result.status.is_final();
                let job = AwaitedJob::Elsewhere(Box::new(job));
                // Input must not seem to have reached another server's job, however short the wait.
                if !is_final && (Instant::now() < self.deadline || self.view == View::NotYetGiven) {
                    let deadline = self.deadline.min(Instant::now() + JOB_POLL_INTERVAL);
                    return Err(Wait::ForJob { job, deadline }.into());
                }
                (job, WaitEnd::Happened)
            }
        };

        let (job, live, watch) = match awaited {
            AwaitedJob::Here(live, watch) => {
                live.note_use();
                (live.snapshot(), Some(live), watch)
            }
            AwaitedJob::Elsewhere(job) => (*job, None, None),
        };
        // A client that has cancelled reads no answer, so nothing may count as given to it.
        if end == WaitEnd::Cancelled {
            return Ok(answer_about(job, None, context.services));
        }
        let asker = live.as_deref().filter(|_| self.view.shows_questions());
        let mut answer = answer_about(job, asker, context.services);
        let result = &mut answer.result;
        if end == WaitEnd::NoRoom {
            let note = "too many callers are waiting for jobs, so this one did not; pause before you ask again";
            result.notes.insert(0, note.to_owned());
        } else if has_until && !result.status.is_final() && !watch.is_some_and(has_matched) {
            result
                .notes
                .push("the output has not matched `until` yet".to_owned());
        }
        if has_until && self.view == View::Whole {
            result.next_offset = result.total_chars;
        }
        self.view.apply(result, live.as_deref(), context);
        Ok(answer)
    }
}

fn has_matched(watch: Arc<Watch>) -> bool {
    watch.has_matched()
}

fn read_stored(job_id: &str, context: &Context<'_>) -> Result<Job, Refusal> {
    let jobs = &context.services.stores.jobs;
    let owner = context.call.caller.name();
    let job = jobs.stored(job_id, owner)?;
    if job.result.status.is_final() {
        return Ok(job);
    }
    // The job's server may have died since this server last looked.
    let recovered = context.services.recover_jobs();
    recovered.map_err(|error| jobs.unreadable(&error))?;
    jobs.stored(job_id, owner)
}

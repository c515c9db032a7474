//! Finding a job, and waiting for news of it.
//!
//! A job of this server's is in memory, and says when it has news. Any other is read from the store,
//! and a caller who waits for it reads it again at intervals. If another replica holds it, the call is
//! passed on to that one. No thread is held during any wait: the call is handed back, and comes here again with its `finished_wait`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::Lane;
use limits_core::internal::fixed::replicas::{FORWARD_OVERTIME, FORWARD_WAIT};
use limits_core::internal::fixed::runtime::JOB_POLL_INTERVAL;
use regex::Regex;

use super::answer::answer_about;
use super::view::View;
use crate::model::{Answer, Cause, Refusal};
use crate::schedule::WaitEnd;
use crate::store::jobs::{Job, LiveJob, Watch};
use crate::tools::{AwaitedJob, Context, Forward, Forwarding, Resource, Stop, Wait};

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
    Store {
        job_id: String,
        /// Present if the call has been passed on to another replica, which gave no answer.
        forwarding: Option<Arc<Forwarding>>,
    },
    AfterWait(Found, WaitEnd),
    /// By the replica that holds the job.
    Answered(Box<Answer>),
}

enum Found {
    Here(Arc<LiveJob>, Option<Arc<Watch>>),
    Elsewhere(Box<Job>),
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
        let in_store = |forwarding| Source::Store {
            job_id: job_id.to_owned(),
            forwarding,
        };
        // A job of the shared queue may have come to this replica since the last look.
        let wherever = || match context
            .services
            .stores
            .jobs
            .live(job_id, context.call.caller.name())
        {
            Some(live) => Source::Memory(live),
            None => in_store(None),
        };
        let source = match context.finished_wait.take() {
            None => wherever(),
            Some((AwaitedJob::Elsewhere(_), WaitEnd::Deadline)) if Instant::now() < deadline => {
                wherever()
            }
            Some((AwaitedJob::Forwarded(forwarding), _)) => match forwarding.take_answer() {
                Some(answer) => Source::Answered(Box::new(answer)),
                None => in_store(Some(forwarding)),
            },
            Some((AwaitedJob::Elsewhere(job), end)) => {
                Source::AfterWait(Found::Elsewhere(job), end)
            }
            Some((AwaitedJob::Here(live, _), WaitEnd::Happened)) if live.has_left() => wherever(),
            Some((AwaitedJob::Here(live, watch), end)) => {
                Source::AfterWait(Found::Here(live, watch), end)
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
            Source::Memory(_) | Source::AfterWait(..) | Source::Answered(_) => Resource::Nothing,
        }
    }

    /// This server's job, on the call's first pass only. So whatever is done to it is done once.
    pub(super) fn job_to_act_on(&self) -> Option<&LiveJob> {
        match &self.source {
            Source::Memory(live) => Some(live),
            _ => None,
        }
    }

    /// The job's id, if the job is to be looked for in the store and the call has not been passed on.
    pub(super) fn stored_job_id(&self) -> Option<&str> {
        match &self.source {
            Source::Store {
                job_id,
                forwarding: None,
            } => Some(job_id),
            _ => None,
        }
    }

    pub(super) fn is_answered_elsewhere(&self) -> bool {
        matches!(self.source, Source::Answered(_))
    }

    pub(super) fn answer(self, context: &Context<'_>) -> Result<Answer, Stop> {
        let has_until = matches!(self.ending, Ending::News(Some(_)));
        let mut is_unanswered = false;
        let (awaited, end) = match self.source {
            Source::Answered(answer) => return Ok(*answer),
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
                let deadline = self.deadline;
                if !has_news && Instant::now() < deadline {
                    let job = AwaitedJob::Here(live, watch);
                    return Err(Wait::ForJob { job, deadline }.into());
                }
                (Found::Here(live, watch), WaitEnd::Happened)
            }
            Source::Store {
                ref job_id,
                ref forwarding,
            } => {
                let job = Box::new(read_stored(job_id, context)?);
                is_unanswered = forwarding
                    .as_ref()
                    .is_some_and(|sent| sent.may_have_arrived());
                if forwarding.is_none()
                    && let Some(forward) = self.forward_of(&job, context)
                {
                    return Err(Wait::ForReplica(forward).into());
                }
                // Input must not seem to have reached another server's job, however short the wait.
                let waits = Instant::now() < self.deadline || self.view == View::NotYetGiven;
                if !job.result.status.is_final() && waits && !is_unanswered {
                    let deadline = self.deadline.min(Instant::now() + JOB_POLL_INTERVAL);
                    let job = AwaitedJob::Elsewhere(job);
                    return Err(Wait::ForJob { job, deadline }.into());
                }
                (Found::Elsewhere(job), WaitEnd::Happened)
            }
        };

        let (job, live, watch) = match awaited {
            Found::Here(live, watch) => {
                live.note_use();
                (live.snapshot(), Some(live), watch)
            }
            Found::Elsewhere(job) => (*job, None, None),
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
        if is_unanswered && !result.status.is_final() {
            let note = "the job's server has not answered, so this lacks the job's output, and any input may or may not have arrived";
            result.notes.insert(0, note.to_owned());
        }
        if has_until && self.view == View::Whole {
            result.next_offset = result.total_chars;
        }
        self.view.apply(result, live.as_deref(), context);
        Ok(answer)
    }

    /// Where to pass the call on, if another replica knows more of `job` than the store does.
    fn forward_of(&self, job: &Job, context: &Context<'_>) -> Option<Forward> {
        let holder = context.services.stores.jobs.other_holder(job)?;
        // Even after the job's end, only its replica knows which output is new to `toolbound_input`.
        let knows_more = !job.result.status.is_final() || self.view == View::NotYetGiven;
        if context.call.is_forwarded || !knows_more {
            return None;
        }
        let latest = context.since + context.limits.sync_budget() + FORWARD_OVERTIME;
        let left = self.deadline.saturating_duration_since(Instant::now());
        Some(Forward {
            holder: holder.to_owned(),
            wait: matches!(self.ending, Ending::News(_)).then_some(left),
            deadline: latest.min(Instant::now() + left + FORWARD_WAIT),
        })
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

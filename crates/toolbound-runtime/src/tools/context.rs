//! One call on its way through the pipeline.

use std::sync::Arc;
use std::time::{Duration, Instant};

use limits_core::internal::{format_duration, key};
use limits_core::{Budget, Cancel, Lane, Limits, Source};

use super::script::ParentScript;
use super::{AnyKind, Audience, AwaitedJob, Placement, Services};
use crate::model::{Call, CallDetails, CallResult, Denial, Refusal, Status};
use crate::schedule::{FairSemaphore, WaitEnd};
use crate::store::approvals::Pending;
use crate::store::audit::AuditEntry;
use crate::store::jobs::{LiveJob, LiveOutput};
use crate::store::output::Recorder;

/// A call, where it came from, and what the steps have learnt of it so far.
pub(crate) struct Context<'a> {
    pub(crate) services: &'a Arc<Services>,
    pub(crate) call: &'a Call,
    pub(crate) origin: Origin<'a>,
    pub(crate) entry: AuditEntry,
    /// When the call began to spend its time budget.
    pub(crate) since: Instant,
    pub(crate) cancel: Cancel,
    /// The call's own limits, once its tool has been resolved.
    pub(crate) limits: Limits,
    pub(crate) placement: Placement,
    /// Where the output also goes, if the call is a job or may become one.
    pub(crate) live_output: Option<LiveOutput>,
    /// Why the call stayed in the sync lane when its time there was up.
    pub(crate) promotion_failure: Option<String>,
    /// Whether the call became a job only so that its client could be asked something.
    pub(crate) keeps_sync_budget: bool,
    /// What a person has allowed this call to do.
    pub(crate) approved: Option<Arc<CallDetails>>,
    /// The wait for a job from which this pass through the pipeline has come back.
    pub(crate) finished_wait: Option<(AwaitedJob, WaitEnd)>,
}

/// Who is waiting for a call.
pub(crate) enum Origin<'a> {
    /// The library or the command, on its own thread.
    Direct,
    /// A server's client.
    Client(&'a mut dyn Client),
    /// Nobody: the result is stored.
    Job(Arc<LiveJob>),
    Script(&'a mut ParentScript),
}

/// What a server does for a call whose client is waiting.
pub(crate) trait Client {
    /// Whether the call holds a permit of `pool`, or could trade the one it holds for one now.
    fn try_enter(&mut self, pool: &Arc<FairSemaphore>) -> bool;

    /// Makes the running call a job and answers the client with it, and with `question`. The error
    /// says why it cannot, in words that follow "because".
    fn promote_to_job(
        &mut self,
        entry: &AuditEntry,
        output: LiveOutput,
        question: Option<Arc<Pending>>,
        limits: &Limits,
    ) -> Result<Arc<LiveJob>, String>;
}

impl<'a> Context<'a> {
    /// The context of a call that starts now.
    pub(crate) fn new(
        services: &'a Arc<Services>,
        call: &'a Call,
        origin: Origin<'a>,
        entry: AuditEntry,
    ) -> Self {
        Self {
            services,
            call,
            origin,
            entry,
            since: Instant::now(),
            cancel: call.cancel.clone(),
            limits: services.policy.limits.clone(),
            placement: Placement::Sync,
            live_output: None,
            promotion_failure: None,
            keeps_sync_budget: false,
            approved: None,
            finished_wait: None,
        }
    }

    /// The context of a call from the library or the command.
    pub(crate) fn direct(services: &'a Arc<Services>, call: &'a Call) -> Self {
        let entry = AuditEntry::of(&call.caller, &call.name, Lane::Direct);
        Self::new(services, call, Origin::Direct, entry)
    }

    pub(crate) fn audience(&self) -> Audience {
        match self.origin {
            Origin::Client(_) | Origin::Job(_) => Audience::Remote,
            Origin::Direct | Origin::Script(_) => Audience::Local,
        }
    }

    /// Sets the call's limits and placement: those of `tool`, as far as the call changes them.
    pub(crate) fn adopt_terms(&mut self, tool: &dyn AnyKind) -> Result<(), Refusal> {
        let terms = tool.terms(&self.services.policy);
        let base = match &self.origin {
            Origin::Script(script) => &script.limits_for_tools,
            _ => &self.services.policy.limits,
        };
        self.limits = self
            .call
            .limits_over(base.clone().with(&terms.limits, Source::Row))?;
        self.placement = terms.placement;
        Ok(())
    }

    /// The time that the call has, counted from `since`.
    pub(crate) fn budget(&self) -> Budget<Duration> {
        // An interactive job ends when it is idle, unless its row or its caller has set a time.
        let has_own_timeout = matches!(
            self.limits.source(key::job_timeout),
            Source::Row | Source::Caller
        );
        if matches!(self.placement, Placement::Interactive(_)) && !has_own_timeout {
            return Budget::Unlimited;
        }
        self.limits.timeout(self.lane_of_budget())
    }

    pub(super) fn lane_of_budget(&self) -> Lane {
        match self.origin {
            // A script's tool is ended with the script, whichever lane that is in by then.
            Origin::Script(_) => Lane::Direct,
            _ if self.keeps_sync_budget => Lane::Sync,
            _ => self.entry.lane,
        }
    }

    /// Whether the call has been cancelled or has used up its time.
    pub(crate) fn must_stop(&self) -> bool {
        let deadline = self.budget().deadline_from(self.since);
        self.cancel.is_cancelled() || deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub(super) fn may_become_job(&self) -> bool {
        matches!(self.origin, Origin::Client(_)) && self.placement == Placement::Auto
    }

    /// Moves a call that has used up its budget to the job lane, and returns its longer budget.
    pub(super) fn promote_to_job(&mut self) -> Option<Budget<Duration>> {
        let as_job = self.limits.timeout(Lane::Job);
        if self.placement != Placement::Auto || as_job <= self.budget() {
            return None;
        }
        if matches!(self.origin, Origin::Client(_))
            && let Err(cause) = self.become_job(None)
        {
            self.promotion_failure = Some(cause);
            return None;
        }
        self.keeps_sync_budget = false;
        matches!(self.origin, Origin::Job(_)).then_some(as_job)
    }

    /// Tells a script's client that one of the script's calls waits for approval. A client that can
    /// ask its user must be answered first, so the script becomes a job. It gains no time by that.
    pub(super) fn pass_on_question(&mut self, question: Arc<Pending>) {
        match &self.origin {
            Origin::Job(job) => job.add_question(question),
            Origin::Client(_) if self.call.caller.can_ask_user && !question.is_for_operator() => {
                match self.become_job(Some(question)) {
                    Ok(()) => self.keeps_sync_budget = true,
                    Err(cause) => {
                        tracing::info!(cause, "a script's question cannot reach its user")
                    }
                }
            }
            _ => {}
        }
    }

    fn become_job(&mut self, question: Option<Arc<Pending>>) -> Result<(), String> {
        let (Origin::Client(client), Some(output)) = (&mut self.origin, &self.live_output) else {
            return Err("it has no client".to_owned());
        };
        let mut entry = self.entry.clone();
        entry.lane = Lane::Job;
        let job = client.promote_to_job(&entry, output.clone(), question, &self.limits)?;
        self.origin = Origin::Job(job);
        self.entry = entry;
        Ok(())
    }

    /// Puts `note` in the result of the script that made this call, if one did.
    pub(crate) fn tell_script(&self, note: &str) {
        if let Origin::Script(script) = &self.origin {
            script.pass_on(&self.call.name, note);
        }
    }

    /// Puts `note` in `result`, and in that of the script that made this call.
    pub(super) fn add_note(&self, result: &mut CallResult, note: String) {
        self.tell_script(&note);
        result.notes.push(note);
    }

    /// The same for something that the sandbox has denied.
    pub(super) fn add_denial(&self, result: &mut CallResult, denial: Denial) {
        self.tell_script(&denial.to_string());
        result.denied.push(denial);
    }

    /// What keeps the call's output for `read_output`.
    pub(crate) fn recorder(&self) -> Recorder<'a> {
        let store = &*self.services.stores.output;
        Recorder::new(store, self.call.caller.name(), &self.limits)
    }

    /// Passes the next piece of the call's output to everyone who follows it.
    pub(super) fn observe(&self, recorder: &mut Recorder<'_>, text: &str) {
        recorder.push(text);
        if let Some(output) = &self.live_output {
            output.push(text);
        }
    }

    /// Tells a client whose call ran out of time what it can do about that.
    pub(super) fn advise_on_timeout(&self, result: &mut CallResult) {
        let as_job = self.limits.timeout(Lane::Job);
        let has_client = matches!(self.origin, Origin::Client(_)) || self.keeps_sync_budget;
        if result.status != Status::TimedOut {
            return;
        }
        if let Some(cause) = &self.promotion_failure {
            result
                .notes
                .push(format!("it could not go on as a job, because {cause}"));
        } else if has_client && as_job > self.budget() {
            let time = match as_job.limit() {
                Some(time) => format_duration(time),
                None => "no time limit".to_owned(),
            };
            let advice = format!("with `_async` set to true it runs as a job, which has {time}");
            result.notes.push(advice);
        }
    }
}

//! Calls that wait for a person's yes or no.
//!
//! An answer can come from three places: an MCP client, the embedder's [`Approver`], and
//! `toolbound approve` in another process, which goes through an [`ApprovalStore`]. Each of them
//! can only settle a [`Pending`], and only the first to do so counts. The call itself is held by
//! whoever has the one [`Asking`], which gives its verdict once. So no number of answers can run a
//! call twice.

mod local;
mod pending;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use limits_core::internal::fixed::runtime::APPROVAL_POLL_INTERVAL;
use limits_core::internal::{format_duration, key};
use limits_core::{Cancel, Limits};
use serde::{Deserialize, Serialize};

use crate::model::{CallDetails, Caller, Cause, ClientReply, Question, Refusal};
use crate::schedule::Permit;
use crate::support::sync::lock;
use crate::support::{clock, ids};
pub(super) use local::LocalApprovals;
pub(crate) use pending::{Answerer, Decision, Pending};

/// Where the operator finds the waiting calls, and leaves an answer.
pub(crate) trait ApprovalStore: Send + Sync {
    /// Shows `call` until it is withdrawn, or this process dies.
    fn publish(&self, call: &WaitingCall) -> io::Result<()>;

    /// The operator's answers so far, by id. `ids` are all of this process's questions.
    fn answers(&self, ids: &[&str]) -> io::Result<Vec<(String, Decision)>>;

    /// Takes no more answers, and returns the one that it has.
    fn withdraw(&self, id: &str) -> io::Result<Option<Decision>>;

    /// The unanswered calls of every process.
    fn list(&self) -> io::Result<Vec<WaitingCall>>;

    /// Leaves an answer, and returns the call. `None` if it is not waiting for one.
    fn decide(&self, id: &str, decision: &Decision) -> io::Result<Option<WaitingCall>>;
}

/// A call that waits, as `toolbound approvals` shows it.
#[derive(Debug, Serialize, Deserialize)]
pub struct WaitingCall {
    /// What `toolbound approve` takes.
    pub job_id: String,
    /// The caller.
    pub who: String,
    /// When it began to wait, in RFC 3339.
    pub asked: String,
    /// When it will be refused, in RFC 3339.
    pub expires: String,
    /// What it would do.
    #[serde(flatten)]
    pub details: CallDetails,
}

/// A function that decides, and what the audit log calls it.
#[derive(Clone)]
pub(crate) struct Approver {
    pub(crate) decide: Arc<dyn Fn(&Question) -> bool + Send + Sync>,
    pub(crate) answerer: Answerer,
}

impl fmt::Debug for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Approver").field(&self.answerer).finish()
    }
}

pub(crate) struct Approvals {
    pub(crate) store: Box<dyn ApprovalStore>,
    approver: Option<Approver>,
    timeout: Duration,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    by_ticket: HashMap<String, Arc<Pending>>,
    has_watcher: bool,
}

impl Approvals {
    pub(super) fn new(
        store: Box<dyn ApprovalStore>,
        approver: Option<Approver>,
        limits: &Limits,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            approver,
            timeout: limits.approval_timeout(),
            open: Mutex::default(),
        })
    }

    pub(crate) fn has_approver(&self) -> bool {
        self.approver.is_some()
    }

    /// Puts a question under `job_id`, or under a new id. `place` counts it among those that wait.
    pub(crate) fn ask(
        self: &Arc<Self>,
        job_id: Option<&str>,
        caller: &Caller,
        details: Arc<CallDetails>,
        place: Permit,
    ) -> Result<Asking, Refusal> {
        let failed = |error: io::Error| {
            tracing::error!(%error, "cannot put a question to the operator");
            Cause::Storage.because(format!(
                "the call needs approval, and cannot wait for it: {error}; ask the operator to check the state folder or the store"
            ))
        };
        let id = match job_id {
            Some(id) => id.to_owned(),
            None => ids::random("job").map_err(failed)?,
        };
        let ticket = ids::random("ask").map_err(failed)?;
        let asking = Asking {
            approvals: Arc::clone(self),
            pending: Arc::new(Pending::new(id, ticket, caller.name(), details)),
            expires: Instant::now() + self.timeout,
            place: Arc::new(place),
        };
        match (self.publish(&asking.pending), &self.approver) {
            (Ok(()), None) => {}
            (Err(error), None) => return Err(failed(error)),
            // The approver can answer even where there is no state folder to write in.
            (_, Some(approver)) => asking.put_to(approver).map_err(failed)?,
        }
        Ok(asking)
    }

    /// Passes on what the client of the caller `who` has said. This touches no file.
    pub(crate) fn take_reply(&self, who: &str, ticket: &str, reply: ClientReply) {
        let pending = lock(&self.open).by_ticket.get(ticket).cloned();
        if let Some(pending) = pending {
            pending.take_reply(who, reply);
        }
    }

    fn publish(self: &Arc<Self>, pending: &Arc<Pending>) -> io::Result<()> {
        let now = clock::now_millis();
        let timeout_ms = self.timeout.as_millis().try_into().unwrap_or(i64::MAX);
        self.store.publish(&WaitingCall {
            job_id: pending.id.clone(),
            who: pending.who.clone(),
            asked: clock::timestamp(now),
            expires: clock::timestamp(now.saturating_add(timeout_ms)),
            details: CallDetails::clone(&pending.details),
        })?;
        let mut open = lock(&self.open);
        open.by_ticket
            .insert(pending.ticket.clone(), Arc::clone(pending));
        if !open.has_watcher {
            let approvals = Arc::clone(self);
            let builder = thread::Builder::new().name("toolbound-approvals".to_owned());
            builder.spawn(move || approvals.watch())?;
            open.has_watcher = true;
        }
        Ok(())
    }

    /// Brings in the operator's answers, for as long as any call waits.
    fn watch(&self) {
        loop {
            thread::sleep(APPROVAL_POLL_INTERVAL);
            let mut open = lock(&self.open);
            if open.by_ticket.is_empty() {
                open.has_watcher = false;
                return;
            }
            let waiting = Vec::from_iter(open.by_ticket.values().cloned());
            drop(open);
            let ids = Vec::from_iter(waiting.iter().map(|pending| pending.id.as_str()));
            let answers = self.store.answers(&ids).unwrap_or_else(|error| {
                tracing::debug!(%error, "cannot read the operator's answers");
                Vec::new()
            });
            for (id, decision) in answers {
                if let Some(pending) = waiting.iter().find(|pending| pending.id == id) {
                    pending.settle(Some(decision));
                }
            }
        }
    }
}

/// A question that has been put. Dropping this withdraws it.
pub(crate) struct Asking {
    approvals: Arc<Approvals>,
    pub(crate) pending: Arc<Pending>,
    pub(crate) expires: Instant,
    place: Arc<Permit>,
}

/// How a wait for approval ended.
pub(crate) struct Verdict {
    pub(crate) answered_by: Option<Answerer>,
    /// What may run.
    pub(crate) approved: Result<Arc<CallDetails>, Refusal>,
}

impl Asking {
    fn put_to(&self, approver: &Approver) -> io::Result<()> {
        let (approver, pending) = (approver.clone(), Arc::clone(&self.pending));
        // An approver that never returns keeps its place, which bounds the number of these threads.
        let place = Arc::clone(&self.place);
        let work = move || {
            let decide = || (approver.decide)(&pending.question());
            let answer = std::panic::catch_unwind(std::panic::AssertUnwindSafe(decide));
            drop(place);
            pending.settle(Some(Decision {
                is_yes: answer.unwrap_or(false),
                by: approver.answerer,
                reason: None,
            }));
        };
        let builder = thread::Builder::new().name("toolbound-approver".to_owned());
        builder.spawn(work).map(drop)
    }

    /// Ends the wait. Of answers that came together a no wins, and `cancel` wins over all.
    pub(crate) fn conclude(self, cancel: &Cancel) -> Verdict {
        let (first, left_by_operator) = match self.withdraw() {
            Ok(answers) => answers,
            Err(error) => {
                let message = format!(
                    "the operator's answer cannot be read, so the call did not run: {error}"
                );
                return Verdict {
                    answered_by: None,
                    approved: Err(Cause::Storage.because(message)),
                };
            }
        };
        let answers = first.into_iter().chain(left_by_operator);
        let decision = answers.min_by_key(|decision| decision.is_yes);
        let approved = match &decision {
            _ if cancel.is_cancelled() => Err(Refusal::cancelled_before_start()),
            Some(decision) if decision.is_yes => Ok(Arc::clone(&self.pending.details)),
            Some(decision) => Err(refused_by(decision)),
            None => Err(Cause::NotApproved
                .because(format!(
                    "nobody answered within {}, so the call did not run; ask the user before you call again",
                    format_duration(self.approvals.timeout)
                ))
                .by_limit(key::approval_timeout)),
        };
        Verdict {
            answered_by: decision.map(|decision| decision.by),
            approved,
        }
    }

    /// The answer that settled the question, and the one that is in the store.
    fn withdraw(&self) -> io::Result<(Option<Decision>, Option<Decision>)> {
        self.pending.settle(None);
        let ticket = &self.pending.ticket;
        let was_published = lock(&self.approvals.open).by_ticket.remove(ticket);
        let mut left_by_operator = None;
        if was_published.is_some() {
            left_by_operator = self.approvals.store.withdraw(&self.pending.id)?;
        }
        Ok((self.pending.decision(), left_by_operator))
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        if let Err(error) = self.withdraw() {
            tracing::warn!(%error, "cannot withdraw a question");
        }
    }
}

fn refused_by(decision: &Decision) -> Refusal {
    let who = match decision.by {
        Answerer::User => "the user",
        Answerer::Operator => "the operator",
        Answerer::Embedder => "the program that runs Toolbound",
    };
    let reason = match &decision.reason {
        Some(reason) => format!(" with the reason {reason:?}"),
        None => String::new(),
    };
    Cause::NotApproved.because(format!(
        "{who} refused this call{reason}; do not repeat it unless you are asked to"
    ))
}

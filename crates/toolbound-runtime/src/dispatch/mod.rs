//! Takes a server's calls without blocking it, and answers each within the sync budget.
//!
//! [`Dispatcher::submit`] touches no file. It passes the call to a worker thread, which runs the
//! pipeline. With a free lane, that one thread takes the call all the way to its answer.
//! Otherwise the pipeline hands the call back, it waits without a thread (`request`), and another
//! worker runs it later. A call that becomes a job is answered with the job's id (`job`).
//!
//! With its stores in a database, the server is also a `replica`, which shares a `queue` of jobs with
//! the others and can `relay` a call to them.
//!
//! No caller is left waiting if a thread panics or cannot be started: `PendingReply` and
//! `JobGuard` each give their answer when they are dropped.

mod in_flight;
mod job;
mod job_guard;
mod memory;
mod orders;
mod queue;
mod relay;
mod replica;
mod reply;
mod request;
mod stats;

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::{fmt, thread};

use limits_core::internal::fixed::runtime::QUICK_ANSWER_THREADS;
use limits_core::{Cancel, Key, Lane, Limits};

use crate::model::{Answer, Arguments, Call, CallResult, Caller, Cause, ClientReply, Grant, Tool};
use crate::policy::PolicyVersion;
use crate::runtime::Runtime;
use crate::schedule::{Alarm, ShareCounter, WaitList};
use crate::store::audit::AuditEntry;
use crate::store::tokens::TokenError;
use crate::support::ids;
use crate::support::sync::lock;
use crate::tools::{Audience, CallObserver, Services};
use in_flight::InFlight;
use memory::CallMemory;
pub use memory::MemoryClaim;
use orders::TokenCancels;
use relay::Message;
use replica::Replica;
use request::Request;
pub use stats::Stats;

/// A runtime, as a server uses it. Clones share it.
#[derive(Clone)]
pub struct Dispatcher {
    shared: Arc<Shared>,
}

struct Shared {
    services: Arc<Services>,
    stopping: Cancel,
    /// Cancelled with `stopping`, or before it. No job starts afterwards.
    winding_down: Cancel,
    in_flight: InFlight,
    /// Calls of `job_cancel` that wait for their jobs to end. They have a list of their own, since
    /// callers of `job_status` can fill the other.
    cancel_waiters: Arc<WaitList>,
    /// The next attempt to save results that the store has refused.
    next_save: Mutex<Option<Alarm>>,
    token_cancels: TokenCancels,
    replica: Option<Replica>,
}

impl Dispatcher {
    /// Starts serving. In the background it marks the jobs of dead servers and removes expired output.
    pub fn new(runtime: &Runtime) -> Self {
        let services = Arc::clone(runtime.services());
        services.stores.jobs.begin_upkeep();
        let replica = Replica::join(&services);
        tidy_in_background(Arc::clone(&services));
        let stopping = Cancel::new();
        let limits = &services.policy.limits;
        let one_for_each_job = ShareCounter::new(most_jobs(limits), limits.token_share());
        let shared = Shared {
            cancel_waiters: WaitList::new(one_for_each_job, &services.schedule.timer),
            services,
            winding_down: stopping.child(),
            stopping,
            in_flight: InFlight::default(),
            next_save: Mutex::default(),
            token_cancels: TokenCancels::default(),
            replica,
        };
        let shared = Arc::new(shared);
        if shared.replica.is_some() {
            replica::serve_in_background(&shared);
        }
        Self { shared }
    }

    /// The limits before any row or caller changes them.
    pub fn limits(&self) -> &Limits {
        &self.shared.services.policy.limits
    }

    /// The folder in which tools run.
    pub fn workspace(&self) -> &Path {
        self.shared.services.policy.workspace.root()
    }

    /// Starts a call and returns at once. `reply` is called exactly once, on another thread, and
    /// must not block. `cancel` stops the call, unless it has been answered as a job by then.
    pub fn submit(
        &self,
        caller: Caller,
        tool: String,
        arguments: Arguments,
        cancel: &Cancel,
        reply: impl FnOnce(Answer) + Send + 'static,
    ) {
        let call = Call::untrusted(caller, tool, arguments).cancel_with(cancel);
        Request::new(&self.shared, call, CallMemory::default(), Box::new(reply)).begin();
    }

    /// As [`submit`](Self::submit), and keeps `memory` until the call, or the job that it becomes,
    /// has ended.
    pub fn submit_with_memory(
        &self,
        caller: Caller,
        tool: String,
        arguments: Arguments,
        memory: Arc<dyn MemoryClaim>,
        cancel: &Cancel,
        reply: impl FnOnce(Answer) + Send + 'static,
    ) {
        let call = Call::untrusted(caller, tool, arguments).cancel_with(cancel);
        Request::new(
            &self.shared,
            call,
            CallMemory(Some(memory)),
            Box::new(reply),
        )
        .begin();
    }

    /// Passes on what the host of `caller` has said to the question that has `ticket`. A reply to
    /// no open question of that caller's is ignored.
    pub fn take_reply(&self, caller: &Caller, ticket: &str, reply: ClientReply) {
        let approvals = &self.shared.services.stores.approvals;
        approvals.take_reply(caller.name(), ticket, reply);
        if let Some(replica) = &self.shared.replica
            && ids::is_id("ask", ticket)
        {
            let (who, ticket) = (caller.name().to_owned(), ticket.to_owned());
            replica.send_soon(None, Message::Reply { who, ticket, reply });
        }
    }

    /// Has `listener`, which must not block, told of each reply that a host gives to another
    /// replica: the caller's name, the ticket and the reply.
    pub fn on_reply_elsewhere(
        &self,
        listener: impl Fn(&str, &str, ClientReply) + Send + Sync + 'static,
    ) {
        if let Some(replica) = &self.shared.replica {
            replica.on_reply.get_or_init(|| Box::new(listener));
        }
    }

    /// Tells `observer` of each call that ends, for as long as it exists.
    pub fn observe_calls(&self, observer: Weak<dyn CallObserver>) {
        let mut observers = lock(&self.shared.services.observers);
        observers.retain(|other| other.strong_count() > 0);
        observers.push(observer);
    }

    /// Says that this server's callers hold tokens, so that as a replica it runs their queued jobs.
    pub fn serve_tokens(&self) {
        if let Some(replica) = &self.shared.replica {
            replica.serves_tokens.store(true, Ordering::Relaxed);
            replica.cluster.signals().queue.raise();
        }
    }

    /// Whether the stores are in a database that other servers may share.
    pub fn is_replica(&self) -> bool {
        self.shared.replica.is_some()
    }

    /// Whether calls are served now. They are not while the store is away, or the server is stopping.
    pub fn is_ready(&self) -> bool {
        !self.shared.winding_down.is_cancelled() && self.shared.services.stores.trouble().is_none()
    }

    /// Ends a job whose id its caller has not been told, since the call that made it was cancelled.
    pub fn abandon_job(&self, caller: &Caller, job_id: &str) {
        if let Some(live) = self.shared.services.stores.jobs.live(job_id, caller.name()) {
            live.cancel();
        }
    }

    /// How many calls of `job_cancel` a server should submit at once. It is more than can wait for
    /// a job or for the job store, so some of them are always about to be answered.
    pub fn most_job_cancels(&self) -> usize {
        let limits = self.limits();
        let at_the_store = limits.job_desk_workers() + limits.sync_queue();
        most_jobs(limits) + at_the_store + QUICK_ANSWER_THREADS
    }

    /// Figures for a monitoring system.
    pub fn stats(&self) -> Stats {
        Stats::of(&self.shared.services)
    }

    /// Starts no more jobs, since [`stop`](Self::stop) would soon cut them short.
    pub fn wind_down(&self) {
        self.shared.winding_down.cancel();
    }
}

/// These read or write files, so a server must not call them on its reactor's thread.
impl Dispatcher {
    /// The holder of `token`. A refusal is recorded in the audit log.
    ///
    /// # Errors
    /// If there is no token, or it gets nothing.
    pub fn authenticate(&self, token: Option<&str>) -> Result<Caller, TokenError> {
        let services = &self.shared.services;
        let tokens = &services.stores.tokens;
        let refuse = |grant: Option<Grant>, error: TokenError| {
            let entry = match grant {
                Some(grant) => AuditEntry::of(&Caller::holding(grant), "", Lane::Sync),
                None => AuditEntry::new("unknown", "", Lane::Sync),
            };
            let cause = match error {
                TokenError::StoreUnavailable(_) => Cause::Storage,
                _ => Cause::Unauthorized,
            };
            services.record(&entry, &mut cause.because(&error).into());
            Err(error)
        };
        let Some(token) = token else {
            return refuse(None, TokenError::Missing);
        };
        match tokens.check_signature(token) {
            Err(error) => refuse(None, error),
            Ok(grant) => match tokens.confirm(&grant) {
                Err(error) => refuse(Some(grant), error),
                Ok(()) => Ok(Caller::holding(grant)),
            },
        }
    }

    /// Records, and returns, a `busy` answer for a call that the server's own `limit` turned away.
    pub fn turn_away(&self, caller: &Caller, tool: &str, limit: Key) -> CallResult {
        let mut result = Cause::Busy
            .because("too many calls are waiting for their answers; try again when some have ended")
            .by_limit(limit)
            .into();
        let entry = AuditEntry::of(caller, tool, Lane::Sync);
        self.shared.services.record(&entry, &mut result);
        result
    }

    /// What `caller` can run now, in a stable order.
    pub fn tools(&self, caller: &Caller) -> Vec<Tool> {
        let services = &self.shared.services;
        services
            .catalog
            .tools(&services.policy, caller, Audience::Remote)
    }

    /// A value that changes when the allowlist or `toolbound.toml` does.
    pub fn policy_version(&self) -> PolicyVersion {
        self.shared.services.policy.version()
    }

    /// Ends the jobs and the tokens' calls that the operator has ordered to end. A server calls this
    /// at intervals.
    pub fn obey_orders(&self) {
        self.shared.obey_orders();
    }

    /// Refuses new calls, ends those that run, marks unfinished jobs `interrupted`, and waits
    /// until all are recorded or `edge_window` has passed. A replica first lets its jobs go on for
    /// `drain_timeout`, and leaves those that have not started to the others.
    pub fn stop(&self) {
        let shared = &self.shared;
        if let Some(replica) = &shared.replica {
            self.wind_down();
            replica.drain(&shared.services);
        }
        shared.stopping.cancel();
        let unfinished = shared.in_flight.wait_for_all(self.limits().edge_window());
        if unfinished > 0 {
            tracing::warn!(unfinished, "stopping although some calls have not ended");
        }
        shared.services.stores.audit.write_summaries();
        lock(&shared.next_save).take();
        if let Err(error) = shared.services.stores.jobs.save_unsaved() {
            tracing::error!(%error, "stopping with job results that could not be saved");
        }
        if let Some(replica) = &shared.replica {
            replica.leave();
        }
    }
}

impl fmt::Debug for Dispatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dispatcher").finish_non_exhaustive()
    }
}

fn most_jobs(limits: &Limits) -> usize {
    let outside_lane = limits.max_interactive_jobs() + limits.max_waiting_approvals();
    limits.job_workers() + limits.job_queue() + outside_lane
}

fn tidy_in_background(services: Arc<Services>) {
    let tidy = move || {
        if let Err(error) = services.recover_jobs() {
            tracing::error!(%error, "cannot look for the jobs of servers that have died");
        }
        if let Err(error) = services.stores.output.sweep() {
            tracing::warn!(%error, "cannot remove expired output");
        }
    };
    let builder = thread::Builder::new().name("toolbound-tidy".to_owned());
    if let Err(error) = builder.spawn(tidy) {
        tracing::warn!(%error, "cannot start the thread that tidies the state folder");
    }
}

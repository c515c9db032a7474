//! What all the calls of one runtime share.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use limits_core::internal::Allowance;
use limits_core::{Lane, Limits};

use crate::audit::{AuditLog, Entry};
use crate::call::{Caller, Functions};
use crate::jobs::Jobs;
use crate::output::OutputStore;
use crate::policy::Policy;
use crate::pool::{Crew, Load, Pool, Timer, share_of};
use crate::sync::lock;
use crate::tokens::Tokens;
use crate::{CallResult, Status};

pub(crate) struct Engine {
    pub(crate) policy: Policy,
    pub(crate) limits: Limits,
    pub(crate) state_folder: PathBuf,
    pub(crate) functions: Functions,
    pub(crate) tokens: Tokens,
    pub(crate) audit: AuditLog,
    pub(crate) outputs: OutputStore,
    pub(crate) jobs: Jobs,
    pub(crate) pools: Pools,
    pub(crate) crew: Crew,
    memory: Allowance,
    memory_shares: Mutex<HashMap<String, Weak<Allowance>>>,
    totals: Mutex<BTreeMap<(&'static str, Status), Total>>,
}

pub(crate) struct Pools {
    pub(crate) sync: Arc<Pool>,
    pub(crate) job: Arc<Pool>,
    /// For the short work of storing and looking up jobs.
    pub(crate) desk: Arc<Pool>,
    /// Has no seats: callers wait in its queue for a job to end, without holding a thread.
    pub(crate) lobby: Arc<Pool>,
    /// One seat for each running process, in any lane.
    pub(crate) tools: Arc<Pool>,
    pub(crate) timer: Timer,
}

impl Pools {
    fn new(limits: &Limits) -> Self {
        let timer = Timer::default();
        let pool = |seats, queue| Pool::new(seats, queue, limits.token_share(), &timer);
        let callers_of_tools =
            (limits.sync_workers() + limits.job_workers()) * limits.max_parallel_tools();
        Self {
            sync: pool(limits.sync_workers(), limits.sync_queue()),
            job: pool(limits.job_workers(), limits.job_queue()),
            desk: pool(limits.job_desk_workers(), limits.sync_queue()),
            lobby: pool(0, limits.sync_queue()),
            tools: pool(
                limits.max_running_tools(),
                callers_of_tools.max(limits.sync_queue()),
            ),
            timer,
        }
    }
}

/// Figures for a monitoring system.
#[derive(Debug, Clone)]
pub struct Stats {
    /// Each pool by name.
    pub pools: Vec<(&'static str, Load)>,
    /// Finished calls, by the name of their lane and their status.
    pub calls: BTreeMap<(&'static str, Status), Total>,
    /// Bytes that running scripts have reserved.
    pub script_memory: usize,
}

/// Calls counted together.
#[derive(Debug, Clone, Copy, Default)]
pub struct Total {
    /// How many there were.
    pub count: u64,
    /// How long they took in all.
    pub time: Duration,
}

impl Engine {
    pub(crate) fn new(
        policy: Policy,
        limits: Limits,
        state_folder: PathBuf,
        functions: Functions,
    ) -> Self {
        Self {
            tokens: Tokens::new(&state_folder, &limits),
            audit: AuditLog::new(&state_folder, &limits),
            outputs: OutputStore::new(&state_folder, &limits),
            jobs: Jobs::new(&state_folder, &limits),
            pools: Pools::new(&limits),
            crew: Crew::new(
                limits.sync_workers() + limits.job_workers() + limits.max_running_tools(),
            ),
            memory: Allowance::new(limits.max_total_memory()),
            memory_shares: Mutex::default(),
            totals: Mutex::default(),
            policy,
            limits,
            state_folder,
            functions,
        }
    }

    /// The last step of every call. The call has happened, so a failure to log it is a note.
    pub(crate) fn record(&self, entry: &Entry, mut result: CallResult) -> CallResult {
        if let Err(error) = self.audit.append(entry, &result) {
            result
                .notes
                .push(format!("this call is missing from the audit log: {error}"));
        }
        if result.status.is_final() {
            let mut totals = lock(&self.totals);
            let total = totals
                .entry((entry.lane.name(), result.status))
                .or_default();
            total.count += 1;
            total.time += result.duration();
        }
        result
    }

    /// The memory that all of `caller`'s scripts share, for as long as one of them holds it.
    pub(crate) fn memory_of(&self, caller: &Caller) -> Arc<Allowance> {
        let Some(grant) = caller.grant() else {
            return Arc::new(self.memory.clone());
        };
        let mut shares = lock(&self.memory_shares);
        shares.retain(|_, share| share.strong_count() > 0);
        shares
            .get(grant.id())
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let size = share_of(self.limits.max_total_memory(), self.limits.token_share());
                let share = Arc::new(self.memory.child(size.max(self.limits.max_memory())));
                shares.insert(grant.id().to_owned(), Arc::downgrade(&share));
                share
            })
    }

    pub(crate) fn stats(&self) -> Stats {
        let Pools {
            sync,
            job,
            desk,
            tools,
            ..
        } = &self.pools;
        let pools = [
            (Lane::Sync.name(), sync),
            (Lane::Job.name(), job),
            ("desk", desk),
            ("tools", tools),
        ];
        Stats {
            pools: pools.map(|(name, pool)| (name, pool.load())).into(),
            calls: lock(&self.totals).clone(),
            script_memory: self.memory.used(),
        }
    }
}

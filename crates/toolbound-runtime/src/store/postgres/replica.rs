//! What the stores of one process share, and that process as a replica.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use limits_core::Limits;
use limits_core::internal::fixed::replicas::{ROWS_AT_ONCE, TICKS_PER_LEASE};
use toolbound_postgres::internal::{Database, QueueFull, is_permanent};

use super::heartbeat::Heartbeat;
use super::jobs::{add, job_of, waiting_result};
use super::unsent::Unsent;
use crate::policy::Policy;
use crate::schedule::NoRoom;
use crate::store::cluster::{Cluster, Lease, Signal, Signals, StoreTrouble};
use crate::store::jobs::Job;
use crate::store::tokens::{LocalTokens, Standing};
use crate::support::sync::lock;

pub(super) struct Postgres {
    pub(super) database: Arc<Database>,
    /// The URL without its password.
    address: String,
    pub(super) limits: Limits,
    /// What was issued and revoked in the state folder, which still counts.
    pub(super) local_tokens: LocalTokens,
    pub(super) unsent: Unsent,
    pub(super) view: Mutex<View>,
    pub(super) signals: Signals,
    /// Has the heartbeat come at once.
    pub(super) beat_now: Signal,
    pub(super) is_replica: AtomicBool,
    /// What another store has to do on each tick.
    pub(super) upkeep: OnceLock<Box<dyn Fn() + Send + Sync>>,
    heartbeat: Mutex<Option<JoinHandle<()>>>,
}

/// What the last heartbeat has learnt.
#[derive(Default)]
pub(super) struct View {
    pub(super) lease: Option<Arc<Lease>>,
    /// Until when `revoked` may be taken for complete.
    pub(super) trusted_until: Option<Instant>,
    pub(super) failure: Option<String>,
    pub(super) revoked: HashMap<String, Standing>,
    pub(super) replicas: Vec<String>,
    pub(super) queued: u64,
}

impl Postgres {
    pub(super) fn new(database: Database, address: String, policy: &Policy) -> Self {
        Self {
            database: Arc::new(database),
            address,
            limits: policy.limits.clone(),
            local_tokens: LocalTokens::new(&policy.state_folder, &policy.limits),
            unsent: Unsent::new(&policy.state_folder, &policy.limits),
            view: Mutex::default(),
            signals: Signals::default(),
            beat_now: Signal::default(),
            is_replica: AtomicBool::new(false),
            upkeep: OnceLock::new(),
            heartbeat: Mutex::default(),
        }
    }

    pub(super) fn ticks(&self, count: u32) -> Duration {
        self.limits.replica_lease() / TICKS_PER_LEASE * count
    }

    /// Fails at once if this replica knows that the database is away, which spares its caller a wait.
    pub(super) fn reachable(&self) -> io::Result<&Database> {
        match self.trouble() {
            Some(cause) => Err(io::Error::new(io::ErrorKind::NotConnected, cause)),
            None => Ok(&self.database),
        }
    }
}

impl Cluster for Postgres {
    fn address(&self) -> &str {
        &self.address
    }

    fn check(&self) -> Result<(), StoreTrouble> {
        self.database.check().map_err(|error| StoreTrouble {
            message: format!(
                "the store {} cannot be used: {error}; check the database, and `--store` or `TOOLBOUND_STORE`",
                self.address
            ),
            is_permanent: is_permanent(&error),
        })
    }

    fn join(self: Arc<Self>) {
        if self.is_replica.swap(true, Ordering::Relaxed) {
            return;
        }
        let mut heartbeat = Heartbeat::new(Arc::clone(&self));
        heartbeat.beat();
        let builder = thread::Builder::new().name("toolbound-lease".to_owned());
        match builder.spawn(move || heartbeat.run()) {
            Ok(thread) => *lock(&self.heartbeat) = Some(thread),
            Err(error) => tracing::error!(%error, "cannot start the thread that renews the lease"),
        }
    }

    fn leave(&self) {
        self.is_replica.store(false, Ordering::Relaxed);
        self.beat_now.raise();
        if let Some(thread) = lock(&self.heartbeat).take() {
            let _ = thread.join();
        }
        toolbound_exec::internal::kill_programs_at(None);
        let view = std::mem::take(&mut *lock(&self.view));
        if let (Some(lease), None) = (view.lease, view.failure)
            && let Err(error) = self.database.leave(&lease.id)
        {
            tracing::warn!(%error, "cannot give up the lease, which will expire by itself");
        }
    }

    fn is_replica(&self) -> bool {
        self.is_replica.load(Ordering::Relaxed)
    }

    fn trouble(&self) -> Option<String> {
        let view = lock(&self.view);
        if !self.is_replica() || view.trusted_until.is_some_and(|time| Instant::now() < time) {
            return None;
        }
        let failure = view.failure.as_deref();
        Some(failure.unwrap_or("the database does not answer").to_owned())
    }

    fn lease(&self) -> Option<Arc<Lease>> {
        lock(&self.view).lease.clone()
    }

    fn is_alive(&self, id: &str) -> bool {
        lock(&self.view).replicas.iter().any(|alive| alive == id)
    }

    fn queued(&self) -> u64 {
        lock(&self.view).queued
    }

    fn signals(&self) -> &Signals {
        &self.signals
    }

    fn enqueue(
        &self,
        job: &Job,
        share: usize,
        deadline: Instant,
    ) -> io::Result<Result<(), NoRoom>> {
        Ok(match add(self, job, share, deadline)? {
            None => Ok(()),
            Some(QueueFull::InTotal) => Err(NoRoom::InTotal),
            Some(QueueFull::InShare) => Err(NoRoom::InShare),
        })
    }

    fn claim(
        &self,
        lease: &Lease,
        key_fingerprint: &str,
        except_owners: &[String],
    ) -> io::Result<Option<(Job, bool)>> {
        let row = self
            .reachable()?
            .claim_job(&lease.id, key_fingerprint, except_owners)?;
        Ok(row.map(|row| {
            let is_cancelled = row.cancel_requested;
            (job_of(row), is_cancelled)
        }))
    }

    fn release(&self, job: &Job, request: Option<&str>) -> io::Result<bool> {
        let holder = job.holder.as_deref().unwrap_or_default();
        self.reachable()?
            .release_job(&job.id, holder, &waiting_result(job)?, request)
    }

    fn send(&self, to: Option<&str>, body: &str, life: Duration) -> io::Result<bool> {
        self.reachable()?.send_message(to, body, life)
    }

    fn receive(&self) -> io::Result<Vec<String>> {
        let taken = self.reachable()?.take_messages(ROWS_AT_ONCE)?;
        if taken.len() as i64 == ROWS_AT_ONCE {
            self.signals.messages.raise();
        }
        Ok(taken.into_iter().flatten().collect())
    }

    fn tidy(&self) {
        if let Some(upkeep) = self.upkeep.get() {
            upkeep();
        }
        if let Err(error) = self.unsent.send_to(&self.database) {
            tracing::debug!(%error, "cannot move audit records to the database yet");
        }
        if let Err(error) = self.share_local_revocations() {
            tracing::debug!(%error, "cannot copy the state folder's revocations to the database");
        }
    }
}

//! What the job lane needs from a database.

use std::io;
use std::time::Instant;

use crate::model::{CallResult, Status};
use crate::store::audit::AuditEntry;
use crate::support::{clock, ids};

/// The local store's file in the state folder.
pub(super) const DATABASE_FILE: &str = "jobs.sqlite";

/// A job as it is stored.
#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) id: String,
    /// The [name](crate::model::Caller::name) of the only caller who may see it.
    pub(crate) owner: String,
    pub(crate) tool: String,
    pub(crate) created_ms: i64,
    pub(crate) updated_ms: i64,
    pub(crate) result: CallResult,
    /// The state folder does not keep this, so there only the job's own server knows it.
    pub(crate) is_interactive: bool,
    /// Among replicas, the lease under which the job is held. It has none in the shared queue.
    pub(crate) holder: Option<String>,
    /// What another replica needs in order to run the job, if one may.
    pub(crate) request: Option<JobRequest>,
    /// Among replicas, an audit record that is stored together with the next change, or not at all.
    pub(crate) record: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct JobRequest {
    pub(crate) json: String,
    /// That of the key which signed the caller's token, or empty without a token.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(crate) key_fingerprint: String,
}

impl Job {
    /// A new job for the call of `entry`.
    pub(crate) fn queued(entry: &AuditEntry) -> io::Result<Self> {
        let (id, now) = (ids::random("job")?, clock::now_millis());
        Ok(Self {
            result: CallResult {
                job_id: Some(id.clone()),
                ..CallResult::new(Status::Queued)
            },
            id,
            owner: entry.who.clone(),
            tool: entry.tool.clone(),
            created_ms: now,
            updated_ms: now,
            is_interactive: false,
            holder: None,
            request: None,
            record: None,
        })
    }

    pub(crate) fn set_result(&mut self, result: CallResult) {
        self.result = CallResult {
            job_id: Some(self.id.clone()),
            ..result
        };
        self.updated_ms = clock::now_millis();
    }
}

/// Durable jobs, shared by several servers. An instance stands for one server, and can tell
/// which of the others are alive.
///
/// A write waits for other writers only until `deadline`. A read does not wait for them.
pub(crate) trait JobStore: Send + Sync {
    /// What a message calls this store.
    fn name(&self) -> &'static str;

    /// Adds a job of this server's, and drops finished ones past their retention. Durable on return.
    fn insert(&self, job: &Job, deadline: Instant) -> io::Result<()>;

    /// Replaces the result of one of this server's jobs. Durable on return. It returns false, and
    /// changes nothing, if another replica has taken the job away or ended it.
    fn update(&self, job: &Job, deadline: Instant) -> io::Result<bool>;

    fn get(&self, id: &str) -> io::Result<Option<Job>>;

    /// Visits the latest `count` jobs that can be read, oldest first.
    fn list(&self, count: usize, visit: &mut dyn FnMut(Job)) -> io::Result<()>;

    /// The unfinished jobs of `owner` and its latest `finished` others, oldest first. With
    /// `only_here`, those of other servers are left out.
    fn list_for(&self, owner: &str, only_here: bool, finished: usize) -> io::Result<Vec<Job>>;

    /// Ends, with `interrupt`, each unfinished job whose server is dead. Only one server gets each.
    /// `own` are the jobs that this server is working on.
    fn recover(&self, own: &[String], interrupt: &dyn Fn(&mut Job)) -> io::Result<Vec<Job>>;

    /// Asks whichever server has the stored job `id` to end it.
    fn request_cancel(&self, id: &str) -> io::Result<()>;

    /// Those of this server's jobs, which are `own`, that it has been asked to end.
    fn cancel_requests(&self, own: &[String]) -> io::Result<Vec<String>>;

    /// From now on, mends the store when it is damaged or lost. This returns at once.
    fn begin_upkeep(&self) {}

    /// How often the store has been found damaged or lost. This returns at once.
    fn fault_count(&self) -> u64 {
        0
    }

    /// What the operator should know is wrong with the store, or was. This may read all of it.
    fn troubles(&self) -> Vec<String> {
        Vec::new()
    }
}

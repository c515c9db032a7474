//! What the job lane needs from a database.

use std::io;
use std::time::Instant;

use crate::CallResult;

/// A job as it is stored.
#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) id: String,
    /// The [`Caller::name`](crate::call::Caller::name) of the only caller who may see it.
    pub(crate) owner: String,
    pub(crate) tool: String,
    pub(crate) created_ms: i64,
    pub(crate) updated_ms: i64,
    pub(crate) result: CallResult,
}

/// Durable jobs, shared by several servers. Each instance is one server, and knows which others live.
///
/// A write waits for other writers only `until`. A read does not wait for them.
pub(crate) trait JobStore: Send + Sync {
    /// Adds a job of this server's, and drops finished ones past their retention. Durable on return.
    fn insert(&self, job: &Job, until: Instant) -> io::Result<()>;

    /// Replaces the result of one of this server's jobs. Durable on return.
    fn update(&self, job: &Job, until: Instant) -> io::Result<()>;

    fn get(&self, id: &str) -> io::Result<Option<Job>>;

    /// Visits the latest `count` jobs, oldest first.
    fn list(&self, count: usize, visit: &mut dyn FnMut(Job)) -> io::Result<()>;

    /// Ends, with `interrupt`, each unfinished job whose server is dead. Only one server gets each.
    fn recover(&self, interrupt: &dyn Fn(&mut Job)) -> io::Result<Vec<Job>>;
}

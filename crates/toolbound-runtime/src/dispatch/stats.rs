//! Figures for a monitoring system.

use limits_core::Lane;

use crate::schedule::Load;
use crate::support::sync::lock;
use crate::tools::{CallTotals, Services};

/// The state of a runtime at one moment.
#[derive(Debug, Clone)]
pub struct Stats {
    /// Each pool, under the name that the metrics give it.
    pub pools: Vec<(&'static str, Load)>,
    /// Finished calls, by the name of their lane and their status.
    pub calls: CallTotals,
    /// Bytes that running scripts have reserved.
    pub script_memory: usize,
    /// How often the job store has been found damaged, deleted or replaced.
    pub job_store_faults: u64,
    /// Jobs in the queue that replicas share, if this is one.
    pub shared_queue: Option<u64>,
}

impl Stats {
    pub(super) fn of(services: &Services) -> Self {
        let schedule = &services.schedule;
        Self {
            pools: vec![
                (Lane::Sync.name(), schedule.sync_lane.load()),
                (Lane::Job.name(), schedule.job_lane.load()),
                ("interactive", schedule.interactive_jobs.load()),
                ("approval", schedule.approvals.load()),
                ("desk", schedule.job_queries.load()),
                ("tools", schedule.processes.load()),
            ],
            calls: lock(&services.totals).clone(),
            script_memory: services.script_memory.used(),
            job_store_faults: services.stores.jobs.fault_count(),
            shared_queue: services
                .stores
                .cluster
                .as_ref()
                .map(|cluster| cluster.queued()),
        }
    }
}

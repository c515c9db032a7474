//! Time budgets, pools and queues.

use super::*;

limit_group! {
    "Lanes", from network::END;

    /// Time for a call made through the library or the command.
    direct_timeout: OpenTime = 120 * SECOND => per_call();
    /// How long a remote caller waits for an answer. The sync lane's budget is this less 1s.
    edge_window: Time = 15 * SECOND => at_least(2 * SECOND), per_call();
    /// Time for a job, from when it starts to run.
    job_timeout: OpenTime = HOUR => per_call();
    /// Calls that run at once in the sync lane.
    sync_workers: Count = 16 => at_most(4_096);
    /// Calls that may wait for a sync worker; one more is answered `busy`.
    sync_queue: Count = 256 => at_most(100_000);
    /// A call stops waiting for a worker when this is left of its budget, or half of it if that is less.
    least_time_to_start: Time = SECOND;
    /// Jobs that run at once.
    job_workers: Count = 4 => at_most(4_096);
    /// Jobs that may wait for a job worker; one more is answered `busy`.
    job_queue: Count = 64 => at_most(100_000);
    /// Tools that run at once in every lane together, those called by scripts included.
    max_running_tools: Count = 64 => at_most(4_096);
    /// Look-ups in the job store that are served at once, apart from both lanes so that neither holds them up.
    job_desk_workers: Count = 4 => at_most(4_096);
    /// Percentage of each pool, each queue and `max_total_memory` that one token may hold.
    token_share: Count = 50 => at_most(100);
}

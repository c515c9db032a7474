//! Limits that apply when the stores are in PostgreSQL.

use super::*;

limit_group! {
    "Replicas", from storage::END;

    /// Time within which a dead replica's jobs read `interrupted`. A replica that stalls or loses the database has ended them by then.
    replica_lease: Time = 10 * SECOND => at_least(SECOND), at_most(HOUR);
    /// How long a stopping replica lets its running jobs go on.
    drain_timeout: Time = 5 * SECOND;
    /// Connections in one process's pool. A replica has up to two more.
    store_connections: Count = 8 => at_least(2), at_most(1_000);
}

//! Fixed bounds of the stores in PostgreSQL, and of the replicas that share them.

use std::time::Duration;

/// `replica_lease` is divided into this many ticks. A replica renews its lease at each.
pub const TICKS_PER_LEASE: u32 = 10;

/// Ticks for which a replica waits for the database as it renews its lease.
pub const RENEWAL_WAIT_TICKS: u32 = 3;

/// Ticks after it last asked for the revocations at which a replica starts to refuse calls.
pub const TRUST_TICKS: u32 = 4;

/// Ticks after it asked for a renewal at which a replica's programs are killed.
pub const RUN_TICKS: u32 = 7;

/// Ticks after a renewal at which the lease expires in the database. Others notice within one more.
pub const EXPIRY_TICKS: u32 = 8;

/// Ticks after the database has started in which no expired lease is removed.
pub const RESTART_GRACE_TICKS: u32 = 3;

/// The pause between attempts to reach a database that is away.
pub const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

/// How often `token revoke` and `jobs cancel` look whether the servers have obeyed.
pub const OBEDIENCE_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How long past a caller's `wait` a replica waits for another's answer.
pub const FORWARD_WAIT: Duration = Duration::from_secs(2);

/// How far that may go into the second that the sync lane keeps back.
pub const FORWARD_OVERTIME: Duration = Duration::from_millis(500);

/// Messages that may wait to be sent to other replicas. Further ones are dropped.
pub const UNSENT_MESSAGES: usize = 1_024;

/// Messages, or jobs of a listing, that are read at a time.
pub const ROWS_AT_ONCE: i64 = 32;

/// Audit records that are read or written at a time.
pub const RECORDS_AT_ONCE: usize = 512;

/// How long a call waits for the database to take its audit record or a piece of its output.
pub const CALL_WAIT: Duration = Duration::from_millis(900);

/// Bytes of one piece of stored output.
pub const OUTPUT_PIECE_BYTES: usize = 256 << 10;

/// The audit log is trimmed about once for each `max_audit_size` divided by this that is written.
pub const TRIMS_PER_AUDIT_FILE: usize = 2;

/// How often a call asks again for the lock on a workspace's changes.
pub const CHANGE_LOCK_RETRY: Duration = Duration::from_millis(3);

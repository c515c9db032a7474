//! Fixed bounds of `toolbound-server`.

use std::time::Duration;

/// How often the policy files, and the tokens of listening clients, are looked at. A call never
/// waits for this: it looks for itself.
pub const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// Time between progress notices: often enough to show life, and never for a quick call.
pub const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// How often a client is asked to poll a task. Each poll is a line in the audit log.
pub const TASK_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Pause after a connection could not be accepted. That happens while descriptors or memory are
/// short, and trying again at once would spin.
pub const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// Bytes of a message's outermost object that are kept to find its `id`. The error for a message
/// with a longer one has no `id`.
pub const ENVELOPE_BYTES: usize = 1024;

/// Threads that check tokens and record the calls that the server turns away.
pub const TOKEN_THREADS: usize = 4;

/// Threads that list the tools.
pub const LISTING_THREADS: usize = 2;

/// File descriptors kept for each running tool: its pipes, poller, supervisor and stored output.
pub const DESCRIPTORS_PER_TOOL: usize = 9;

/// File descriptors kept for the server itself.
pub const SERVER_DESCRIPTORS: usize = 64;

/// Bytes that are read from a connection over `max_connections` before it is closed.
pub const TURNED_AWAY_READ_BYTES: usize = 8 << 10;

/// The size of a small request. One is read even when `max_request_memory` is full, since it may
/// be a cancellation.
pub const SMALL_REQUEST_BYTES: usize = 8 << 10;

/// JSON values in a small request.
pub const SMALL_REQUEST_VALUES: usize = 128;

/// Connections beyond `max_connections`, on which only a cancellation is served. Their file
/// descriptors are among the [`SERVER_DESCRIPTORS`].
pub const SPARE_CONNECTIONS: usize = 16;

/// Time that a spare connection has to send its cancellation.
pub const SPARE_CONNECTION_TIME: Duration = Duration::from_secs(1);

/// For this long, a new connection is given the chance to send a cancellation before another
/// takes its place.
pub const NEW_CONNECTION_TIME: Duration = Duration::from_millis(200);

/// How often a new connection looks for a place while every spare one is taken.
pub const SPARE_CONNECTION_RETRY: Duration = Duration::from_millis(2);

/// How long `notifications/cancelled` waits for the call that it names. The two come on different
/// connections, so the notice can arrive first.
pub const EARLY_CANCEL_WAIT: Duration = Duration::from_millis(100);

/// Cancellations that are taken from a client on stdio while `max_unread_answers` is full.
pub const CANCELS_WHILE_UNREAD: usize = 1024;

/// The upper ends of the latency histogram's buckets, in seconds.
pub const LATENCY_BUCKETS: [f64; 14] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 15.0, 60.0, 600.0, 3600.0,
];

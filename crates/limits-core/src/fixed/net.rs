//! Fixed bounds of `toolbound-net`, and of the part of `toolbound-exec` that serves it.

use std::time::Duration;

/// How long a sandboxed program's `connect` can wait for the runner to take note of it.
pub const REPORT_WAIT: Duration = Duration::from_secs(5);

/// Names that one call can look up. Past this, a look-up fails.
pub const MOST_NAMES: usize = 16_384;

/// Bytes of a DNS query that are read. A question with the longest name takes about half of this.
pub const QUERY_SIZE: usize = 512;

/// How long a program may remember an address, in seconds. Addresses hold for the whole call.
pub const ANSWER_LIFETIME: u32 = 60;

/// Bytes of the head of a request to the proxy, or of an upstream proxy's answer.
pub const HEAD_SIZE: usize = 64 << 10;

/// Header fields in such a head.
pub const MOST_HEADERS: usize = 256;

/// Hosts that a call's audit record lists one by one. The others are summed up in one entry.
pub const LISTED_HOSTS: usize = 32;

/// Refused hosts that a result names.
pub const LISTED_DENIALS: usize = 16;

/// Notes on failed connections in a result.
pub const LISTED_FAILURES: usize = 4;

/// The limit on open files allows one connection for each this many. A connection mostly takes two.
pub const OPEN_FILES_PER_CONNECTION: u64 = 4;

/// Connections that can wait to be accepted. The kernel shortens this to its own longest queue.
pub const WAITING_CONNECTIONS: i32 = 4_096;

/// Connections, queries or reports that are taken from one socket before the next has its turn.
pub const TAKEN_PER_TURN: usize = 64;

/// Such turns once a call has ended. What is left after them is dropped with its socket.
pub const FINAL_TURNS: usize = 256;

/// The pause after a connection could not be accepted, as when descriptors have run out.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

/// How long the end of any call waits for what its program sent last to reach the host. A call that
/// waits longer looks this often whether it must stop.
pub const FLUSH_WAIT: Duration = Duration::from_millis(100);

/// How long one of a host's addresses has to answer before the next is tried as well (RFC 8305).
pub const NEXT_ADDRESS_DELAY: Duration = Duration::from_millis(250);

/// Addresses of one host that are tried.
pub const MOST_ADDRESSES: usize = 16;

/// How soon after a `bind` a call's `listen=` ports are looked at. Each look doubles the time.
pub const FIRST_PORT_CHECK: Duration = Duration::from_millis(1);

/// The longest time between two such looks.
pub const PORT_CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A connection that has carried this many bytes one way moves the rest through a pipe, without
/// copying them. The kernel rations pipe memory for each user, so only a bulk transfer gets one.
pub const BULK_TRANSFER: u64 = 4 << 20;

/// The least size of that pipe. A smaller one spends most of its time on wake-ups.
pub const BULK_PIPE_BYTES: usize = 256 << 10;

/// Addresses that are tried for the name server of one call on a shared loopback.
pub const NAME_SERVER_TRIES: usize = 64;

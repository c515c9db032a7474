//! Bounds on making and removing the cgroups of tools.

use std::time::Duration;

/// Bytes that may still be charged to a call's cgroup if the next call is to have it too.
pub const LARGEST_RESIDUE: u64 = 4 << 20;

/// How long killed processes get to leave a cgroup. If they need longer, it is removed later.
pub const REMOVAL_WAIT: Duration = Duration::from_millis(200);

/// The wait between looks at whether a cgroup has emptied, or systemd has moved this process.
pub const POLL_WAIT: Duration = Duration::from_millis(1);

/// Cgroups that one removal takes away. A tool without a sandbox can make its own inside its call's.
pub const MOST_NESTED: usize = 4_096;

/// How often a runner tries to make the cgroup for its tools.
pub const CREATION_ATTEMPTS: u32 = 3;

/// Bytes that are kept of an answer from systemd.
pub const LONGEST_ANSWER: u64 = 400;

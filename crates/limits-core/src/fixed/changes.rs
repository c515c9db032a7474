//! Bounds on recording what calls change, and on undoing it.

use std::time::Duration;

/// A file that changed this recently can change again without getting another time, since the
/// kernel's clock for files advances in ticks of up to 10 ms.
pub const CLOCK_TICK: Duration = Duration::from_millis(50);

/// The same on a file system that keeps whole seconds. FAT keeps only the even ones.
pub const COARSE_CLOCK_TICK: Duration = Duration::from_secs(3);

/// The longest that one look at the workspace may take, the wait for the store's lock included.
pub const LONGEST_SCAN: Duration = Duration::from_secs(120);

/// The time for finding a call's changes when its client's time is used up. It must fit in the
/// second that the sync lane keeps back.
pub const SHORTEST_FINAL_SCAN: Duration = Duration::from_millis(500);

/// Time between attempts to take the store's lock.
pub const LOCK_RETRY: Duration = Duration::from_millis(1);

/// Threads that look at the workspace at once. Each can hold one file in memory.
pub const SCAN_THREADS: usize = 4;

/// Fewer folders than this are not worth starting another thread for.
pub const FOLDERS_PER_THREAD: usize = 8;

/// Edits of the index that are stored one by one, before the whole of it is written again.
pub const INDEX_PATCHES: usize = 256;

/// Size of a `.gitignore` that is obeyed. The rest of a longer one is not read.
pub const IGNORE_FILE_BYTES: u64 = 1 << 20;

/// The longest time between two passes that remove what the store no longer needs.
pub const EVICTION_INTERVAL: Duration = Duration::from_secs(60 * 60);

/// A store that has to give something up frees this part of its bounds, so that it need not do so
/// again at the next call.
pub const EVICTED_FRACTION: u64 = 4;

/// Within this time, a file's earliest contents are the last that the store gives up.
pub const EARLIEST_CONTENTS_PERIOD: Duration = Duration::from_secs(24 * 60 * 60);

/// Time for finding the shortest diff of one file. After it a longer one is shown.
pub const DIFF_TIME: Duration = Duration::from_secs(2);

/// Paths that a result lists in `changes`.
pub const LISTED_PATHS: usize = 50;

/// Paths that one message names.
pub const NAMED_PATHS: usize = 10;

/// Paths that `toolbound changes` shows on one change's line.
pub const PATHS_IN_A_TABLE: usize = 3;

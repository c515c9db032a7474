//! How often and how closely a supervisor measures a running call.

use std::time::Duration;

/// A call is first measured at this age, so a quicker one costs nothing.
pub const FIRST_SAMPLE: Duration = Duration::from_millis(10);

/// The shortest wait between samples, for a call that is about to pass a bound.
pub const SHORTEST_WAIT: Duration = Duration::from_millis(2);

/// The wait between samples of a steady call, if they are cheap enough.
pub const USUAL_WAIT: Duration = Duration::from_millis(250);

/// A steady call is left alone for this many times the processor time that its last sample took.
/// Samples and exact counts of memory each get that share, and with glances stay under 1% of a core.
pub const REST_PER_COST: u32 = 500;

/// The wait between glances at the machine for a call that is close to a bound on memory.
pub const SHORTEST_GLANCE_WAIT: Duration = Duration::from_millis(20);

/// The same for a call that is far from one.
pub const LONGEST_GLANCE_WAIT: Duration = Duration::from_millis(100);

/// The longest wait between looks at an interactive job that has done nothing since its last sample.
pub const LONGEST_RESTING_WAIT: Duration = Duration::from_millis(500);

/// Bytes that a program is taken to be able to fill in a millisecond. One core does that with huge pages.
pub const FASTEST_FILL: u64 = 32 << 20;

/// A smaller rise in the machine's memory is taken for noise, and brings no sample forward.
pub const MEMORY_NOISE: u64 = 32 << 20;

/// The same for the machine's processes and threads.
pub const TASK_NOISE: u64 = 32;

/// The same for a fall in a disk's free space.
pub const DISK_NOISE: u64 = 1 << 20;

/// With more runnable threads than this for each processor, a supervisor gets too few turns to
/// count them.
pub const CROWD_PER_PROCESSOR: u64 = 32;

/// A call with this many runnable processes, on a machine whose crowd is growing, is paused while
/// it is counted.
pub const CROWDING_CALL: u64 = 8;

/// The niceness that a call gets once it is a crowd by itself. It is the lowest priority.
pub const CROWD_NICENESS: i32 = 19;

/// A growing call with more memory than this is paused while that is counted exactly, which takes
/// about 13 ms for each GiB.
pub const LARGEST_UNPAUSED_COUNT: u64 = 1 << 30;

/// How far the kernel's limit on processes lies above twice `max_processes`. The gap holds the
/// supervisor's own threads, and lets a sample see that the bound was passed.
pub const PROCESS_BACKSTOP_MARGIN: u64 = 64;

/// The default of `max_processes` is at most this percentage of the kernel's own limit.
pub const DEFAULT_PERCENT_OF_TASKS: u64 = 80;

/// Descriptors of one process that a sample looks at.
pub const DESCRIPTORS_PER_PROCESS: usize = 1_024;

/// Written files whose sizes are remembered for one call.
pub const REMEMBERED_FILES: usize = 4_096;

/// File systems that are watched for one call.
pub const WATCHED_DISKS: usize = 64;

/// A file system in memory is taken to be filled by a call if the space that it lost and the bytes
/// that the call wrote differ by no more than this factor.
pub const WRITE_MATCH_FACTOR: u64 = 4;

/// A child that only borrows its parent's memory until it executes a program has fewer page faults.
pub const BORROWER_FAULTS: u64 = 100;

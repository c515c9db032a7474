//! Limits on one run of a program.

use super::*;

limit_group! {
    "Processes and their output", from source::END;

    /// Characters of output shown to a model, from a tool or a script.
    max_output: Count = 50_000 => at_least(200), per_call();
    /// Bytes of a whole result, as JSON and as text. Its output is cut further until it fits, so that a host has no need to cut it.
    max_result_size: Size = GIB => at_least(2 * KIB), per_call();
    /// The same for a result whose `ok` is false, since some hosts allow less for those. The lower of the two applies.
    max_failure_size: Size = GIB => at_least(2 * KIB), per_call();
    /// Bytes of output under full capture; one more fails the call.
    max_capture: Size = GIB => per_call();
    /// Time between SIGTERM and SIGKILL. It must fit in the second that the sync lane keeps back.
    kill_grace: Time = 300 * MILLISECOND => at_most(600 * MILLISECOND);
    /// Time from SIGTERM until a call stops waiting for processes that even SIGKILL has not ended.
    kill_wait: Time = 900 * MILLISECOND => at_least(700 * MILLISECOND);
    /// Time that an answer waits for a sandbox's temporary folder to be removed. The rest goes afterwards.
    temp_removal_wait: Time = 100 * MILLISECOND;
    /// Bytes that a sandbox's private `/tmp` and `/dev/shm` hold together, in memory. Its `TMPDIR` is on disk, and does not count.
    max_private_tmp_size: Size = GIB => at_least(64 * KIB);
    /// Files and folders in a sandbox's private `/tmp` and `/dev/shm` together.
    max_private_tmp_files: Count = 100_000 => at_least(100);
    /// Hidden and protected paths of one sandbox. With more, its calls are refused.
    max_masked_paths: Count = 2_000 => at_most(20_000);
    /// Longest line that a carriage return can overwrite. A longer one is kept.
    max_progress_line: Size = 16 * KIB => at_most(MIB);
    /// Time for a supervisor process to start, or to accept a call.
    supervisor_wait: Time = 5 * SECOND;
    /// Supervisor processes kept for later calls.
    idle_supervisors: Count = 32 => at_most(4_096);
}

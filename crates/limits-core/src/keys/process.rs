//! Limits on one run of a program.

use super::*;

limit_group! {
    "Processes and their output", from source::END;

    /// Characters of output shown to a model, from a tool or a script.
    max_output: Count = 50_000 => at_least(200), per_call();
    /// Bytes of output under full capture; one more fails the call.
    max_capture: Size = GIB => per_call();
    /// Time between SIGTERM and SIGKILL. It must fit in the second that the sync lane keeps back.
    kill_grace: Time = 300 * MILLISECOND => at_most(600 * MILLISECOND);
}

//! Limits on a running script.

use super::*;

limit_group! {
    "Scripts", from 0;

    /// Calls that a script may have open at once.
    max_frames: Count = 10_000 => per_call();
    /// Units of work that a script may do.
    max_steps: OpenCount = 1_000_000_000 => per_call();
    /// Memory for one script's heap, frames, code and tool results.
    max_memory: Size = 256 * MIB => per_call();
    /// Memory for all scripts at once.
    max_total_memory: Size = GIB;
    /// Tool calls that one script may make, refused ones included.
    max_tool_calls: Count = 1_000 => per_call();
    /// Tools that one script runs at once; its further calls wait their turn.
    max_parallel_tools: Count = 16 => at_most(1_024), per_call();
    /// Lists and maps nested in a value that a script passes to a tool or a host function.
    max_argument_depth: Count = 64 => at_most(256), per_call();
    /// Characters of a script's error message; the rest is cut.
    max_error_length: Count = 2_000 => at_least(100), per_call();
    /// Lines of a script's stack trace, after repeated calls are folded.
    max_trace_lines: Count = 20 => at_least(3), at_most(10_000), per_call();
    /// Failed tasks that a script's result describes; further ones are only counted.
    max_task_reports: Count = 5 => at_most(1_000), per_call();
}

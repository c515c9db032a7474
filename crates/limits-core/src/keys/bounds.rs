//! Bounds on what a running program takes from the machine.

use super::*;

limit_group! {
    "Bounds on a tool", from process::END;

    /// Processes and threads of one call at once.
    max_processes: OpenCount = 4_096 => per_call();
    /// Memory of one call's processes together. Shared mappings count once, and file cache not at all.
    max_tool_memory: OpenSize = UNLIMITED => per_call();
    /// Percentage of the machine's memory, or its container's, for all running tools. The largest call is ended.
    tool_memory_share: Count = 80 => at_most(100);
    /// Processor time of one call's processes together.
    max_cpu_time: OpenTime = UNLIMITED => per_call();
    /// Bytes that one call writes to files.
    max_disk_write: OpenSize = UNLIMITED => per_call();
    /// Space that tools must leave free on a disk, or half of what was free when the call began if that is less. Only a call that is itself writing is ended.
    min_free_disk: Size = GIB;
}

//! Fixed bounds of `toolbound-exec`.

use std::time::Duration;

/// Bytes of output that are read at a time. That is several times the usual window, so most of a
/// flood is never copied into the window, yet it is small enough to stay in the processor's cache.
pub const READ_SIZE: usize = 256 << 10;

/// An output pipe is widened to this many bytes once it has carried as many. The kernel rations
/// pipe memory for each user, so only a flood gets a wide pipe.
pub const FLOOD_PIPE_SIZE: usize = 1 << 20;

/// How long a widened pipe is left to fill after it has been emptied. A program must write more
/// than 3 GB a second to fill the pipe in that time.
pub const FLOOD_PAUSE: Duration = Duration::from_micros(250);

/// The shortest start of a secret that is masked when the output is cut off inside the secret. A
/// shorter start gives nothing away, and ordinary output often ends in one.
pub const SHORTEST_MASKED_PREFIX: usize = 4;

/// Bytes of stack for a new process until it executes its program. It only makes system calls.
pub const CHILD_STACK_SIZE: usize = 32 << 10;

/// Bytes that are set aside for a message to or from a supervisor. A longer message grows its buffer.
pub const USUAL_MESSAGE_SIZE: usize = 1 << 10;

/// Processes that a sweep kills further down the tree before it looks at its own children again.
pub const KILLS_PER_ROUND: usize = 256;

/// Ancestors that are looked at to learn whether a process is inside a sandbox. A process that lies
/// deeper counts as outside.
pub const DEEPEST_PROCESS: usize = 4_096;

/// Unix sockets that a sandboxed program can have made and not yet bound or connected, before Linux
/// 7.1. Each takes one of its supervisor's descriptors. Past this, the oldest can no longer be used.
pub const WAITING_SOCKETS: usize = 256;

/// Unix sockets that one call can have bound, before Linux 7.1. Past this, the oldest can no longer
/// be connected to.
pub const REMEMBERED_LISTENERS: usize = 4_096;

/// Pseudo-terminals that one sandbox can have open. By default the kernel has 4,096 for everyone.
pub const MOST_TERMINALS: usize = 256;

/// Entries of the folders that hold masked paths, in a sandbox without namespaces. Each needs a
/// Landlock rule of its own in every call.
pub const MOST_ENTRIES_BESIDE_MASKS: usize = 100_000;

/// The width of an interactive job's terminal. Programs cut or wrap their lines to it.
pub const TERMINAL_COLUMNS: u16 = 200;

/// The height of that terminal.
pub const TERMINAL_ROWS: u16 = 50;

/// Bytes of one line that are typed at a terminal before they are passed on. It holds 4,095.
pub const TYPED_LINE_BYTES: usize = 4_000;

/// Bytes that are read from a terminal once its program has ended. The kernel holds far fewer.
pub const TERMINAL_REMAINDER: usize = 1 << 20;

/// An interactive job's line that has been redrawn is shown once it has not changed for this long.
pub const REDRAW_WAIT: Duration = Duration::from_millis(300);

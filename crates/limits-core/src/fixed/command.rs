//! Fixed bounds of `toolbound`.

use std::time::Duration;

/// Characters to which a table's column is padded. A caller can choose a longer cell, which must
/// not push the later cells of every other row to the right.
pub const WIDEST_COLUMN: usize = 40;

/// Log lines that may wait for stderr. Further ones are dropped and counted.
pub const LOG_QUEUE_LINES: usize = 1024;

/// Time that the command waits at its end for the log to be written.
pub const LOG_FLUSH_WAIT: Duration = Duration::from_millis(200);

/// How often it looks meanwhile.
pub const LOG_FLUSH_POLL: Duration = Duration::from_millis(1);

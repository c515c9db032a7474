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

// The sizes of results that `init` sets for each host. Each leaves room for what the host adds.

/// Claude Code moves a result of more than 50,000 characters to a file.
pub const CLAUDE_RESULT_SIZE: usize = 49_000;

/// Claude Code cuts a long result that is marked `isError` to 10,000 characters.
pub const CLAUDE_FAILURE_SIZE: usize = 10_000;

/// Codex cuts at 12,000 bytes for a model that it does not know. It allows its own models 40,000,
/// but their scripts often print a result in both its forms.
pub const CODEX_RESULT_SIZE: usize = 11_500;

/// Gemini CLI cuts at 40,000 characters, after an escaping that can add three tenths.
pub const GEMINI_RESULT_SIZE: usize = 30_000;

/// Cursor moves a result of more than 40,000 bytes to a file.
pub const CURSOR_RESULT_SIZE: usize = 39_000;

/// VS Code moves a result of more than 8 KiB to a file.
pub const VS_CODE_RESULT_SIZE: usize = 8_000;

/// Time between two drawings of the progress line, which counts them as seconds.
pub const PROGRESS_LINE_INTERVAL: Duration = Duration::from_secs(1);

/// How often a question on the terminal looks whether its answer is still wanted.
pub const PROMPT_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Bytes that are read of the answer to such a question. A terminal holds no longer line.
pub const ANSWER_BYTES: usize = 4 << 10;

/// Hidden files that `init` names. Further ones are counted.
pub const NAMED_HIDDEN_FILES: usize = 50;

/// Percentage of the machine's memory that the coding profile gives one call.
pub const CODING_MEMORY_PERCENT: u64 = 75;

/// Percentage of the free disk space that it lets one call write.
pub const CODING_DISK_PERCENT: u64 = 50;

/// It lets a call write this much in any case, since space may be freed later.
pub const CODING_LEAST_DISK_WRITE: u64 = 8 << 30;

/// Entries of the user's Cargo downloads that it links or copies for a project.
pub const LINKED_CARGO_ENTRIES: usize = 200_000;

/// Older copies of one policy file that `init --replace` keeps.
pub const POLICY_BACKUPS: usize = 100;

/// Entries of a project's installed packages that `init` looks at for hard links.
pub const SAMPLED_PACKAGE_ENTRIES: usize = 10_000;

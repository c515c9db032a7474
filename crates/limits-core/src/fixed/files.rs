//! Fixed bounds of `toolbound-files`.

use std::time::Duration;

/// Bytes in a path that a caller gives. Linux takes no longer one.
pub const PATH_BYTES: usize = 4095;

/// Bytes that are read or written between two looks at the clock.
pub const CHUNK_BYTES: usize = 64 << 10;

/// Bytes at the start of a file that decide whether it is text.
pub const SAMPLE_BYTES: usize = 8 << 10;

/// A text may hold one stray control character, and one more for this many bytes.
pub const BYTES_PER_STRAY_CONTROL: usize = 100;

/// Bytes after the shown lines that `read` goes through to say how many lines a file has.
pub const COUNTED_BYTES: usize = 1 << 20;

/// Names of one folder that are held and sorted at a time.
pub const SORTED_NAMES: usize = 100_000;

/// Folders inside each other that a walk enters. Each holds a descriptor open.
pub const FOLDER_DEPTH: usize = 200;

/// Bytes that are read of one ignore file.
pub const IGNORE_FILE_BYTES: u64 = 256 << 10;

/// Bytes in a search's pattern or in a glob.
pub const PATTERN_BYTES: usize = 16 << 10;

/// Bytes of a compiled pattern, and of each thread's cache for it.
pub const COMPILED_PATTERN_BYTES: usize = 10 << 20;

/// Bytes of one line, with the context before it, that a search holds.
pub const SEARCHED_LINE_BYTES: usize = 16 << 20;

/// Bytes of one line that `search` and `edit` show to a model.
pub const SHOWN_LINE_BYTES: usize = 2_000;

/// Threads of one search.
pub const THREADS_PER_SEARCH: usize = 8;

/// Threads of all searches together.
pub const SEARCH_THREADS: usize = 64;

/// Files that a search's thread is given at a time.
pub const BATCH_FILES: usize = 64;

/// Folders that those files may lie in. Each holds a descriptor open.
pub const BATCH_FOLDERS: usize = 4;

/// Batches for each thread that may be waiting or under way.
pub const BATCHES_PER_THREAD: usize = 4;

/// Pieces of output that a batch may hold until those before it have been shown.
pub const PIECES_PER_BATCH: usize = 2;

/// Time between two looks at the clock while a call waits for a lock or a thread.
pub const WAIT_STEP: Duration = Duration::from_millis(5);

/// How long a call waits for its turn in a folder. Any program can lock a folder and keep it so.
pub const FOLDER_LOCK_WAIT: Duration = Duration::from_secs(5);

/// Paths or line numbers that one message names.
pub const NAMED_PLACES: usize = 5;

/// Unchanged lines that `edit` shows on each side of a change.
pub const EDIT_CONTEXT_LINES: usize = 2;

/// Lines that `edit` shows of one change, or of the text nearest to a miss.
pub const EXCERPT_LINES: usize = 40;

/// Bytes at the start of a file in which `edit` looks for the text nearest to a miss.
pub const NEAREST_TEXT_BYTES: usize = 4 << 20;

/// Bytes at the start of a line that are compared in that search.
pub const COMPARED_LINE_BYTES: usize = 200;

/// Bytes of a file's extended attributes' names, and of each value. Linux allows no more.
pub const ATTRIBUTE_BYTES: usize = 64 << 10;

//! Fixed bounds of `toolbound-vm`.

use std::time::Duration;

// Work that is done between two looks at the clock. Several of these also decide how step counts
// are rounded, so a change must pass the VM's test of step counts.

/// Steps between looks at the clock, and the length of a task's turn: well under a millisecond of
/// bytecode, or a few of the slowest builtins.
pub const SLICE_STEPS: u64 = 1 << 14;

/// Nodes of a tree that are compiled between looks at the clock.
pub const NODES_PER_POLL: usize = 1024;

/// Bytes of text that are escaped or printed in one go.
pub const TEXT_PIECE_BYTES: usize = 1 << 16;

/// Bytes that slow work, such as hashing, handles in one go. As a multiple of 3 and of 4, it cuts
/// base64 only between groups.
pub const PIECE_BYTES: usize = 48 << 10;

/// Products of two 64-bit digits in one call of the big-integer library: a millisecond or two.
pub const BIG_INT_PIECE_PRODUCTS: u64 = 1 << 20;

/// Decimal digits that the big-integer library converts in one call.
pub const DECIMAL_PIECE_DIGITS: usize = 4096;

/// The most of a needle that a text search prepares. The rest is compared at each hit.
pub const SEARCH_PROBE_BYTES: usize = 1 << 16;

/// The most bytes of text, times the pattern's weight, for one search by the fast regex engine,
/// which cannot be interrupted: some 20 ms at worst.
pub const FAST_REGEX_WORK: usize = 1 << 22;

// Memory

/// Taken from the shared allowance at a time, so that most allocations do not touch it.
pub const ALLOWANCE_CHUNK_BYTES: usize = 64 << 10;

/// The least that is allocated between two collections. It fits in a core's own cache.
pub const COLLECTION_INTERVAL_BYTES: usize = 256 << 10;

/// A script is out of memory once a collection leaves less than one part in this many free, since
/// it would spend nearly all its time collecting.
pub const HEADROOM_DIVISOR: usize = 32;

/// The host hears of a collection that frees more than one part in this many of `max_memory`.
pub const TRIM_DIVISOR: usize = 8;

/// A heap under one part in this many of `max_memory` is not collected to make room for a tool.
pub const SMALL_HEAP_DIVISOR: usize = 16;

/// Collecting to make room for tools takes at most one part in this many of the time.
pub const COLLECTION_TIME_DIVISOR: u32 = 4;

/// A collection that is this quick is always made before a tool starts, which takes about as long.
pub const QUICK_COLLECTION: Duration = Duration::from_millis(2);

/// The tables that the fast regex engine may fill as it searches, in each direction.
pub const REGEX_TABLE_BYTES: usize = 512 << 10;

/// Compiled patterns are dropped once they hold one part in this many of `max_memory`.
pub const REGEX_CACHE_DIVISOR: usize = 8;

// How much an error shows

/// Characters of a function's name in a trace.
pub const TRACE_NAME_CHARS: usize = 80;

/// Blocked tasks that a deadlock's message names.
pub const DEADLOCK_NAMED_TASKS: usize = 5;

/// Characters of rejected input that an encoding error repeats, as Nodus defines it.
pub const ECHOED_INPUT_CHARS: usize = 40;

/// Keys or fields that a running script's error searches for a near spelling.
pub const SPELLING_CANDIDATES: usize = 16;

/// Unknown names in one script for which the compiler looks for a near spelling. Each search
/// reads every name in scope.
pub const SPELLING_CHECKS: usize = 64;

/// A script that runs out of steps or time is told of `push` if joining lists took more than one
/// part in this many of its steps.
pub const LIST_JOIN_DIVISOR: u64 = 4;

/// Exports that a hint lists: more than any `std:` module has.
pub const LISTED_EXPORTS: usize = 64;

// The library

/// A century: longer than any deadline, and short enough to add to an `Instant`.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

/// Levels of a value that `unique` hashes, which is also how deep it recurses.
pub const FINGERPRINT_DEPTH: u8 = 4;

/// The most decimals that `to_fixed` writes, as in JavaScript: far more than a float holds.
pub const MOST_FIXED_DECIMALS: i64 = 100;

/// Spaces or tabs by which `json.stringify` may indent each level.
pub const WIDEST_JSON_INDENT: usize = 16;

/// Bytes at the start of a time format that are searched for another library's tokens.
pub const CHECKED_TIME_FORMAT_BYTES: usize = 1024;

/// Bytes that are read as a time zone's name. No real one is this long.
pub const ZONE_NAME_BYTES: usize = 64;

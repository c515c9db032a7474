//! The price of work, in steps. One step is worth a few nanoseconds.
//!
//! No price here may rise: a script that runs close to `max_steps` would stop working.
//! `tests/vm/steps.rs` checks that against the counts of the first release.
//!
//! Two kinds of work have no entry. Bytecode is priced from its source, at one step for each
//! statement and operation (see `compiler/usage.rs`). And where a builtin handles items one at a
//! time, such as the items of a list or the digits of a number, each costs one step.
//!
//! A name that ends in `_PER_STEP` is a divisor. Any other is the steps for one such piece of work.

// Bytes

/// Bytes that are copied, compared or searched by the processor's vector instructions.
pub(crate) const BYTES_PER_STEP: usize = 32;
/// Bytes that are tested one at a time.
pub(crate) const SCANNED_BYTES_PER_STEP: usize = 4;
/// Bytes that are decoded, encoded or hashed.
pub(crate) const CONVERTED_BYTES_PER_STEP: usize = 2;
/// Starting such a conversion, however short its input.
pub(crate) const CONVERSION_SETUP: usize = 4;

// Compiling

/// Tokens that are parsed, and nodes of the tree that are compiled.
pub(crate) const NODES_PER_STEP: usize = 32;
/// The first nodes of a run, which cost nothing.
pub(crate) const FREE_NODES: usize = 2048;
/// A node that is only scanned for the names that it uses counts as this fraction of a node.
pub(crate) const SCANNED_NODES_PER_NODE: usize = 8;

// Strings

/// Characters that are passed to find a position in a short string that is not ASCII.
pub(crate) const SKIPPED_CHARS_PER_STEP: usize = 8;
/// One entry of the index that finds a position in a long string that is not ASCII.
pub(crate) const STRING_MARK: usize = 4;

// Lists, maps, records and closures

/// Items of a list that a builtin has made.
pub(crate) const LIST_ITEMS_PER_STEP: usize = 2;
pub(crate) const NEW_MAP: usize = 2;
pub(crate) const ADD_OR_DELETE_KEY: usize = 4;
/// Each field of a record that a builtin makes.
pub(crate) const NEW_FIELD: usize = 8;
/// A builtin's look-up of a field, before the search through the record.
pub(crate) const FIELD_BY_NAME: usize = 4;
/// Fields of a record, or exports of a module, that a search passes.
pub(crate) const FIELDS_PER_STEP: usize = 8;
/// An instruction searches a record with at most this many fields at no extra charge.
pub(crate) const FIELDS_SEARCHED_FREE: usize = 16;
/// Variables that a new closure captures.
pub(crate) const CAPTURES_PER_STEP: usize = 4;

// Walks through nested values

pub(crate) const COMPARE_VALUE: usize = 2;
pub(crate) const COPY_CONTAINER: usize = 14;
/// Items, entries or fields of a container that is copied.
pub(crate) const COPIED_VALUES_PER_STEP: usize = 2;
/// A value that is passed to a tool or a host function.
pub(crate) const EXPORT_VALUE: usize = 4;
pub(crate) const SHOW_VALUE: usize = 4;
/// Finding the shortest digits that read back as a float.
pub(crate) const SHOW_FLOAT: usize = 16;
/// Each digit of a float that is written with a fixed number of decimals.
pub(crate) const EXACT_FLOAT_DIGIT: usize = 16;

// Big integers

/// Allocating a result, however small.
pub(crate) const NEW_BIG_INT: usize = 8;
/// Products of two 64-bit digits.
pub(crate) const DIGIT_PRODUCTS_PER_STEP: u64 = 4;

// Errors

/// Wording an error and its hint. This is charged afterwards, since the length is not known before.
pub(crate) const ERROR_WORDING: usize = 256;
/// Frames that are passed to make a trace.
pub(crate) const FRAMES_PER_STEP: usize = 2;
pub(crate) const TRACE_LINE: usize = 12;

// Tasks

/// Making a coroutine, or switching from one to another.
pub(crate) const COROUTINE_SWITCH: usize = 16;
/// Registers that are copied when a coroutine stops running.
pub(crate) const SAVED_REGISTERS_PER_STEP: usize = 8;
pub(crate) const NEW_CHANNEL: usize = 8;
/// A timer that has fired or was cancelled.
pub(crate) const TIMER: usize = 8;

// The `std:` modules

pub(crate) const SUM_ITEM: usize = 2;
pub(crate) const SORT_COMPARISON: usize = 3;
/// A value that `unique` hashes.
pub(crate) const FINGERPRINT_VALUE: usize = 5;
/// Building the CSV reader's state table.
pub(crate) const CSV_SETUP: usize = 1024;
/// Starting and finishing a hash, which pads at least one block.
pub(crate) const HASH_SETUP: usize = 64;
/// A value that is read or written as JSON.
pub(crate) const JSON_VALUE: usize = 4;
/// A line of JSON Lines, blank or not.
pub(crate) const JSON_LINE: usize = 2;
/// A control character that is written as `\u00XX`.
pub(crate) const JSON_UNICODE_ESCAPE: usize = 16;
/// A list or map that `std:memory` checks before storing it.
pub(crate) const MEMORY_CHECK_CONTAINER: usize = 8;
/// A path that is an argument, or one name in it.
pub(crate) const PATH_PART: usize = 2;
/// Asking the operating system for random bytes.
pub(crate) const RANDOM_BYTES_SETUP: usize = 64;

/// Looking for a pattern among those that are already compiled.
pub(crate) const REGEX_LOOKUP: usize = 8;
/// Each byte of a pattern that is compiled, since it may name a Unicode class.
pub(crate) const REGEX_PATTERN_BYTE: usize = 256;
/// Each byte of a compiled pattern. One that is too large costs a step for each byte of the limit.
pub(crate) const REGEX_COMPILED_BYTE: usize = 4;
/// Finding the other case of every character in a class, which may be all of Unicode.
pub(crate) const REGEX_CASELESS_CLASS: usize = 1 << 16;
pub(crate) const REGEX_SEARCH_SETUP: usize = 12;
/// Bytes of text times the pattern's weight, in the fast engine. That product is its rare worst
/// case, so the rate is low.
pub(crate) const REGEX_WORK_PER_STEP: usize = 512;
/// Group boundaries that are copied with each state of the automaton.
pub(crate) const REGEX_SLOTS_PER_STEP: usize = 16;

/// Finding a time zone's rules.
pub(crate) const TIME_ZONE: usize = 64;
/// Reading any part of a time format, or writing one that stands for a field.
pub(crate) const TIME_FORMAT_PART: usize = 10;
/// Writing a part of a time format that is plain text.
pub(crate) const TIME_FORMAT_LITERAL: usize = 4;
/// Reading ISO 8601, or writing that or an HTTP date.
pub(crate) const STANDARD_DATE: usize = 64;
/// Reading an HTTP date, which has several forms to try.
pub(crate) const HTTP_DATE_PARSE: usize = 128;

//! Fixed bounds of `toolbound-js`.

/// Bytes of one packet between a script's process and the runner. Longer text takes several.
pub const PACKET_SIZE: usize = 32 << 10;

/// The memory that a script starts with, and the least by which it asks for more or gives some back.
pub const MEMORY_STEP: usize = 1 << 20;

/// A script that needs more memory also asks for this fraction of what it has, so that it seldom asks.
pub const MEMORY_GROWTH_DIVISOR: usize = 16;

/// What the allocator spends on a block, besides the block itself.
pub const BLOCK_OVERHEAD: usize = 24;

/// The kernel stops a script's process at one and a half times `max_memory` plus this. That is for
/// what the engine does not count: its buffers for messages, and the gaps between its blocks.
pub const UNCOUNTED_MEMORY: usize = 4 << 20;

/// Bytes of stack for each of `max_frames`. A plain call takes a third of this, and one through a
/// method such as `map` about all of it.
pub const FRAME_SIZE: usize = 2 << 10;

/// Bytes of stack that the engine and the prelude get on top of that.
pub const STACK_BASE: usize = 48 << 10;

/// Bytes of stack beyond the engine's limit, for native code that does not check it.
pub const STACK_MARGIN: usize = 512 << 10;

/// The largest stack. The kernel keeps at least 128 MiB free for a program's stack to grow into.
pub const LARGEST_STACK: usize = 120 << 20;

/// Characters of an error's message or stack that a script's process reports.
pub const REPORTED_CHARS: usize = 16 << 10;

/// Characters of a source line that an error shows on each side of its column.
pub const EXCERPT_CHARS: usize = 100;

/// Calls that the stack of an error records.
pub const STACK_FRAMES: usize = 64;

/// Levels of a nested value that `console.log` shows.
pub const SHOWN_DEPTH: usize = 100;

/// Bytes that `TextDecoder` converts at a time, which bounds its buffer outside the script's heap.
pub const DECODED_AT_ONCE: usize = 64 << 10;

/// Characters at the start of each string that `localeCompare` orders as a dictionary does.
pub const COLLATED_CHARS: usize = 4 << 10;

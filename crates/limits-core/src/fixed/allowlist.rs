//! Fixed bounds of `toolbound-allowlist`.

/// Bytes in the name of a tool or a parameter. MCP allows no more.
pub const NAME_BYTES: usize = 128;

/// Characters in a tool's name before `check` warns. The strictest MCP host allows 60 for the
/// tool's name together with the server's prefix, `toolbound_`.
pub const HOST_NAME_CHARS: usize = 50;

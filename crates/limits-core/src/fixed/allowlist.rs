//! Fixed bounds of `toolbound-allowlist`.

/// Bytes in the name of a tool or a parameter. MCP allows no more.
pub const NAME_BYTES: usize = 128;

/// Characters in a tool's name before `check` warns. The strictest MCP host allows 60 for the
/// tool's name together with the server's prefix, `toolbound_`.
pub const HOST_NAME_CHARS: usize = 50;

/// Bytes that are read of a makefile, a manifest or a file of git's settings.
pub const PROJECT_FILE_BYTES: usize = 1 << 20;

/// Files named by one npm script that are read to see what the script does.
pub const SCRIPT_FILES: usize = 16;

/// Folders of other repositories that are found by following git's `alternates` files.
pub const BORROWED_OBJECT_FOLDERS: usize = 16;

/// Variables that are looked up to see which folders one script removes.
pub const VARIABLE_LOOKUPS: usize = 64;

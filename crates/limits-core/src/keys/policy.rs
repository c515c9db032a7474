//! Limits on the allowlist and on what a caller may put in a row's placeholders.

use super::*;

limit_group! {
    "Allowlist and arguments", from waiting::END;

    /// Size of the allowlist; a larger file is refused whole.
    max_allowlist_size: Size = 4 * MIB => at_most(GIB);
    /// Rows in the allowlist; a file with more is refused whole.
    max_allowlist_rows: Count = 100_000;
    /// Size of one row of the allowlist; a longer row is blocked.
    max_row_size: Size = 16 * KIB;
    /// Size of one call's arguments together. Linux takes no single argument over 128KiB.
    max_argv_size: Size = MIB;
    /// Arguments of one call, pinned ones included.
    max_argv_count: Count = 4_096;
    /// Size of the `stdin` text of one call.
    max_stdin_size: Size = 64 * MIB;
    /// Files and folders that one search for `hide` and `protect` looks at; past it, calls are refused.
    max_scanned_entries: Count = 2_000_000;
    /// Size of a file that `builtin:edit` or `builtin:write` changes or makes.
    max_edit_size: Size = 32 * MIB => at_most(GIB);
    /// Size of an image that `builtin:read` sends to a host. Model APIs take about 5MB, as base64.
    max_image_size: Size = 3 * MIB + 512 * KIB => at_most(64 * MIB);
}

//! Limits on the allowlist and on what a caller may put in a row's placeholders.

use super::*;

limit_group! {
    "Allowlist and arguments", from lanes::END;

    /// Size of the allowlist; a larger file is refused whole.
    max_allowlist_size: Size = 4 * MIB => at_most(GIB);
    /// Size of one call's arguments together. Linux takes no single argument over 128KiB.
    max_argv_size: Size = 1_024 * KIB;
}

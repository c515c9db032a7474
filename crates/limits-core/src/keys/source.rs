//! Limits on the text of a script.

use super::*;

limit_group! {
    "Script source", from script::END;

    /// Size of one script or module.
    max_source_size: Size = MIB => at_most(GIB), per_call();
}

//! Limits on the text of a script.

use super::*;

limit_group! {
    "Script source", from script::END;

    /// Size of one script or module.
    max_source_size: Size = MIB => at_most(GIB), per_call();
    /// Blocks, brackets and prefix operators that a script may nest. The ceiling keeps the
    /// parser and the compiler within a thread's stack.
    max_nesting: Count = 100 => at_most(128), per_call();
}

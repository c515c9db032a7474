//! Limits on the text of a script.

use super::*;

limit_group! {
    "Script source", from script::END;

    /// Size of one script or module.
    max_source_size: Size = MIB => at_most(GIB), per_call();
    /// Blocks, brackets and prefix operators that a script may nest. The ceiling keeps the
    /// parser and the compiler within a thread's stack.
    max_nesting: Count = 100 => at_most(128), per_call();
    /// Length of a regular expression.
    max_regex_length: Size = 2 * KIB => at_most(16 * KIB), per_call();
    /// Size of a regular expression once it is compiled.
    max_regex_size: Size = MIB => at_most(16 * MIB), per_call();
    /// Character classes in a regular expression that ignores case. Each can take milliseconds
    /// to compile.
    max_caseless_classes: Count = 24 => at_most(1_000), per_call();
}

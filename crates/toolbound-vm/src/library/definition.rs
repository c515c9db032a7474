//! How a `std:` module, or a group of builtins, is defined.

use crate::machine::Native;

/// One file of the library.
#[derive(Debug)]
pub(crate) struct StdModule {
    /// What follows `std:` in an import. One that starts with `_` only holds builtins.
    pub(crate) name: &'static str,
    pub(crate) natives: &'static [Native],
    /// The part that is written in Nodus, compiled only for a script that uses it. It sees the
    /// natives by their member names, exports only what it marks, and appears in no trace.
    pub(crate) source: &'static str,
    /// The top-level functions of `source` that are also global builtins.
    pub(crate) globals: &'static [&'static str],
}

impl StdModule {
    /// A module with no source.
    pub(crate) const fn native(name: &'static str, natives: &'static [Native]) -> Self {
        Self {
            name,
            natives,
            source: "",
            globals: &[],
        }
    }

    /// Only the library can import it.
    pub(crate) fn is_internal(&self) -> bool {
        self.name.starts_with('_')
    }

    /// Whether a script can import it and use it.
    pub(crate) fn is_offered(&self) -> bool {
        let is_left_out = self.source.is_empty() && self.natives.iter().all(Native::is_left_out);
        !self.is_internal() && !is_left_out
    }
}

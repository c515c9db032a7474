//! Fixed bounds of `toolbound-exec`.

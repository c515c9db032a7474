//! Fixed bounds of `toolbound-runtime`.

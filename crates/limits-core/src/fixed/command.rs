//! Fixed bounds of `toolbound`.

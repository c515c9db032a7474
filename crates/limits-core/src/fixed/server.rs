//! Fixed bounds of `toolbound-server`.

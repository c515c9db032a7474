//! Fixed bounds of `toolbound-syntax`.

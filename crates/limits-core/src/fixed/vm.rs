//! Fixed bounds of `toolbound-vm`.

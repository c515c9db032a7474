//! Fixed bounds of `toolbound-allowlist`.

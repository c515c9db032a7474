//! Limits on what the runtime reads from and keeps on disk.

use super::*;

limit_group! {
    "Stored data", from policy::END;

    /// Size of `toolbound.toml`. The file is read before its own limits apply, so the default holds.
    max_config_size: Size = MIB;
}

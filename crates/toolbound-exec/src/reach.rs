//! What a confined program finds at one path, for explaining its failure.
//!
//! Each path here is absolute and free of links. [`Sandbox::can_read`] and [`Sandbox::can_write`]
//! ask more widely: they are also true of a folder that only holds something that is granted.

use std::path::Path;

use crate::Sandbox;
use crate::private::is_in_shared_folder;
use crate::sandbox::{SYSTEM_PATHS, TEMP_PARENT, TEMP_PREFIX};

/// Whether a program in `sandbox` can read `path` itself.
pub fn is_readable(sandbox: &Sandbox, path: &Path) -> bool {
    let mut readable = sandbox.reads.iter().chain(&*SYSTEM_PATHS);
    readable.any(|granted| path.starts_with(granted)) || is_writable(sandbox, path)
}

/// Whether a program in `sandbox` can change `path` itself.
pub fn is_writable(sandbox: &Sandbox, path: &Path) -> bool {
    let mut writable = sandbox.writes.iter();
    writable.any(|granted| path.starts_with(granted))
}

/// Whether a private `/tmp` or `/dev/shm` lies over `path`, in a sandbox that has them.
pub fn is_covered(sandbox: &Sandbox, path: &Path) -> bool {
    is_in_shared_folder(path) && !is_readable(sandbox, path)
}

/// Whether `path` lies in the temporary folder of a run.
pub fn is_in_temp_folder(path: &Path) -> bool {
    let inside = path.strip_prefix(&*TEMP_PARENT);
    inside.is_ok_and(|inside| inside.to_string_lossy().starts_with(TEMP_PREFIX))
}

//! Where the paths of rows and callers lead.

use std::iter;
use std::path::{Component, Path, PathBuf};

use limits_core::internal::{Obstacle, Resolved, resolve_links};

/// Resolves `path` from the resolved folder `base`, unless a tool might end up elsewhere with it.
pub(crate) fn resolve(base: &Path, path: &Path) -> Result<Resolved, Obstacle> {
    let resolved = resolve_links(base, path);
    match resolved.obstacle {
        Some(obstacle) => Err(obstacle),
        None => Ok(resolved),
    }
}

/// Resolves an absolute path that the operator wrote. One that cannot be followed stays as it is.
pub(crate) fn resolve_or_keep(path: &Path) -> Resolved {
    let mut resolved = resolve_links(Path::new("/"), path);
    if resolved.obstacle.is_some() {
        resolved.entry = path.to_owned();
        resolved.target = path.to_owned();
    }
    resolved
}

/// The way from the folder `from` to `to`, both resolved. It is empty if they are the same.
pub(crate) fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = iter::zip(from, to).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}

//! Why something was not recorded or not undone.

use std::io;
use std::path::{Path, PathBuf};

use limits_core::internal::fixed::changes::NAMED_PATHS;
use limits_core::internal::{escape_controls, quote};

/// Why something was not recorded or not undone. After a failed undo the workspace is as it was.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The work was cancelled or ran out of time.
    #[error("the time ran out while the workspace was compared with its stored copy")]
    Stopped,
    /// The store or the workspace cannot be used.
    #[error("the store of changes cannot be used: {0}")]
    Store(#[from] io::Error),
    /// The caller has no change that is neither an undo nor undone.
    #[error("there is no change to undo")]
    NothingToUndo,
    /// No change has this id, or it is another caller's.
    #[error("there is no change {} in this workspace; the id is wrong or has expired", quote(.0))]
    Unknown(String),
    /// The change with this id has been undone.
    #[error("{0} has been undone already")]
    AlreadyUndone(String),
    /// These paths are no longer as the change left them.
    #[error("nothing was undone, because these paths have changed since: {}", name_paths(.0))]
    Conflict(Vec<PathBuf>),
    /// The caller may not write these paths.
    #[error("nothing was undone, because these paths are hidden, protected or not writable: {}", name_paths(.0))]
    Forbidden(Vec<PathBuf>),
    /// The earlier contents of these paths are not in the store.
    #[error("nothing was undone, because the earlier contents of these paths were not kept: {}", name_paths(.0))]
    NotKept(Vec<PathBuf>),
    /// The undo would remove these files, which the store does not hold and the change may not have written.
    #[error("nothing was undone, because these files were not kept and may be the only copies: {}", name_paths(.0))]
    OnlyCopies(Vec<PathBuf>),
    /// These exceptions match no path of the change.
    #[error("nothing was undone, because these exceptions are no part of the change: {}", name_paths(.0))]
    IdleExceptions(Vec<PathBuf>),
    /// The latest change has this id, and was found only after its call had been lost.
    #[error(
        "nothing was undone, because the latest change, {0}, was recorded after a crash and may hold the user's edits"
    )]
    Interrupted(String),
    /// The system refused to restore this path.
    #[error("nothing was undone, because {} cannot be restored: {}", name_paths(&[.0]), .1)]
    Restore(PathBuf, io::Error),
    /// As for `Restore`, but the paths that had been restored could not all be put back either.
    #[error("the undo stopped half way at {}: {}; undo the same change again to finish it", name_paths(&[.0]), .1)]
    HalfDone(PathBuf, io::Error),
}

/// The first few of `paths` for a message, and how many more there are.
pub fn name_paths(paths: &[impl AsRef<Path>]) -> String {
    let mut names = Vec::new();
    for path in paths.iter().take(NAMED_PATHS) {
        let path = path.as_ref().to_string_lossy();
        names.push(format!("`{}`", escape_controls(&path)));
    }
    let names = names.join(", ");
    match paths.len().saturating_sub(NAMED_PATHS) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}

//! Makes `git grep --no-index` search a path that is a link. Git never follows one, and would
//! report no match.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use limits_core::internal::quote;
use toolbound_allowlist::Row;
use toolbound_allowlist::internal::git::searches_without_index;

/// Marks a path that git must not read as a pattern.
const LITERAL: &str = ":(literal)";

/// Replaces each path in `argv` that leads through a link. Gives a note for any that it cannot.
pub(crate) fn follow_links(row: &Row<'_>, argv: &mut [OsString], cwd: &Path) -> Vec<String> {
    let mut notes = Vec::new();
    if !searches_without_index(row) {
        return notes;
    }
    for argument in argv
        .iter_mut()
        .skip_while(|argument| *argument != "--")
        .skip(1)
    {
        let bytes = argument.as_bytes();
        let path = OsStr::from_bytes(bytes.strip_prefix(LITERAL.as_bytes()).unwrap_or(bytes));
        // A slash at the end would hide that the last entry is a link.
        let named = PathBuf::from_iter(cwd.join(path).components());
        let Ok(target) = named.canonicalize() else {
            continue;
        };
        if !named.ancestors().any(Path::is_symlink) {
            continue;
        }
        if let Ok(inside) = target.strip_prefix(cwd) {
            *argument = OsString::from(LITERAL);
            argument.push(Path::new(".").join(inside));
        } else {
            notes.push(format!(
                "{} was not searched, since it is a link that leads out of the working folder",
                quote(&path.to_string_lossy())
            ));
        }
    }
    notes
}

//! Writing the files of a policy.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use limits_core::internal::fixed::command::POLICY_BACKUPS;

/// Writes a file unless there is one, and says which it did.
pub(super) fn create(path: &Path, content: &str) -> Result<String, String> {
    let verb = match write_new(path, content) {
        Ok(()) => "Wrote",
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && exists(path) => "Kept ",
        Err(error) => return Err(unwritable(path, &error)),
    };
    Ok(format!("{verb} {}\n", path.display()))
}

/// Writes a file, keeps an earlier one as `NAME.bak`, and says so. A running server sees either whole.
pub(super) fn replace(path: &Path, content: &str) -> Result<String, String> {
    if !exists(path) {
        return create(path, content);
    }
    let (draft, backup) = (
        path.with_added_extension("new"),
        path.with_added_extension("bak"),
    );
    let swap = || {
        if exists(&draft) {
            fs::remove_file(&draft)?;
        }
        write_new(&draft, content)?;
        set_aside(&backup)?;
        write_new(&backup, fs::read(path)?)?;
        fs::rename(&draft, path)
    };
    swap().map_err(|error| unwritable(path, &error))?;
    let (path, backup) = (path.display(), backup.display());
    Ok(format!("Wrote {path}\nKept  the old one as {backup}\n"))
}

/// Whether there is anything at `path`, even a link that leads nowhere.
pub(super) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub(super) fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn write_new(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    make_private_folder(path.parent().unwrap_or(path))?;
    let mut options = OpenOptions::new();
    let mut file = options
        .write(true)
        .create_new(true)
        .mode(0o644)
        .open(path)?;
    file.write_all(content.as_ref())
}

/// Gives an earlier backup a number, since it may be the only copy of the operator's own edits.
fn set_aside(backup: &Path) -> io::Result<()> {
    if !exists(backup) {
        return Ok(());
    }
    for number in 1..=POLICY_BACKUPS {
        let older = backup.with_added_extension(number.to_string());
        if !exists(&older) {
            return fs::rename(backup, older);
        }
    }
    Err(io::Error::other("too many `.bak` files lie beside it"))
}

fn unwritable(path: &Path, error: &io::Error) -> String {
    format!(
        "cannot write {}: {error}; mend that, or name another place with `--allowlist`",
        path.display()
    )
}

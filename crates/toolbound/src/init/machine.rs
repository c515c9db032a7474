//! Finding programs on this machine, and the folders that a sandbox must see for them to work.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A program that is not the project's own, which an agent might be able to change.
pub(super) fn on_path(name: &str, project: &Path) -> Option<PathBuf> {
    let folders = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let foreign = folders
        .iter()
        .filter(|folder| folder.is_absolute() && !folder.starts_with(project));
    foreign
        .map(|folder| folder.join(name))
        .find(|program| is_runnable(program))
}

/// The system's own copy if it has one, since a sandbox sees that without more ado.
pub(super) fn system_program(name: &str, project: &Path) -> Option<PathBuf> {
    let mut usual = ["/usr/bin", "/bin"]
        .iter()
        .map(|folder| Path::new(folder).join(name));
    usual
        .find(|program| is_runnable(program))
        .or_else(|| on_path(name, project))
}

pub(super) fn is_runnable(program: &Path) -> bool {
    let fits_a_row = program
        .to_str()
        .is_some_and(|text| !text.contains(char::is_control));
    fits_a_row
        && program
            .metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// Where `program` and the file that it links to are installed, such as a version of Python.
pub(super) fn installations(program: &Path, project: &Path) -> Vec<PathBuf> {
    let is_seen_anyway = |file: &PathBuf| {
        ["/usr".as_ref(), "/bin".as_ref(), project]
            .iter()
            .any(|seen| file.starts_with(seen))
    };
    let files = [Some(program.to_owned()), program.canonicalize().ok()]
        .into_iter()
        .flatten();
    let home = env::home_dir().unwrap_or_default();
    let folders_of = |file: PathBuf| {
        let (bin, prefix) = (file.parent()?, file.parent()?.parent()?);
        // These prefixes hold far more than one program, Toolbound's own state among it.
        let is_shared = home.join(".local").starts_with(prefix) || project.starts_with(prefix);
        Some(if is_shared {
            vec![bin.to_owned(), prefix.join("lib")]
        } else {
            vec![prefix.to_owned()]
        })
    };
    files
        .filter(|file| !is_seen_anyway(file))
        .filter_map(folders_of)
        .flatten()
        .collect()
}

/// The option `read=` for `folders`. One that an option cannot spell is left out.
pub(super) fn read_option(mut folders: Vec<PathBuf>) -> Option<String> {
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    let home = env::home_dir().filter(|home| home.parent().is_some());
    let short = |folder: &PathBuf| {
        let under_home = home
            .as_ref()
            .and_then(|home| folder.strip_prefix(home).ok());
        option_value(&under_home.map_or(folder.clone(), |rest| Path::new("~").join(rest)))
    };
    let spelled: Vec<_> = folders.iter().filter_map(short).collect();
    (!spelled.is_empty()).then(|| format!("read={}", spelled.join(",")))
}

pub(super) fn option_value(path: &Path) -> Option<String> {
    let is_reserved = |c: char| c.is_whitespace() || c.is_control() || ",'\"".contains(c);
    path.to_str()
        .filter(|text| !text.contains(is_reserved))
        .map(str::to_owned)
}

//! The path by which hosts start Toolbound.
//!
//! A host keeps that path in its settings, and runs it outside any sandbox. So it must not be in a
//! cache, such as the ones that `uvx` and `npx` run from, nor where the agent can write.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use tempfile::NamedTempFile;

use super::files::make_private_folder;
use super::machine::base_folder;
use crate::terminal;

/// Folders in which `npx` and `pnpm dlx` keep what they run, wherever their caches are set to be.
const RUNNER_FOLDERS: [&str; 2] = ["_npx", "dlx"];

/// This program's path if a host can rely on it, else that of a fresh copy in the user's data folder.
pub(super) fn lasting_path(project: &Path) -> Result<PathBuf, String> {
    let program = env::current_exe()
        .map_err(|error| format!("cannot find this program's own file: {error}"))?;
    let project = resolved(project);
    let reason = if program.starts_with(&project) {
        "is inside the project, where an agent could rewrite it"
    } else if is_temporary(&program) {
        "is in a cache or a temporary folder, which may be emptied"
    } else {
        return Ok(program);
    };
    let trouble = format!("{} {reason}", program.display());

    let Some(data) = base_folder("XDG_DATA_HOME", ".local/share") else {
        return Err(format!(
            "{trouble}, and there is no home folder for a copy; set `HOME`"
        ));
    };
    let copy = resolved(&data.join("toolbound/bin")).join("toolbound");
    if copy.starts_with(&project) {
        return Err(format!(
            "{trouble}, and a copy at {} would be within an agent's reach; \
             set `XDG_DATA_HOME` to a folder outside the project",
            copy.display()
        ));
    }
    if copy != program {
        copy_program_to(&copy).map_err(|error| {
            format!(
                "{trouble}, and it cannot be copied to {}: {error}; name another place with `XDG_DATA_HOME`",
                copy.display()
            )
        })?;
        terminal::note(format!(
            "{trouble}, so hosts will start a copy, {}; run `init` again after an upgrade to renew it",
            copy.display()
        ));
    }
    Ok(copy)
}

fn is_temporary(program: &Path) -> bool {
    // Cargo tags `target` as a cache, but whoever runs a build there wants hosts to get the next one.
    if program.with_file_name(".cargo-lock").exists() {
        return false;
    }
    let user_cache = base_folder("XDG_CACHE_HOME", ".cache");
    for folder in user_cache.into_iter().chain([env::temp_dir()]) {
        if program.starts_with(resolved(&folder)) {
            return true;
        }
    }
    program.ancestors().any(is_cache)
}

fn is_cache(folder: &Path) -> bool {
    // uv and pipx tag their caches. A virtual environment has the tag too, even one that is meant to last.
    let is_tagged = folder.join("CACHEDIR.TAG").exists() && !folder.join("pyvenv.cfg").exists();
    is_tagged || RUNNER_FOLDERS.iter().any(|name| folder.ends_with(name))
}

/// `path` with the links followed in as much of it as exists, as they are in this program's path.
fn resolved(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (Err(_), Some(parent), Some(name)) => resolved(parent).join(name),
        (Err(_), ..) => path.to_owned(),
    }
}

/// Replaces `path` in one step, since a server may be running from it, or about to.
fn copy_program_to(path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    make_private_folder(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    // This is the file that is running, even if its path has been given to another since.
    io::copy(&mut File::open("/proc/self/exe")?, draft.as_file_mut())?;
    let file = draft.as_file();
    file.set_permissions(Permissions::from_mode(0o755))?;
    file.sync_all()?;
    // Closed first, since the kernel will not run a file that is open for writing.
    Ok(draft.into_temp_path().persist(path)?)
}

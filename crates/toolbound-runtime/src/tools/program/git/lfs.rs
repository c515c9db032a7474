//! Runs Git LFS in a sandbox.
//!
//! To compare a large file with its commit, git pipes it through `git-lfs`, which always stores
//! what it reads in `.git/lfs`. That fails for a row that can only read. So the filter's command is
//! replaced by one that moves the store to the call's temporary folder, but only if the repository
//! cannot be written: a row that commits must put the objects where the user's git will find them.

use std::env;
use std::path::{Path, PathBuf};

use toolbound_allowlist::internal::git::Setting;

use super::settings::passes_through;

/// What `git lfs install` writes after the program's name.
const USUAL_WORDS: [&str; 6] = ["clean", "smudge", "filter-process", "--skip", "--", "%f"];

/// Opening `HEAD` to append changes nothing. `test -w` would not do, since it ignores the sandbox.
/// LFS also looks for objects beside git's alternates, so the real store can still be read.
const CHOOSE_STORE: &str = r#"true 2>/dev/null >>"$(git rev-parse --git-path HEAD)" || {
set -- -c lfs.storage="$TMPDIR/lfs"
export GIT_ALTERNATE_OBJECT_DIRECTORIES="$(git rev-parse --path-format=absolute --git-path objects)"
}"#;

pub(super) fn is_filter(setting: &Setting<'_>) -> bool {
    setting.section == "filter" && setting.subsection == Some(b"lfs")
}

/// The name of `setting`, if it is one of the LFS filter's commands.
pub(super) fn command_name(setting: &Setting<'_>) -> Option<&'static str> {
    let mut names = ["clean", "smudge", "process"].into_iter();
    names.find(|&name| is_filter(setting) && name == setting.name)
}

/// `git-lfs` on Toolbound's own `PATH`. One that a tool could have put there is passed over.
pub(super) fn find_program(workspace: &Path) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join("git-lfs"))
        .find(|file| file.is_absolute() && file.is_file() && !passes_through(file, workspace))
}

/// The command for a sandbox, unless `value` is something other than a plain call of `git-lfs`.
pub(super) fn sandboxed_command(value: &[u8], program: Option<&Path>) -> Option<String> {
    let value = str::from_utf8(value).ok()?;
    let words: Vec<&str> = value.split_whitespace().collect();
    let arguments = match words[..] {
        ["git", "lfs", ref arguments @ ..] => arguments,
        [first, ref arguments @ ..] if Path::new(first).ends_with("git-lfs") => arguments,
        _ => return None,
    };
    if !arguments.iter().all(|word| USUAL_WORDS.contains(word)) {
        return None;
    }
    let mut command = String::new();
    if let Some(folder) = program.and_then(Path::parent).and_then(Path::to_str)
        && !folder.contains(['\'', '%'])
    {
        command = format!("PATH=\"$PATH\":'{folder}'\n");
    }
    Some(format!(
        "{command}{CHOOSE_STORE}\nexec git \"$@\" lfs {}",
        arguments.join(" ")
    ))
}

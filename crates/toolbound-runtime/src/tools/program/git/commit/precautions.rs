//! Switches off the programs that git would run for a commit, and says which the user will miss.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;

use limits_core::internal::quote;
use toolbound_allowlist::internal::git::{Repository, Setting, expand_path};
use toolbound_exec::Command;

use crate::policy::masks::visit_git_settings;
use crate::tools::program::git::lfs;

const SETTINGS: [&str; 5] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
    // A partial clone would otherwise start a helper to fetch what it lacks.
    "protocol.allow=never",
];

/// An empty variable, from which `--config-env` takes a value. Unlike `-c`, that suits any key.
const EMPTY: &str = "TOOLBOUND_EMPTY";

const COMMIT_HOOKS: [&str; 4] = [
    "pre-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
];

/// What the user's and the repository's settings would have git run. Conditional includes all count.
#[derive(Default)]
pub(super) struct Precautions {
    /// The filters that are not run. Git LFS is, if it is set up as usual.
    pub(super) filters: BTreeSet<Vec<u8>>,
    /// The filters without which a file must not be stored.
    pub(super) required_filters: BTreeSet<Vec<u8>>,
    /// The hooks that are defined in settings, as newer versions of git allow.
    named_hooks: BTreeSet<Vec<u8>>,
    hook_files: BTreeSet<&'static str>,
    signs: bool,
}

impl Precautions {
    pub(super) fn of(repository: &Repository) -> Self {
        let mut found = Self::default();
        let mut hook_folders = Vec::new();
        let mut signs = None;
        visit_git_settings(repository, |setting| {
            let value = setting.value.unwrap_or_default();
            if setting.is("core.hookspath") {
                let home = env::home_dir();
                hook_folders.extend(expand_path(value, &repository.work_tree, home.as_deref()));
            } else if setting.is("commit.gpgsign") {
                // The repository's own settings come first, and win.
                signs.get_or_insert(is_true(setting));
            } else {
                found.note_command(setting);
            }
        });
        found.signs = signs == Some(true);
        if hook_folders.is_empty() {
            hook_folders.push(repository.common_dir.join("hooks"));
        }
        for hook in COMMIT_HOOKS {
            let mut files = hook_folders
                .iter()
                .flat_map(|folder| folder.join(hook).metadata());
            if files.any(|file| file.permissions().mode() & 0o111 != 0) {
                found.hook_files.insert(hook);
            }
        }
        found
    }

    fn note_command(&mut self, setting: &Setting<'_>) {
        let Some(name) = setting.subsection else {
            return;
        };
        let value = setting.value.unwrap_or_default();
        let is_usual_lfs = lfs::is_filter(setting) && lfs::sandboxed_command(value, None).is_some();
        let names = match (setting.section, setting.name) {
            ("filter", "clean" | "process") if !is_usual_lfs && !value.is_empty() => {
                &mut self.filters
            }
            ("filter", "required") if is_true(setting) => &mut self.required_filters,
            ("hook", "command") => &mut self.named_hooks,
            _ => return,
        };
        names.insert(name.to_owned());
    }

    /// `git`, which has no arguments yet, with its own options.
    pub(super) fn apply(&self, git: Command<'static>) -> Command<'static> {
        let mut git = git.env(EMPTY, "").arg("--literal-pathspecs");
        for setting in SETTINGS {
            git = git.args(["-c", setting]);
        }
        let emptied = |section: &str, name: &[u8], key: &str| {
            let (start, end) = (
                format!("--config-env={section}."),
                format!(".{key}={EMPTY}"),
            );
            OsString::from_vec([start.as_bytes(), name, end.as_bytes()].concat())
        };
        for name in &self.filters {
            git =
                git.args(["clean", "process", "required"].map(|key| emptied("filter", name, key)));
        }
        for name in &self.named_hooks {
            git = git.args(["event", "enabled"].map(|key| emptied("hook", name, key)));
        }
        git
    }

    /// Notes on what the user's own `git commit` would also have done.
    pub(super) fn what_was_skipped(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let mut hooks = Vec::from_iter(self.hook_files.iter().map(|hook| quote(hook)));
        hooks.extend(
            self.named_hooks
                .iter()
                .map(|name| quote(&String::from_utf8_lossy(name))),
        );
        if !hooks.is_empty() {
            let hooks = hooks.join(", ");
            notes.push(format!(
                "these hooks were skipped: {hooks}; run their checks yourself"
            ));
        }
        if self.signs {
            let note = "signing was skipped; the user can sign this commit with `git commit --amend --no-edit`";
            notes.push(note.to_owned());
        }
        notes
    }
}

fn is_true(setting: &Setting<'_>) -> bool {
    let falsehoods: [&[u8]; 5] = [b"", b"false", b"no", b"off", b"0"];
    let is_false = |value: &[u8]| {
        falsehoods
            .iter()
            .any(|word| value.eq_ignore_ascii_case(word))
    };
    !setting.value.is_some_and(is_false)
}

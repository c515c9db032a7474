//! ripgrep's ignore rules, for the folders that a walk is in.
//!
//! `.rgignore` and `.ignore` win over `.gitignore`, which wins over `.git/info/exclude` and then
//! the user's global file. Within each kind the innermost folder wins, and git's files do not reach
//! into a nested repository. Unlike ripgrep, this heeds `.gitignore` outside a repository too.

use std::io::Read;
use std::path::Path;

use encoding_rs::UTF_8;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use limits_core::internal::fixed::files::IGNORE_FILE_BYTES;

use crate::folder::{EntryKind, Folder};
use crate::scope::Scope;

/// In each list, a later file wins.
const OWN_FILES: [&str; 2] = [".ignore", ".rgignore"];
const GIT_FILES: [&str; 2] = [".git/info/exclude", ".gitignore"];

pub(super) struct Ignores {
    /// One for each folder, the outermost first.
    levels: Vec<Level>,
    global: Option<Gitignore>,
}

struct Level {
    own: Option<Gitignore>,
    git: Option<Gitignore>,
    is_repository: bool,
}

impl Ignores {
    /// The rules that reach `start` from the folders above it, up to the top of the workspace's
    /// repository. Those that ignore `start` itself are dropped, since the caller has asked for it.
    pub(super) fn above(start: &Path, scope: &Scope<'_>) -> Self {
        let outermost = if start.starts_with(scope.workspace) {
            scope.workspace
        } else {
            start
        };
        let is_repository = |folder: &&Path| folder.join(".git").symlink_metadata().is_ok();
        let top = outermost
            .ancestors()
            .find(is_repository)
            .unwrap_or(outermost);
        let mut ignores = Self {
            levels: Vec::new(),
            global: Some(GitignoreBuilder::new(top).build_global().0),
        };
        let mut steps = Vec::from_iter(start.ancestors().take_while(|step| step.starts_with(top)));
        steps.reverse();
        for pair in steps.windows(2) {
            if let Ok(folder) = Folder::open(pair[0]) {
                let holds = |name: &str| folder.kind_of(name.as_ref()).is_ok();
                ignores.enter(&folder, pair[0], &holds, scope);
            }
            if ignores.matches(pair[1], true) {
                ignores.levels.clear();
            }
        }
        ignores
    }

    /// Adds the rules of `folder`. `may_hold` saves looking for names that it does not have.
    pub(super) fn enter(
        &mut self,
        folder: &Folder,
        path: &Path,
        may_hold: &dyn Fn(&str) -> bool,
        scope: &Scope<'_>,
    ) {
        let rules_in = |files: [&str; 2]| {
            let mut builder = None;
            for file in files {
                let first_name = file.split('/').next().unwrap_or(file);
                if may_hold(first_name)
                    && let Some(text) = read_rules(&path.join(file), scope)
                {
                    let builder = builder.get_or_insert_with(|| GitignoreBuilder::new(path));
                    for line in text.lines() {
                        // Git also passes over a line that is no pattern.
                        let _ = builder.add_line(None, line);
                    }
                }
            }
            builder?.build().ok()
        };
        self.levels.push(Level {
            own: rules_in(OWN_FILES),
            git: rules_in(GIT_FILES),
            is_repository: may_hold(".git") && folder.kind_of(".git".as_ref()).is_ok(),
        });
    }

    pub(super) fn leave(&mut self) {
        self.levels.pop();
    }

    pub(super) fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let repository = self.levels.iter().rposition(|level| level.is_repository);
        let in_repository = &self.levels[repository.unwrap_or(0)..];
        let own = self.levels.iter().rev().map(|level| &level.own);
        let git = in_repository.iter().rev().map(|level| &level.git);
        for rules in own.chain(git).chain([&self.global]).flatten() {
            let verdict = rules.matched(path, is_folder);
            if !verdict.is_none() {
                return verdict.is_ignore();
            }
        }
        false
    }
}

fn read_rules(path: &Path, scope: &Scope<'_>) -> Option<String> {
    // What a search then leaves out would tell what a hidden file says.
    if scope.restrictions.hides(path, EntryKind::File) {
        return None;
    }
    let (folder, name) = Folder::holding(path).ok()?;
    let (file, _) = folder.file(name).ok()?;
    let mut bytes = Vec::new();
    file.take(IGNORE_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(UTF_8.decode(&bytes).0.into_owned())
}

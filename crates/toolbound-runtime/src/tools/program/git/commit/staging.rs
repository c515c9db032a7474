//! Chooses the files of a commit, and stages them. Every path in here is absolute.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use limits_core::internal::fixed::runtime::NAMED_UNCOMMITTED_PATHS;
use limits_core::internal::quote;
use toolbound_allowlist::internal::text_in;

use super::Commit;
use super::precautions::Precautions;
use super::steps::{Failure, Git};
use crate::model::{Cause, Refusal};
use crate::policy::masks::{EntryKind, Restrictions};
use crate::support::files::is_absent;

/// While one of these exists, a commit must hold the whole index.
const UNFINISHED_MERGE: [&str; 2] = ["MERGE_HEAD", "CHERRY_PICK_HEAD"];

pub(super) struct Staging<'a, 'c> {
    pub(super) commit: &'a Commit,
    pub(super) git: Git<'a, 'c>,
    pub(super) precautions: &'a Precautions,
    pub(super) restrictions: Option<Restrictions>,
    pub(super) notes: Vec<String>,
}

impl Staging<'_, '_> {
    /// Stages the changes. If the index has others too, `git` goes on with `spare_index`, which does not.
    pub(super) fn stage(&mut self, spare_index: &Path) -> Result<(), Failure> {
        let (files, removed) = self.choose()?;
        self.check_filters(&files)?;
        self.git.update_index(&["--force-remove"], &removed)?;
        self.git.update_index(&["--add", "--replace"], &files)?;

        let mut ours = Vec::new();
        let (mut others, mut swapped) = (BTreeSet::new(), BTreeSet::new());
        for staged in self.git.staged()? {
            let is_named = self
                .commit
                .paths
                .iter()
                .any(|named| staged.path.starts_with(named));
            if staged.is_repository && files.contains(&staged.path) {
                // Another call has put a repository in this file's place since it was chosen.
                swapped.insert(staged.path);
            } else if is_named && !self.is_off_limits(&staged.path, EntryKind::File) {
                ours.push(staged);
            } else {
                others.insert(staged.path);
            }
        }
        self.git.update_index(&["--force-remove"], &swapped)?;

        let git_dir = &self.commit.repository.git_dir;
        if UNFINISHED_MERGE
            .iter()
            .any(|name| git_dir.join(name).exists())
        {
            return Ok(());
        }
        self.note("these were staged before, and stay uncommitted", &others);
        if ours.is_empty() {
            return Err(self.git.give_up("nothing to commit"));
        }
        if !others.is_empty() {
            self.git.use_index_of(&ours, spare_index)?;
        }
        Ok(())
    }

    /// The changed files that may be staged, and the removed ones.
    fn choose(&mut self) -> Result<(BTreeSet<PathBuf>, BTreeSet<PathBuf>), Failure> {
        let named = &self.commit.paths;
        if let Some(path) = named
            .iter()
            .find(|path| self.is_off_limits(path, EntryKind::at(path)))
        {
            let path = self.shown(path);
            let message = format!(
                "{path} is protected, so it cannot be committed here; ask the user to commit it"
            );
            return Err(Box::new(Cause::ForbiddenPath.because(message).into()));
        }
        let changed = self.git.list(
            "diff --name-only --no-renames --no-relative --ignore-submodules=all",
            named,
        )?;
        let new = self
            .git
            .list("ls-files --others --exclude-standard --full-name", named)?;
        let (mut files, mut removed) = (BTreeSet::new(), BTreeSet::new());
        let (mut off_limits, mut nested) = (BTreeSet::new(), BTreeSet::new());
        for path in changed.union(&new) {
            let kind = EntryKind::at(path);
            let is_behind_link = path
                .parent()
                .is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real != folder));
            let set = if self.is_off_limits(path, kind) {
                &mut off_limits
            } else if kind != EntryKind::Folder && !is_behind_link {
                &mut files
            } else if changed.contains(path) {
                &mut removed
            } else {
                // Git lists a folder only if it is a repository.
                &mut nested
            };
            set.insert(path.clone());
        }
        self.note(
            "these are hidden or protected, and were left out",
            &off_limits,
        );
        self.note(
            "these are repositories of their own, and were left out",
            &nested,
        );

        let mut known = BTreeSet::from_iter(changed.into_iter().chain(new));
        for staged in self.git.staged()? {
            if staged.is_in_conflict && files.contains(&staged.path) && has_markers(&staged.path) {
                let path = self.shown(&staged.path);
                return Err(self.git.give_up(&format!(
                    "{path} still has conflict markers; resolve them first"
                )));
            }
            known.insert(staged.path);
        }
        self.check_named(&known)?;
        Ok((files, removed))
    }

    /// Refuses a misspelt path, and notes one that holds none of the `changes`.
    fn check_named(&mut self, changes: &BTreeSet<PathBuf>) -> Result<(), Failure> {
        let mut idle = BTreeSet::new();
        for named in &self.commit.paths {
            let next = changes.range::<PathBuf, _>(named..).next();
            if next.is_some_and(|path| path.starts_with(named)) || named == self.root() {
                continue;
            }
            if is_absent(named) {
                let named = self.shown(named);
                let message =
                    format!("`paths`: nothing is named {named}; correct it, or leave it out");
                return Err(Box::new(Refusal::invalid_arguments(message).into()));
            }
            idle.insert(named.clone());
        }
        self.note("these are unchanged, or git ignores them", &idle);
        Ok(())
    }

    /// Refuses files that must not be stored without their filter, and notes others that have one.
    fn check_filters(&mut self, files: &BTreeSet<PathBuf>) -> Result<(), Failure> {
        if self.precautions.filters.is_empty() {
            return Ok(());
        }
        let mut unfiltered = BTreeSet::new();
        for (path, filter) in self.git.filters(files)? {
            if !self.precautions.filters.contains(&filter) {
                continue;
            }
            if self.precautions.required_filters.contains(&filter) {
                return Err(self.git.give_up(&format!(
                    "{} must go through the filter {}, which this tool does not run; ask the user to commit it",
                    self.shown(&path),
                    quote(&String::from_utf8_lossy(&filter))
                )));
            }
            unfiltered.insert(path);
        }
        self.note(
            "these were staged without running their filter",
            &unfiltered,
        );
        Ok(())
    }

    fn is_off_limits(&self, path: &Path, kind: EntryKind) -> bool {
        self.restrictions.as_ref().is_some_and(|masks| {
            masks.hides(path, kind) || masks.protects(path, kind) || masks.was_blocked(path)
        })
    }

    fn root(&self) -> &Path {
        self.git.context.services.policy.workspace.root()
    }

    fn shown(&self, path: &Path) -> String {
        quote(
            &path
                .strip_prefix(self.root())
                .unwrap_or(path)
                .to_string_lossy(),
        )
    }

    fn note(&mut self, remark: &str, paths: &BTreeSet<PathBuf>) {
        if paths.is_empty() {
            return;
        }
        let named = paths.iter().take(NAMED_UNCOMMITTED_PATHS);
        let mut list = Vec::from_iter(named.map(|path| self.shown(path))).join(", ");
        if paths.len() > NAMED_UNCOMMITTED_PATHS {
            list += &format!(" and {} more", paths.len() - NAMED_UNCOMMITTED_PATHS);
        }
        self.notes.push(format!("{remark}: {list}"));
    }
}

fn has_markers(file: &Path) -> bool {
    let has_one = |text: String| text.lines().any(|line| line.starts_with("<<<<<<< "));
    !file.is_symlink() && text_in(file).is_some_and(has_one)
}

//! Chooses the files of a commit, and stages them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use limits_core::Window;
use limits_core::internal::fixed::runtime::NAMED_UNCOMMITTED_PATHS;
use limits_core::internal::quote;
use toolbound_exec::{Capture, Ending};

use super::Commit;
use super::precautions::Precautions;
use crate::model::{CallResult, Refusal};
use crate::policy::masks::EntryKind;
use crate::support::files::is_absent;
use crate::tools::Context;
use crate::tools::program::plan::Plan;
use crate::tools::program::run::{refusal_to_start, result_of};

/// The mode under which git records a nested repository.
const NESTED_REPOSITORY: &[u8] = b"160000";

/// While one of these exists, git commits only the whole index.
const UNFINISHED_MERGE: [&str; 2] = ["MERGE_HEAD", "CHERRY_PICK_HEAD"];

/// The result of a call that ends before its commit.
type Failure = Box<CallResult>;

/// Every path in here is absolute.
pub(super) struct Staging<'a, 'c> {
    pub(super) commit: &'a Commit,
    pub(super) plan: &'a Plan,
    pub(super) precautions: &'a Precautions,
    pub(super) is_off_limits: &'a dyn Fn(&Path, EntryKind) -> bool,
    pub(super) context: &'a Context<'c>,
    pub(super) notes: Vec<String>,
}

impl Staging<'_, '_> {
    /// Stages the changes. If the index has others too, it returns the list of those to commit.
    pub(super) fn stage(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        let (files, removed) = self.choose()?;
        self.check_filters(&files)?;
        self.update_index(&["--force-remove"], &removed)?;
        self.update_index(&["--add", "--replace"], &files)?;

        let (mut ours, mut others) = (BTreeSet::new(), BTreeSet::new());
        let mut swapped = BTreeSet::new();
        for (path, is_repository) in self.staged()? {
            if is_repository && files.contains(&path) {
                // Another call has put a repository in this file's place since it was chosen.
                swapped.insert(path);
            } else if self.is_named(&path) && !(self.is_off_limits)(&path, EntryKind::File) {
                ours.insert(path);
            } else {
                others.insert(path);
            }
        }
        self.update_index(&["--force-remove"], &swapped)?;

        let git_dir = &self.commit.repository.git_dir;
        if UNFINISHED_MERGE
            .iter()
            .any(|name| git_dir.join(name).exists())
        {
            return Ok(None);
        }
        self.note("these were staged before, and stay uncommitted", &others);
        if ours.is_empty() {
            return Err(self.failure(CallResult::exited(1, false), b"nothing to commit\n"));
        }
        Ok((!others.is_empty()).then(|| list_of(&ours)))
    }

    /// The changed files that may be staged, and the removed ones.
    fn choose(&mut self) -> Result<(BTreeSet<PathBuf>, BTreeSet<PathBuf>), Failure> {
        let changed =
            self.list("diff --name-only --no-renames --no-relative --ignore-submodules=all")?;
        let new = self.list("ls-files --others --exclude-standard --full-name")?;
        let (mut files, mut removed) = (BTreeSet::new(), BTreeSet::new());
        let (mut off_limits, mut nested) = (BTreeSet::new(), BTreeSet::new());
        for path in changed.union(&new) {
            let kind = EntryKind::at(path);
            let is_behind_link = path
                .parent()
                .is_some_and(|folder| folder.canonicalize().is_ok_and(|real| real != folder));
            let set = if (self.is_off_limits)(path, kind) {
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

        let staged = BTreeSet::from_iter(self.staged()?.into_iter().map(|(path, _)| path));
        let mut idle = BTreeSet::from_iter(self.commit.paths.iter().cloned());
        idle.retain(|named| {
            ![&changed, &new, &staged]
                .iter()
                .any(|set| holds(set, named))
        });
        if let Some(missing) = idle.iter().find(|path| is_absent(path)) {
            let missing = self.shown(missing);
            let message =
                format!("`paths`: nothing is named {missing}; correct it, or leave it out");
            return Err(Box::new(Refusal::invalid_arguments(message).into()));
        }
        idle.remove(self.context.services.policy.workspace.root());
        self.note("these are unchanged, or git ignores them", &idle);
        Ok((files, removed))
    }

    /// Refuses files that must not be stored without their filter, and notes others that have one.
    fn check_filters(&mut self, files: &BTreeSet<PathBuf>) -> Result<(), Failure> {
        if self.precautions.filters.is_empty() {
            return Ok(());
        }
        let answer = self.git(["check-attr", "-z", "--stdin", "filter"], list_of(files))?;
        let fields = Vec::from_iter(answer.split(|&byte| byte == 0));
        let mut unfiltered = BTreeSet::new();
        for &[name, _, filter] in fields.as_chunks().0 {
            if !self.precautions.filters.contains(filter) {
                continue;
            }
            let path = self.absolute(name);
            if self.precautions.required_filters.contains(filter) {
                let message = format!(
                    "{} must go through the filter {}, which this tool does not run; ask the user to commit it\n",
                    self.shown(&path),
                    quote(&String::from_utf8_lossy(filter))
                );
                return Err(self.failure(CallResult::exited(1, false), message.as_bytes()));
            }
            unfiltered.insert(path);
        }
        self.note(
            "these were staged without running their filter",
            &unfiltered,
        );
        Ok(())
    }

    /// The paths that `command` lists among those that the caller has named.
    fn list(&self, command: &str) -> Result<BTreeSet<PathBuf>, Failure> {
        let arguments = command.split(' ').chain(["-z", "--"]).map(OsStr::new);
        let named = self.commit.paths.iter().map(|path| path.as_os_str());
        let listing = self.git(arguments.chain(named), Vec::new())?;
        let names = listing
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty());
        Ok(names.map(|name| self.absolute(name)).collect())
    }

    /// Each path in which the index differs from the last commit, and whether it is a repository.
    fn staged(&self) -> Result<Vec<(PathBuf, bool)>, Failure> {
        let command = "diff --cached --raw -z --no-renames --no-relative --ignore-submodules=none";
        let listing = self.git(command.split(' '), Vec::new())?;
        let fields = Vec::from_iter(listing.split(|&byte| byte == 0));
        let mut staged = Vec::new();
        for &[modes, name] in fields.as_chunks().0 {
            let new_mode = modes.split(|&byte| byte == b' ').nth(1);
            staged.push((self.absolute(name), new_mode == Some(NESTED_REPOSITORY)));
        }
        Ok(staged)
    }

    fn update_index(&self, flags: &[&str], paths: &BTreeSet<PathBuf>) -> Result<(), Failure> {
        if !paths.is_empty() {
            let arguments = [&["update-index"], flags, &["-z", "--stdin"]].concat();
            self.git(arguments, list_of(paths))?;
        }
        Ok(())
    }

    /// Runs git within the call's time, for its output.
    fn git(
        &self,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: Vec<u8>,
    ) -> Result<Vec<u8>, Failure> {
        let context = self.context;
        let arguments = arguments.into_iter().map(|word| word.as_ref().to_owned());
        let outcome = (self.plan.command.clone())
            .args(arguments)
            .stdin(input)
            .capture(Capture::Full)
            .timeout(context.budget())
            .counted_from(context.since)
            .cancel(&context.cancel)
            .run()
            .map_err(|error| Box::new(refusal_to_start(error, self.plan.line).into()))?;
        let (stdout, stderr) = outcome.output().streams().unwrap_or_default();
        if outcome.ending() == Ending::Exited(0) {
            return Ok(stdout.to_owned());
        }
        let stderr = stderr.to_owned();
        Err(self.failure(result_of(outcome, &[], &context.limits), &stderr))
    }

    /// `result`, with `text` as its output.
    fn failure(&self, result: CallResult, text: &[u8]) -> Failure {
        if self.context.call.full_capture {
            return Box::new(result.with_streams(Vec::new(), text.to_owned()));
        }
        let mut window = Window::new(self.context.limits.max_output());
        window.push(&String::from_utf8_lossy(text));
        Box::new(result.with_window(window.render("")))
    }

    fn is_named(&self, path: &Path) -> bool {
        self.commit
            .paths
            .iter()
            .any(|named| path.starts_with(named))
    }

    fn absolute(&self, name: &[u8]) -> PathBuf {
        self.commit
            .repository
            .work_tree
            .join(OsStr::from_bytes(name))
    }

    fn shown(&self, path: &Path) -> String {
        let root = self.context.services.policy.workspace.root();
        quote(&path.strip_prefix(root).unwrap_or(path).to_string_lossy())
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

/// Whether `paths` has `folder`, or a path inside it.
fn holds(paths: &BTreeSet<PathBuf>, folder: &PathBuf) -> bool {
    let mut from_there = paths.range::<PathBuf, _>(folder..);
    from_there
        .next()
        .is_some_and(|path| path.starts_with(folder))
}

/// `paths` as git reads them with `-z`.
fn list_of(paths: &BTreeSet<PathBuf>) -> Vec<u8> {
    let mut list = Vec::new();
    for path in paths {
        list.extend(path.as_os_str().as_bytes());
        list.push(0);
    }
    list
}

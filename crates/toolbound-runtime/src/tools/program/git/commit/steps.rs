//! The runs of git that come before a commit. Every path in here is absolute.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use limits_core::Window;
use toolbound_exec::{Capture, Command, Ending};

use crate::model::CallResult;
use crate::tools::Context;
use crate::tools::program::run::{refusal_to_start, result_of};

/// The result of a call that ends before its commit.
pub(super) type Failure = Box<CallResult>;

pub(super) struct Git<'a, 'c> {
    /// Git in its sandbox, with no subcommand yet.
    pub(super) command: Command<'static>,
    pub(super) work_tree: &'a Path,
    /// The line of the tool's row.
    pub(super) line: usize,
    pub(super) context: &'a Context<'c>,
}

/// A path in which the index differs from the last commit.
pub(super) struct Staged {
    pub(super) path: PathBuf,
    pub(super) is_repository: bool,
    pub(super) is_in_conflict: bool,
    /// As `git update-index --index-info` reads it.
    entry: Vec<u8>,
}

impl Git<'_, '_> {
    /// The paths that `command` lists at or below `named`.
    pub(super) fn list(
        &self,
        command: &str,
        named: &[PathBuf],
    ) -> Result<BTreeSet<PathBuf>, Failure> {
        let arguments = command.split(' ').chain(["-z", "--"]).map(OsStr::new);
        let named = named.iter().map(|path| path.as_os_str());
        let listing = self.run(arguments.chain(named), Vec::new())?;
        let names = listing
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty());
        Ok(names.map(|name| self.absolute(name)).collect())
    }

    pub(super) fn staged(&self) -> Result<Vec<Staged>, Failure> {
        let command = "diff --cached --raw -z --no-abbrev --no-renames --no-relative --ignore-submodules=none";
        let listing = self.run(command.split(' '), Vec::new())?;
        let fields = Vec::from_iter(listing.split(|&byte| byte == 0));
        let mut staged = Vec::new();
        for &[summary, name] in fields.as_chunks().0 {
            if let [_, mode, _, id, status] =
                Vec::from_iter(summary.split(|&byte| byte == b' '))[..]
            {
                staged.push(Staged {
                    path: self.absolute(name),
                    is_repository: mode == b"160000",
                    is_in_conflict: status == b"U",
                    entry: [mode, b" ", id, b"\t", name, b"\0"].concat(),
                });
            }
        }
        Ok(staged)
    }

    /// Each of `files` with the name of its filter.
    pub(super) fn filters(
        &self,
        files: &BTreeSet<PathBuf>,
    ) -> Result<Vec<(PathBuf, Vec<u8>)>, Failure> {
        let answer = self.run(["check-attr", "-z", "--stdin", "filter"], list_of(files))?;
        let fields = Vec::from_iter(answer.split(|&byte| byte == 0));
        let found = fields.as_chunks().0.iter();
        Ok(found
            .map(|&[name, _, filter]| (self.absolute(name), filter.to_owned()))
            .collect())
    }

    pub(super) fn update_index(
        &self,
        flags: &[&str],
        paths: &BTreeSet<PathBuf>,
    ) -> Result<(), Failure> {
        if !paths.is_empty() {
            let arguments = [&["update-index"], flags, &["-z", "--stdin"]].concat();
            self.run(arguments, list_of(paths))?;
        }
        Ok(())
    }

    /// Goes on with the new index `file`, which has the last commit and `changes`.
    pub(super) fn use_index_of(&mut self, changes: &[Staged], file: &Path) -> Result<(), Failure> {
        self.command = self.command.clone().env("GIT_INDEX_FILE", file);
        // Unlike `read-tree`, this also works before the first commit.
        let reset = ["reset", "--quiet", "--"].map(Path::new);
        self.run(reset.into_iter().chain([self.work_tree]), Vec::new())?;
        let entries = changes.iter().flat_map(|change| &change.entry);
        self.run(
            ["update-index", "-z", "--index-info"],
            entries.copied().collect(),
        )?;
        Ok(())
    }

    /// The result of a call that git itself would have ended with this `message`.
    pub(super) fn give_up(&self, message: &str) -> Failure {
        self.failure(
            CallResult::exited(1, false),
            format!("{message}\n").as_bytes(),
        )
    }

    /// Runs git within the call's time, for its output.
    fn run(
        &self,
        arguments: impl IntoIterator<Item = impl AsRef<OsStr>>,
        input: Vec<u8>,
    ) -> Result<Vec<u8>, Failure> {
        let context = self.context;
        let arguments = arguments.into_iter().map(|word| word.as_ref().to_owned());
        let outcome = (self.command.clone())
            .args(arguments)
            .stdin(input)
            .capture(Capture::Full)
            .timeout(context.budget())
            .counted_from(context.since)
            .cancel(&context.cancel)
            .run()
            .map_err(|error| Box::new(refusal_to_start(error, self.line).into()))?;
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

    fn absolute(&self, name: &[u8]) -> PathBuf {
        self.work_tree.join(OsStr::from_bytes(name))
    }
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

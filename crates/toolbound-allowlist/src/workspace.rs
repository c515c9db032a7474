//! The folder that tools work in, and a row's folders within it.

use std::io;
use std::path::{self, Component, Path, PathBuf};

use limits_core::internal::quote;

use crate::built_in::is_built_in;
use crate::narrowing::Narrowing;
use crate::problem::{Problem, SpannedProblem};
use crate::resolve::resolve;
use crate::{Refusal, Row, settings};

/// Where tools run, and what no caller's path may name.
///
/// The allowlist's own programs are always protected.
#[derive(Debug, Clone)]
pub struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) home: Option<PathBuf>,
    pub(crate) policy_files: Vec<PathBuf>,
    pub(crate) state_folder: Option<PathBuf>,
    sandbox_by_default: bool,
    pub(crate) narrowing: Option<Box<Narrowing>>,
}

impl Workspace {
    /// A workspace at the folder `root`.
    ///
    /// # Errors
    /// If there is no such folder.
    pub fn new(root: impl AsRef<Path>) -> io::Result<Self> {
        let root = root.as_ref().canonicalize()?;
        if !root.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        Ok(Self {
            root,
            home: None,
            policy_files: Vec::new(),
            state_folder: None,
            sandbox_by_default: false,
            narrowing: None,
        })
    }

    /// Protects a file that says what may run, whether or not it exists yet.
    #[must_use]
    pub fn policy_file(mut self, file: impl AsRef<Path>) -> Self {
        self.policy_files.push(absolute(file.as_ref()));
        self
    }

    /// Protects the folder that holds keys, jobs and stored output.
    #[must_use]
    pub fn state_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.state_folder = Some(absolute(folder.as_ref()));
        self
    }

    /// Sets what `~` stands for in a row's folders.
    #[must_use]
    pub fn home(mut self, folder: impl AsRef<Path>) -> Self {
        self.home = Some(absolute(folder.as_ref()));
        self
    }

    /// Sets whether a row without `sandbox=` is sandboxed.
    #[must_use]
    pub fn sandbox_by_default(mut self, on: bool) -> Self {
        self.sandbox_by_default = on;
        self
    }

    /// The folder, with its links resolved.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A folder as a row has it, made absolute.
    pub(crate) fn expand<'a>(&self, written: &'a str) -> Result<PathBuf, SpannedProblem<'a>> {
        match (Path::new(written).strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => Ok(home.join(rest)),
            (Ok(_), None) => {
                let cause = format!("{} needs a home folder", quote(written));
                Err(Problem::new(cause, "set `HOME`, or write the path in full").at(written))
            }
            _ => Ok(self.root.join(written)),
        }
    }

    /// Resolves a folder of `cwd=`, `read=` or `write=`.
    pub(crate) fn folder<'a>(&self, written: &'a str) -> Result<PathBuf, SpannedProblem<'a>> {
        let refuse = |cause: &str, remedy| {
            Problem::new(format!("{} {cause}", quote(written)), remedy).at(written)
        };
        let path = self.expand(written)?;
        let target = resolve(&self.root, &path)
            .map_err(|obstacle| {
                refuse(
                    &format!("cannot be followed ({})", obstacle.error),
                    "name another folder",
                )
            })?
            .target;
        // Tools can make links in the workspace, and must not widen a row by making one.
        let looks_inside = path.starts_with(&self.root)
            && !path.components().any(|part| part == Component::ParentDir);
        if looks_inside && !target.starts_with(&self.root) {
            return Err(refuse(
                "leads out of the workspace through a link",
                "name the real folder",
            ));
        }
        Ok(target)
    }
}

fn absolute(path: &Path) -> PathBuf {
    path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

impl<'a> Row<'a> {
    /// Whether the row runs in a sandbox, by its own `sandbox=` or by the workspace's default.
    pub fn is_sandboxed(&self, workspace: &Workspace) -> bool {
        is_built_in(self.fields.program) || self.sandbox().unwrap_or(workspace.sandbox_by_default)
    }

    /// The files and folders of `read=`, absolute and with their links resolved. They need not exist.
    ///
    /// # Errors
    /// If one cannot be resolved, or is written as inside the workspace and leads out of it.
    pub fn read_folders(&self, workspace: &Workspace) -> Result<Vec<PathBuf>, Refusal> {
        self.folders(&self.options.read, false, workspace)
    }

    /// The folders of `write=`.
    ///
    /// # Errors
    /// As for [`Row::read_folders`].
    pub fn write_folders(&self, workspace: &Workspace) -> Result<Vec<PathBuf>, Refusal> {
        self.folders(&self.options.write, true, workspace)
    }

    fn folders(
        &self,
        written: &[&'a str],
        are_writable: bool,
        workspace: &Workspace,
    ) -> Result<Vec<PathBuf>, Refusal> {
        let grant = |folder: &&'a str| match &workspace.narrowing {
            Some(narrowing) => narrowing.grant(folder, are_writable, workspace).transpose(),
            None => Some(workspace.folder(folder)),
        };
        (written.iter().filter_map(grant))
            .collect::<Result<_, _>>()
            .map_err(|fault| Refusal::of_line(self.name(), self.line(), fault.problem))
    }

    /// The working folder, provided that the row can run in this workspace. If a caller chooses the
    /// folder, this is the one that the choice is counted from.
    pub(crate) fn working_folder_in(
        &self,
        workspace: &Workspace,
    ) -> Result<PathBuf, SpannedProblem<'a>> {
        if !self.is_sandboxed(workspace)
            && let Some(fault) = self.grant_without_sandbox()
        {
            return Err(fault);
        }
        let (Some(written), None) = (self.options.cwd, settings::chosen_folder(&self.options))
        else {
            return Ok(workspace.root.clone());
        };
        let cwd = workspace.folder(written)?;
        let (cause, remedy) = if !cwd.starts_with(&workspace.root) {
            ("is outside the workspace", "name a folder inside it")
        } else if !cwd.is_dir() {
            ("does not exist as a folder", "create it, or correct `cwd`")
        } else {
            return Ok(cwd);
        };
        Err(Problem::new(
            format!("the working folder {} {cause}", quote(written)),
            remedy,
        )
        .at(written))
    }
}

/// Where `row` runs in `workspace`, or the refusal that every call of it gets there.
pub fn working_folder(row: &Row<'_>, workspace: &Workspace) -> Result<PathBuf, Refusal> {
    row.working_folder_in(workspace)
        .map_err(|fault| Refusal::of_line(row.name(), row.line(), fault.problem))
}

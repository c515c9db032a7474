//! `builtin:git_commit`: staging and committing, with the user's git in a sandbox.
//!
//! That sandbox can write the whole repository, so nothing in it may run code that an agent could
//! have written. Git has three ways to do so: hooks, commands in its settings, and the settings of a
//! nested repository that it looks into. `precautions` switches off the first two. Against the third,
//! and against staging what is hidden or protected, `staging` never lets git choose: git lists the
//! changes, Toolbound judges each, and git is then given the exact files.

mod precautions;
mod staging;
mod steps;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolbound_allowlist::internal::git::Repository;
use toolbound_allowlist::{Row, Workspace};
use toolbound_exec::Sandbox;

use super::settings::passes_through;
use crate::model::{CallResult, Cause, Refusal};
use crate::policy::masks::{Index, Restrictions};
use crate::policy::{Policy, repository};
use crate::support::files;
use crate::tools::Context;
use crate::tools::program::plan::{Bound, Plan};
use crate::tools::program::run;
use precautions::Precautions;
use staging::Staging;
use steps::Git;

/// What a model is told of the tool, where the operator has written nothing else.
pub(in crate::tools::program) const DESCRIPTION: &str = "Stages the given paths, or else every change, new and deleted \
    files included, and commits them. It runs no hook.";

/// Where git is looked for after `PATH`.
const SYSTEM_FOLDERS: [&str; 2] = ["/usr/local/bin", "/usr/bin"];

/// A checked call of the tool.
pub(in crate::tools::program) struct Commit {
    pub(in crate::tools::program) git: PathBuf,
    pub(in crate::tools::program) repository: Repository,
    /// As the argument that gives it to git.
    message: OsString,
    /// Absolute. It is the workspace if the caller has named none.
    paths: Vec<PathBuf>,
    masks: Option<Arc<Index>>,
}

impl Commit {
    pub(in crate::tools::program) fn new(
        row: &Row<'_>,
        bound: &Bound,
        sandbox: &Sandbox,
        workspace: &Workspace,
        policy: &Policy,
    ) -> Result<Self, Refusal> {
        let root = workspace.root();
        let repository = repository::within_reach(row, workspace).ok_or_else(|| {
            Cause::SpawnFailed.because(
                "the workspace has no git repository that this tool can read; ask the user to make one, \
                 or to run `toolbound check`",
            )
        })?;
        let git = find_git(sandbox, policy.workspace.root()).ok_or_else(|| {
            Cause::SpawnFailed.because(
                "there is no git that this tool's sandbox can read; install it, or name its folder in `read=`",
            )
        })?;
        // The row's fixed arguments are the message, `--` and the paths.
        let [_, message, _, named @ ..] = &bound.argv[..] else {
            return Err(Refusal::lost());
        };
        let absolute = |path| PathBuf::from_iter(root.join(path).components());
        let mut paths = Vec::from_iter(named.iter().map(absolute));
        if paths.is_empty() {
            paths.push(root.to_owned());
        }
        Ok(Self {
            git,
            repository,
            message: message.clone(),
            paths,
            masks: bound.mask_index.clone(),
        })
    }

    /// `plan` starts git, and has no arguments yet.
    pub(in crate::tools::program) fn run(
        self,
        mut plan: Plan,
        context: &mut Context<'_>,
    ) -> Result<CallResult, Refusal> {
        let restrictions = self.masks.as_ref().map(Restrictions::of).transpose();
        let restrictions =
            restrictions.map_err(|cause| Cause::SandboxUnavailable.because(cause))?;
        let precautions = Precautions::of(&self.repository);
        let mut staging = Staging {
            commit: &self,
            git: Git {
                command: precautions.apply(plan.command.clone()),
                work_tree: &self.repository.work_tree,
                line: plan.line,
                context,
            },
            precautions: &precautions,
            restrictions,
            notes: Vec::new(),
        };
        let spare_index = format!("index.toolbound-{}", context.entry.id);
        let spare_index = self.repository.git_dir.join(spare_index);
        let staged = staging.stage(&spare_index);
        let mut notes = staging.notes;
        let arguments = ["commit", "--no-verify", "--no-gpg-sign"];
        plan.command = staging.git.command.args(arguments).arg(&self.message);
        let outcome = match staged {
            Ok(()) => run::run(plan, context),
            Err(failure) => Ok(*failure),
        };
        files::remove_leftover(&spare_index);
        let mut result = outcome?;
        if result.is_ok() {
            notes.extend(precautions.what_was_skipped());
        }
        for note in notes {
            context.add_note(&mut result, note);
        }
        Ok(result)
    }
}

/// The first git on Toolbound's `PATH` that the sandbox can read, and that no tool could have put there.
fn find_git(sandbox: &Sandbox, workspace: &Path) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(SYSTEM_FOLDERS.map(PathBuf::from));
    folders.map(|folder| folder.join("git")).find(|git| {
        git.is_absolute()
            && git.is_file()
            && sandbox.can_read(git)
            && !passes_through(git, workspace)
    })
}

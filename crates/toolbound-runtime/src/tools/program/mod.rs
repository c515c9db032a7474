//! A row of the allowlist that names a program, or `builtin:git_commit`, which runs git.

mod caches;
mod denials;
mod describe;
mod dry_run;
mod git;
mod interactive;
mod masks;
mod network;
mod notes;
pub(super) mod plan;
pub(super) mod rights;
mod run;
pub(super) mod values;

use std::sync::Arc;
use std::time::Instant;

use toolbound_allowlist::Row;
use toolbound_allowlist::internal::working_folder;

use super::changes::record_program;
use super::{Audience, Context, Kind, Resource, Stop, Terms};
use crate::model::{Answer, CallDetails, Description, Refusal};
use crate::policy::masks::PatternLists;
use crate::policy::{CurrentPolicy, Pin, Policy, ToolConfig, folder, sandbox_for};
pub(crate) use dry_run::dry_run;
pub(super) use dry_run::notes_on_waiting;
pub use dry_run::{Confinement, DryRun};
use plan::Plan;
#[cfg(feature = "files")]
pub(super) use run::output_too_large;

/// A runnable row, in the version of the policy in which it was found.
pub(crate) struct Program {
    version: CurrentPolicy,
    name: String,
    terms: Terms,
}

impl Program {
    /// The tool of `row`, which is a row of that `version` of the policy.
    pub(super) fn of(version: &CurrentPolicy, row: &Row<'_>) -> Self {
        Self {
            version: version.clone(),
            name: row.name().to_owned(),
            terms: Terms::of_row(row),
        }
    }

    /// A row borrows from the allowlist, so it is read again where it is needed.
    fn row(&self) -> Result<Row<'_>, Refusal> {
        self.version.allowlist.row(&self.name, |_| false)
    }

    /// Whether [`check_files`](Self::check_files) can find anything wrong with `row`.
    pub(super) fn depends_on_files(row: &Row<'_>, policy: &Policy) -> bool {
        let workspace = &policy.workspace;
        let runs_in_root = working_folder(row, workspace).is_ok_and(|cwd| cwd == workspace.root());
        !runs_in_root || row.is_sandboxed(workspace) || row.sha256().is_some()
    }

    /// Finds what would block every call of the tool: a missing folder, a sandbox that exposes
    /// too much, or a changed program. A program that is not hashed by `stop_hashing_at` passes.
    pub(super) fn check_files(
        &self,
        policy: &Policy,
        stop_hashing_at: Option<Instant>,
    ) -> Result<(), Refusal> {
        let row = self.row()?;
        let workspace = &self.version.workspace;
        working_folder(&row, workspace)?;
        if let Some(sandbox) = sandbox_for(policy, &self.version, &row)? {
            folder::check_sandbox(&sandbox, workspace)?;
        }
        let Some(pin) = Pin::of(&self.version.allowlist, &row) else {
            return Ok(());
        };
        match stop_hashing_at {
            Some(time) => pin.verify_by(time, &policy.limits),
            None => pin.verify(&policy.limits, || false).map(drop),
        }
    }
}

/// `written` is what `toolbound.toml` says of the tool.
pub(super) fn describe_row(
    row: &Row<'_>,
    written: Option<&ToolConfig>,
    version: &CurrentPolicy,
    policy: &Policy,
    audience: Audience,
) -> Result<Description, Refusal> {
    let mut description = describe::describe(row, written, &policy.limits, audience);
    let patterns = PatternLists::for_row(row, version);
    if let Some(rights) = rights::sentence(row, &version.workspace, &patterns)? {
        description.text += &format!(" {rights}");
    }
    Ok(description)
}

impl Kind for Program {
    type Plan = Plan;

    fn describe(&self, policy: &Policy, audience: Audience) -> Result<Description, Refusal> {
        let written = self.version.config.tools.get(&self.name);
        describe_row(&self.row()?, written, &self.version, policy, audience)
    }

    fn terms(&self, _: &Policy) -> Terms {
        self.terms.clone()
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Plan, Refusal> {
        let row = self.row()?;
        let bound = plan::bind(&row, &self.version, context)?;
        let plan = Plan::new(&self.version, &row, &bound, context)?;
        if plan.input_kind.is_some() && context.audience() == Audience::Local {
            return Err(Refusal::invalid_arguments(format!(
                "`{}` runs as a job that takes input, so only a server's client can call it, and not from a script",
                self.name
            )));
        }
        Ok(plan)
    }

    fn question(plan: &Plan) -> Option<Arc<CallDetails>> {
        plan.question.clone()
    }

    fn resource(plan: &Plan) -> Resource {
        match plan.input_kind {
            // The pool of interactive jobs counts its process.
            Some(_) => Resource::Nothing,
            None => Resource::Process,
        }
    }

    fn run(mut plan: Plan, context: &mut Context<'_>) -> Result<Answer, Stop> {
        if let Some(commit) = plan.commit.take() {
            return Ok(commit.run(plan, context)?.into());
        }
        let result = match plan.changes.take() {
            Some(changes) => record_program(&changes, context, |context| run::run(plan, context)),
            None => run::run(plan, context),
        };
        Ok(result?.into())
    }
}

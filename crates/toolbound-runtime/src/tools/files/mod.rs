//! A row of the allowlist that names one of the file tools, which run inside Toolbound.
//!
//! `prepare` checks only the arguments' types. A path is judged when the tool opens it, so no wait
//! comes between the two.

mod arguments;
mod describe;
#[cfg(feature = "files")]
mod output;
#[cfg(feature = "files")]
mod restrictions;
#[cfg(feature = "files")]
mod run;
mod shown;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use limits_core::internal::key;
use toolbound_allowlist::Row;
use toolbound_allowlist::internal::{FileTool, approve_option};

use super::program::{Confinement, DryRun, describe_row, notes_on_waiting};
use super::{Audience, Context, Kind, Stop, Terms, changes, question};
use crate::model::{Answer, CallDetails, Description, Refusal};
use crate::policy::masks::{Index, PatternLists};
use crate::policy::{CurrentPolicy, Policy, blocked};
use arguments::Arguments;
pub(super) use arguments::CONTENTS;

/// A file tool's row, in the version of the policy in which it was found.
pub(crate) struct Files {
    version: CurrentPolicy,
    name: String,
    tool: FileTool,
    terms: Terms,
}

#[cfg_attr(not(feature = "files"), expect(dead_code))]
pub(crate) struct Plan {
    version: CurrentPolicy,
    tool: FileTool,
    arguments: Arguments,
    reads: Vec<PathBuf>,
    writes: Vec<PathBuf>,
    masks: Option<Arc<Index>>,
    ok_codes: Vec<i32>,
    changes: Option<changes::Plan>,
    question: Option<Arc<CallDetails>>,
}

impl Files {
    /// The tool of `row`, if that names a file tool.
    pub(super) fn of(version: &CurrentPolicy, row: &Row<'_>) -> Option<Self> {
        Some(Self {
            tool: FileTool::of(row)?,
            version: version.clone(),
            name: row.name().to_owned(),
            terms: Terms::of_row(row),
        })
    }

    /// The row, provided that this build has its tool.
    fn row(&self) -> Result<Row<'_>, Refusal> {
        let row = self.version.allowlist.row(&self.name, |_| false)?;
        if cfg!(feature = "files") {
            return Ok(row);
        }
        let cause = "this program was built without the file tools; turn on the feature `files` of toolbound-runtime";
        Err(blocked(row.name(), row.line(), cause))
    }

    pub(super) fn dry_run(&self, context: &mut Context<'_>) -> Result<DryRun, Refusal> {
        let plan = self.prepare(context)?;
        let row = self.row()?;
        let patterns = PatternLists::for_row(&row, &self.version);
        let shown = |folder: &PathBuf| folder.display().to_string();
        let workspace = self.version.workspace.root().to_owned();
        let mut limits = BTreeMap::new();
        for key in [key::direct_timeout, key::max_output] {
            limits.insert(key.name(), context.limits.get(key).to_string());
        }
        let mut notes =
            vec!["this tool runs inside Toolbound, and checks its paths then".to_owned()];
        notes.extend(notes_on_waiting(&row));
        Ok(DryRun {
            argv: plan.arguments.as_argv(&row),
            cwd: shown(&workspace),
            stdin_bytes: 0,
            env: BTreeMap::new(),
            limits,
            sandbox: Some(Confinement {
                read: [&workspace]
                    .into_iter()
                    .chain(&plan.reads)
                    .map(shown)
                    .collect(),
                write: plan.writes.iter().map(shown).collect(),
                net: "off".to_owned(),
                listen: Vec::new(),
                hide: patterns.hide,
                protect: patterns.protect,
            }),
            notes,
        })
    }
}

impl Kind for Files {
    type Plan = Plan;

    fn describe(&self, policy: &Policy, audience: Audience) -> Result<Description, Refusal> {
        let written = self.version.config.tools.get(&self.name);
        let written = describe::with_usual_words(self.tool, written);
        describe_row(
            &self.row()?,
            Some(&written),
            &self.version,
            policy,
            audience,
        )
    }

    fn terms(&self, _: &Policy) -> Terms {
        self.terms.clone()
    }

    fn prepare(&self, context: &mut Context<'_>) -> Result<Plan, Refusal> {
        let row = self.row()?;
        let arguments = Arguments::of(&row, &self.version.config, context)?;
        let tokens = &context.services.stores.tokens;
        let argv = arguments.as_argv(&row).into_iter();
        context.entry.set_argv(argv, tokens, &context.limits);
        let policy = &context.services.policy;
        let workspace = &self.version.workspace;
        let mut changes = None;
        if self.tool.writes() {
            changes = changes::Plan::of(&row, &self.version, policy)?;
        }
        let mut plan = Plan {
            changes,
            question: None,
            version: self.version.clone(),
            tool: self.tool,
            arguments,
            reads: row.read_folders(workspace)?,
            writes: row.write_folders(workspace)?,
            masks: Index::for_row(&row, &self.version, policy),
            ok_codes: row.ok_codes().to_vec(),
        };
        if approve_option(&row).is_some() {
            let values = question::Values {
                argv: shown::argv(&plan, &row, workspace.root())?,
                variables: Vec::new(),
                stdin: String::new(),
                folder: workspace.root(),
                exact: Vec::new(),
            };
            plan.question = question::for_row(&row, &self.version, context, || values)?;
        }
        Ok(plan)
    }

    fn question(plan: &Plan) -> Option<Arc<CallDetails>> {
        plan.question.clone()
    }

    #[cfg(feature = "files")]
    fn run(plan: Plan, context: &mut Context<'_>) -> Result<Answer, Stop> {
        Ok(run::run(&plan, context)?)
    }

    #[cfg(not(feature = "files"))]
    fn run(_: Plan, _: &mut Context<'_>) -> Result<Answer, Stop> {
        Err(Refusal::lost().into())
    }
}

//! The kinds of tool, each in a folder of its own behind the trait [`Kind`].
//!
//! A name is either a built-in tool, listed in [`BUILT_INS`], or a row of the allowlist. Nothing
//! outside this file needs to compare a tool's name.

pub(crate) mod asked;
pub(crate) mod catalog;
pub(crate) mod changes;
mod context;
mod files;
mod jobs;
mod kind;
mod output;
mod params;
pub(crate) mod program;
mod provisional;
mod question;
mod schema;
pub(crate) mod script;
mod services;
mod wait;

use toolbound_allowlist::Row;

use crate::model::{Caller, Cause, RUN_SCRIPT, Refusal};
use crate::policy::{CurrentPolicy, Policy, folder};
pub(crate) use context::{Client, Context, Origin};
use files::Files;
pub(crate) use jobs::answer_about;
pub use jobs::{JOB_CANCEL, JOB_STATUS};
pub(crate) use kind::{AnyKind, Audience, Placement, Prepared, Resource};
use kind::{Kind, Terms};
use program::{DryRun, Program};
pub use services::{CallObserver, Total};
pub(crate) use services::{CallTotals, Services};
pub(crate) use wait::{AwaitedJob, Forward, Forwarding, NewJob, Stop, Wait};

/// In the order in which they are listed. A new one is named `toolbound_*`, which no row may be.
const BUILT_INS: &[BuiltIn] = &[
    BuiltIn::new(RUN_SCRIPT, &script::RunScript, Access::NamedInToken),
    BuiltIn::new("read_output", &output::ReadOutput, Access::OwnResults),
    BuiltIn::new(JOB_STATUS, &jobs::JobStatus, Access::OwnJobs),
    BuiltIn::new(JOB_CANCEL, &jobs::JobCancel, Access::OwnJobs),
    BuiltIn::new(
        jobs::TOOLBOUND_INPUT,
        &jobs::SendInput,
        Access::OwnInteractiveJobs,
    ),
];

/// A tool that exists without a row. A script cannot call one.
pub(crate) struct BuiltIn {
    name: &'static str,
    kind: &'static dyn AnyKind,
    access: Access,
}

/// Who may call a built-in tool.
#[derive(PartialEq, Eq)]
enum Access {
    /// As for a row, a token must name it.
    NamedInToken,
    /// Every caller, since it reaches only what that caller's own calls have left.
    OwnResults,
    /// The same, but only through a server, since only a server has jobs.
    OwnJobs,
    /// The same, and it is listed only for a caller who can start such a job.
    OwnInteractiveJobs,
}

impl BuiltIn {
    const fn new(name: &'static str, kind: &'static dyn AnyKind, access: Access) -> Self {
        Self { name, kind, access }
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        BUILT_INS.iter().find(|built_in| built_in.name == name)
    }

    pub(crate) fn runs_outside_lanes(&self, policy: &Policy) -> bool {
        self.kind.terms(policy).placement == Placement::OutsideLanes
    }

    fn is_offered_to(&self, audience: Audience) -> bool {
        audience == Audience::Remote
            || matches!(self.access, Access::NamedInToken | Access::OwnResults)
    }
}

/// What a name stands for.
pub(crate) enum Target {
    BuiltIn(&'static BuiltIn),
    Program(Program),
    Files(Files),
}

impl Target {
    pub(crate) fn find(
        name: &str,
        policy: &Policy,
        caller: &Caller,
        audience: Audience,
    ) -> Result<Self, Refusal> {
        match BuiltIn::named(name) {
            Some(built_in) if built_in.is_offered_to(audience) => Ok(Self::BuiltIn(built_in)),
            _ => {
                let version = policy.current_in(caller.folder())?;
                let may_suggest = |other: &str| may_call(caller, other);
                let row = version.allowlist.row(name, may_suggest)?;
                folder::check_row(&row, &version.workspace)?;
                Ok(Self::of_row(&version, &row))
            }
        }
    }

    /// The tool of `row`, which is a row of that `version` of the policy.
    fn of_row(version: &CurrentPolicy, row: &Row<'_>) -> Self {
        match Files::of(version, row) {
            Some(files) => Self::Files(files),
            None => Self::Program(Program::of(version, row)),
        }
    }

    /// Prepares the call of `context`, and describes its plan.
    pub(crate) fn dry_run(&self, context: &mut Context<'_>) -> Result<DryRun, Refusal> {
        match self {
            Self::Program(program) => program::dry_run(program, context),
            Self::Files(files) => files.dry_run(context),
            Self::BuiltIn(built_in) => Err(Cause::NotFound.because(format!(
                "`{}` is built in and runs no program; a dry run needs a tool of the allowlist",
                built_in.name
            ))),
        }
    }

    pub(crate) fn kind(&self) -> &dyn AnyKind {
        match self {
            Self::BuiltIn(built_in) => built_in.kind,
            Self::Program(program) => program,
            Self::Files(files) => files,
        }
    }
}

/// Whether the token of `caller`, if there is one, covers the tool `name`.
pub(crate) fn may_call(caller: &Caller, name: &str) -> bool {
    let Some(grant) = caller.grant() else {
        return true;
    };
    grant.tools.contains(name)
        || BuiltIn::named(name).is_some_and(|built_in| built_in.access != Access::NamedInToken)
}

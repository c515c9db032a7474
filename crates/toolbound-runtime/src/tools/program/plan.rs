//! From a call and its row to the command that would run.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use toolbound_allowlist::internal::{
    InputKind, bind_checked, interactive_option, is_git_commit, variables, writes_repository,
};
use toolbound_allowlist::{Network, Row};
use toolbound_exec::internal::{with_incidental_read, with_resolved_write};
use toolbound_exec::{Capture, Command};

use super::denials::Reach;
use super::git::commit::Commit;
use super::git::{GitSetup, search};
use super::masks::PathValues;
use super::network::NetworkPlan;
use super::{caches, values};
use crate::model::{Call, CallDetails, Refusal};
use crate::policy::masks::{CallMasks, Index};
use crate::policy::{CurrentPolicy, Pin, folder, sandbox_for};
use crate::tools::{Context, changes, question};

/// A call that has passed every check but that of its program's digest, which can be slow.
pub(crate) struct Plan {
    /// It lacks only the input, which may be large and so stays in the call until it is run.
    pub(super) command: Command<'static>,
    pub(super) has_input: bool,
    pub(super) writes_repository: bool,
    /// Present if the row is interactive.
    pub(super) input_kind: Option<InputKind>,
    pub(super) question: Option<Arc<CallDetails>>,
    pub(super) network: Option<NetworkPlan>,
    pub(super) pin: Option<Pin>,
    pub(super) line: usize,
    pub(super) ok_codes: Vec<i32>,
    pub(super) notes: Vec<String>,
    /// What the sandbox can read besides the row's own grants.
    pub(super) git_reads: Vec<PathBuf>,
    /// Present if the call has a sandbox.
    pub(super) reach: Option<Reach>,
    pub(super) masks: Option<Arc<CallMasks>>,
    pub(super) changes: Option<changes::Plan>,
    /// Present for `builtin:git_commit`, whose `command` is git without arguments.
    pub(super) commit: Option<Commit>,
}

/// A row's argv and working folder for one call.
pub(super) struct Bound {
    pub(super) argv: Vec<OsString>,
    pub(super) cwd: PathBuf,
    variables: Vec<(String, OsString)>,
    pub(super) input_bytes: usize,
    notes: Vec<String>,
    pub(super) mask_index: Option<Arc<Index>>,
}

/// Turns the call's values into argv, and notes that in the call's audit entry.
pub(super) fn bind(
    row: &Row<'_>,
    version: &CurrentPolicy,
    context: &mut Context<'_>,
) -> Result<Bound, Refusal> {
    let arguments = values::for_row(row, context, &version.config.ignore_arguments);
    let mut values = Vec::new();
    for (name, json) in &arguments {
        values.push((*name, values::value_of(json)));
    }
    let policy = &context.services.policy;
    let mask_index = Index::for_row(row, version, policy);
    let path_values = PathValues::new(mask_index.as_ref(), row.is_sandboxed(&version.workspace));
    let check = |path: &Path| path_values.objection_to(path);
    let invocation = bind_checked(row, &values, &version.workspace, &context.limits, &check)?;
    let mut argv = invocation.argv().to_vec();
    let mut notes = invocation.notes().to_vec();
    notes.extend(search::follow_links(row, &mut argv, invocation.cwd()));
    notes.extend(values::doubtful_path(row, &arguments, invocation.cwd()));
    let secrets = Secrets::of(row);
    let variables = variables(&invocation).to_vec();
    // The audit log has the variables in front of the program, as a shell would.
    let masked = secrets.mask_variables(&variables);
    let masked = masked.chain(argv.iter().map(|argument| secrets.mask(argument)));
    let tokens = &context.services.stores.tokens;
    context.entry.set_argv(masked, tokens, &context.limits);
    Ok(Bound {
        argv,
        cwd: invocation.cwd().to_owned(),
        variables,
        input_bytes: invocation.stdin().len(),
        notes,
        mask_index,
    })
}

impl Bound {
    fn shown<'a>(&'a self, row: &Row<'_>, context: &'a Context<'_>) -> question::Values<'a> {
        let secrets = Secrets::of(row);
        let stdin = if self.input_bytes > 0 {
            stdin_of(context.call)
        } else {
            ""
        };
        let values = self.variables.iter().map(|(_, value)| value);
        let values = self.argv.iter().chain(values);
        let mut exact = Vec::from_iter(values.map(|value| value.as_encoded_bytes()));
        exact.push(stdin.as_bytes());
        question::Values {
            argv: self.argv.iter().map(|value| secrets.mask(value)).collect(),
            variables: secrets.mask_variables(&self.variables).collect(),
            stdin: secrets.mask(stdin.as_ref()),
            folder: &self.cwd,
            exact,
        }
    }
}

pub(super) fn stdin_of(call: &Call) -> &str {
    let stdin = call.arguments.get("stdin");
    stdin.and_then(|value| value.as_str()).unwrap_or_default()
}

impl Plan {
    pub(super) fn new(
        version: &CurrentPolicy,
        row: &Row<'_>,
        bound: &Bound,
        context: &Context<'_>,
    ) -> Result<Self, Refusal> {
        let capture = if context.call.full_capture {
            Capture::Full
        } else {
            Capture::Window
        };
        let mut command =
            Command::new(row.program(), &context.limits).args(bound.argv.iter().skip(1));
        let policy = &context.services.policy;
        let mut git = GitSetup::default();
        let mut reach = None;
        let mut masks = None;
        let mut commit = None;
        if let Some(mut sandbox) = sandbox_for(policy, version, row)? {
            let mut mask_index = bound.mask_index.clone();
            let mut can_write = !row.write_folders(&version.workspace)?.is_empty();
            if is_git_commit(row) {
                let planned = commit.insert(Commit::new(
                    row,
                    bound,
                    &sandbox,
                    &version.workspace,
                    policy,
                )?);
                command = Command::new(&planned.git, &context.limits);
                sandbox = with_resolved_write(sandbox, &planned.repository.common_dir);
                // Only git runs in there. Without namespaces it could not work in a masked `.git`.
                mask_index = mask_index.and_then(|index| index.only_hiding(policy));
            } else if let Some(repository) = mask_index.as_deref().and_then(Index::open_repository)
            {
                sandbox = with_resolved_write(sandbox, &repository.common_dir);
                can_write = true;
            }
            git = GitSetup::new(row, &version.workspace, policy, &bound.cwd, &sandbox);
            for path in &git.reads {
                sandbox = with_incidental_read(sandbox, path);
            }
            folder::check_sandbox(&sandbox, &version.workspace)?;
            reach = Some(Reach {
                workspace: Arc::clone(&version.workspace),
                sandbox: sandbox.clone(),
                masks: bound.mask_index.clone(),
                cwd: bound.cwd.clone(),
                refuses_network_unseen: matches!(row.network(), Network::Off | Network::Ports(_)),
            });
            if let Some(index) = mask_index {
                let (call_masks, masked) =
                    CallMasks::new(index, &version.workspace, sandbox, can_write);
                masks = Some(call_masks);
                sandbox = masked;
            }
            command = command.sandbox(sandbox);
        }
        command = command.cwd(&bound.cwd).capture(capture);
        for (name, value) in git.variables {
            command = command.env(name, value);
        }
        for &(name, value) in row.env() {
            command = match value {
                Some(value) => command.env(name, value),
                None => command.pass_env(name),
            };
        }
        for (name, value) in caches::variables(row, &version.workspace)? {
            command = command.env(name, value);
        }
        for (name, value) in &bound.variables {
            command = command.env(name, value);
        }
        for name in row.secrets() {
            command = command.secret(name);
        }
        if let Some(bytes) = row.memory() {
            command = command.memory(bytes);
        }
        Ok(Self {
            command,
            has_input: bound.input_bytes > 0,
            writes_repository: writes_repository(row),
            input_kind: interactive_option(row),
            question: question::for_row(row, version, context, || bound.shown(row, context))?,
            pin: Pin::of(&version.allowlist, row),
            network: NetworkPlan::of(row, context),
            line: row.line(),
            ok_codes: row.ok_codes().to_vec(),
            notes: [&bound.notes[..], &git.notes].concat(),
            git_reads: git.reads,
            reach,
            masks,
            commit,
            changes: changes::Plan::of(row, version, policy)?,
        })
    }
}

/// The values of a row's `secret=` variables.
pub(in crate::tools) struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    pub(super) fn of(row: &Row<'_>) -> Self {
        Self::named(row.secrets())
    }

    pub(in crate::tools) fn named(names: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let values = names.into_iter().filter_map(env::var_os);
        Self(values.map(OsStringExt::into_vec).collect())
    }

    pub(super) fn in_lower_case(self) -> Self {
        Self(
            self.0
                .iter()
                .map(|value| value.to_ascii_lowercase())
                .collect(),
        )
    }

    /// Each as `NAME=value`.
    fn mask_variables(&self, variables: &[(String, OsString)]) -> impl Iterator<Item = String> {
        let assignment =
            |(name, value): &(String, OsString)| format!("{name}={}", self.mask(value));
        variables.iter().map(assignment)
    }

    /// `text` as it may be shown or logged.
    pub(in crate::tools) fn mask(&self, text: &OsStr) -> String {
        toolbound_exec::internal::mask(&text.to_string_lossy(), &self.0)
    }
}

//! Warnings about how a row fits its machine, its workspace and its hosts.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use limits_core::internal::fixed::allowlist::HOST_NAME_CHARS;
use limits_core::internal::{format_duration, quote};
use limits_core::{Budget, Lane, Limits, Source};

use crate::allowlist::verdict_for_runtime;
use crate::problem::{Problem, SpannedProblem};
use crate::resolve::resolve_or_keep;
use crate::{Allowlist, Row, RowLane, Verdict, Workspace, options};

pub(super) fn warnings<'a>(
    row: &Row<'a>,
    limits: &Limits,
) -> impl Iterator<Item = SpannedProblem<'a>> {
    [
        unportable_name(row.name()).map(|problem| problem.at(row.name())),
        program_problem(row.program()).map(|problem| problem.at(row.fields.program)),
        unreachable_timeout(row, limits),
    ]
    .into_iter()
    .flatten()
}

fn unportable_name(name: &str) -> Option<Problem> {
    let is_portable = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    if name.len() <= HOST_NAME_CHARS && name.chars().all(is_portable) {
        return None;
    }
    Some(Problem::new(
        format!("some MCP hosts reject or rewrite the name {}", quote(name)),
        format!("use at most {HOST_NAME_CHARS} ASCII letters, digits, `_` and `-`"),
    ))
}

fn program_problem(program: &Path) -> Option<Problem> {
    // Only a built-in tool's name is not absolute.
    if !program.is_absolute() {
        return None;
    }
    let Ok(file) = fs::metadata(program) else {
        let remedy = if program.as_os_str().as_encoded_bytes().contains(&b' ') {
            "correct the path; arguments belong in the fourth field"
        } else {
            "install it, or correct the path"
        };
        return Some(Problem::new(
            "the program is missing or out of reach",
            remedy,
        ));
    };
    if !file.is_file() || file.mode() & 0o111 == 0 {
        return Some(Problem::new(
            "the program is not an executable file",
            "run `chmod +x` on it, or correct the path",
        ));
    }
    if others_may_write(&file) {
        return Some(Problem::new(
            "the program is writable by other users",
            "run `chmod go-w` on it",
        ));
    }
    // In a sticky folder, such as /tmp, only an entry's owner may replace it.
    let is_open = |folder: &&Path| {
        fs::metadata(folder).is_ok_and(|meta| others_may_write(&meta) && meta.mode() & 0o1000 == 0)
    };
    let target = resolve_or_keep(program).target;
    let folder = program
        .ancestors()
        .skip(1)
        .chain(target.ancestors().skip(1))
        .find(is_open)?;
    let folder = quote(&folder.to_string_lossy());
    Some(Problem::new(
        format!("the program can be replaced, since {folder} is writable by other users"),
        "run `chmod go-w` on that folder, or move the program",
    ))
}

/// Write access for the group does not count if the group's id is the owner's, since by convention
/// such a group has no other member.
fn others_may_write(file: &Metadata) -> bool {
    file.mode() & 0o002 != 0 || (file.mode() & 0o020 != 0 && file.gid() != file.uid())
}

fn unreachable_timeout<'a>(row: &Row<'a>, limits: &Limits) -> Option<SpannedProblem<'a>> {
    let written = options::find(row.fields.options, &["timeout"])?;
    let timeout = limits
        .clone()
        .with(row.overrides(), Source::Row)
        .timeout(Lane::Direct);
    // These calls run as jobs, whatever their lane.
    let is_job = row.options.interactive.is_some() || row.options.approve.is_some();
    if is_job || row.lane() != RowLane::Sync || timeout <= Budget::Limited(limits.sync_budget()) {
        return None;
    }
    let budget = format_duration(limits.sync_budget());
    let problem = Problem::new(
        format!("a server ends this call at the sync budget of {budget}, before this timeout"),
        "add `lane=auto` or `lane=job`, or raise `edge_window`",
    );
    Some(problem.at(written))
}

/// The warning that unsandboxed rows could rewrite the policy, and the line of the first such row.
/// The rows share one warning because they share one remedy.
pub(super) fn exposed_policy<'a>(
    allowlist: &'a Allowlist<'a>,
    workspace: &Workspace,
) -> Option<(usize, SpannedProblem<'a>)> {
    let policy = workspace.policy_files.iter().find(|file| {
        let path = resolve_or_keep(file);
        path.entry.starts_with(workspace.root()) || path.target.starts_with(workspace.root())
    })?;
    let mut rows = allowlist
        .entries()
        .filter_map(|entry| match verdict_for_runtime(&entry) {
            Verdict::Allowed(row) if !row.is_sandboxed(workspace) => Some(row),
            _ => None,
        });
    let first = rows.next()?;
    let who = match rows.count() {
        0 => "this row runs".to_owned(),
        others => format!("this row and {others} more run"),
    };
    let file = quote(&policy.file_name()?.to_string_lossy());
    let problem = Problem::new(
        format!(
            "{who} without a sandbox in the workspace that holds {file}, so a tool could rewrite the policy"
        ),
        "add `sandbox=on`, or keep the policy outside the workspace, as `toolbound init` does",
    );
    Some((first.line(), problem.at(first.name())))
}

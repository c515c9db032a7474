//! A file tool's call as the person who approves it sees it.
//!
//! A name may be a link, and a link may change while the call waits. So the question says where each
//! name leads, and is asked again if that changes.

use std::path::Path;
use std::sync::Arc;

use limits_core::internal::{quote, resolve_links};
use toolbound_allowlist::internal::FileTool;
use toolbound_allowlist::{ParamType, Row};

use super::Plan;
use crate::model::{Cause, Refusal};
use crate::policy::masks::{EntryKind, Restrictions};

/// The call of `plan` in words. It is refused if nobody could judge it, or if a yes could not help it.
pub(super) fn argv(plan: &Plan, row: &Row<'_>, workspace: &Path) -> Result<Vec<String>, Refusal> {
    if plan.tool == FileTool::Undo && plan.arguments.optional_text("change_id").is_none() {
        return Err(Refusal::invalid_arguments(
            "a person must approve this undo, and the latest change may be another by then; give its `change_id`",
        ));
    }
    let mut argv = plan.arguments.in_full(row);
    for param in row
        .params()
        .filter(|param| *param.kind() == ParamType::Path)
    {
        let given = plan.arguments.optional_text(param.name()).unwrap_or(".");
        let resolved = resolve_links(workspace, Path::new(given));
        let path = match plan.tool {
            // These act on a link itself.
            FileTool::Move | FileTool::Delete => resolved.entry,
            _ => resolved.target,
        };
        if !is_in_reach(&path, plan, workspace) {
            return Err(Cause::ForbiddenPath.because(format!(
                "{} is hidden, or outside this tool's folders; give another path",
                quote(given)
            )));
        }
        if path != workspace.join(given) {
            argv.push(format!("{} leads to {}", param.name(), path.display()));
        }
    }
    Ok(argv)
}

fn is_in_reach(path: &Path, plan: &Plan, workspace: &Path) -> bool {
    let mut granted = plan.reads.iter().chain(&plan.writes);
    let hides = |index: &Arc<_>| {
        Restrictions::of(index).is_ok_and(|masks| masks.hides(path, EntryKind::at(path)))
    };
    (path.starts_with(workspace) || granted.any(|folder| path.starts_with(folder)))
        && !plan.masks.as_ref().is_some_and(hides)
}

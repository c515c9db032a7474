//! The operator's view of what calls have changed, and the operator's undo.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use limits_core::{Cancel, Lane};
use serde::Serialize;
use toolbound_changes::internal::{Author, Change, ChangedPath, Error, Patience, UndoRequest};

use super::Operator;
use crate::model::{CallResult, Caller, Cause, Changes, Refusal};
use crate::policy::masks::{Unstored, UnstoredRules};
use crate::store::audit::AuditEntry;
use crate::support::clock;
use crate::tools::changes::{report, undo};

/// What the operator's undo is called in the audit log and among the changes.
const UNDO: &str = "toolbound undo";

/// A stored change, as `toolbound changes` shows it.
#[derive(Debug, Serialize)]
pub struct ChangeSummary {
    time: String,
    who: String,
    tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    undoes: Option<String>,
    undone: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    half_undone: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    interrupted: bool,
    #[serde(flatten)]
    changes: Changes,
}

impl ChangeSummary {
    fn of(change: Change, paths: &[ChangedPath]) -> Self {
        Self {
            changes: report::changes(Some(&change.id), paths),
            time: clock::timestamp(change.time_ms),
            who: change.author.owner,
            tool: change.author.tool,
            undoes: change.undoes,
            undone: change.is_undone,
            half_undone: change.is_half_undone,
            interrupted: change.was_interrupted,
        }
    }
}

/// What `toolbound undo` was asked to do.
#[derive(Debug)]
pub struct UndoOrder<'a> {
    /// Without an id, the latest change that is neither an undo nor undone, whoever made it.
    pub id: Option<&'a str>,
    /// Paths that are left as they are. They count from the workspace.
    pub except: &'a [PathBuf],
    /// Whether to restore even the paths that have changed since.
    pub force: bool,
}

impl Operator<'_> {
    /// Whether `toolbound.toml` turns undo on.
    pub fn records_changes(self) -> bool {
        self.services.policy.settings.latest_sound().undo
    }

    /// The latest `count` changes of the workspace, oldest first.
    pub fn changes(self, count: usize) -> io::Result<Vec<ChangeSummary>> {
        let unstored = self
            .unstored()
            .map_err(|refusal| io::Error::other(refusal.message))?;
        let mut summaries = Vec::new();
        let add =
            &mut |change, paths: &[ChangedPath]| summaries.push(ChangeSummary::of(change, paths));
        self.services
            .stores
            .changes
            .list(count, &unstored, add)
            .map_err(io::Error::other)?;
        Ok(summaries)
    }

    /// Writes the diff of the change `id` to `out`, and returns the change with all its paths.
    pub fn diff(self, id: &str, out: &mut dyn Write) -> io::Result<ChangeSummary> {
        let unstored = self
            .unstored()
            .map_err(|refusal| io::Error::other(refusal.message))?;
        let written = self.services.stores.changes.diff(id, &unstored, out);
        let (change, paths) = written.map_err(io::Error::other)??;
        let mut summary = ChangeSummary::of(change, &[]);
        summary.changes.paths = paths.iter().map(report::path_change).collect();
        Ok(summary)
    }

    /// Takes back anyone's change, whatever is protected, and records that in the audit log.
    pub fn undo(self, order: &UndoOrder<'_>, cancel: &Cancel) -> CallResult {
        let started = Instant::now();
        let result = self
            .try_undo(order, cancel)
            .unwrap_or_else(CallResult::from);
        let mut result = result.with_duration(started.elapsed());
        let mut entry = AuditEntry::new(Caller::local().name(), UNDO, Lane::Direct);
        let argv = order.id.into_iter().chain(order.force.then_some("--force"));
        entry.set_argv(
            argv.map(str::to_owned),
            &self.services.stores.tokens,
            &self.services.policy.limits,
        );
        self.services.record(&entry, &mut result);
        result
    }

    fn try_undo(self, order: &UndoOrder<'_>, cancel: &Cancel) -> Result<CallResult, Refusal> {
        let policy = &self.services.policy;
        let mut except = Vec::new();
        for path in order.except {
            except.push(within(policy.workspace.root(), path)?);
        }
        let author = Author {
            owner: Caller::local().name().to_owned(),
            tool: UNDO.to_owned(),
            script: None,
        };
        let request = UndoRequest {
            id: order.id,
            reaches_all_owners: true,
            except: &except,
            force: order.force,
            ..UndoRequest::latest(author)
        };
        let patience = Patience::new(None, cancel);
        let error = match self
            .services
            .stores
            .changes
            .undo(&request, &self.unstored()?, &patience)
        {
            Ok(undone) => return Ok(undo::result_of(undone, &policy.limits)),
            Err(Error::Stopped) if cancel.is_cancelled() => {
                return Err(Refusal::cancelled_before_start());
            }
            Err(error) => error,
        };
        let remedy = match error {
            Error::Conflict(_) if !order.force => {
                "undo the later changes first, leave these out with `--except`, or overwrite them with `--force`"
            }
            Error::Conflict(_) => {
                "move them out of the way, make them again if they are folders, or leave them out with `--except`"
            }
            Error::Forbidden(_) | Error::NotKept(_) | Error::OnlyCopies(_) => {
                "`--except` leaves them out, and restores the rest"
            }
            Error::IdleExceptions(_) => "give paths as `toolbound changes` shows them",
            Error::Unknown(_) => "`toolbound changes` lists the ids",
            _ => "",
        };
        Ok(undo::failure(&error, remedy, self.records_changes()))
    }

    fn unstored(self) -> Result<Unstored, Refusal> {
        let policy = &self.services.policy;
        let rules = UnstoredRules::of(None, &policy.current()?, policy);
        rules
            .now(policy)
            .map_err(|cause| Cause::Storage.because(cause))
    }
}

/// `path` as the store has it: from the workspace, and without `.`.
fn within(workspace: &Path, path: &Path) -> Result<PathBuf, Refusal> {
    let mut inside = PathBuf::new();
    for part in path.strip_prefix(workspace).unwrap_or(path).components() {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::CurDir => {}
            _ => {
                let message = format!(
                    "`--except` cannot be {path:?}; give a path as `toolbound changes` shows it"
                );
                return Err(Refusal::invalid_arguments(message));
            }
        }
    }
    Ok(inside)
}

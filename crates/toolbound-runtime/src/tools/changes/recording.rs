//! Running a call between the start and the end of its recording.

use std::path::Path;
use std::time::Instant;

use limits_core::Cancel;
use limits_core::internal::fixed::changes::{NAMED_PATHS, SHORTEST_FINAL_SCAN};
use toolbound_changes::internal::{Author, Error, Joined, PathRecording, Patience, Recorded};
use toolbound_files::internal::{Error as FileError, Observer};

use super::{Plan, own_paths, report};
use crate::model::{Answer, CallResult, Cause, Refusal};
use crate::policy::masks::UnstoredRules;
use crate::tools::{Context, Origin};

/// Calls `run`, which runs a program, and adds what that changed to its result.
pub(crate) fn record_program(
    plan: &Plan,
    context: &mut Context<'_>,
    run: impl FnOnce(&mut Context<'_>) -> Result<CallResult, Refusal>,
) -> Result<CallResult, Refusal> {
    let services = context.services;
    let unstored = match plan.unstored.now(&services.policy) {
        Ok(unstored) => unstored,
        Err(cause) => return run(context).map(|result| unrecorded(result, &cause, context)),
    };
    let tracker = &services.stores.changes;
    let recording = match tracker.begin(
        author(context),
        &plan.folders,
        &unstored,
        &patience(context),
    ) {
        Ok(recording) => recording,
        Err(Error::Stopped) => return Err(out_of_time(context)),
        Err(error) => {
            return run(context).map(|result| unrecorded(result, &error.to_string(), context));
        }
    };
    let outcome = run(context);
    let recorded = recording.finish(&unstored, &final_patience(context));
    // A run can fail after its program has started.
    if outcome.is_err()
        && recorded
            .as_ref()
            .is_ok_and(|recorded| recorded.id.is_none())
    {
        return outcome;
    }
    let mut result = outcome.unwrap_or_else(CallResult::from);
    tell(recorded, &mut result, context);
    Ok(result)
}

/// Calls `run`, which runs a file tool with an observer, and adds what that changed to its result.
pub(crate) fn record_file_tool(
    plan: &Plan,
    context: &mut Context<'_>,
    run: impl FnOnce(&mut Context<'_>, &mut dyn Observer) -> Result<Answer, Refusal>,
) -> Result<Answer, Refusal> {
    let services = context.services;
    let unstored = plan.unstored.now(&services.policy);
    // This takes the store's lock before the tool takes any of its own, so the two cannot deadlock.
    let recording = match &unstored {
        Ok(unstored) => match services.stores.changes.begin_by_path(
            author(context),
            unstored,
            &patience(context),
        ) {
            Err(Error::Stopped) => return Err(out_of_time(context)),
            begun => begun.map_err(|error| error.to_string()),
        },
        Err(cause) => Err(cause.clone()),
    };
    let mut observer = PathObserver {
        recording,
        folder: context.call.caller.folder(),
    };
    let outcome = run(context, &mut observer);
    match observer.recording {
        Ok(recording) => {
            let recorded = recording.finish(&final_patience(context));
            let mut answer = outcome?;
            tell(recorded, &mut answer.result, context);
            Ok(answer)
        }
        Err(cause) => {
            let mut answer = outcome?;
            if answer.result.is_ok() {
                answer.result = unrecorded(answer.result, &cause, context);
            }
            Ok(answer)
        }
    }
}

/// Makes one change of those that the calls of a finished script have made, and adds it to `result`.
pub(crate) fn join_script(result: &mut CallResult, context: &Context<'_>) {
    const APART: &str = "this script's changes must be undone one at a time, the latest first";
    match try_to_join(context) {
        Ok(Joined::One(mut joined)) => {
            own_paths::in_change(&mut joined, &context.call.caller);
            result.changes = report::changes(joined.id.as_deref(), &joined.paths);
        }
        Ok(Joined::Apart(ids)) => {
            let latest = Vec::from_iter(ids.iter().rev().take(NAMED_PATHS).map(String::as_str));
            let (count, latest) = (ids.len(), latest.join(", "));
            result
                .notes
                .push(format!("{APART}; it made {count}: {latest}"));
        }
        Err(cause) => result.notes.push(format!("{APART}, because {cause}")),
    }
}

fn try_to_join(context: &Context<'_>) -> Result<Joined, String> {
    let services = context.services;
    let policy = &services.policy;
    let version = policy.current().map_err(|refusal| refusal.message)?;
    let unstored = UnstoredRules::of(None, &version, policy).now(policy)?;
    let (script, patience) = (&context.entry.id, final_patience(context));
    let tracker = &services.stores.changes;
    let joined = tracker.join(script, author(context), &unstored, &patience);
    joined.map_err(|error| error.to_string())
}

struct PathObserver<'a> {
    /// A file tool's recording, or why it has none.
    recording: Result<PathRecording<'a>, String>,
    /// The token's folder, from which the tool's paths count.
    folder: Option<&'a Path>,
}

impl Observer for PathObserver<'_> {
    fn before_change(&mut self, path: &Path) -> Result<(), FileError> {
        let stopped = Err(Error::Stopped.to_string());
        let in_folder = self.folder.map(|folder| folder.join(path));
        let path = in_folder.as_deref().unwrap_or(path);
        self.recording = match std::mem::replace(&mut self.recording, stopped) {
            Ok(recording) => match recording.before_change(path) {
                Err(Error::Stopped) => return Err(FileError::Failed(OUT_OF_TIME.to_owned())),
                kept => kept.map_err(|error| error.to_string()),
            },
            failed => failed,
        };
        Ok(())
    }
}

const OUT_OF_TIME: &str = "the call used up its time while files were copied for undo, and changed nothing; \
                           try again, since the copying goes on where it stopped";

pub(super) fn out_of_time(context: &Context<'_>) -> Refusal {
    if context.cancel.is_cancelled() {
        return Refusal::cancelled_before_start();
    }
    Cause::QueueTimeout.because(OUT_OF_TIME)
}

pub(super) fn author(context: &Context<'_>) -> Author {
    Author {
        owner: context.call.caller.name().to_owned(),
        tool: context.call.name.clone(),
        script: context.entry.script_id.clone(),
    }
}

pub(super) fn patience(context: &Context<'_>) -> Patience {
    Patience::new(
        context.budget().deadline_from(context.since),
        &context.cancel,
    )
}

/// A call that was cancelled or timed out has made changes too, so this outlasts the call's own.
fn final_patience(context: &Context<'_>) -> Patience {
    let soonest = Instant::now() + SHORTEST_FINAL_SCAN;
    let deadline = match context.origin {
        Origin::Client(_) => context.budget().deadline_from(context.since),
        // The script has ended, and its client waits only for this.
        Origin::Script(_) if context.cancel.is_cancelled() => Some(soonest),
        Origin::Script(_) | Origin::Direct | Origin::Job(_) => None,
    };
    Patience::new(
        deadline.map(|deadline| deadline.max(soonest)),
        &Cancel::new(),
    )
}

fn unrecorded(mut result: CallResult, cause: &str, context: &Context<'_>) -> CallResult {
    tracing::warn!(
        id = context.entry.id,
        cause,
        "a call's changes are not recorded"
    );
    let note = format!("what this call changed cannot be undone, because {cause}");
    context.add_note(&mut result, note);
    result
}

fn tell(recorded: Result<Recorded, Error>, result: &mut CallResult, context: &Context<'_>) {
    let notes = match recorded {
        Ok(mut recorded) => {
            own_paths::in_change(&mut recorded, &context.call.caller);
            result.changes = report::changes(recorded.id.as_deref(), &recorded.paths);
            if recorded.has_overlapped && recorded.id.is_some() {
                let note = "another call ran meanwhile, so some of these changes may be its work";
                result.notes.push(note.to_owned());
            }
            report::shortfalls(&recorded, &context.limits)
        }
        Err(error) => vec![format!(
            "what this call changed is not recorded yet, because {error}; the next call will try again"
        )],
    };
    for note in notes {
        context.add_note(result, note);
    }
}

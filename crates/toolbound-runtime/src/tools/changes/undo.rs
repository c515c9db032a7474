//! An undo as a call's result, for `builtin:undo` and for `toolbound undo`.

use std::path::Path;

use limits_core::internal::escape_controls;
use limits_core::{Limits, Window};
use toolbound_changes::internal::{Error, UndoRequest, Undone, name_paths};

use super::recording::{author, out_of_time, patience};
use super::{own_paths, report};
use crate::model::{CallResult, Cause, Refusal};
use crate::policy::masks::UnstoredRules;
use crate::tools::Context;

/// Takes back one of the caller's changes. `may_write` is given each path, and whether it is a folder.
pub(crate) fn run(
    id: Option<&str>,
    unstored: &UnstoredRules,
    may_write: &dyn Fn(&Path, bool) -> bool,
    context: &Context<'_>,
) -> Result<CallResult, Refusal> {
    let services = context.services;
    let unstored = unstored
        .now(&services.policy)
        .map_err(|cause| Cause::Storage.because(cause))?;
    let request = UndoRequest {
        id,
        may_write,
        ..UndoRequest::latest(author(context))
    };
    let tracker = &services.stores.changes;
    let mut outcome = tracker.undo(&request, &unstored, &patience(context));
    own_paths::in_undo(&mut outcome, &context.call.caller);
    let mut result = match outcome {
        Ok(undone) => result_of(undone, &context.limits),
        Err(Error::Stopped) => return Err(out_of_time(context)),
        Err(error) => {
            let remedy = match error {
                Error::Conflict(_) => "undo the later changes first, or edit the files",
                Error::Forbidden(_) | Error::NotKept(_) | Error::OnlyCopies(_) => {
                    "ask the user, who has `toolbound undo`"
                }
                Error::Interrupted(_) => "ask the user, then give its `change_id`",
                _ => "",
            };
            failure(&error, remedy, services.policy.settings.latest_sound().undo)
        }
    };
    if context.call.full_capture {
        let stdout = result.output().into();
        result = result.with_streams(stdout, Vec::new());
    }
    Ok(result)
}

pub(crate) fn result_of(undone: Undone, limits: &Limits) -> CallResult {
    let Undone {
        change,
        recorded,
        remaining_folders,
    } = undone;
    let mut window = Window::new(limits.max_output());
    window.push(&format!(
        "undid {}, made by {}\n",
        change.id,
        escape_controls(&change.author.tool)
    ));
    let mut result = CallResult::exited(0, true).with_window(window.render(""));
    match recorded {
        Ok(recorded) => {
            result.changes = report::changes(recorded.id.as_deref(), &recorded.paths);
            result.notes = report::shortfalls(&recorded, limits);
        }
        Err(error) => result.notes.push(format!(
            "this undo is not recorded, because {error}; undo {} again once that is mended",
            change.id
        )),
    }
    if !remaining_folders.is_empty() {
        let folders = name_paths(&remaining_folders);
        result.notes.push(format!(
            "these folders stay, since they hold other files: {folders}"
        ));
    }
    result
}

/// `remedy` may be empty. `is_on` is whether `toolbound.toml` turns undo on.
pub(crate) fn failure(error: &Error, remedy: &str, is_on: bool) -> CallResult {
    let message = match error {
        Error::NothingToUndo if !is_on => {
            format!("{error}; changes are recorded only with `undo = \"on\"` in toolbound.toml")
        }
        _ if remedy.is_empty() => error.to_string(),
        _ => format!("{error}; {remedy}"),
    };
    let cause = match error {
        Error::Stopped => Cause::QueueTimeout,
        Error::Store(_) => Cause::Storage,
        Error::NothingToUndo | Error::Unknown(_) => Cause::UnknownChange,
        Error::AlreadyUndone(_) | Error::Conflict(_) | Error::Interrupted(_) => Cause::Conflict,
        Error::IdleExceptions(_) => return Refusal::invalid_arguments(message).into(),
        Error::Forbidden(_) => Cause::ForbiddenPath,
        Error::NotKept(_) | Error::OnlyCopies(_) => Cause::NotKept,
        Error::Restore(..) | Error::HalfDone(..) => {
            return CallResult {
                error: Some(Cause::FileError.because(message).into()),
                ..CallResult::exited(2, false)
            };
        }
    };
    cause.because(message).into()
}

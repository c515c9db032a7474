//! Running a file tool, and reporting as a program would.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use toolbound_allowlist::internal::FileTool;
use toolbound_exec::Ending;
use toolbound_files::internal::{
    Delete, Edit, EntryKind, Error, Host, Image, List, Move, Observer, Read, Scope, Search, Write,
};

use super::Plan;
use super::output::Output;
use super::restrictions::OffLimits;
use crate::model::{self, Answer, CallResult, Cause, Refusal, Status};
use crate::policy::masks::UnstoredRules;
use crate::tools::changes::{self, record_file_tool};
use crate::tools::program::output_too_large;
use crate::tools::{Context, Origin};

/// What a tool that did its work has to tell besides its output.
enum Done {
    Plainly,
    WithoutMatch,
    WithImage(Image),
}

pub(super) fn run(plan: &Plan, context: &mut Context<'_>) -> Result<Answer, Refusal> {
    let policy = &context.services.policy;
    let limits = context.limits.clone();
    let scope = Scope {
        workspace: plan.version.workspace.root(),
        reads: &plan.reads,
        writes: &plan.writes,
        restrictions: &OffLimits::new(plan, policy)?,
        limits: &limits,
    };
    if plan.tool == FileTool::Undo {
        return undo(plan, &scope, context).map(Answer::from);
    }
    let run = |context: &mut Context<'_>, observer: &mut dyn Observer| {
        run_observed(plan, &scope, context, observer)
    };
    match &plan.changes {
        Some(changes) => record_file_tool(changes, context, run),
        None => run(context, &mut ()),
    }
}

fn undo(plan: &Plan, scope: &Scope<'_>, context: &Context<'_>) -> Result<CallResult, Refusal> {
    let policy = &context.services.policy;
    let may_write = |path: &Path, is_folder| {
        let path = policy.workspace.root().join(path);
        // What is not a folder may be restored as a link, which has the strictest rules.
        let kind = if is_folder {
            EntryKind::Folder
        } else {
            EntryKind::Link
        };
        scope.writes.iter().any(|folder| path.starts_with(folder))
            && !scope.restrictions.hides(&path, kind)
            && !scope.restrictions.protects(&path, kind)
    };
    let row = plan.version.allowlist.row(&context.call.name, |_| false)?;
    let unstored = UnstoredRules::of(Some(&row), &plan.version, policy);
    let id = plan.arguments.optional_text("change_id");
    changes::undo::run(id, &unstored, &may_write, context)
}

fn run_observed(
    plan: &Plan,
    scope: &Scope<'_>,
    context: &mut Context<'_>,
    observer: &mut dyn Observer,
) -> Result<Answer, Refusal> {
    let mut output = Output::new(context);
    let outcome = run_tool(plan, scope, &mut output, observer);

    let exited = |code| CallResult::exited(code, code <= 1 || plan.ok_codes.contains(&code));
    let ended = |status, ending: Ending| CallResult {
        exit_code: Some(ending.exit_code()),
        ..CallResult::new(status)
    };
    let mut image = None;
    let result = match outcome {
        Ok(Done::Plainly) => exited(0),
        Ok(Done::WithoutMatch) => exited(1),
        Ok(Done::WithImage(found)) => {
            image = Some(found);
            exited(0)
        }
        Err(Error::Failed(message)) => CallResult {
            error: Some(Cause::FileError.because(message).into()),
            ..exited(2)
        },
        Err(Error::Invalid(message)) => return Err(Refusal::invalid_arguments(message)),
        Err(Error::Forbidden(message)) => Cause::ForbiddenPath.because(message).into(),
        Err(Error::OverLimit(key, message)) => CallResult {
            error: Some(Cause::FileError.because(message).by_limit(key).into()),
            ..exited(2)
        },
        Err(Error::Stopped) => match output.stopped {
            Some(Status::TimedOut) => ended(Status::TimedOut, Ending::TimedOut),
            Some(Status::OutputTooLarge) => output_too_large(scope.limits).into(),
            _ => ended(Status::Cancelled, Ending::Cancelled),
        },
    };

    let mut answer = Answer::from(output.finish(result));
    if matches!(plan.tool, FileTool::List | FileTool::Search) {
        // These say what was left out, which a script cannot tell from the output.
        for note in &answer.result.notes {
            context.tell_script(note);
        }
    }
    if let Some(image) = image {
        if matches!(context.origin, Origin::Client(_)) {
            answer.image = Some(model::Image {
                media_type: image.media_type,
                base64: BASE64_STANDARD.encode(image.bytes),
            });
        } else {
            let note = "an image is shown only to an MCP client that waits for the call";
            answer.result.notes.push(note.to_owned());
        }
    }
    Ok(answer)
}

fn run_tool(
    plan: &Plan,
    scope: &Scope<'_>,
    output: &mut Output<'_, '_>,
    observer: &mut dyn Observer,
) -> Result<Done, Error> {
    let given = &plan.arguments;
    output.go_on()?;
    match plan.tool {
        FileTool::Read => {
            let is_script = matches!(output.context.origin, Origin::Script(_));
            let is_whole = is_script && !given.is_given("from") && !given.is_given("more");
            let read = Read {
                file: given.text("file"),
                from: given.count("from").unwrap_or(1),
                more: given
                    .count("more")
                    .filter(|_| !is_whole)
                    .unwrap_or(u64::MAX),
                numbers: given.flag("numbers"),
            };
            if let Some(image) = read.run(scope, output)? {
                return Ok(Done::WithImage(image));
            }
        }
        FileTool::List => List {
            folder: given.text("folder"),
            glob: given.optional_text("glob"),
            depth: given.count("depth"),
        }
        .run(scope, output)?,
        FileTool::Search => {
            let search = Search {
                pattern: given.text("pattern"),
                path: given.text("path"),
                ignore_case: given.flag("ignore_case"),
                literal: given.flag("literal"),
                glob: given.optional_text("glob"),
                context: given.count("context").unwrap_or(0) as usize,
                files_only: given.flag("files_only"),
            };
            if !search.run(scope, output)? {
                return Ok(Done::WithoutMatch);
            }
        }
        FileTool::Edit => Edit {
            file: given.text("file"),
            old: given.text("old"),
            new: given.text("new"),
            all: given.flag("all"),
        }
        .run(scope, output, observer)?,
        FileTool::Write => Write {
            file: given.text("file"),
            text: given.text("text"),
        }
        .run(scope, output, observer)?,
        FileTool::Move => Move {
            path: given.text("path"),
            to: given.text("to"),
        }
        .run(scope, output, observer)?,
        FileTool::Delete => Delete {
            path: given.text("path"),
            recursive: given.flag("recursive"),
        }
        .run(scope, output, observer)?,
        // `run` has taken it.
        FileTool::Undo => {}
    }
    Ok(Done::Plainly)
}

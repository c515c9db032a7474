//! Running a JavaScript script, and wording how it ended.

mod host;

use std::path::Path;

use toolbound_exec::ErrorKind;
use toolbound_js::internal::{Failure, PRIMER, Script, Stop, note_on_loose_equality};

use super::session::{EndedSession, Session};
use super::source::Source;
use super::{ending, nodus};
use crate::model::{CallError, CallResult, Cause, Refusal, Status};
use crate::policy::{Diagnostic, Severity};
use crate::tools::Context;
use host::JavaScriptHost;

pub(super) fn primer() -> Result<&'static str, Refusal> {
    Ok(PRIMER)
}

pub(super) fn run(source: &Source, context: &mut Context<'_>) -> Result<CallResult, Refusal> {
    let text = match source.text(&context.limits) {
        Ok(text) => text,
        Err(error) => return Ok(nodus::failure_of(&error)),
    };
    let (outcome, window, ended) = run_text(text, context, false);
    let stopped = |kind: &str, message: &str| CallError {
        kind: kind.to_owned(),
        message: message.to_owned(),
        ..CallError::default()
    };
    let (status, error) = match outcome {
        Ok(()) => (Status::Completed, None),
        Err(Stop::NotStarted(error)) => return Err(refusal_to_start(&error)),
        Err(Stop::TimedOut { hint }) => {
            let mut error = stopped("sandbox", "Execution timed out");
            error.hint = hint.map(str::to_owned);
            (Status::TimedOut, Some(error))
        }
        Err(Stop::Cancelled) => (
            Status::Cancelled,
            Some(stopped("cancelled", "Execution cancelled")),
        ),
        Err(Stop::Failed(failure)) => (Status::Failed, Some(error_of(*failure, source))),
    };
    let mut result = ending::result_of(status, error, &window, context);
    result.notes.extend(note_on_loose_equality(text));
    ended.add_to(&mut result, context);
    Ok(result)
}

pub(super) fn check(
    source: &Source,
    context: &mut Context<'_>,
    file: &Path,
) -> Result<Option<Diagnostic>, Refusal> {
    let text = match source.text(&context.limits) {
        Ok(text) => text,
        Err(error) => return Ok(Some(Diagnostic::of_script(&error, file))),
    };
    let failure = match run_text(text, context, true).0 {
        Ok(()) => return Ok(None),
        Err(Stop::Failed(failure)) => *failure,
        Err(Stop::NotStarted(error)) => return Err(refusal_to_start(&error)),
        Err(Stop::TimedOut { .. } | Stop::Cancelled) => {
            return Err(Cause::Cancelled.because("compiling took too long; split the script"));
        }
    };
    let hint = failure.hint.unwrap_or_default();
    let fault = Diagnostic::new(Severity::Error, file, failure.message, hint);
    Ok(Some(match failure.place {
        Some(place) => fault.at_excerpt(place.line, place.column, &place.excerpt, place.caret),
        None => fault,
    }))
}

fn run_text<'c>(
    text: &str,
    context: &mut Context<'c>,
    only_compile: bool,
) -> (Result<(), Stop>, limits_core::Window, EndedSession<'c>) {
    let (services, call) = (context.services, context.call);
    let (limits, cancel) = (context.limits.clone(), context.cancel.clone());
    let deadline = context.budget().deadline_from(context.since);
    let session = Session::new(context);
    let script = Script {
        source: text,
        limits: &limits,
        functions: services.functions.0.keys().map(String::as_str).collect(),
        memory: session.memory(),
        deadline,
        cancel: &cancel,
        only_compile,
    };
    let mut host = JavaScriptHost::new(session, services, &call.caller, &limits);
    let outcome = script.run(&mut host);
    let (window, ended) = host.end();
    (outcome, window, ended)
}

fn refusal_to_start(error: &toolbound_exec::Error) -> Refusal {
    match error.kind() {
        ErrorKind::SandboxUnavailable => Cause::SandboxUnavailable.because(error),
        _ => Cause::SpawnFailed.because(error),
    }
}

fn error_of(failure: Failure, source: &Source) -> CallError {
    let mut error = CallError {
        kind: failure.kind,
        message: failure.message,
        hint: failure.hint,
        limit: failure.limit.map(|key| key.name().to_owned()),
        ..CallError::default()
    };
    if let Some(place) = failure.place {
        error.file = Some(source.name().into_owned());
        error.line = Some(place.line);
        error.column = Some(place.column);
        error.source_line = Some(place.excerpt);
    }
    // A trace of one line only repeats the place.
    if failure.trace.len() > 1 {
        error.trace = failure.trace;
    }
    error
}

//! Running a Nodus script, and wording how it ended.

mod host;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use limits_core::Limits;
pub(super) use toolbound_vm::PRIMER;
use toolbound_vm::internal::with_allowance;
use toolbound_vm::{Data, Ending, Outcome, Script, ScriptError};

use super::ending;
use super::session::Session;
use super::source::{Source, read_import};
use crate::model::{CallError, CallResult, Status};
use crate::policy::Diagnostic;
use crate::tools::Context;
use host::NodusHost;

type Function = dyn Fn(Vec<Data>) -> Result<Data, String> + Send + Sync;

/// What an embedding program lets scripts call.
#[derive(Clone, Default)]
pub(crate) struct Functions(pub(crate) BTreeMap<String, Arc<Function>>);

impl fmt::Debug for Functions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

pub(super) fn run(source: &Source, context: &mut Context<'_>) -> CallResult {
    let functions = &context.services.functions;
    let limits = context.limits.clone();
    let cancel = context.cancel.clone();
    let spent = context.since.elapsed();
    let timeout = context.budget().map(|budget| budget.saturating_sub(spent));

    let session = Session::new(context);
    let memory = session.memory();
    let host = NodusHost::new(session, &limits);
    let outcome = with_script(source, functions, &limits, |script| {
        let script = script.timeout(timeout).cancel(&cancel).host(&host);
        Ok(with_allowance(script, memory).run())
    });
    let ended = host.into_session().end();

    let mut result = match outcome {
        Ok(outcome) => result_of(&outcome, context),
        Err(error) => failure_of(&error),
    };
    ended.add_to(&mut result, context);
    result
}

pub(super) fn check(source: &Source, context: &Context<'_>, file: &Path) -> Option<Diagnostic> {
    let functions = &context.services.functions;
    let checked = with_script(source, functions, &context.limits, |script| script.check());
    Some(Diagnostic::of_script(&checked.err()?, file))
}

/// Gives `work` the script of `source`, with its imports and the embedder's functions.
fn with_script<T>(
    source: &Source,
    functions: &Functions,
    limits: &Limits,
    work: impl FnOnce(Script<'_>) -> Result<T, ScriptError>,
) -> Result<T, ScriptError> {
    let name = source.name();
    let mut script = Script::new(source.text(limits)?).name(&name).limits(limits);
    if let Some(path) = &source.path {
        script = script.loader(|import| read_import(path, import, limits));
    }
    for (name, function) in &functions.0 {
        script = script.function(name, &**function);
    }
    work(script)
}

fn result_of(outcome: &Outcome, context: &Context<'_>) -> CallResult {
    let status = match outcome.ending() {
        Ending::Completed => Status::Completed,
        Ending::TimedOut => Status::TimedOut,
        Ending::Cancelled => Status::Cancelled,
        _ => Status::Failed,
    };
    let error = outcome.error().map(error_of);
    let mut result = ending::result_of(status, error, outcome.window(), context);
    result.notes = outcome.warnings().to_vec();
    result
}

/// The result of a script that could not be read as text.
pub(super) fn failure_of(error: &ScriptError) -> CallResult {
    CallResult {
        error: Some(error_of(error)),
        ..CallResult::new(Status::Failed)
    }
}

fn error_of(error: &ScriptError) -> CallError {
    let source_line = error.source_line().filter(|text| !text.is_empty());
    CallError {
        kind: error.kind().to_owned(),
        message: error.message().to_owned(),
        file: error.file().map(str::to_owned),
        line: error.line().map(|line| line as usize),
        column: error.column().map(|column| column as usize),
        source_line: source_line.map(str::to_owned),
        hint: error.hint().map(str::to_owned),
        limit: error.limit().map(str::to_owned),
        // A trace of one line only repeats the place.
        trace: if error.trace().len() > 1 {
            error.trace().to_vec()
        } else {
            Vec::new()
        },
    }
}

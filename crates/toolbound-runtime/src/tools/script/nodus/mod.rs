//! Running a Nodus script, and wording how it ended.

mod host;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use limits_core::internal::{INTERRUPTED_SUFFIX, key, timeout_suffix};
use limits_core::{Lane, Limits};
use toolbound_vm::internal::with_allowance;
use toolbound_vm::{Data, Ending, Outcome, Script};
pub(super) use toolbound_vm::{PRIMER, ScriptError};

use super::session::Session;
use super::source::{Source, read_import};
use crate::model::{CallError, CallResult, Status};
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
        Err(error) => CallResult {
            error: Some(error_of(&error)),
            ..CallResult::new(Status::Failed)
        },
    };
    ended.add_to(&mut result, context);
    result
}

pub(super) fn check(source: &Source, context: &Context<'_>) -> Result<(), ScriptError> {
    let functions = &context.services.functions;
    with_script(source, functions, &context.limits, |script| script.check())
}

/// Gives `work` the script of `source`, with its imports and the embedder's functions.
fn with_script<T>(
    source: &Source,
    functions: &Functions,
    limits: &Limits,
    work: impl FnOnce(Script<'_>) -> Result<T, ScriptError>,
) -> Result<T, ScriptError> {
    let name = match &source.path {
        Some(path) => path.to_string_lossy(),
        None => "<script>".into(),
    };
    let text = toolbound_vm::decode(&name, &source.bytes, limits)?;
    let mut script = Script::new(text).name(&name).limits(limits);
    if let Some(path) = &source.path {
        script = script.loader(|import| read_import(path, import, limits));
    }
    for (name, function) in &functions.0 {
        script = script.function(name, &**function);
    }
    work(script)
}

fn result_of(outcome: &Outcome, context: &Context<'_>) -> CallResult {
    let budget = context.budget().limit();
    let (status, suffix) = match outcome.ending() {
        Ending::Completed => (Status::Completed, String::new()),
        Ending::TimedOut => (Status::TimedOut, timeout_suffix(budget.unwrap_or_default())),
        Ending::Cancelled => (Status::Cancelled, INTERRUPTED_SUFFIX.to_owned()),
        _ => (Status::Failed, String::new()),
    };
    let window = outcome.window();
    let suffix = if window.total_chars() == 0 {
        suffix.trim_start()
    } else {
        &suffix
    };
    let mut result = CallResult::new(status).with_window(window.render(suffix));
    result.notes = outcome.warnings().to_vec();
    result.error = outcome.error().map(error_of);
    if let Some(error) = &mut result.error
        && status == Status::TimedOut
    {
        let limit = match context.lane_of_budget() {
            Lane::Sync if budget < Some(context.limits.sync_budget()) => "timeout",
            Lane::Sync => key::edge_window.name(),
            Lane::Job => key::job_timeout.name(),
            _ => key::direct_timeout.name(),
        };
        error.limit = Some(limit.to_owned());
    }
    result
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

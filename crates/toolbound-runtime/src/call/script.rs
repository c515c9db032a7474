//! Running a script, and wording how it ended.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use limits_core::internal::{Allowance, INTERRUPTED_SUFFIX, escape_controls, timeout_suffix};
use limits_core::{Lane, Limits, Source};
use toolbound_vm::internal::with_allowance;
use toolbound_vm::{Data, Ending, Outcome, Script, ScriptError};

use super::host::ScriptHost;
use super::request::{ScriptFile, invalid};
use super::source::{read_import, read_script};
use super::{Call, Run};
use crate::engine::Engine;
use crate::error::Refusal;
use crate::{CallError, CallResult, Status, files};

type Function = dyn Fn(Vec<Data>) -> Result<Data, String> + Send + Sync;

/// What an embedding program lets scripts call.
#[derive(Clone, Default)]
pub(crate) struct Functions(pub(crate) BTreeMap<String, Arc<Function>>);

impl fmt::Debug for Functions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Engine {
    pub(super) fn run_script(
        self: &Arc<Self>,
        call: &Call,
        run: &mut Run<'_>,
    ) -> Result<CallResult, Refusal> {
        let limits = call.limits_over(self.limits.clone())?;
        let bytes = source_of(call, &limits)?;
        run.entry.set_source(&bytes);
        let share = self.memory_of(&call.caller);
        let memory =
            if call.trusted.1 == Source::Flag && limits.max_memory() > self.limits.max_memory() {
                // The command runs one script, so a flag that raises its memory raises the total too.
                Allowance::new(limits.max_memory())
            } else {
                share.child(limits.max_memory())
            };
        let (cancel, timeout) = (run.cancel.clone(), run.budget(&limits));
        let timeout = timeout.map(|budget| budget.saturating_sub(run.since.elapsed()));

        let host = ScriptHost::new(self, call, run, &limits, memory.clone());
        let outcome = self.with_script(call, &bytes, &limits, |script| {
            Ok(with_allowance(script.timeout(timeout).cancel(&cancel).host(&host), memory).run())
        });
        let (run, recorder) = host.end_tools();
        let mut result = match outcome {
            Ok(outcome) => result_of(&outcome, run, &limits),
            Err(error) => CallResult {
                error: Some(error_of(&error)),
                ..CallResult::new(Status::Failed)
            },
        };
        recorder.finish(&mut result);
        result.notes.extend(run.advice_on_timeout(&result, &limits));
        if let Some(error) = result.error.as_mut().filter(|_| call.script_file.is_none()) {
            error.file = None;
        }
        Ok(result)
    }

    /// Compiles the script of `call` without running it.
    pub(crate) fn check_script(&self, call: &Call) -> Result<Result<(), ScriptError>, Refusal> {
        let limits = call.limits_over(self.limits.clone())?;
        Ok(
            self.with_script(call, &source_of(call, &limits)?, &limits, |script| {
                script.check()
            }),
        )
    }

    fn with_script<T>(
        &self,
        call: &Call,
        bytes: &[u8],
        limits: &Limits,
        work: impl FnOnce(Script<'_>) -> Result<T, ScriptError>,
    ) -> Result<T, ScriptError> {
        let path = match &call.script_file {
            Some(ScriptFile::At(path)) => Some(path),
            _ => None,
        };
        let name = path.map_or("<script>".into(), |path| path.to_string_lossy());
        let mut script = Script::new(toolbound_vm::decode(&name, bytes, limits)?)
            .name(&name)
            .limits(limits);
        if let Some(path) = path {
            script = script.loader(|import| read_import(path, import, limits));
        }
        work(
            self.functions
                .0
                .iter()
                .fold(script, |script, (name, function)| {
                    script.function(name, &**function)
                }),
        )
    }
}

fn source_of<'a>(call: &'a Call, limits: &Limits) -> Result<Cow<'a, [u8]>, Refusal> {
    call.expect_only(&["source"])?;
    match &call.script_file {
        None => Ok(call.text("source")?.as_bytes().into()),
        Some(ScriptFile::Piped(bytes)) => Ok(bytes.into()),
        Some(ScriptFile::At(path)) => {
            let bytes = files::open_regular(path).and_then(|file| read_script(file, limits));
            bytes.map(Cow::Owned).map_err(|error| {
                let path = path.to_string_lossy();
                invalid(format!(
                    "cannot read the script `{}`: {error}; check its path",
                    escape_controls(&path)
                ))
            })
        }
    }
}

fn result_of(outcome: &Outcome, run: &Run<'_>, limits: &Limits) -> CallResult {
    let (status, suffix) = match outcome.ending() {
        Ending::Completed => (Status::Completed, String::new()),
        Ending::TimedOut => (
            Status::TimedOut,
            timeout_suffix(run.budget(limits).limit().unwrap_or_default()),
        ),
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
    if let Some(error) = result.error.as_mut().filter(|_| status == Status::TimedOut) {
        let key = match run.entry.lane {
            Lane::Sync if run.budget(limits).limit() < Some(limits.sync_budget()) => "timeout",
            Lane::Sync => "edge_window",
            Lane::Job => "job_timeout",
            _ => "direct_timeout",
        };
        error.limit = Some(key.to_owned());
    }
    result
}

fn error_of(error: &ScriptError) -> CallError {
    CallError {
        kind: error.kind().to_owned(),
        message: error.message().to_owned(),
        file: error.file().map(str::to_owned),
        line: error.line().map(|line| line as usize),
        column: error.column().map(|column| column as usize),
        source_line: error
            .source_line()
            .filter(|text| !text.is_empty())
            .map(str::to_owned),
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

//! Running a tool's program, and wording how it ended.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use limits_core::internal::{format_size, key};
use limits_core::{Budget, Limits};
use toolbound_exec::internal::{max_processes, with_input_queue};
use toolbound_exec::{Bound, Containment, Ending, Error, ErrorKind, Hooks, Outcome, Output};
use toolbound_net::internal::Session;

use super::masks::block_new_paths;
use super::notes::{incomplete_note, notes_on};
use super::plan::{Plan, stdin_of};
use super::{denials, git, interactive, network};
use crate::model::{CallResult, Cause, Refusal, Status};
use crate::policy::Pin;
use crate::store::jobs::JobInput;
use crate::store::output::Recorder;
use crate::tools::provisional::ProvisionalRecord;
use crate::tools::{Context, Origin};

pub(super) fn run(plan: Plan, context: &mut Context<'_>) -> Result<CallResult, Refusal> {
    let verified_file = match &plan.pin {
        Some(pin) => verify(pin, context)?,
        None => None,
    };
    let mut command = plan
        .command
        .timeout(context.budget())
        .counted_from(context.since)
        .cancel(&context.cancel);
    if let Some(file) = &verified_file {
        command = command.program_file(file.as_fd());
    }
    if plan.has_input {
        command = command.stdin(stdin_of(context.call).as_bytes());
    }
    let input = interactive::input_of(plan.input_kind, context)?;
    if let Some(input) = &input {
        let budget = interactive::budget(context.since, context);
        command = with_input_queue(command, &input.queue).timeout(budget);
    }

    let mut session = None;
    if let Some(network) = &plan.network {
        let opened = network.open(&context.services.networks, context)?;
        command = opened.apply(command);
        session = Some((network, opened));
    }

    let mut hooks = ProcessHooks {
        recorder: context.recorder(),
        provisional: ProvisionalRecord::new(context),
        input: input.as_deref(),
        network: session.as_ref().map(|(_, session)| session),
        context,
    };
    let outcome = command.run_with(&mut hooks);
    let recorder = hooks.recorder;
    // A run can also fail after its program has started, so this comes before any return.
    let blocked_notes = match &plan.masks {
        Some(masks) => block_new_paths(masks, context),
        None => Vec::new(),
    };
    let outcome = outcome.map_err(|error| {
        tracing::info!(tool = context.entry.tool, %error, "cannot start a program");
        refusal_to_start(error, plan.line)
    })?;
    if outcome.containment() == Some(Containment::Incomplete) {
        let tool = &context.entry.tool;
        tracing::warn!(tool, "a tool's processes may have outlived its call");
        context.tell_script(&incomplete_note());
    }
    let containment = outcome.containment();
    let traffic = session.map(|(network, session)| network.finish(session, &outcome, context));
    let mut result = result_of(outcome, &plan.ok_codes, &context.limits);
    if let Some(summary) = traffic {
        network::explain(&mut result, summary, context);
    }
    if let Some(reach) = &plan.reach {
        denials::explain(&mut result, reach, containment, context);
    }
    if plan.writes_repository {
        result.notes.extend(git::note_on_unwritten_files(&result));
    }
    result.notes.extend(plan.notes);
    result.notes.extend(blocked_notes);
    recorder.finish(&mut result);
    context.advise_on_timeout(&mut result);
    if input.is_some() {
        interactive::explain_timeout(&mut result, context);
    }
    Ok(result)
}

/// `line` is that of the row.
pub(super) fn refusal_to_start(error: Error, line: usize) -> Refusal {
    match error.kind() {
        ErrorKind::SandboxUnavailable => Cause::SandboxUnavailable.because(error).at_line(line),
        ErrorKind::BoundUnavailable => Cause::BoundUnavailable.because(error),
        _ => Cause::SpawnFailed.because(error),
    }
}

fn verify(pin: &Pin, context: &Context<'_>) -> Result<Option<File>, Refusal> {
    match pin.verify(&context.limits, || context.must_stop()) {
        Err(_) if context.cancel.is_cancelled() => Err(Refusal::cancelled_before_start()),
        Err(_) if context.must_stop() => Err(Cause::QueueTimeout
            .because("the call used up its time while its program was hashed; try again")),
        verified => verified,
    }
}

pub(super) fn result_of(outcome: Outcome, ok_codes: &[i32], limits: &Limits) -> CallResult {
    let ending = outcome.ending();
    let mut result = match ending {
        Ending::Exited(code) => CallResult {
            ok: Some(ok_codes.contains(&code)),
            ..CallResult::new(Status::Exited)
        },
        Ending::Signaled(signal) => CallResult {
            signal: Some(signal),
            ..CallResult::new(Status::Signaled)
        },
        Ending::TimedOut => CallResult::new(Status::TimedOut),
        Ending::OutputTooLarge => output_too_large(limits).into(),
        Ending::OverLimit(bound) => over_limit(bound, limits).into(),
        _ => CallResult::new(Status::Cancelled),
    };
    // A run has a containment only if its program was started.
    if let Some(containment) = outcome.containment() {
        result.containment = Some(containment.to_string());
        result.exit_code = Some(ending.exit_code());
    }
    result.leftovers = outcome.leftovers();
    result.usage = outcome.usage();
    result.binary = outcome.binary();
    result.masked = outcome.masked();
    result.notes = notes_on(&outcome);
    match outcome.into_output() {
        Output::Window(window) => result.with_window(window),
        Output::Full { stdout, stderr, .. } => result.with_streams(stdout, stderr),
        _ => Refusal::lost().into(),
    }
}

pub(crate) fn output_too_large(limits: &Limits) -> Refusal {
    let most = format_size(limits.max_capture() as u64);
    let message = format!(
        "the output is over {most}, so none is returned; ask for less, or raise `max_capture`"
    );
    let refusal = Cause::OutputTooLarge.because(message);
    refusal.by_limit(key::max_capture)
}

fn over_limit(bound: Bound, limits: &Limits) -> Refusal {
    let key = bound.key();
    let value = limits.get(key);
    let (cause, remedy) = match bound {
        Bound::MaxProcesses => (
            format!(
                "had more than {} processes and threads at once",
                max_processes(limits).unwrap_or_default()
            ),
            "run fewer at a time, or raise",
        ),
        Bound::MaxToolMemory => (
            format!("held more than {value} of memory"),
            "work on less at a time, or raise",
        ),
        Bound::ToolMemoryShare => (
            format!("was the largest when all tools together held over {value}% of the memory"),
            "work on less at a time, or raise",
        ),
        Bound::MaxCpuTime => (
            format!("took more than {value} of processor time"),
            "do less in one call, or raise",
        ),
        Bound::MaxDiskWrite => (
            format!("wrote more than {value} to files"),
            "remove what it left and write less, or raise",
        ),
        Bound::MinFreeDisk => (
            format!("was writing to a disk that has less than {value} free"),
            "remove what it left and make room, or lower",
        ),
        _ => ("passed a bound".to_owned(), "check"),
    };
    let message = format!("the tool {cause}, so it was ended; {remedy} `{key}`");
    Cause::Resource.because(message).by_limit(key)
}

/// Follows a running program on behalf of its call.
struct ProcessHooks<'a, 'c> {
    context: &'a mut Context<'c>,
    recorder: Recorder<'c>,
    provisional: ProvisionalRecord,
    input: Option<&'a JobInput>,
    network: Option<&'a Session<'a>>,
}

impl Hooks for ProcessHooks<'_, '_> {
    fn text(&mut self, text: &str) {
        self.context.observe(&mut self.recorder, text);
    }

    fn deadline_passed(&mut self) -> Option<Budget<Duration>> {
        let Some(input) = self.input else {
            return self.context.promote_to_job();
        };
        let last_visit = self.network.and_then(Session::last_visit);
        let last_use = last_visit.map_or(input.last_use(), |visit| visit.max(input.last_use()));
        Some(interactive::budget(last_use, self.context))
    }

    fn before_wait(&mut self) -> Option<Instant> {
        self.provisional.write_if_due(self.context)
    }

    fn may_grow(&mut self, bytes: usize) -> bool {
        match &mut self.context.origin {
            Origin::Script(script) => script.reserve(bytes),
            _ => true,
        }
    }
}

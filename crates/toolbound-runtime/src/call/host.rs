//! A script's way out: each `tool_call` takes the whole call path, as its caller's own would.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use limits_core::internal::{Allowance, Subscription, on_cancel, quote};
use limits_core::{Budget, Cancel, Limits, Overrides, Source};
use serde_json::Value;
use toolbound_vm::internal::with_reservation;
use toolbound_vm::{CallId, Data, Host, ToolReply};

use super::request::is_built_in;
use super::tool::InScript;
use super::{Arguments, Call, Caller, Run, no_jobs_here};
use crate::engine::Engine;
use crate::error::Cause;
use crate::output::Recorder;
use crate::{CallResult, Status};

/// A tool's reply, or `None` to wake the script because it has been cancelled.
type Event = Option<(CallId, ToolReply)>;

pub(super) struct ScriptHost<'a, 'r> {
    engine: &'a Arc<Engine>,
    caller: &'a Caller,
    limits: &'a Limits,
    memory: Allowance,
    progress: RefCell<(&'a mut Run<'r>, Recorder<'a>)>,
    running: RefCell<HashMap<CallId, Cancel>>,
    // It holds one event for each running tool, which `max_parallel_tools` bounds.
    events: (Sender<Event>, Receiver<Event>),
    _wake_on_cancel: Subscription,
}

impl<'a, 'r> ScriptHost<'a, 'r> {
    pub(super) fn new(
        engine: &'a Arc<Engine>,
        call: &'a Call,
        run: &'a mut Run<'r>,
        limits: &'a Limits,
        memory: Allowance,
    ) -> Self {
        let events = crossbeam_channel::unbounded();
        let waker = events.0.clone();
        let recorder = Recorder::new(&engine.outputs, call.caller.name(), limits.max_output());
        Self {
            engine,
            caller: &call.caller,
            limits,
            memory,
            _wake_on_cancel: on_cancel(&run.cancel, move || drop(waker.send(None))),
            progress: RefCell::new((run, recorder)),
            running: RefCell::default(),
            events,
        }
    }

    /// Ends the tools that still run, and waits until their processes are gone.
    pub(super) fn end_tools(self) -> (&'a mut Run<'r>, Recorder<'a>) {
        self.running.borrow().values().for_each(Cancel::cancel);
        while !self.running.borrow().is_empty() {
            drop(self.wait(None));
        }
        self.progress.into_inner()
    }

    /// A tool has no timeout but its row's, since the script's end is its end too.
    fn limits_for_tools(&self) -> Limits {
        let untimed = Overrides::new().timeout("unlimited").unwrap_or_default();
        self.limits.clone().with(&untimed, Source::Library)
    }
}

impl Host for ScriptHost<'_, '_> {
    fn start_tool(&self, id: CallId, name: &str, arguments: Data) {
        let (script, cancel) = (self.progress.borrow().0.entry.clone(), Cancel::new());
        self.running.borrow_mut().insert(id, cancel.clone());
        let mut owed = OwedReply {
            id,
            events: self.events.0.clone(),
            reply: None,
        };

        let mut size = name.len();
        let arguments = match json_of(arguments, &mut size) {
            Value::Object(arguments) => arguments,
            _ => Arguments::new(),
        };
        let Some(memory) = self.memory.reserve(size) else {
            owed.reply = Some(ToolReply::out_of_memory(size));
            return;
        };
        let call = Call::untrusted(self.caller.clone(), name.to_owned(), arguments)
            .full_capture()
            .cancel_with(&cancel);
        let mut inside = InScript {
            limits: self.limits_for_tools(),
            may_become_job: self.progress.borrow().0.hand_over.is_some(),
            allowance: self.memory.clone(),
            memory,
            refused: None,
        };
        let engine = Arc::clone(self.engine);
        self.engine.crew.run(move |busy| {
            let mut run = Run::new(&call, script.lane);
            run.entry.script_id = Some(script.id);
            let result = engine.perform_in_script(&call, &mut run, &mut inside);
            let result = engine.record(&run.entry, result);
            drop((call, busy));
            inside.memory.shrink(size);
            owed.give(match inside.refused {
                Some(needed) if result.status == Status::OutputTooLarge => {
                    ToolReply::out_of_memory(needed)
                }
                _ => with_reservation(reply_of(result), inside.memory),
            });
        });
    }

    fn wait(&self, until: Option<Instant>) -> Option<(CallId, ToolReply)> {
        let event = match until {
            Some(until) => self.events.1.recv_deadline(until).ok(),
            None => self.events.1.recv().ok(),
        };
        event
            .flatten()
            .inspect(|(id, _)| drop(self.running.borrow_mut().remove(id)))
    }

    fn cancel_tool(&self, id: CallId) {
        self.running
            .borrow()
            .get(&id)
            .into_iter()
            .for_each(Cancel::cancel);
    }

    fn printed(&self, text: &str) {
        let (run, recorder) = &mut *self.progress.borrow_mut();
        run.observe(recorder, text);
    }

    fn freed_memory(&self) {
        toolbound_exec::internal::return_free_memory();
    }

    fn extend_deadline(&self) -> Option<Budget<Instant>> {
        let run = &mut self.progress.borrow_mut().0;
        Some(run.overtime(self.limits)?.map(|budget| run.since + budget))
    }
}

impl Engine {
    fn perform_in_script(
        &self,
        call: &Call,
        run: &mut Run<'_>,
        script: &mut InScript,
    ) -> CallResult {
        let result = self.authorize(call).and_then(|()| {
            if is_built_in(&call.name) {
                let name = quote(&call.name);
                Err(Cause::NotFound.because(format!(
                    "a script cannot call {name}; call it from outside the script"
                )))
            } else if call.is_async {
                Err(no_jobs_here())
            } else {
                self.run_tool(call, run, Some(script))
            }
        });
        result
            .unwrap_or_else(CallResult::from)
            .with_duration(run.since.elapsed())
    }
}

/// Sends its reply when dropped, so that the script hears even of a call whose thread was lost.
struct OwedReply {
    id: CallId,
    events: Sender<Event>,
    reply: Option<ToolReply>,
}

impl OwedReply {
    fn give(mut self, reply: ToolReply) {
        self.reply = Some(reply);
    }
}

impl Drop for OwedReply {
    fn drop(&mut self) {
        let reply = self
            .reply
            .take()
            .unwrap_or_else(|| reply_of(crate::error::lost().into()));
        drop(self.events.send(Some((self.id, reply))));
    }
}

fn reply_of(result: CallResult) -> ToolReply {
    let reply = ToolReply::new(result.is_ok(), result.status.to_string())
        .exit_code(result.exit_code)
        .masked(result.masked)
        .output(
            result.stdout.unwrap_or_default().0,
            result.stderr.unwrap_or_default().0,
        );
    result
        .error
        .into_iter()
        .fold(reply, |reply, error| reply.error(error.kind, error.message))
}

/// Moves `data` into JSON, adding what it occupies to `size`. The VM has bounded its depth.
fn json_of(data: Data, size: &mut usize) -> Value {
    *size += size_of::<Value>();
    let mut counted = |text: String| {
        *size += text.len();
        text
    };
    match data {
        Data::Nil => Value::Null,
        Data::Bool(on) => on.into(),
        Data::Int(number) => number.into(),
        Data::Float(number) if number.is_finite() => number.into(),
        Data::Text(text) => counted(text).into(),
        Data::List(items) => items.into_iter().map(|item| json_of(item, size)).collect(),
        Data::Map(entries) => {
            *size += entries.iter().map(|(key, _)| key.len()).sum::<usize>();
            entries
                .into_iter()
                .map(|(key, value)| (key, json_of(value, size)))
                .collect()
        }
        // Null would read as "left out"; no parameter takes an object, so this is refused by name.
        _ => Arguments::new().into(),
    }
}

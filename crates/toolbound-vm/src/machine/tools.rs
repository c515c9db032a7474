//! Tool calls: queued, started by the host a few at a time, and answered.

use std::collections::VecDeque;
use std::time::Instant;

use limits_core::internal::fixed::vm::{
    COLLECTION_TIME_DIVISOR, QUICK_COLLECTION, SMALL_HEAP_DIVISOR,
};

use super::Vm;
use super::convert::Exporter;
use crate::data::Data;
use crate::heap::{Coroutine, Growable, List, Ref, Waiter, Wake};
use crate::host::{CallId, ToolReply};
use crate::unwind::{FatalError, Result, Unwind};
use crate::value::Value;

#[derive(Default)]
pub(super) struct Tools {
    made: usize,
    queued: VecDeque<(Call, Request)>,
    running: Vec<Call>,
}

struct Request {
    name: String,
    arguments: Data,
    /// Pinned for this request until its call is answered.
    bytes: usize,
}

struct Call {
    id: CallId,
    caller: Waiter,
    /// Where `tool_call_all` wants the result.
    slot: Option<(Ref<List>, usize)>,
    bytes: usize,
}

impl Tools {
    pub(super) fn trace(&self, mut visit: impl FnMut(Value)) {
        for call in self
            .queued
            .iter()
            .map(|(call, _)| call)
            .chain(&self.running)
        {
            visit(Value::Coroutine(call.caller.task));
            if let Some((results, _)) = call.slot {
                visit(Value::List(results));
            }
        }
    }
}

impl Vm<'_> {
    /// The builtin `tool_call`.
    pub(crate) fn tool_call(&mut self, name: Value, arguments: Value) -> Result<Value> {
        let request = self.request(name, arguments)?;
        self.submit(vec![request], None)
    }

    /// The builtin `tool_call_all`. If any entry is malformed, no tool runs.
    pub(crate) fn tool_call_all(&mut self, calls: Value) -> Result<Value> {
        const FORM: &str = "tool_call_all(calls) expects a list of [name, args] pairs";
        let calls = self.expect_list(calls, FORM)?;
        let mut requests = Vec::new();
        while let Some(call) = self.item(calls, requests.len())? {
            let request = match self.heap.lists[self.expect_list(call, FORM)?][..] {
                [name] => self.request(name, Value::Nil)?,
                [name, arguments] => self.request(name, arguments)?,
                _ => return Err(Unwind::type_error(FORM)),
            };
            self.push_to(&mut requests, request)?;
        }
        let mut results = Vec::new();
        self.grow(&mut results, requests.len())?;
        results.resize(requests.len(), Value::Nil);
        let results = self.store_reserved(results)?;
        if requests.is_empty() {
            Ok(Value::List(results))
        } else {
            self.submit(requests, Some(results))
        }
    }

    fn request(&mut self, name: Value, arguments: Value) -> Result<Request> {
        let name = self.expect_text(name, "tool_call(name, args) expects a string as the name")?;
        let mut exporter = Exporter::new(self, true);
        let name = exporter.text(&name)?;
        let arguments = match arguments {
            Value::Nil => Data::Map(Vec::new()),
            Value::Map(_) | Value::Record(_) => exporter.export(arguments)?,
            _ => {
                let hint = "name the parameters, as in `{path: \"a.txt\"}`; a tool with free arguments takes `{args: [\"-l\"]}`";
                return Err(Unwind::type_error(
                    "tool_call(name, args) expects a map or record of arguments",
                )
                .hint(hint));
            }
        };
        Ok(Request {
            name,
            arguments,
            bytes: exporter.bytes,
        })
    }

    fn submit(&mut self, requests: Vec<Request>, results: Option<Ref<List>>) -> Result<Value> {
        if requests.len() > self.limits().max_tool_calls() - self.tools.made {
            return Err(FatalError::ToolCalls.into());
        }
        let caller = self.block("tool_call", false);
        self.heap.coroutines[caller.task].pending_tools = requests.len();
        for (position, request) in requests.into_iter().enumerate() {
            let bytes = request.bytes + 2 * size_of::<(Call, Request)>();
            self.release(request.bytes);
            self.pin(bytes)?;
            let call = Call {
                id: CallId(self.tools.made),
                caller,
                slot: results.map(|results| (results, position)),
                bytes,
            };
            self.tools.made += 1;
            self.tools.queued.push_back((call, request));
        }
        self.start_queued_tools()?;
        Err(Unwind::SUSPENDED)
    }

    fn start_queued_tools(&mut self) -> Result<()> {
        while self.tools.running.len() < self.limits().max_parallel_tools()
            && !self.tools.queued.is_empty()
        {
            self.meter.check_steps()?;
            self.meter.check_clock()?;
            self.make_room_for_output()?;
            if let Some((call, request)) = self.tools.queued.pop_front() {
                self.host
                    .start_tool(call.id, &request.name, request.arguments);
                self.tools.running.push(call);
            }
        }
        Ok(())
    }

    /// The host captures output within the same allowance, and cannot collect when it runs short.
    fn make_room_for_output(&mut self) -> Result<()> {
        let (start, end) = self.last_collection;
        let memory = &self.heap.memory;
        let useful = self.limits().max_memory() / SMALL_HEAP_DIVISOR;
        let is_cheap = end - start < QUICK_COLLECTION.max(end.elapsed() / COLLECTION_TIME_DIVISOR);
        if memory.growth_since_collection() > useful || (memory.used() > useful && is_cheap) {
            self.collect(true)?;
        }
        self.heap.memory.give_back_beyond(0);
        Ok(())
    }

    pub(super) fn has_pending_tools(&self) -> bool {
        !self.tools.queued.is_empty()
            || self
                .tools
                .running
                .iter()
                .any(|call| self.is_waiting(call.caller))
    }

    /// Forgets the calls of a task that is being cancelled.
    pub(super) fn abandon_tools(&mut self, task: Ref<Coroutine>) -> Result<()> {
        if std::mem::take(&mut self.heap.coroutines[task].pending_tools) == 0 {
            return Ok(());
        }
        self.pay(self.tools.queued.len())?;
        self.tools.queued.retain(|(call, _)| {
            let is_kept = call.caller.task != task;
            if !is_kept {
                self.heap.memory.unpin(call.bytes);
            }
            is_kept
        });
        for call in &self.tools.running {
            if call.caller.task == task {
                self.host.cancel_tool(call.id);
            }
        }
        Ok(())
    }

    pub(super) fn collect_ready_replies(&mut self) -> Result<()> {
        if self.tools.running.is_empty() {
            Ok(())
        } else {
            self.wait_for_host(Some(self.started))
        }
    }

    /// Takes one reply, or gives up at `until`.
    pub(super) fn wait_for_host(&mut self, until: Option<Instant>) -> Result<()> {
        let Some((id, reply)) = self.host.wait(until) else {
            return Ok(());
        };
        // A tool that was ended by the script's own deadline or cancel has not really failed.
        self.meter.check_clock()?;
        let Some(position) = self.tools.running.iter().position(|call| call.id == id) else {
            return Ok(());
        };
        self.heap.begin_instruction();
        let Call {
            caller,
            slot,
            bytes,
            ..
        } = self.tools.running[position];
        if self.is_waiting(caller) {
            let mut result = self.reply_value(reply)?;
            if let Some((results, position)) = slot {
                self.heap.lists[results][position] = result;
                result = Value::List(results);
            }
            self.heap.coroutines[caller.task].pending_tools -= 1;
            if self.heap.coroutines[caller.task].pending_tools == 0 {
                self.wake(caller, Wake::Value(result))?;
            }
        }
        self.tools.running.swap_remove(position);
        self.unpin(bytes);
        self.start_queued_tools()
    }

    fn reply_value(&mut self, reply: ToolReply) -> Result<Value> {
        let ToolReply {
            ok,
            status,
            exit_code,
            mut stdout,
            mut stderr,
            error,
            limit,
            masked,
            overflow,
            reservations,
        } = reply;
        if let Some(needed) = overflow {
            return Err(self.heap.memory.refusal(needed).into());
        }
        stdout.shrink_to_fit();
        stderr.shrink_to_fit();
        drop(reservations);
        self.reserve(stdout.bytes() + stderr.bytes())?;
        let error = match error {
            Some((kind, message)) => {
                let mut entries = vec![
                    ("kind", self.string(&kind)?),
                    ("message", self.string(&message)?),
                ];
                if let Some(limit) = limit {
                    entries.push(("limit", self.string(&limit)?));
                }
                self.map_of(&entries)?
            }
            None => Value::Nil,
        };
        let mut entries = vec![
            ("ok", ok.into()),
            ("status", self.string(&status)?),
            (
                "exit_code",
                exit_code.map_or(Value::Nil, |code| Value::Int(code.into())),
            ),
            ("stdout", self.stream_value(stdout)?),
            ("stderr", self.stream_value(stderr)?),
            ("error", error),
        ];
        if masked {
            entries.push(("masked", Value::True));
        }
        self.map_of(&entries)
    }

    fn stream_value(&mut self, stream: Vec<u8>) -> Result<Value> {
        match String::from_utf8(stream) {
            Ok(text) => self.string_from(text),
            Err(error) => self.bytes_from(error.into_bytes()),
        }
    }
}

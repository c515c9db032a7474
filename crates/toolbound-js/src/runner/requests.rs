//! Answers a script's requests, within its limits.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use limits_core::internal::Reservation;
use limits_core::internal::fixed::js::MEMORY_STEP;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::arguments::measure;
use super::connection::{Connection, Interruption, earlier};
use super::{Script, Stop};
use crate::failure::Failure;
use crate::protocol::{End, Request, Start, Thrown};

pub(super) struct Requests<'a> {
    script: &'a Script<'a>,
    source: &'a str,
    connection: Connection<'a>,
    /// What the script's process may use.
    granted: Reservation,
    tool_calls: usize,
    /// Whether the top level of the script has come to its end.
    has_returned: bool,
    running_tools: HashSet<u32>,
}

impl<'a> Requests<'a> {
    pub(super) fn new(script: &'a Script<'a>, source: &'a str, connection: Connection<'a>) -> Self {
        Self {
            script,
            source,
            connection,
            granted: script.memory.reservation(),
            tool_calls: 0,
            has_returned: false,
            running_tools: HashSet::new(),
        }
    }

    /// How the script ended, or `None` if its process was lost.
    pub(super) fn serve(&mut self) -> Option<Result<(), Stop>> {
        match self.serve_until_end() {
            Ok(()) => Some(Ok(())),
            Err(Interruption::Stop(Stop::TimedOut { .. })) if self.has_returned => {
                let hint = Some(
                    "the script reached its end, but a timer or a tool call was still open; use `clearTimeout`, `clearInterval` or `await`",
                );
                Some(Err(Stop::TimedOut { hint }))
            }
            Err(Interruption::Stop(stop)) => Some(Err(stop)),
            Err(Interruption::Lost) => None,
        }
    }

    /// For when the script's process is gone.
    pub(super) fn finish(mut self) {
        self.connection.read_remaining_output();
    }

    fn serve_until_end(&mut self) -> Result<(), Interruption> {
        self.send_start()?;
        loop {
            let envelope = self.connection.next_request()?;
            let size = envelope.sizes.first().copied().unwrap_or_default();
            match envelope.message {
                Request::StartTool { id } => self.start_tool(id, size)?,
                Request::Wait { most, has_returned } => {
                    self.has_returned = has_returned;
                    self.wait(most)?;
                }
                Request::CallFunction => self.call_function(size)?,
                Request::ToolNames => {
                    let names = json!(self.connection.host.tool_names()).to_string();
                    self.connection.send((), &[names.as_bytes()])?;
                }
                Request::Memory { least, wanted } => {
                    self.grant(least, wanted)?;
                    self.connection.send(self.granted.held(), &[])?;
                }
                Request::End(end) => return self.end(end, size),
            }
        }
    }

    fn send_start(&mut self) -> Result<(), Interruption> {
        let limits = self.script.limits;
        self.grant(0, MEMORY_STEP)?;
        let start = Start {
            only_compile: self.script.only_compile,
            max_steps: limits.max_steps().limit(),
            max_memory: limits.max_memory(),
            granted_memory: self.granted.held(),
            max_tool_calls: limits.max_tool_calls(),
            max_parallel_tools: limits.max_parallel_tools(),
        };
        let functions = json!(self.script.functions).to_string();
        let body = [self.source.as_bytes(), functions.as_bytes()];
        self.connection.send(start, &body)
    }

    fn start_tool(&mut self, id: u32, size: usize) -> Result<(), Interruption> {
        let limits = self.script.limits;
        self.tool_calls += 1;
        let is_allowed = self.tool_calls <= limits.max_tool_calls()
            && self.running_tools.len() < limits.max_parallel_tools()
            && !self.script.only_compile;
        // The prelude keeps to these, so a process that does not has been tampered with.
        if !is_allowed || !self.running_tools.insert(id) {
            return Err(Interruption::Lost);
        }
        let ((name, arguments), memory) = self.read_json::<(String, _)>(size)?;
        let size = memory.held();
        drop(memory);
        self.connection.host.start_tool(id, &name, arguments, size);
        Ok(())
    }

    fn wait(&mut self, most: Option<Duration>) -> Result<(), Interruption> {
        let wake_at = most.and_then(|most| Instant::now().checked_add(most));
        let until = earlier(wake_at, self.connection.deadline);
        let Some((id, reply)) = self.connection.host.wait(until)? else {
            return self.connection.send(None::<u32>, &[]);
        };
        self.running_tools.remove(&id);
        let fields = json!(reply.fields).to_string();
        let body = [fields.as_bytes(), &reply.stdout, &reply.stderr];
        self.connection.send(id, &body)
    }

    fn call_function(&mut self, size: usize) -> Result<(), Interruption> {
        let ((name, arguments), _memory) = self.read_json::<(String, Vec<Value>)>(size)?;
        if self.script.only_compile {
            return Err(Interruption::Lost);
        }
        let result = json!(self.connection.host.call_function(&name, arguments)).to_string();
        self.connection.send((), &[result.as_bytes()])
    }

    /// Changes the script's memory to `wanted`, or to as much as is free down to `least`.
    fn grant(&mut self, least: usize, wanted: usize) -> Result<(), Stop> {
        let held = self.granted.held();
        if wanted <= held {
            self.granted.shrink(held - wanted);
            return Ok(());
        }
        let needed = least.saturating_sub(held);
        let mut extra = (wanted - held).saturating_sub(needed);
        while !self.granted.grow(needed + extra) {
            if extra == 0 {
                return Err(self.shortage_of(needed));
            }
            extra /= 2;
        }
        Ok(())
    }

    fn reserve(&self, size: usize) -> Result<Reservation, Stop> {
        let reservation = self.script.memory.reserve(size);
        reservation.ok_or_else(|| self.shortage_of(size))
    }

    fn shortage_of(&self, size: usize) -> Stop {
        if self.script.memory.free() < size {
            Failure::out_of_memory(self.script.limits).into()
        } else {
            Failure::out_of_shared_memory(self.script.limits).into()
        }
    }

    /// The body of the last request, and the memory that is counted for it.
    fn read_json<T: DeserializeOwned>(
        &mut self,
        size: usize,
    ) -> Result<(T, Reservation), Interruption> {
        let _text_memory = self.reserve(size)?;
        let json = self.connection.read_body(size)?;
        let measured = measure(&json);
        // The list of the name and the arguments is one level more.
        if measured.depth > self.script.limits.max_argument_depth() + 1 {
            return Err(Failure::too_deep(self.script.limits).into());
        }
        let memory = self.reserve(measured.size)?;
        let mut parser = serde_json::Deserializer::from_slice(&json);
        parser.disable_recursion_limit();
        let value = T::deserialize(&mut parser).map_err(|_| Interruption::Lost)?;
        Ok((value, memory))
    }

    fn end(&mut self, end: End, size: usize) -> Result<(), Interruption> {
        let failure = match end {
            End::Completed => return Ok(()),
            End::StrayBracket => Failure::unbalanced(self.source),
            End::Deadlock => Failure::deadlock(),
            End::OutOfSteps => Failure::out_of_steps(self.script.limits),
            End::OutOfMemory => Failure::out_of_memory(self.script.limits),
            End::OutOfToolCalls => Failure::out_of_tool_calls(self.script.limits),
            End::Threw => {
                let _memory = self.reserve(size)?;
                let json = self.connection.read_body(size)?;
                let thrown = serde_json::from_slice::<Thrown>(&json);
                let thrown = thrown.map_err(|_| Interruption::Lost)?;
                let tools = self.connection.host.tool_names();
                Failure::thrown(&thrown, self.source, &tools, self.script.limits)
            }
        };
        Err(failure.into())
    }
}

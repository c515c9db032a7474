//! Error values, their traces, and unwinding to a `catch` or `finally`.

use std::iter;

use limits_core::internal::fixed::vm::{LIST_JOIN_DIVISOR, TRACE_NAME_CHARS};
use toolbound_syntax::internal::Span;

use super::Vm;
use crate::cost;
use crate::heap::{Class, Record, Ref, Wake};
use crate::hints;
use crate::outcome::{ScriptError, shortened};
use crate::unwind::{FatalError, Result, UnwindCause};
use crate::value::Value;

pub(crate) static ERROR: Class = Class {
    name: "error",
    shown_as: Some("message"),
    ordered_by: None,
};

impl Vm<'_> {
    /// An error for a builtin to return, not throw. Such kinds end in `_error`.
    pub(crate) fn error_value(&mut self, kind: &str, message: &str) -> Result<Value> {
        self.error_value_with(kind, message, Value::Nil, None)
    }

    pub(crate) fn error_value_with(
        &mut self,
        kind: &str,
        message: &str,
        payload: Value,
        hint: Option<&str>,
    ) -> Result<Value> {
        let message = self.bounded_string(message)?;
        let hint = self.hint_value(hint)?;
        self.new_error(kind, message, "stdlib", payload, hint)
            .map(Value::Record)
    }

    /// The error that `throw value` raises.
    pub(super) fn thrown(&mut self, value: Value) -> Result<Ref<Record>> {
        let payload = if matches!(value, Value::List(_) | Value::Map(_) | Value::Record(_)) {
            value
        } else {
            Value::Nil
        };
        let message = self.show(value)?;
        self.new_error("thrown", message, "user", payload, Value::Nil)
    }

    fn bounded_string(&mut self, text: &str) -> Result<Value> {
        self.string(&shortened(text, self.limits().max_error_length()))
    }

    fn hint_value(&mut self, hint: Option<&str>) -> Result<Value> {
        match hint {
            Some(hint) => self.bounded_string(hint),
            None => Ok(Value::Nil),
        }
    }

    fn new_error(
        &mut self,
        kind: &str,
        message: Value,
        origin: &str,
        payload: Value,
        hint: Value,
    ) -> Result<Ref<Record>> {
        self.pay(self.frames.len() / cost::FRAMES_PER_STEP)?;
        let mut lines = Vec::new();
        for line in self.trace() {
            self.pay(cost::TRACE_LINE)?;
            let line = self.string(&line)?;
            self.push_to(&mut lines, line)?;
        }
        let (mut path, mut line, mut column) = Default::default();
        let innermost = self.script_positions().next();
        if let Some(position) = innermost {
            let span = self.program.sites[position].span;
            path = self.string(&self.program.module_at(position).name)?;
            line = Value::Int(span.line.into());
            column = Value::Int(span.column.into());
        }
        let fields = [
            ("kind", self.string(kind)?),
            ("message", message),
            ("payload", payload),
            ("path", path),
            ("line", line),
            ("column", column),
            ("stack", self.list_from(lines)?),
            ("origin", self.string(origin)?),
            ("hint", hint),
        ];
        self.record(Some(&ERROR), &fields)
    }

    /// The message, if `value` is an error.
    pub(super) fn error_message(&self, value: Value) -> Option<&str> {
        match value {
            Value::Record(record) if self.type_name(value) == ERROR.name => {
                self.text_field(record, "message")
            }
            _ => None,
        }
    }

    /// The hint of `value`, if that is an error with one, as the end of another hint.
    pub(super) fn inherited_hint(&self, value: Value) -> String {
        match value {
            Value::Record(record) if let Some(hint) = self.text_field(record, "hint") => {
                format!(
                    "; {}",
                    shortened(hint, self.limits().max_error_length() / 4)
                )
            }
            _ => String::new(),
        }
    }

    fn text_field(&self, record: Ref<Record>, name: &str) -> Option<&str> {
        match self.unpaid_field(record, name)? {
            Value::Str(string) => Some(self.heap.str(string)),
            _ => None,
        }
    }

    /// Moves to the handler for `cause`, or ends the coroutine with it.
    pub(super) fn unwind(&mut self, cause: UnwindCause) -> Result<()> {
        let error = match cause {
            UnwindCause::Fatal(fatal) => return Err(fatal.into()),
            UnwindCause::TaskCancelled => None,
            UnwindCause::Raised(error) => Some(error),
            UnwindCause::Catchable(failure) => {
                self.pay(cost::ERROR_WORDING + failure.message.len())?;
                let message = self.bounded_string(&failure.message)?;
                let hint = self.hint_value(failure.hint.as_deref())?;
                let origin = if failure.kind == "thrown" {
                    "user"
                } else {
                    "vm"
                };
                Some(self.new_error(failure.kind, message, origin, Value::Nil, hint)?)
            }
        };
        let handler_at = |id: Option<u32>| id.map(|id| &self.program.handlers[id as usize]);
        loop {
            let innermost = handler_at(self.program.sites[self.pc - 1].handler);
            let mut handlers = iter::successors(innermost, |handler| handler_at(handler.outer));
            if let Some(handler) = handlers.find(|handler| handler.is_finally || error.is_some()) {
                self.pc = handler.target as usize;
                self.set_reg(handler.dst, error.map_or(Value::Nil, Value::Record));
                return Ok(());
            }
            let Some(caller) = self.frames.pop() else {
                return self.finish(error.map_or(Wake::Cancelled, Wake::Error));
            };
            self.pc = caller.pc as usize;
            self.base = caller.base as usize;
        }
    }

    /// The instructions in progress in the current coroutine, innermost first, less the library's.
    fn script_positions(&self) -> impl Iterator<Item = usize> {
        let callers = self.frames.iter().rev().map(|frame| frame.pc as usize);
        let positions = iter::once(self.pc)
            .chain(callers)
            .filter_map(|pc| pc.checked_sub(1));
        positions.filter(|&position| !self.program.module_at(position).is_library)
    }

    /// At most `max_trace_lines` lines: the innermost calls, and the outermost.
    fn trace(&self) -> Vec<String> {
        let describe = |position: usize, is_first: bool| {
            let Span { line, column } = self.program.sites[position].span;
            let name = shortened(&self.program.function_at(position).name, TRACE_NAME_CHARS);
            let lead = if is_first { "at" } else { "called from" };
            format!(
                "{lead} {name} ({}:{line}:{column})",
                self.program.module_at(position).name
            )
        };
        let mut lines = Vec::new();
        let mut positions = self.script_positions().peekable();
        while let Some(position) = positions.next() {
            let mut line = describe(position, lines.is_empty());
            let repeats = iter::from_fn(|| positions.next_if_eq(&position)).count();
            if repeats > 0 {
                line += &format!(", {} times", repeats + 1);
            }
            lines.push(line);
            if lines.len() + 2 == self.limits().max_trace_lines() {
                break;
            }
        }
        if let Some((skipped, outermost)) = positions.enumerate().last() {
            if skipped > 0 {
                lines.push(format!("... {skipped} more calls"));
            }
            lines.push(describe(outermost, false));
        }
        lines
    }

    pub(super) fn fatal_report(&mut self, fatal: FatalError) -> ScriptError {
        // Between tasks, the place is where the script is waiting for them.
        if self.pc == 0 && self.scheduler.is_started {
            let main = &mut self.heap.coroutines[self.scheduler.main];
            self.pc = main.pc;
            self.frames = std::mem::take(&mut main.frames);
        }
        let mut error = ScriptError::from_fatal(fatal, self.limits()).with_trace(self.trace());
        if matches!(fatal, FatalError::Steps | FatalError::Deadline)
            && self.list_join_steps > self.meter.steps() / LIST_JOIN_DIVISOR
        {
            error = error.with_hint_first(hints::LIST_JOINS);
        }
        match self.script_positions().next() {
            Some(position) => error.at(
                self.program.module_at(position),
                self.program.sites[position].span,
            ),
            None => error,
        }
    }

    /// A task's error can be caught and changed before it ends the run, so no field is trusted.
    pub(super) fn error_report(&self, error: Ref<Record>) -> ScriptError {
        let text = |name| self.text_field(error, name);
        let number = |name| u32::try_from(self.unpaid_field(error, name)?.as_whole()?).ok();
        let mut report = ScriptError::new(
            text("kind").unwrap_or("runtime"),
            text("message").unwrap_or_default(),
            text("hint"),
            self.limits(),
        );
        if let Some(Value::List(stack)) = self.unpaid_field(error, "stack") {
            let lines = self.heap.lists[stack]
                .iter()
                .take(self.limits().max_trace_lines());
            let lines = lines.filter_map(|&line| {
                if let Value::Str(line) = line {
                    Some(self.heap.str(line))
                } else {
                    None
                }
            });
            report = report.with_trace(
                lines
                    .map(|line| shortened(line, self.limits().max_error_length()))
                    .collect(),
            );
        }
        let module = self
            .program
            .modules
            .iter()
            .find(|module| Some(&*module.name) == text("path"));
        match (module, number("line"), number("column")) {
            (Some(module), Some(line), Some(column)) => report.at(module, Span { line, column }),
            _ => report,
        }
    }
}

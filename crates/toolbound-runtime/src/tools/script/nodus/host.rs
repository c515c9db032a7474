//! Translates between the VM's values and a [`Session`]'s.

use std::cell::RefCell;
use std::time::Instant;

use limits_core::{Budget, Limits};
use serde_json::Value;
use toolbound_vm::internal::{with_limit, with_reservation};
use toolbound_vm::{CallId, Data, Host, ToolReply};

use crate::model::{Arguments, CallResult, Status};
use crate::tools::script::nested::Shortage;
use crate::tools::script::session::{Reply, Session};

pub(super) struct NodusHost<'a, 'c> {
    session: RefCell<Session<'a, 'c, CallId>>,
    max_memory: usize,
}

impl<'a, 'c> NodusHost<'a, 'c> {
    pub(super) fn new(session: Session<'a, 'c, CallId>, limits: &Limits) -> Self {
        Self {
            session: RefCell::new(session),
            max_memory: limits.max_memory(),
        }
    }

    pub(super) fn into_session(self) -> Session<'a, 'c, CallId> {
        self.session.into_inner()
    }
}

impl Host for NodusHost<'_, '_> {
    fn start_tool(&self, id: CallId, name: &str, arguments: Data) {
        let mut size = name.len();
        let arguments = match json_of(arguments, &mut size) {
            Value::Object(arguments) => arguments,
            _ => Arguments::new(),
        };
        self.session
            .borrow_mut()
            .start_tool(id, name, arguments, size);
    }

    fn wait(&self, until: Option<Instant>) -> Option<(CallId, ToolReply)> {
        let (id, reply) = self.session.borrow_mut().wait(until)?;
        let reply = match reply {
            Reply::Finished(result, None) => reply_of(*result),
            Reply::Finished(result, Some(memory)) => with_reservation(reply_of(*result), memory),
            // The VM tells from the size which limit to name. The output has been freed by now,
            // so only a size past the script's whole allowance is sure to name `max_memory`.
            Reply::OutOfMemory(Shortage::OwnLimit) => ToolReply::out_of_memory(self.max_memory + 1),
            Reply::OutOfMemory(Shortage::Shared(bytes)) => ToolReply::out_of_memory(bytes),
        };
        Some((id, reply))
    }

    fn cancel_tool(&self, id: CallId) {
        self.session.borrow().cancel_tool(id);
    }

    fn printed(&self, text: &str) {
        self.session.borrow_mut().print(text);
    }

    fn freed_memory(&self) {
        toolbound_exec::internal::return_free_memory();
    }

    fn still_running(&self) {
        self.session.borrow().record_if_due();
    }

    fn extend_deadline(&self) -> Option<Budget<Instant>> {
        self.session.borrow_mut().extend_deadline()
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
    match result.error {
        Some(error) if result.status == Status::OverLimit => {
            with_limit(reply.error(error.kind, error.message), error.limit)
        }
        Some(error) => reply.error(error.kind, error.message),
        None => reply,
    }
}

/// Moves `data` into JSON, and adds the memory that it takes to `size`. The VM has bounded its depth.
fn json_of(data: Data, size: &mut usize) -> Value {
    *size += size_of::<Value>();
    match data {
        Data::Nil => Value::Null,
        Data::Bool(on) => on.into(),
        Data::Int(number) => number.into(),
        Data::Float(number) if number.is_finite() => number.into(),
        Data::Text(text) => {
            *size += text.len();
            text.into()
        }
        Data::List(items) => items.into_iter().map(|item| json_of(item, size)).collect(),
        Data::Map(entries) => {
            let mut object = Arguments::new();
            for (key, value) in entries {
                *size += key.len();
                object.insert(key, json_of(value, size));
            }
            object.into()
        }
        // JSON has no form for this value. Null would read as "left out", whereas no parameter
        // takes an object, so an object gets the call refused with the parameter's name.
        _ => Arguments::new().into(),
    }
}

//! Passes a JavaScript script's requests on to a [`Session`].

use std::time::Instant;

use limits_core::internal::{Reservation, quote};
use limits_core::{Budget, Limits, Window};
use serde_json::{Value, json};
use toolbound_js::internal::{Failure, Host, Stop, ToolReply};
use toolbound_vm::Data;

use crate::model::{Arguments, CallResult, Caller, Status};
use crate::tools::script::nested::Shortage;
use crate::tools::script::session::{EndedSession, Reply, Session};
use crate::tools::{BuiltIn, Services};

pub(super) struct JavaScriptHost<'a, 'c> {
    session: Session<'a, 'c, u32>,
    services: &'a Services,
    caller: &'a Caller,
    limits: &'a Limits,
    window: Window,
}

impl<'a, 'c> JavaScriptHost<'a, 'c> {
    pub(super) fn new(
        session: Session<'a, 'c, u32>,
        services: &'a Services,
        caller: &'a Caller,
        limits: &'a Limits,
    ) -> Self {
        Self {
            session,
            services,
            caller,
            limits,
            window: Window::new(limits.max_output()),
        }
    }

    pub(super) fn end(self) -> (Window, EndedSession<'c>) {
        (self.window, self.session.end())
    }
}

impl Host for JavaScriptHost<'_, '_> {
    fn start_tool(&mut self, id: u32, name: &str, arguments: Arguments, size: usize) {
        self.session.start_tool(id, name, arguments, size);
    }

    fn wait(&mut self, until: Option<Instant>) -> Result<Option<(u32, ToolReply)>, Stop> {
        let failure = match self.session.wait(until) {
            None => return Ok(None),
            Some((id, Reply::Finished(result, memory))) => {
                return Ok(Some((id, reply_of(*result, memory))));
            }
            Some((_, Reply::OutOfMemory(Shortage::OwnLimit))) => Failure::out_of_memory,
            Some((_, Reply::OutOfMemory(Shortage::Shared(_)))) => Failure::out_of_shared_memory,
        };
        Err(failure(self.limits).into())
    }

    fn tool_names(&mut self) -> Vec<String> {
        let Services {
            catalog, policy, ..
        } = self.services;
        let mut names = Vec::new();
        for tool in catalog.tools(policy, self.caller, self.session.audience()) {
            if BuiltIn::named(tool.name()).is_none() && !tool.is_interactive() {
                names.push(tool.name().to_owned());
            }
        }
        names
    }

    fn call_function(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value, String> {
        let function = self.services.functions.0.get(name);
        let function = function.ok_or_else(|| format!("there is no function {}", quote(name)))?;
        Ok(json!(function(
            arguments.into_iter().map(data_of).collect()
        )?))
    }

    fn printed(&mut self, text: &str) {
        self.window.push(text);
        self.session.print(text);
    }

    fn still_running(&mut self) -> Option<Instant> {
        self.session.record_if_due()
    }

    fn extend_deadline(&mut self) -> Option<Budget<Instant>> {
        self.session.extend_deadline()
    }
}

fn reply_of(result: CallResult, memory: Option<Reservation>) -> ToolReply {
    let has_run = result.exit_code.is_some() || result.status == Status::OutputTooLarge;
    let error = result.error.as_ref().map(|error| {
        let mut fields = json!({"kind": error.kind, "message": error.message});
        if let Some(limit) = &error.limit {
            fields["limit"] = json!(limit);
        }
        fields
    });
    let mut fields = json!({
        "ok": result.is_ok(),
        "status": result.status,
        "exit_code": result.exit_code,
    });
    if result.masked {
        fields["masked"] = json!(true);
    }
    ToolReply {
        fields: match error {
            Some(error) if !has_run => Err(error),
            Some(error) => {
                fields["error"] = error;
                Ok(fields)
            }
            None => Ok(fields),
        },
        stdout: result.stdout.unwrap_or_default().0,
        stderr: result.stderr.unwrap_or_default().0,
        memory,
    }
}

/// The runner has bounded the depth of `value`.
fn data_of(value: Value) -> Data {
    match value {
        Value::Null => Data::Nil,
        Value::Bool(truth) => Data::Bool(truth),
        Value::Number(number) => match number.as_i64() {
            Some(int) => Data::Int(int),
            None => Data::Float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => Data::Text(text),
        Value::Array(items) => Data::List(items.into_iter().map(data_of).collect()),
        Value::Object(entries) => {
            let entries = entries.into_iter();
            Data::Map(entries.map(|(key, item)| (key, data_of(item))).collect())
        }
    }
}

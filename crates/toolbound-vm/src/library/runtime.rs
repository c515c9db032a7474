//! `std:runtime`: what a script can learn of its own values, calls and tasks.

use crate::heap::{Coroutine, Ref};
use crate::library::definition::StdModule;
use crate::machine::Run::{LeftOut, One, Two, Zero};
use crate::machine::{Native, Run, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

const EVENTS: Run = LeftOut("the event bus");
const IDENTITIES: Run = LeftOut("host identities");

pub(super) static MODULE: StdModule = StdModule::native(
    "runtime",
    &[
        Native::global("runtime_typeof", One(type_of)).exported_as("typeof"),
        Native::global("runtime_fields", One(fields)).exported_as("fields"),
        Native::global("runtime_has", Two(has)).exported_as("has"),
        Native::global("runtime_fn_name", One(fn_name)).exported_as("fn_name"),
        Native::global("runtime_fn_arity", One(fn_arity)).exported_as("fn_arity"),
        Native::global("runtime_fn_module", One(fn_module)).exported_as("fn_module"),
        Native::global("runtime_module_fields", One(module_fields)).exported_as("module_fields"),
        Native::global("runtime_stack_depth", Zero(stack_depth)).exported_as("stack_depth"),
        Native::global("runtime_stack_frame", One(stack_frame)).exported_as("stack_frame"),
        Native::global("runtime_tasks", Zero(tasks)).exported_as("tasks"),
        Native::global("runtime_task", One(task)).exported_as("task"),
        Native::global("runtime_time", Zero(|vm| Ok(vm.elapsed_ms().into())))
            .exported_as("time_ms"),
        Native::global("runtime_capabilities", Zero(capabilities)).exported_as("capabilities"),
        Native::global("runtime_scheduler_stats", LeftOut("scheduler statistics"))
            .exported_as("scheduler"),
        Native::global("runtime_events", EVENTS).exported_as("events"),
        Native::global("runtime_clear_events", EVENTS).exported_as("clear_events"),
        Native::global("runtime_event_count", EVENTS),
        Native::global("runtime_trace_id", IDENTITIES),
        Native::global("runtime_session_id", IDENTITIES),
        Native::global("runtime_execution_unit_id", IDENTITIES),
    ],
);

/// This module gives its counts as floats, as Nodus does.
fn count(number: usize) -> Value {
    (number as f64).into()
}

/// Unlike `type`, it calls a whole float an int.
fn type_of(vm: &mut Vm, value: Value) -> Result<Value> {
    match value {
        Value::Float(float) if float.get().fract() == 0.0 => vm.string("int"),
        _ => vm.string(vm.type_name(value)),
    }
}

fn strings(vm: &mut Vm, texts: impl Iterator<Item = impl AsRef<str>>) -> Result<Value> {
    let mut items = Vec::new();
    for text in texts {
        let item = vm.string(text.as_ref())?;
        vm.push_to(&mut items, item)?;
    }
    vm.list_from(items)
}

fn fields(vm: &mut Vm, value: Value) -> Result<Value> {
    let Value::Record(record) = value else {
        return Err(vm.wrong_type("runtime.fields(value) expects a record", value, None));
    };
    let fields = vm.fields(record)?;
    strings(vm, fields.into_iter().map(|(name, _)| name))
}

fn module_fields(vm: &mut Vm, value: Value) -> Result<Value> {
    let Value::Module(module) = value else {
        return Err(vm.wrong_type(
            "runtime.module_fields(module) expects a module",
            value,
            None,
        ));
    };
    strings(vm, vm.export_names(module)?)
}

fn has(vm: &mut Vm, holder: Value, name: Value) -> Result<Value> {
    let name = vm.expect_text(name, "runtime.has(value, name) expects a string")?;
    match holder {
        Value::Record(record) => Ok(vm.field(record, &name)?.is_some().into()),
        Value::Module(module) => Ok(vm
            .export_names(module)?
            .any(|export| export == &*name)
            .into()),
        _ => Err(vm.wrong_type("runtime.has(value, name) expects a record", holder, None)),
    }
}

fn signature<'a>(vm: &Vm<'a>, builtin: &str, function: Value) -> Result<(&'a str, usize)> {
    let refusal = || {
        vm.wrong_type(
            &format!("runtime.{builtin}(fn) expects a function"),
            function,
            None,
        )
    };
    vm.signature(function).ok_or_else(refusal)
}

fn fn_name(vm: &mut Vm, function: Value) -> Result<Value> {
    vm.string(signature(vm, "fn_name", function)?.0)
}

fn fn_arity(vm: &mut Vm, function: Value) -> Result<Value> {
    Ok(count(signature(vm, "fn_arity", function)?.1))
}

/// Nil for a native.
fn fn_module(vm: &mut Vm, function: Value) -> Result<Value> {
    signature(vm, "fn_module", function)?;
    match function {
        Value::Function(closure) => vm.string(vm.module_of(closure)),
        _ => Ok(Value::Nil),
    }
}

fn stack_depth(vm: &mut Vm) -> Result<Value> {
    Ok(count(vm.open_calls()?.count()))
}

fn stack_frame(vm: &mut Vm, depth: Value) -> Result<Value> {
    let refusal = || vm.wrong_type("runtime.stack_frame(index) expects an integer", depth, None);
    let depth = depth.as_whole().ok_or_else(refusal)?;
    let mut calls = vm.open_calls()?;
    let call = usize::try_from(depth)
        .ok()
        .and_then(move |depth| calls.nth(depth));
    let call =
        call.ok_or_else(|| Unwind::error("index", format!("Stack frame out of range: {depth}")))?;
    let module = vm.string(call.module)?;
    let fields = [
        ("name", vm.string(call.function)?),
        ("module", module),
        ("path", module),
        ("line", count(call.span.line as usize)),
        ("column", count(call.span.column as usize)),
    ];
    vm.record(None, &fields).map(Value::Record)
}

fn tasks(vm: &mut Vm) -> Result<Value> {
    let mut tasks = vm.unfinished_tasks()?;
    for entry in &mut tasks {
        if let Value::Coroutine(task) = *entry {
            *entry = describe(vm, task)?;
        }
    }
    vm.list_from(tasks)
}

/// Nil unless an unfinished task has this id.
fn task(vm: &mut Vm, id: Value) -> Result<Value> {
    let refusal = || vm.wrong_type("runtime.task(id) expects an integer", id, None);
    let wanted = usize::try_from(id.as_whole().ok_or_else(refusal)?).ok();
    let tasks = vm.unfinished_tasks()?;
    vm.pay(tasks.len())?;
    for entry in tasks {
        if let Value::Coroutine(task) = entry
            && vm.task_number(task) == wanted
        {
            return describe(vm, task);
        }
    }
    Ok(Value::Nil)
}

fn describe(vm: &mut Vm, task: Ref<Coroutine>) -> Result<Value> {
    let (function, module) = vm.origin_of(task);
    let entries = [
        ("id", vm.task_number(task).map_or(Value::Nil, count)),
        ("name", vm.string(function)?),
        ("module", vm.string(module)?),
        ("status", vm.string(vm.status(task))?),
    ];
    vm.map_of(&entries)
}

fn capabilities(vm: &mut Vm) -> Result<Value> {
    let allow = vm.string("allow")?;
    let deny = vm.string("deny")?;
    vm.map_of(&[
        ("agent.call", deny),
        ("env", deny),
        ("fs.read", deny),
        ("fs.write", deny),
        ("memory.read", allow),
        ("memory.write", allow),
        ("network", deny),
        ("subprocess", deny),
        ("syscall", deny),
        ("tool.invoke", allow),
    ])
}

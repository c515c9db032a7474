//! The builtins for coroutines, tasks, channels and tools.

use crate::heap::{Channel, Coroutine, Ref};
use crate::library::definition::StdModule;
use crate::machine::Run::{One, Two, Zero};
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule::native(
    "_tasks",
    &[
        Native::global(
            "coroutine",
            One(|vm, function| wrap(vm, "coroutine(fn)", function).map(Value::Coroutine)),
        ),
        Native::global(
            "resume",
            One(|vm, value| vm.resume(coroutine("resume(coroutine)", value)?)),
        ),
        Native::global(
            "coroutine_status",
            One(|vm, value| vm.string(vm.status(coroutine("coroutine_status(coroutine)", value)?))),
        ),
        Native::global("spawn", One(|vm, body| spawn(vm, body, None))),
        Native::global("spawn_after", Two(spawn_after)),
        Native::global(
            "wait",
            One(|vm, task| vm.wait(coroutine("wait(task)", task)?)),
        ),
        Native::global(
            "cancel",
            One(|vm, task| vm.cancel(coroutine("cancel(task)", task)?)),
        ),
        Native::global("run_loop", Zero(|vm| vm.run_loop())),
        Native::global(
            "sleep",
            One(|vm, delay| vm.sleep(number(vm, delay, "sleep(ms) expects a number")?)),
        ),
        Native::global(
            "sleep_until",
            One(|vm, time| {
                vm.sleep(number(vm, time, "sleep_until(ms) expects a number")? - vm.elapsed_ms())
            }),
        ),
        Native::global("channel", One(new_channel)).optional(1),
        Native::global(
            "send",
            Two(|vm, value, item| vm.send(channel("send(channel, value)", value)?, item)),
        ),
        Native::global(
            "recv",
            One(|vm, value| vm.receive(channel("recv(channel)", value)?)),
        ),
        Native::global(
            "close",
            One(|vm, value| vm.close(channel("close(channel)", value)?)),
        ),
        Native::global(
            "tool_call",
            Two(|vm, name, arguments| vm.tool_call(name, arguments)),
        )
        .optional(1),
        Native::global("tool_call_all", One(|vm, calls| vm.tool_call_all(calls))),
    ],
);

fn coroutine(usage: &str, value: Value) -> Result<Ref<Coroutine>> {
    match value {
        Value::Coroutine(coroutine) => Ok(coroutine),
        _ => Err(Unwind::type_error(format!("{usage} expects a coroutine"))),
    }
}

fn channel(usage: &str, value: Value) -> Result<Ref<Channel>> {
    match value {
        Value::Channel(channel) => Ok(channel),
        _ => Err(Unwind::type_error(format!("{usage} expects a channel"))),
    }
}

fn number(vm: &Vm, value: Value, refusal: &str) -> Result<f64> {
    vm.as_float(value)
        .ok_or_else(|| vm.wrong_type(refusal, value, None))
}

fn wrap(vm: &mut Vm, usage: &str, function: Value) -> Result<Ref<Coroutine>> {
    let (kind, expected) = match (function, vm.signature(function)) {
        (Value::Function(closure), Some((_, 0))) => return vm.new_coroutine(closure),
        (_, Some(_)) => ("call", "a zero-argument function"),
        (_, None) => ("type", "a function"),
    };
    Err(Unwind::error(kind, format!("{usage} expects {expected}"))
        .hint("wrap the call, as in `fn() { return f(x) }`"))
}

fn spawn(vm: &mut Vm, body: Value, delay_ms: Option<f64>) -> Result<Value> {
    let task = match body {
        Value::Coroutine(coroutine) => coroutine,
        _ if body.is_function() => wrap(vm, "spawn(fn)", body)?,
        _ => {
            let refusal =
                Unwind::type_error("spawn(value) expects a coroutine or a zero-argument function");
            return Err(
                refusal.hint("pass a function, not its result: `spawn(fn() { return f(x) })`")
            );
        }
    };
    vm.spawn(task, delay_ms)?;
    Ok(Value::Coroutine(task))
}

fn spawn_after(vm: &mut Vm, delay: Value, body: Value) -> Result<Value> {
    let delay = number(
        vm,
        delay,
        "spawn_after(ms, fn) expects a number of milliseconds",
    )?;
    spawn(vm, body, Some(delay))
}

fn new_channel(vm: &mut Vm, size: Value) -> Result<Value> {
    match size {
        Value::Nil | Value::Int(0) => vm.new_channel(None),
        Value::Int(size @ 1..) => vm.new_channel(Some(size as usize)),
        _ => Err(
            Unwind::error("value", "channel() maxsize must be a non-negative integer")
                .hint("an int has the suffix `i`, as in `2i`"),
        ),
    }
}

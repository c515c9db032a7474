//! The functions that the prelude is built on. `prelude/native.d.ts` describes each.

use std::rc::Rc;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use limits_core::internal::fixed::js::{
    COLLATED_CHARS, DECODED_AT_ONCE, REPORTED_CHARS, SHOWN_DEPTH, STACK_FRAMES,
};
use rquickjs::function::Func;
use rquickjs::{Array, CString, Ctx, Object, Result, TypedArray, Value};
use rustix::rand::{GetRandomFlags, getrandom};

use super::memory::Meter;
use super::{collation, link, raw, text};
use crate::protocol::{End, Request};

static STARTED: OnceLock<Instant> = OnceLock::new();

/// Starts the clock and seeds the random numbers, which a fork would share with every other.
pub(super) fn begin() {
    STARTED.get_or_init(Instant::now);
    let mut seed = [0; size_of::<u64>()];
    getrandom(&mut seed, GetRandomFlags::empty()).expect("the kernel has random bytes");
    fastrand::seed(u64::from_ne_bytes(seed));
}

pub(super) fn all<'js>(ctx: &Ctx<'js>, meter: &Rc<Meter>) -> Result<Object<'js>> {
    let native = Object::new(ctx.clone())?;
    native.set("COLLATED_CHARS", COLLATED_CHARS)?;
    native.set("DECODED_AT_ONCE", DECODED_AT_ONCE)?;
    native.set("REPORTED_CHARS", REPORTED_CHARS)?;
    native.set("SHOWN_DEPTH", SHOWN_DEPTH)?;
    native.set("STACK_FRAMES", STACK_FRAMES)?;

    let meter = Rc::clone(meter);
    native.set(
        "giveBackMemory",
        Func::from(move || meter.give_back_spare()),
    )?;
    native.set("print", Func::from(print))?;
    native.set("startTool", Func::from(start_tool))?;
    native.set("wait", Func::from(wait))?;
    native.set("callFunction", Func::from(call_function))?;
    native.set("toolNames", Func::from(tool_names))?;
    native.set("end", Func::from(end))?;
    native.set("now", Func::from(now))?;
    native.set("random", Func::from(fastrand::f64))?;
    native.set("takeThrowStack", Func::from(raw::take_throw_stack))?;
    native.set("encode", Func::from(text::encode))?;
    native.set("decoder", Func::from(text::decoder))?;
    native.set("collate", Func::from(collation::collate))?;
    Ok(native)
}

fn print(text: CString<'_>) {
    link::print(&String::from_utf8_lossy(text.as_bytes()));
}

fn start_tool(id: u32, call: CString<'_>) {
    link::send(Request::StartTool { id }, &[call.as_bytes()]);
}

fn wait<'js>(ctx: Ctx<'js>, milliseconds: f64, has_returned: bool) -> Result<Option<Array<'js>>> {
    let most = Duration::try_from_secs_f64(milliseconds.max(0.0) / 1e3).ok();
    link::send(Request::Wait { most, has_returned }, &[]);
    let (Some(id), body) = link::receive::<Option<u32>>() else {
        return Ok(None);
    };
    let reply = Array::new(ctx.clone())?;
    reply.set(0, id)?;
    for (part, index) in body.into_iter().zip(1..) {
        match str::from_utf8(&part) {
            Ok(text) => reply.set(index, text)?,
            Err(_) => reply.set(index, TypedArray::<u8>::new_copy(ctx.clone(), &part)?)?,
        }
    }
    Ok(Some(reply))
}

fn call_function(call: CString<'_>) -> String {
    link::send(Request::CallFunction, &[call.as_bytes()]);
    String::from_utf8_lossy(&link::receive::<()>().1.concat()).into_owned()
}

fn tool_names<'js>(ctx: Ctx<'js>) -> Result<Value<'js>> {
    link::send(Request::ToolNames, &[]);
    ctx.json_parse(link::receive::<()>().1.concat())
}

fn end(how: String, thrown: CString<'_>) {
    let end = match how.as_str() {
        "completed" => End::Completed,
        "deadlock" => End::Deadlock,
        "out_of_tool_calls" => End::OutOfToolCalls,
        _ => End::Threw,
    };
    link::end(end, &[thrown.as_bytes()]);
}

fn now() -> f64 {
    let elapsed = STARTED.get().map(Instant::elapsed).unwrap_or_default();
    elapsed.as_secs_f64() * 1e3
}

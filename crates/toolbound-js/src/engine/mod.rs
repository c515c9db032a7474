//! The script's side: QuickJS in a confined process.
//!
//! A supervisor builds one [`Engine`], and each script gets a fork of it. So a script pays neither
//! for setting up QuickJS nor for compiling the prelude. Whatever must differ from one script to
//! the next, such as random numbers, comes from `natives` and begins after the fork.
//!
//! A limit is never thrown, since a script could catch it. The process reports it and exits.

mod collation;
mod link;
mod memory;
mod natives;
mod raw;
mod text;

use std::os::fd::OwnedFd;
use std::rc::Rc;

use limits_core::internal::fixed::js::STACK_MARGIN;
use rquickjs::context::EvalOptions;
use rquickjs::{Coerced, Context, Ctx, Function, Object, Persistent, Runtime, Value};
use toolbound_exec::internal::{Work, WorkerKind, WorkerRoom};

use crate::protocol::{End, SOURCE_NAME, SOURCE_PREFIX, SOURCE_SUFFIX, Start};
use memory::Meter;
use raw::{CountingAllocator, RawRuntime};

/// QuickJS calls its interrupt handler after this many calls and jumps.
const STEPS_PER_INTERRUPT: u64 = 10_000;

/// The files share one scope, in a function that is given the natives.
const PRELUDE: &str = concat!(
    "(function (native) {'use strict';",
    include_str!("../prelude/format.js"),
    include_str!("../prelude/console.js"),
    include_str!("../prelude/text.js"),
    include_str!("../prelude/locale.js"),
    include_str!("../prelude/clone.js"),
    include_str!("../prelude/timers.js"),
    include_str!("../prelude/tools.js"),
    include_str!("../prelude/main.js"),
    "return driver; })",
);

inventory::submit!(WorkerKind { prepare });

fn prepare() -> Work {
    let engine = Engine::new().expect("the prelude is valid");
    Box::new(move |socket, room| engine.run(socket, room))
}

struct Engine {
    /// The object `driver` of the prelude.
    driver: Persistent<Object<'static>>,
    context: Context,
    meter: Rc<Meter>,
}

impl Engine {
    fn new() -> rquickjs::Result<Self> {
        let meter = Rc::new(Meter::default());
        let runtime = Runtime::new_with_alloc(CountingAllocator(Rc::clone(&meter)))?;
        let context = Context::full(&runtime)?;
        let driver = context.with(|ctx| {
            let prelude = evaluate(&ctx, "prelude", PRELUDE.into())?;
            let driver: Object<'_> = prelude.call((natives::all(&ctx, &meter)?,))?;
            rquickjs::Result::Ok(Persistent::save(&ctx, driver))
        })?;

        let saved = driver.clone();
        runtime.set_host_promise_rejection_tracker(Some(Box::new(
            move |ctx, promise, reason, is_handled| {
                let saved: Persistent<Object<'static>> = saved.clone();
                let tracked = saved.restore(&ctx).and_then(|driver| {
                    let track: Function<'_> = driver.get("trackRejection")?;
                    track.call::<_, ()>((promise, reason, is_handled))
                });
                // The stack is full, and the script has that error already.
                if tracked.is_err() {
                    ctx.catch();
                }
            },
        )));
        runtime.run_gc();
        Ok(Self {
            driver,
            context,
            meter,
        })
    }

    fn run(self, socket: OwnedFd, room: WorkerRoom) {
        link::connect(socket);
        let (start, body) = link::receive::<Start>();
        let Ok([source, functions]) = <[Vec<u8>; 2]>::try_from(body) else {
            return;
        };
        natives::begin();
        self.apply_limits(&start, room);
        self.context.with(|ctx| {
            let Ok(driver) = self.driver.clone().restore(&ctx) else {
                return;
            };
            let mut when = "compiling";
            let outcome = compile(&ctx, source).and_then(|script| {
                if start.only_compile {
                    link::end(End::Completed, &[]);
                }
                when = "running";
                let bounds = (start.max_tool_calls, start.max_parallel_tools);
                let begin: Function<'_> = driver.get("begin")?;
                begin.call::<_, ()>((script, ctx.json_parse(functions)?, bounds.0, bounds.1))?;
                run_event_loop(&ctx, &driver)
            });
            if outcome.is_err() {
                let thrown: Value<'_> = ctx.catch();
                let fail = driver.get::<_, Function<'_>>("fail");
                // This returns only if the script has broken the prelude. The runner then says so.
                let _ = fail.and_then(|fail| fail.call::<_, ()>((thrown, when)));
            }
        });
        toolbound_exec::internal::exit_worker();
    }

    fn apply_limits(&self, start: &Start, room: WorkerRoom) {
        let raw = RawRuntime::of(&self.context);
        raw.set_stack_size((room.stack as usize).saturating_sub(STACK_MARGIN).max(1));
        self.meter.begin(start.granted_memory);

        let (meter, max_memory) = (Rc::clone(&self.meter), start.max_memory);
        let max_steps = start.max_steps.unwrap_or(u64::MAX);
        // The first interrupt can come at any step, so it only starts the count.
        let mut steps_taken = 0;
        let on_interrupt = move || {
            if steps_taken > max_steps {
                link::end(End::OutOfSteps, &[]);
            }
            steps_taken += STEPS_PER_INTERRUPT;
            meter.count_stack();
            meter.give_back_spare();
            // Left alone, QuickJS looks for cycles once its heap has grown by half, which may be
            // past the limit. This has it look when half of the remaining room is gone.
            raw.collect_by(meter.used().midpoint(max_memory));
            false
        };
        let runtime = self.context.runtime();
        runtime.set_interrupt_handler(Some(Box::new(on_interrupt)));
    }
}

/// The script as a function.
fn compile<'js>(ctx: &Ctx<'js>, mut source: Vec<u8>) -> rquickjs::Result<Function<'js>> {
    if source.starts_with(b"#!") {
        source[..2].copy_from_slice(b"//");
    }
    let wrapped = [SOURCE_PREFIX.as_bytes(), &source, SOURCE_SUFFIX.as_bytes()];
    let _ = evaluate(ctx, SOURCE_NAME, wrapped.concat());
    let thrown = ctx.catch();
    let Some(function) = thrown.as_function() else {
        return Err(ctx.throw(thrown));
    };
    raw::take_throw_stack(ctx.clone());
    let Coerced::<String>(text) = thrown.get()?;
    if text
        .as_bytes()
        .get(text.find('{').unwrap_or_default() + 1..)
        != Some(&[&source, &b"\n}"[..]].concat())
    {
        link::end(End::StrayBracket, &[]);
    }
    Ok(function.clone())
}

fn evaluate<'js>(ctx: &Ctx<'js>, name: &str, source: Vec<u8>) -> rquickjs::Result<Function<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(name.to_owned());
    ctx.eval_with_options(source, options)
}

/// Returns only an exception. The prelude ends the process when nothing is left to wait for.
fn run_event_loop<'js>(ctx: &Ctx<'js>, driver: &Object<'js>) -> rquickjs::Result<()> {
    let take_turn: Function<'js> = driver.get("takeTurn")?;
    loop {
        if let Err(error) = ctx.drain_jobs() {
            return Err(ctx.throw(error.into_value(ctx)?));
        }
        take_turn.call::<_, ()>(())?;
    }
}

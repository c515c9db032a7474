//! Runs a [`Program`].
//!
//! [`Vm::run`] alternates between three things: the [inner loop](dispatch) runs the current
//! coroutine until an [`Unwind`] stops it; an error [unwinds](errors) to its handler; and when
//! a coroutine has suspended or finished, the [`scheduler`] picks the next.
//!
//! The `heap` field is private to this module. Builtins reach it only through the methods of
//! [`Vm`], each of which pays for what it reads or makes, so a builtin cannot forget to.

mod allocate;
mod arithmetic;
mod bigint;
mod calls;
mod channels;
mod compare;
mod containers;
mod convert;
mod coroutines;
mod dispatch;
mod errors;
mod execute;
mod native;
mod records;
mod reflect;
mod scheduler;
mod show;
mod strings;
mod tools;

use std::any::Any;
use std::time::Instant;

use limits_core::{Limits, Window};

pub(crate) use self::errors::ERROR;
pub(crate) use self::native::{Native, Natives, Run};
use self::scheduler::Scheduler;
pub(crate) use self::show::{FloatText, pieces};
use self::tools::Tools;
use crate::bytecode::{Constant, Program, Reg};
use crate::cost;
use crate::heap::{Closure, Frame, Heap, Memory, Shapes, State, Wake};
use crate::host::Host;
use crate::inputs::Inputs;
use crate::meter::Meter;
use crate::outcome::{Outcome, ScriptError};
use crate::unwind::{Result, UnwindCause};
use crate::value::Value;

pub(crate) struct Vm<'a> {
    program: &'a Program,
    inputs: &'a Inputs<'a>,
    host: &'a dyn Host,
    meter: Meter<'a>,
    heap: Heap,
    shapes: Shapes,
    natives: Natives,
    /// How many of the program's strings are on the heap.
    constants: u32,
    globals: Vec<Value>,

    /// The running coroutine's registers. It reaches at least a whole window past `base`.
    stack: Vec<Value>,
    frames: Vec<Frame>,
    /// `frames` may grow to this length with no further check.
    frame_room: usize,
    /// One past the instruction in progress, or zero while no coroutine is running.
    pc: usize,
    base: usize,

    scheduler: Scheduler,
    tools: Tools,
    window: Window,
    started: Instant,
    last_collection: (Instant, Instant),
    library_state: Vec<Box<dyn Any>>,
    /// Steps that `+` has spent on copying lists.
    list_join_steps: u64,
}

impl<'a> Vm<'a> {
    pub(crate) fn new(
        inputs: &'a Inputs<'a>,
        program: &'a Program,
        shapes: Shapes,
        natives: Natives,
        meter: Meter<'a>,
        memory: Memory,
        host: &'a dyn Host,
    ) -> Self {
        let now = Instant::now();
        Self {
            program,
            inputs,
            host,
            meter,
            heap: Heap::new(memory),
            shapes,
            natives,
            constants: 0,
            globals: Vec::new(),
            stack: Vec::new(),
            frames: Vec::new(),
            frame_room: 0,
            pc: 0,
            base: 0,
            scheduler: Scheduler::new(),
            tools: Tools::default(),
            window: Window::new(inputs.limits.max_output()),
            started: now,
            last_collection: (now, now),
            library_state: Vec::new(),
            list_join_steps: 0,
        }
    }

    pub(crate) fn run(mut self) -> Outcome {
        let error = self.run_to_end().err();
        let warnings = self.task_warnings(error.is_none());
        let steps = self
            .meter
            .steps()
            .min(self.limits().max_steps().limit().unwrap_or(u64::MAX));
        Outcome {
            error,
            warnings,
            steps,
            window: self.window,
        }
    }

    fn run_to_end(&mut self) -> std::result::Result<(), ScriptError> {
        let mut progress = self.start();
        loop {
            let unwind = match progress {
                Ok(()) => self.dispatch(),
                Err(unwind) => unwind,
            };
            progress = match unwind.into_cause() {
                Some(UnwindCause::Fatal(fatal)) => return Err(self.fatal_report(fatal)),
                Some(cause) => self.unwind(cause),
                None => match &self.heap.coroutines[self.scheduler.main] {
                    main if main.state != State::Finished => self.reschedule(),
                    main => match main.wake {
                        Wake::Error(error) => return Err(self.error_report(error)),
                        _ => {
                            return self
                                .meter
                                .check_steps()
                                .map_err(|fatal| self.fatal_report(fatal));
                        }
                    },
                },
            };
        }
    }

    fn start(&mut self) -> Result<()> {
        self.meter.refuel()?;
        let program = self.program;
        for text in &program.strings {
            self.new_string(text)?;
            self.constants += 1;
        }
        for global in &program.globals {
            let value = match global.initial {
                None => Value::Unset,
                Some(Constant::Native(native)) => Value::Native(native),
                Some(Constant::Module(module)) => Value::Module(module as usize),
                Some(Constant::Function(function)) => Value::Function(self.store(Closure {
                    function,
                    ..Closure::default()
                })?),
            };
            self.globals.push(value);
        }
        self.start_main()
    }

    fn reg(&self, reg: Reg) -> Value {
        self.stack[self.base + usize::from(reg)]
    }

    fn set_reg(&mut self, reg: Reg, value: Value) {
        self.stack[self.base + usize::from(reg)] = value;
    }

    fn regs(&self, first: Reg, count: u8) -> &[Value] {
        &self.stack[self.base + usize::from(first)..][..count.into()]
    }

    /// Where the registers that are still needed end.
    fn stack_top(&self) -> usize {
        self.pc.checked_sub(1).map_or(0, |position| {
            self.base + usize::from(self.program.sites[position].live)
        })
    }

    pub(crate) fn limits(&self) -> &'a Limits {
        &self.inputs.limits
    }

    /// Charges for work that is about to be done, and fails once the run's steps or time are spent.
    /// A step is worth a few nanoseconds. Pay for long work a piece at a time.
    #[inline]
    pub(crate) fn pay(&self, steps: usize) -> Result<()> {
        Ok(self.meter.pay(steps)?)
    }

    /// Charges for copying or scanning memory.
    #[inline]
    pub(crate) fn pay_for_bytes(&self, bytes: usize) -> Result<()> {
        self.pay(bytes / cost::BYTES_PER_STEP)
    }

    /// Milliseconds since the run started.
    pub(crate) fn elapsed_ms(&self) -> f64 {
        self.started.elapsed().as_secs_f64() * 1e3
    }

    /// What the library keeps from call to call, such as a cache. It must hold no [`Value`], and
    /// its memory is for its owner to [`pin`](Self::pin).
    pub(crate) fn state<T: Any + Default>(&mut self) -> &mut T {
        if !self.library_state.iter().any(|state| state.is::<T>()) {
            self.library_state.push(Box::<T>::default());
        }
        let state = self
            .library_state
            .iter_mut()
            .find_map(|state| state.downcast_mut());
        state.expect("it was added just above")
    }

    /// What `type` gives.
    pub(crate) fn type_name(&self, value: Value) -> &'static str {
        match value {
            Value::Nil | Value::Unset | Value::Variable(_) => "nil",
            Value::False | Value::True => "bool",
            Value::Int(_) | Value::BigInt(_) => "int",
            Value::Float(_) => "float",
            Value::Str(_) => "string",
            Value::Bytes(_) => "bytes",
            Value::List(_) => "list",
            Value::Map(_) => "map",
            Value::Record(record) => self.class(record).map_or("record", |class| class.name),
            Value::Function(_) | Value::Native(_) => "function",
            Value::Coroutine(_) => "coroutine",
            Value::Channel(_) => "channel",
            Value::Module(_) => "module",
        }
    }

    pub(crate) fn is_truthy(&self, value: Value) -> bool {
        self.heap.is_truthy(value)
    }
}

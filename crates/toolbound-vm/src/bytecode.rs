//! A compiled program: its instructions, and the tables that they refer to.

use std::cell::Cell;
use std::cmp::Ordering;
use std::rc::Rc;

use toolbound_syntax::internal::{BinaryOp, Span};

use crate::heap::{Shape, Shapes, Symbol};
use crate::unwind::CatchableError;
use crate::value::NativeId;

/// A register of the current call. Register 0 holds the function, and the arguments follow.
pub(crate) type Reg = u8;

/// Registers that a call can name. A slice of this length needs no bounds checks.
pub(crate) const WINDOW: usize = 1 << Reg::BITS;

/// The most arguments that a builtin takes. Five would still fit in an instruction.
pub(crate) const NATIVE_ARGUMENTS: usize = 4;

/// One instruction, of 16 bytes, so that constants and caches sit inside it.
///
/// A `target` is a position in [`Program::code`]; while its function is being compiled it is the
/// number of a label. A `cost` is charged as steps.
#[derive(Debug, Clone)]
#[repr(u8)]
#[rustfmt::skip]
pub(crate) enum Op {
    Move { dst: Reg, src: Reg },
    LoadNil { dst: Reg },
    LoadBool { dst: Reg, truth: bool },
    LoadInt { dst: Reg, int: i64 },
    LoadFloat { dst: Reg, float: f64 },
    LoadStr { dst: Reg, string: u32 },
    /// Converts the digits in `string`.
    LoadBigInt { dst: Reg, string: u32 },

    GetGlobal { dst: Reg, global: u32 },
    SetGlobal { src: Reg, global: u32 },
    /// Moves the value in `reg` to the heap, where closures can share it.
    NewVariable { reg: Reg },
    GetVariable { dst: Reg, variable: Reg },
    SetVariable { src: Reg, variable: Reg },
    GetCapture { dst: Reg, capture: u32 },
    GetCapturedVariable { dst: Reg, capture: u32 },
    SetCapturedVariable { src: Reg, capture: u32 },

    Add { dst: Reg, a: Reg, b: Reg },
    Subtract { dst: Reg, a: Reg, b: Reg },
    Multiply { dst: Reg, a: Reg, b: Reg },
    Divide { dst: Reg, a: Reg, b: Reg },
    Modulo { dst: Reg, a: Reg, b: Reg },
    AddInt { dst: Reg, a: Reg, int: i64 },
    SubtractInt { dst: Reg, a: Reg, int: i64 },
    MultiplyInt { dst: Reg, a: Reg, int: i64 },
    DivideInt { dst: Reg, a: Reg, int: i64 },
    ModuloInt { dst: Reg, a: Reg, int: i64 },
    AddFloat { dst: Reg, a: Reg, float: f64 },
    SubtractFloat { dst: Reg, a: Reg, float: f64 },
    MultiplyFloat { dst: Reg, a: Reg, float: f64 },
    DivideFloat { dst: Reg, a: Reg, float: f64 },
    Negate { dst: Reg, a: Reg },
    /// Joins `str` of `count` registers.
    Interpolate { dst: Reg, first: Reg, count: u8 },

    Jump { target: u32 },
    JumpIfTruth { a: Reg, when: bool, target: u32 },
    JumpIfNil { a: Reg, when: bool, target: u32 },
    JumpIfStr { a: Reg, when: bool, string: u32, target: u32 },
    JumpIf { a: Reg, b: Reg, test: Test, target: u32 },
    JumpIfInt { a: Reg, test: Test, target: u32, int: i64 },
    JumpIfFloat { a: Reg, test: Test, target: u32, float: f64 },

    /// Ends a pass of a loop.
    Loop { cost: u32, target: u32 },
    /// Ends a pass, and starts another if `test` holds.
    LoopIf { a: Reg, b: Reg, test: Test, cost: u32, target: u32 },
    /// Adds `step` to `a`, then acts as `LoopIf`.
    LoopStep { a: Reg, b: Reg, test: Test, step: i32, cost: u32, target: u32 },
    /// The same where the step is written as a float.
    LoopFloatStep { a: Reg, b: Reg, test: Test, step: i32, cost: u32, target: u32 },
    /// Starts a `for in`, whose three registers from `state` hold what it walks, the position and
    /// the stride. A record's `__iter__` is called here.
    IterOpen { state: Reg },
    /// Checks what `IterOpen` left, and sets the position.
    IterStart { state: Reg },
    /// Takes the `count` arguments of `range` at `state`, and walks it without making the list.
    IterRange { state: Reg, count: u8 },
    /// Puts the next item in `dst` and jumps. Otherwise `dst` is nil or the result of `__next__`.
    IterNext { state: Reg, dst: Reg, cost: u32, target: u32 },

    NewList { dst: Reg, first: Reg, count: u8 },
    ExtendList { list: Reg, first: Reg, count: u8 },
    /// Starts `list += ...`, before the right side is evaluated. See `compiler/appends.rs`.
    BeginAppend { list: Reg },
    /// Ends it: as `Add`, but may extend the list in place.
    Append { list: Reg, src: Reg },
    /// The list may now be held by more than its variable, so `Append` must copy it.
    Share { list: Reg },
    NewMap { dst: Reg },
    NewRecord { dst: Reg, first: Reg, count: u8, shape: Shape },
    NewClosure { dst: Reg, function: u32 },
    GetIndex { dst: Reg, container: Reg, index: Reg },
    GetIndexInt { dst: Reg, container: Reg, int: i64 },
    SetIndex { container: Reg, index: Reg, src: Reg },
    GetField { dst: Reg, record: Reg, site: FieldSite },
    SetField { record: Reg, src: Reg, site: FieldSite },
    /// Puts a field in `base` and its record in the register after.
    GetMethod { base: Reg, record: Reg, site: FieldSite },

    /// Calls the function in `base` with the `count` registers after it.
    Call { dst: Reg, base: Reg, count: u8 },
    /// The same after `GetMethod`. A module is not passed to its function as a record is.
    CallMethod { dst: Reg, base: Reg, count: u8 },
    /// Calls a top-level function that is never reassigned, with the right number of arguments.
    CallDirect { dst: Reg, base: Reg, function: u32, cost: u32, entry: u32 },
    CallNative { dst: Reg, arguments: [Reg; NATIVE_ARGUMENTS], native: NativeId },
    /// Calls a function of the host with the list in `arguments`.
    CallHost { dst: Reg, arguments: Reg, function: u32 },
    /// The builtin `len`.
    Length { dst: Reg, a: Reg },
    /// The builtin `push`.
    Push { dst: Reg, list: Reg, src: Reg },
    Return { src: Reg },
    Yield { src: Reg },
    Throw { src: Reg },
    /// Goes on with the error in `src` after a `finally` block. Nil stands for a task's cancel.
    Rethrow { src: Reg },
    /// Throws one of [`Program::failures`].
    Fail { failure: u32 },
}

const _: () = assert!(size_of::<Op>() == 16);

impl Op {
    /// The register that gets the result.
    pub(crate) fn dst(&self) -> Option<Reg> {
        use Op::*;
        match *self {
            Move { dst, .. }
            | LoadNil { dst }
            | LoadBool { dst, .. }
            | LoadInt { dst, .. }
            | LoadFloat { dst, .. }
            | LoadStr { dst, .. }
            | LoadBigInt { dst, .. }
            | GetGlobal { dst, .. }
            | GetVariable { dst, .. }
            | GetCapture { dst, .. }
            | GetCapturedVariable { dst, .. }
            | Add { dst, .. }
            | Subtract { dst, .. }
            | Multiply { dst, .. }
            | Divide { dst, .. }
            | Modulo { dst, .. }
            | AddInt { dst, .. }
            | SubtractInt { dst, .. }
            | MultiplyInt { dst, .. }
            | DivideInt { dst, .. }
            | ModuloInt { dst, .. }
            | AddFloat { dst, .. }
            | SubtractFloat { dst, .. }
            | MultiplyFloat { dst, .. }
            | DivideFloat { dst, .. }
            | Negate { dst, .. }
            | Interpolate { dst, .. }
            | NewList { dst, .. }
            | Append { list: dst, .. }
            | NewMap { dst }
            | NewRecord { dst, .. }
            | NewClosure { dst, .. }
            | GetIndex { dst, .. }
            | GetIndexInt { dst, .. }
            | GetField { dst, .. }
            | GetMethod { base: dst, .. }
            | Call { dst, .. }
            | CallMethod { dst, .. }
            | CallDirect { dst, .. }
            | CallNative { dst, .. }
            | CallHost { dst, .. }
            | Length { dst, .. }
            | Push { dst, .. }
            | IterOpen { state: dst }
            | IterNext { dst, .. } => Some(dst),
            SetGlobal { .. }
            | NewVariable { .. }
            | SetVariable { .. }
            | SetCapturedVariable { .. }
            | Jump { .. }
            | JumpIfTruth { .. }
            | JumpIfNil { .. }
            | JumpIfStr { .. }
            | JumpIf { .. }
            | JumpIfInt { .. }
            | JumpIfFloat { .. }
            | Loop { .. }
            | LoopIf { .. }
            | LoopStep { .. }
            | LoopFloatStep { .. }
            | IterStart { .. }
            | IterRange { .. }
            | ExtendList { .. }
            | BeginAppend { .. }
            | Share { .. }
            | SetIndex { .. }
            | SetField { .. }
            | Return { .. }
            | Yield { .. }
            | Throw { .. }
            | Rethrow { .. }
            | Fail { .. } => None,
        }
    }
    pub(crate) fn target_mut(&mut self) -> Option<&mut u32> {
        match self {
            Self::Jump { target }
            | Self::JumpIfTruth { target, .. }
            | Self::JumpIfNil { target, .. }
            | Self::JumpIfStr { target, .. }
            | Self::JumpIf { target, .. }
            | Self::JumpIfInt { target, .. }
            | Self::JumpIfFloat { target, .. }
            | Self::Loop { target, .. }
            | Self::LoopIf { target, .. }
            | Self::LoopStep { target, .. }
            | Self::LoopFloatStep { target, .. }
            | Self::IterNext { target, .. } => Some(target),
            _ => None,
        }
    }
}

/// A field's name, and where it was in the last record seen here.
#[derive(Debug, Clone)]
pub(crate) struct FieldSite {
    pub(crate) name: Symbol,
    pub(crate) shape: Cell<Shape>,
    pub(crate) slot: Cell<u32>,
}

impl FieldSite {
    pub(crate) fn new(name: Symbol) -> Self {
        Self {
            name,
            shape: Cell::new(Shape::NONE),
            slot: Cell::new(0),
        }
    }

    /// Finds the field in a shape other than the last, and remembers where it is.
    #[inline(never)]
    pub(crate) fn search(&self, shapes: &Shapes, shape: Shape) -> Option<usize> {
        let slot = shapes.slot(shape, self.name)?;
        self.shape.set(shape);
        self.slot.set(slot as u32);
        Some(slot)
    }
}

/// A comparison, as the set of outcomes for which it holds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Test(u8);

impl Test {
    const LESS: u8 = 1;
    const EQUAL: u8 = 2;
    const GREATER: u8 = 4;
    const UNORDERED: u8 = 8;
    const OUTCOMES: u8 = 15;
    /// `==` and `!=` take any two values; the others need values with an order.
    const EQUALITY: u8 = 16;

    pub(crate) const IS_EQUAL: Self = Self(Self::EQUAL | Self::EQUALITY);

    pub(crate) fn of(op: BinaryOp) -> Option<Self> {
        Some(match op {
            BinaryOp::Equal => Self::IS_EQUAL,
            BinaryOp::NotEqual => Self::IS_EQUAL.when(false),
            BinaryOp::Less => Self(Self::LESS),
            BinaryOp::LessOrEqual => Self(Self::LESS | Self::EQUAL),
            BinaryOp::Greater => Self(Self::GREATER),
            BinaryOp::GreaterOrEqual => Self(Self::GREATER | Self::EQUAL),
            _ => return None,
        })
    }

    /// This test, or its opposite.
    pub(crate) fn when(self, truth: bool) -> Self {
        if truth {
            self
        } else {
            Self(self.0 ^ Self::OUTCOMES)
        }
    }

    pub(crate) fn is_equality(self) -> bool {
        self.0 & Self::EQUALITY != 0
    }

    #[inline(always)]
    pub(crate) fn holds(self, outcome: Option<Ordering>) -> bool {
        match outcome {
            Some(order) => self.0 >> (order as i8 + 1) & 1 != 0,
            None => self.0 & Self::UNORDERED != 0,
        }
    }

    /// Whether a test for equality holds, given whether the values are equal.
    #[inline(always)]
    pub(crate) fn holds_if_equal(self, equal: bool) -> bool {
        (self.0 & Self::EQUAL != 0) == equal
    }
}

/// What errors and the collector need to know about an instruction.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Site {
    pub(crate) span: Span,
    pub(crate) function: u32,
    /// The innermost `try` around it in its function, in [`Program::handlers`].
    pub(crate) handler: Option<u32>,
    /// Registers from this one up hold nothing that is still needed.
    pub(crate) live: Reg,
    /// A bit for each of the first 64 registers that is allocated but not written yet. Such a
    /// register holds a value from an earlier use, which the collector must not keep alive.
    pub(crate) unwritten: u64,
}

/// A `catch` or `finally` clause.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Handler {
    pub(crate) target: u32,
    /// Receives the error.
    pub(crate) dst: Reg,
    pub(crate) is_finally: bool,
    pub(crate) outer: Option<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Function {
    pub(crate) entry: u32,
    pub(crate) cost: u32,
    pub(crate) arity: u8,
    pub(crate) module: u32,
    /// Other modules may leave out arguments, which are then nil.
    pub(crate) is_top_level: bool,
    pub(crate) captures: Vec<Capture>,
    pub(crate) name: Box<str>,
}

/// Where a new closure finds a value in the function that makes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Capture {
    Register(Reg),
    Capture(u32),
}

#[derive(Debug)]
pub(crate) struct Global {
    pub(crate) name: Box<str>,
    /// Its value when the run starts.
    pub(crate) initial: Option<Constant>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Constant {
    Function(u32),
    Native(NativeId),
    Module(u32),
}

#[derive(Debug)]
pub(crate) struct Module {
    pub(crate) name: String,
    /// Empty for the library, whose lines no error shows.
    pub(crate) source: Rc<str>,
    pub(crate) is_library: bool,
    /// Names and their globals, in the order declared.
    pub(crate) exports: Vec<(Box<str>, u32)>,
}

#[derive(Debug, Default)]
pub(crate) struct Program {
    /// Every function, one after another, so that a call or a return only sets a position.
    pub(crate) code: Vec<Op>,
    /// One for each instruction.
    pub(crate) sites: Vec<Site>,
    pub(crate) functions: Vec<Function>,
    pub(crate) handlers: Vec<Handler>,
    /// These become the first strings on the heap, so a position here is also a handle.
    pub(crate) strings: Vec<Rc<str>>,
    pub(crate) failures: Vec<CatchableError>,
    pub(crate) globals: Vec<Global>,
    pub(crate) modules: Vec<Module>,
    /// The function that runs each module in turn, the script's own last.
    pub(crate) start: u32,
}

impl Program {
    pub(crate) fn function_at(&self, position: usize) -> &Function {
        &self.functions[self.sites[position].function as usize]
    }

    pub(crate) fn module_at(&self, position: usize) -> &Module {
        &self.modules[self.function_at(position).module as usize]
    }

    /// Bytes held, roughly: names and literals count as a second copy of the source.
    pub(crate) fn footprint(&self) -> usize {
        /// A table's row with its small allocations.
        const ROW: usize = 128;
        let rows = self.functions.len()
            + self.handlers.len()
            + self.strings.len()
            + self.globals.len()
            + self.modules.len();
        let captures: usize = self
            .functions
            .iter()
            .map(|function| size_of_val(&*function.captures))
            .sum();
        let modules = self
            .modules
            .iter()
            .map(|module| 2 * module.source.len() + ROW * module.exports.len());
        let code = size_of_val(&*self.code) + size_of_val(&*self.sites);
        code + ROW * (rows + 2 * self.failures.len()) + captures + modules.sum::<usize>()
    }
}

//! The function being compiled: its instructions, labels and registers.
//!
//! Each call has its own window of up to 256 registers, and instructions name their operands by
//! register. Register 0 holds the function and the arguments follow. The compiler hands out the
//! rest like a stack: `top` is the first free one, [`Compiler::temporary`] takes it, and
//! [`Compiler::release`] frees everything from a given register up. Local variables thus lie at the
//! bottom, in the order declared, with the partial results of the current expression above them. A
//! call puts the callee and its arguments at the top, where they become the first registers of the
//! callee's window with no copy. Once registers run short, further variables go in a list (see
//! [`variables`](super::variables)).
//!
//! Registers are not cleared between uses, so one may still hold a handle to an object that has
//! been freed. For each instruction the compiler therefore records a [`Site`], which tells the
//! collector where the registers in use end and which of them have not been written yet.
//!
//! Jumps name a [`Label`], which becomes a position when the function is finished.

use limits_core::internal::fixed::vm::NODES_PER_POLL;
use toolbound_syntax::internal::{self as ast, Span};

use super::usage::Usage;
use super::variables::{Captures, Locals, Scope};
use super::{Compiler, Result};
use crate::bytecode::{Function, Op, Reg, Site};
use crate::cost;
use crate::heap::block;
use crate::unwind::CatchableError;

/// Registers that a function may use. The rest of the window is for the calls that the machine
/// makes on its behalf, such as `__next__`.
const REGISTERS: Reg = 250;

/// A place in a function's code, which may not be known yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Label(pub(super) u32);

#[derive(Default)]
pub(super) struct Body {
    pub(super) function: u32,
    pub(super) usage: Usage,
    code: Vec<Op>,
    sites: Vec<Site>,
    labels: Vec<u32>,
    /// Those of the program's handlers whose targets are this function's labels.
    pub(super) handlers: Vec<u32>,

    /// The first free register.
    pub(super) top: Reg,
    /// See [`Site::unwritten`].
    unwritten: u64,
    pub(super) locals: Locals,
    pub(super) scopes: Vec<Scope>,
    pub(super) captures: Captures,
    pub(super) context: Context,
}

/// What surrounds the statement being compiled.
#[derive(Clone, Copy, Default)]
pub(super) struct Context {
    pub(super) innermost_loop: Option<Loop>,
    pub(super) handler: Option<u32>,
    pub(super) finally: Option<Finally>,
    /// See [`Effects`](super::usage::Effects).
    pub(super) assigns_midway: bool,
}

/// Where `break` and `continue` lead.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub(super) next: Label,
    pub(super) end: Label,
    /// The innermost `finally` around the whole loop. Leaving a pass runs those within it.
    pub(super) finally: Option<Finally>,
}

/// A `finally` block, which a `return`, `break` or `continue` must run on its way out.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Finally {
    pub(super) entry: Label,
    /// Holds the [`Exit`](super::exits::Exit) to go on with after the block.
    pub(super) exit: Reg,
    /// The error, or the value to return.
    pub(super) value: Reg,
}

fn bit(reg: Reg) -> u64 {
    1u64.checked_shl(reg.into()).unwrap_or(0)
}

impl Body {
    pub(super) fn new(function: u32, usage: Usage) -> Self {
        Self {
            function,
            usage,
            top: 1,
            scopes: vec![Scope::default()],
            ..Self::default()
        }
    }
}

impl Compiler<'_> {
    /// An instruction's operands must still be allocated, or the collector would take them.
    pub(super) fn emit(&mut self, op: Op, span: Span) {
        let body = &mut self.unit.body;
        body.sites.push(Site {
            span,
            function: body.function,
            handler: body.context.handler,
            live: body.top,
            unwritten: body.unwritten,
        });
        body.unwritten &= !op.dst().map_or(0, bit);
        body.code.push(op);
    }

    /// Emits an error that is thrown only if the run gets there.
    pub(super) fn emit_failure(&mut self, failure: CatchableError, span: Span) -> Result<()> {
        let hint = failure.hint.as_ref().map_or(0, |hint| hint.len());
        self.reserve(2 * size_of::<CatchableError>() + block(failure.message.len()) + block(hint))?;
        if self.has_hints_left() {
            // Its hint may have taken a search through every name.
            self.pay(NODES_PER_POLL)?;
        }
        self.emit(
            Op::Fail {
                failure: self.program.failures.len() as u32,
            },
            span,
        );
        self.program.failures.push(failure);
        Ok(())
    }

    pub(super) fn label(&mut self) -> Label {
        self.unit.body.labels.push(0);
        Label(self.unit.body.labels.len() as u32 - 1)
    }

    pub(super) fn place(&mut self, label: Label) {
        let body = &mut self.unit.body;
        body.labels[label.0 as usize] = body.code.len() as u32;
    }

    pub(super) fn jump(&mut self, label: Label, span: Span) {
        self.emit(Op::Jump { target: label.0 }, span);
    }

    pub(super) fn emit_move(&mut self, dst: Reg, src: Reg, span: Span) {
        if dst != src {
            self.emit(Op::Move { dst, src }, span);
        }
    }

    pub(super) fn top(&self) -> Reg {
        self.unit.body.top
    }

    /// Frees every register from `top` up.
    pub(super) fn release(&mut self, top: Reg) {
        self.unit.body.top = top;
    }

    /// A new register, which holds nothing until it is some instruction's [`dst`](Op::dst).
    pub(super) fn temporary(&mut self, span: Span) -> Result<Reg> {
        let reg = self.register(span)?;
        self.unit.body.unwritten |= bit(reg);
        Ok(reg)
    }

    /// A new register that is filled in some other way, such as by a call or by unwinding.
    pub(super) fn register(&mut self, span: Span) -> Result<Reg> {
        if self.top() == REGISTERS {
            let message = format!(
                "Too many values in use at once: a function has room for {}",
                REGISTERS - 1
            );
            return Err(self.syntax_error(
                message,
                "pass a list in place of many arguments, or nest less",
                span,
            ));
        }
        self.unit.body.unwritten &= !bit(self.top());
        self.unit.body.top += 1;
        Ok(self.top() - 1)
    }

    /// A register for partial results, with every one above it free. That is `dst`, unless an
    /// operand might still read it.
    pub(super) fn workspace(&mut self, dst: Reg, span: Span) -> Result<Reg> {
        let is_variable = self
            .unit
            .body
            .locals
            .last()
            .is_some_and(|local| local.reg >= dst);
        if dst + 1 == self.top() && !is_variable {
            Ok(dst)
        } else {
            self.temporary(span)
        }
    }

    pub(super) fn add_function(&mut self, name: &str, arity: usize, is_top_level: bool) -> u32 {
        // More parameters than this run out of registers before anything is called.
        let arity = arity.try_into().unwrap_or(u8::MAX);
        let function = Function {
            name: name.into(),
            arity,
            module: self.unit.module,
            is_top_level,
            ..Function::default()
        };
        self.program.functions.push(function);
        self.program.functions.len() as u32 - 1
    }

    /// Compiles the function that [`add_function`](Self::add_function) numbered `id`. It can reach
    /// itself as `own_name`, without capturing anything.
    pub(super) fn function(
        &mut self,
        id: u32,
        function: ast::Function,
        own_name: Option<&ast::Name>,
        span: Span,
    ) -> Result<()> {
        let ast::Function { params, mut body } = function;
        let usage = Usage::of_body(&mut body);
        self.pay(usage.nodes / cost::SCANNED_NODES_PER_NODE)?;
        let outer = std::mem::replace(&mut self.unit.body, Body::new(id, usage));
        self.unit.enclosing.push(outer);

        if let Some(name) = own_name {
            self.bind(name, 0);
        }
        self.enter_scope();
        for param in &params {
            let reg = self.register(param.span)?;
            self.bind(param, reg);
        }
        self.statements(body)?;
        self.leave_scope(self.top());
        self.finish_body(span)?;
        self.unit.body = self.unit.enclosing.pop().unwrap_or_default();
        Ok(())
    }

    /// Ends the current function and moves its code into the program.
    pub(super) fn finish_body(&mut self, span: Span) -> Result<()> {
        let nil = self.temporary(span)?;
        self.emit(Op::LoadNil { dst: nil }, span);
        self.emit(Op::Return { src: nil }, span);

        let Body {
            function,
            usage,
            mut code,
            sites,
            labels,
            handlers,
            captures,
            ..
        } = std::mem::take(&mut self.unit.body);
        let entry = self.program.code.len() as u32;
        let resolve = |target: &mut u32| *target = entry + labels[*target as usize];
        for target in code.iter_mut().filter_map(Op::target_mut) {
            resolve(target);
        }
        for handler in handlers {
            resolve(&mut self.program.handlers[handler as usize].target);
        }
        self.program.code.extend(code);
        self.program.sites.extend(sites);
        let function = &mut self.program.functions[function as usize];
        function.entry = entry;
        function.cost = usage.cost;
        function.captures = captures.sources;
        Ok(())
    }
}

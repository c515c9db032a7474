//! `try`, and the ways out of a block: `break`, `continue` and `return`.
//!
//! Entering a `try` runs no instruction. Each instruction's [`Site`](crate::bytecode::Site) names
//! the handler around it, so a jump out of a `try` needs nothing undone.
//!
//! A `finally` block is compiled once. Whatever leaves its `try` puts an [`Exit`] in a register and
//! jumps to the block. The code after the block then goes on with that exit, which may lead through
//! the next `finally` further out.

use toolbound_syntax::internal::{Block, Name, Span, Try};

use super::body::{Finally, Label};
use super::{Compiler, Result};
use crate::bytecode::{Handler, Op, Reg, Test};

/// How a block is left.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    /// It ran to its end.
    Finished,
    Error,
    Return,
    Break,
    Continue,
}

impl Compiler<'_> {
    pub(super) fn emit_return(&mut self, src: Reg, span: Span) {
        match self.unit.body.context.finally {
            None => self.emit(Op::Return { src }, span),
            Some(finally) => {
                self.emit_move(finally.value, src, span);
                self.enter_finally(finally, Exit::Return, span);
            }
        }
    }

    /// Compiles a `break` or a `continue`.
    pub(super) fn leave_pass(&mut self, exit: Exit, span: Span) -> Result<()> {
        let context = self.unit.body.context;
        let Some(innermost) = context.innermost_loop else {
            let keyword = if exit == Exit::Break {
                "break"
            } else {
                "continue"
            };
            let hint = "a function cannot leave a loop around it; use `return`";
            return Err(self.syntax_error(format!("'{keyword}' outside a loop"), hint, span));
        };
        match context.finally {
            Some(finally) if context.finally != innermost.finally => {
                self.enter_finally(finally, exit, span)
            }
            _ if exit == Exit::Break => self.jump(innermost.end, span),
            _ => self.jump(innermost.next, span),
        }
        Ok(())
    }

    pub(super) fn try_statement(&mut self, clauses: Try, span: Span) -> Result<()> {
        let Some(cleanup) = clauses.finally else {
            return self.try_catch(clauses.body, clauses.catch, span);
        };
        let outside = self.unit.body.context;
        let top = self.top();
        let finally = Finally {
            entry: self.label(),
            exit: self.register(span)?,
            value: self.register(span)?,
        };
        let on_error = self.install_handler(finally.value, true);
        self.unit.body.context.finally = Some(finally);
        self.try_catch(clauses.body, clauses.catch, span)?;
        self.enter_finally(finally, Exit::Finished, span);
        self.unit.body.context = outside;
        self.place(on_error);
        self.enter_finally(finally, Exit::Error, span);

        self.place(finally.entry);
        self.block(cleanup)?;
        self.resume_exit(finally, span)?;
        self.release(top);
        Ok(())
    }

    fn enter_finally(&mut self, finally: Finally, exit: Exit, span: Span) {
        self.emit(
            Op::LoadInt {
                dst: finally.exit,
                int: exit as i64,
            },
            span,
        );
        self.jump(finally.entry, span);
    }

    /// After a `finally` block, goes on with whatever led into it.
    fn resume_exit(&mut self, finally: Finally, span: Span) -> Result<()> {
        let mut exits = vec![Exit::Error, Exit::Return];
        if self.unit.body.context.innermost_loop.is_some() {
            exits.extend([Exit::Break, Exit::Continue]);
        }
        let jump_if = |exit: Exit, is_equal, label: Label| Op::JumpIfInt {
            a: finally.exit,
            test: Test::IS_EQUAL.when(is_equal),
            target: label.0,
            int: exit as i64,
        };
        let end = self.label();
        self.emit(jump_if(Exit::Finished, true, end), span);
        for exit in exits {
            let other = self.label();
            self.emit(jump_if(exit, false, other), span);
            match exit {
                Exit::Error => self.emit(Op::Rethrow { src: finally.value }, span),
                Exit::Return => self.emit_return(finally.value, span),
                _ => self.leave_pass(exit, span)?,
            }
            self.place(other);
        }
        self.place(end);
        Ok(())
    }

    /// Sends errors in the code that follows to a label, with the error in `dst`.
    fn install_handler(&mut self, dst: Reg, is_finally: bool) -> Label {
        let label = self.label();
        let handler = self.program.handlers.len() as u32;
        let outer = self.unit.body.context.handler.replace(handler);
        self.program.handlers.push(Handler {
            target: label.0,
            dst,
            is_finally,
            outer,
        });
        self.unit.body.handlers.push(handler);
        label
    }

    fn try_catch(&mut self, body: Block, catch: Option<(Name, Block)>, span: Span) -> Result<()> {
        let Some((name, recovery)) = catch else {
            return self.block(body);
        };
        let outside = self.unit.body.context;
        let end = self.label();
        let on_error = self.install_handler(self.top(), false);
        self.block(body)?;
        self.jump(end, span);
        self.unit.body.context = outside;

        self.place(on_error);
        let top = self.enter_scope();
        let error = self.register(name.span)?;
        self.bind(&name, error);
        self.statements(recovery)?;
        self.leave_scope(top);
        self.place(end);
        Ok(())
    }
}

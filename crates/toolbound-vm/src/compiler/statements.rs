//! Statements, other than loops and `try`.

use toolbound_syntax::internal::{
    BinaryOp, Block, Expr, ExprKind, FnDecl, Function, Name, Pattern, Span, Stmt, StmtKind, Suffix,
    SuffixKind,
};

use super::exits::Exit;
use super::usage::{Effects, Usage};
use super::variables::{Place, Slot};
use super::walk::names_in;
use super::{Compiler, Result};
use crate::bytecode::{Op, Reg};

const TOP_LEVEL_RETURN_HINT: &str =
    "a script's result is what it prints; to stop early, put the code in `fn main() { ... }`";

/// Makes a function's body `return __exactly_once([place, arguments...], fn() { body })`.
fn remember_results(name: &Name, function: &mut Function) {
    let span = name.span;
    let node = |kind| Expr { kind, span };
    let place = ExprKind::Str(format!("{}:{}:{}", name.text, span.line, span.column).into());
    let arguments = function
        .params
        .iter()
        .map(|param| ExprKind::Name(param.text.clone()));
    let call = ExprKind::List([place].into_iter().chain(arguments).map(node).collect());
    let body = ExprKind::Fn(Box::new(Function {
        params: Vec::new(),
        body: std::mem::take(&mut function.body),
    }));
    let suffixes = vec![Suffix {
        kind: SuffixKind::Call(vec![node(call), node(body)]),
        span,
    }];
    let base = Box::new(node(ExprKind::Name("__exactly_once".into())));
    function.body.push(Stmt {
        kind: StmtKind::Return(Some(node(ExprKind::Postfix { base, suffixes }))),
        span,
    });
}

impl Compiler<'_> {
    pub(super) fn statements(&mut self, statements: Block) -> Result<()> {
        for statement in statements {
            self.statement(statement, None)?;
        }
        Ok(())
    }

    pub(super) fn block(&mut self, block: Block) -> Result<()> {
        let top = self.enter_scope();
        self.statements(block)?;
        self.leave_scope(top);
        Ok(())
    }

    /// With a `result`, puts there the statement's value if it is an expression, and otherwise nil.
    pub(super) fn statement(&mut self, mut statement: Stmt, result: Option<Reg>) -> Result<()> {
        self.pay(1)?;
        let context = self.unit.body.context;
        let span = statement.span;
        self.prepare_for(&Effects::of_statement(&mut statement))?;
        match (statement.kind, result) {
            (StmtKind::Expr(value), Some(dst)) => self.expression(value, dst)?,
            (kind, _) => {
                self.statement_of_kind(kind, span)?;
                if let Some(dst) = result {
                    self.emit(Op::LoadNil { dst }, span);
                }
            }
        }
        self.unit.body.context = context;
        Ok(())
    }

    fn statement_of_kind(&mut self, kind: StmtKind, span: Span) -> Result<()> {
        match kind {
            StmtKind::Expr(expression) => self.discard(expression),
            StmtKind::Block(block) => self.block(block),
            StmtKind::Let {
                pattern: Pattern::Name(name),
                value,
                ..
            } => self.declaration(&name, value),
            StmtKind::Let { pattern, value, .. } => self.destructuring(&pattern, value),
            StmtKind::Fn(declaration) => self.function_declaration(*declaration),
            StmtKind::If {
                branches,
                otherwise,
            } => self.conditional(branches, otherwise, span),
            StmtKind::While { condition, body } => {
                self.conditional_loop(Some(condition), None, body, span)
            }
            StmtKind::For(counted) => self.counted_for(*counted, span),
            StmtKind::ForIn {
                variable,
                iterable,
                body,
            } => self.for_in(&variable, *iterable, body, span),
            StmtKind::Break => self.leave_pass(Exit::Break, span),
            StmtKind::Continue => self.leave_pass(Exit::Continue, span),
            StmtKind::Return(_) if self.unit.enclosing.is_empty() => {
                Err(self.syntax_error("'return' outside a function", TOP_LEVEL_RETURN_HINT, span))
            }
            StmtKind::Return(value) => self.consume(value, span, Self::emit_return),
            StmtKind::Yield(value) => self.consume(value, span, |compiler, src, span| {
                compiler.emit(Op::Yield { src }, span)
            }),
            StmtKind::Throw(value) => self.consume(Some(value), span, |compiler, src, span| {
                compiler.emit(Op::Throw { src }, span)
            }),
            StmtKind::Try(clauses) => self.try_statement(*clauses, span),
            StmtKind::Import(_) | StmtKind::Export { .. } | StmtKind::Extern { .. } => Ok(()),
            StmtKind::Flow(_) | StmtKind::Pursuit(_) | StmtKind::Checkpoint(_) => {
                Err(self.misplaced_flow(span))
            }
        }
    }

    pub(super) fn misplaced_flow(&self, span: Span) -> crate::outcome::ScriptError {
        self.syntax_error(
            "This part of a workflow cannot stand here",
            "`checkpoint` and `action` belong in a step",
            span,
        )
    }

    /// Evaluates an expression for its effects.
    pub(super) fn discard(&mut self, expression: Expr) -> Result<()> {
        match expression.kind {
            ExprKind::Assign(mut assign) => {
                if self.try_append(&mut assign)? {
                    return Ok(());
                }
                self.assignment(*assign, None)
            }
            _ => self.consume(Some(expression), super::START, |_, _, _| {}),
        }
    }

    fn consume(
        &mut self,
        value: Option<Expr>,
        span: Span,
        emit: fn(&mut Self, Reg, Span),
    ) -> Result<()> {
        let top = self.top();
        let src = self.operand(value.unwrap_or(Expr {
            kind: ExprKind::Nil,
            span,
        }))?;
        emit(self, src, span);
        self.release(top);
        Ok(())
    }

    fn declaration(&mut self, name: &Name, mut value: Expr) -> Result<()> {
        let is_function = matches!(value.kind, ExprKind::Fn(_));
        if !self.is_at_top_level() && self.unit.body.usage.captured.contains(&name.text) {
            // A closure within the value may use the variable, which must then exist before the
            // value does. A function that is never reassigned reaches itself through register 0
            // instead. Any other value uses an outer variable of the same name, if there is one.
            let needs_variable = if is_function {
                self.unit.body.usage.assigned.contains(&name.text)
            } else {
                self.resolve(&name.text).is_none()
                    && Usage::of_expression(&mut value)
                        .captured
                        .contains(&name.text)
            };
            if needs_variable {
                self.unit.body.usage.assigned.insert(name.text.clone());
                self.declare_as_nil(name)?;
                return self.assign_variable(name, None, value, None);
            }
        }
        let slot = self.slot_for(name)?;
        self.initialise(name, slot, |compiler, dst| match value.kind {
            ExprKind::Fn(function) => {
                let own_name = match slot {
                    Slot::Global(_) => None,
                    _ => Some(name),
                };
                compiler.closure(&name.text, *function, own_name, dst, value.span)
            }
            _ => compiler.expression(value, dst),
        })
    }

    fn destructuring(&mut self, pattern: &Pattern, value: Expr) -> Result<()> {
        let slots: Result<Vec<Slot>> = names_in(pattern)
            .into_iter()
            .map(|name| self.slot_for(name))
            .collect();
        let mut slots = slots?.into_iter();
        let top = self.top();
        let span = value.span;
        let src = self.push(value)?;
        self.unpack(pattern, src, &mut slots, span)?;
        self.release(top);
        Ok(())
    }

    fn unpack(
        &mut self,
        pattern: &Pattern,
        src: Reg,
        slots: &mut impl Iterator<Item = Slot>,
        span: Span,
    ) -> Result<()> {
        let top = self.top();
        let dst = self.temporary(span)?;
        match pattern {
            Pattern::Name(name) => {
                if let Some(slot) = slots.next() {
                    self.initialise(name, slot, |compiler, dst| {
                        compiler.emit_move(dst, src, name.span);
                        Ok(())
                    })?;
                }
            }
            Pattern::List(items) => {
                for (int, item) in (0..).zip(items) {
                    self.emit(
                        Op::GetIndexInt {
                            dst,
                            container: src,
                            int,
                        },
                        span,
                    );
                    self.unpack(item, dst, slots, span)?;
                }
            }
            Pattern::Record(fields) => {
                for (field, item) in fields {
                    let site = self.field_site(field);
                    self.emit(
                        Op::GetField {
                            dst,
                            record: src,
                            site,
                        },
                        field.span,
                    );
                    self.unpack(item, dst, slots, span)?;
                }
            }
        }
        self.release(top);
        Ok(())
    }

    fn function_declaration(&mut self, declaration: FnDecl) -> Result<()> {
        let FnDecl {
            name,
            mut function,
            annotations,
            ..
        } = declaration;
        if let Some(other) = annotations
            .iter()
            .map(|annotation| &annotation.name)
            .find(|name| &*name.text != "exactly_once")
        {
            let hint = "only `@exactly_once` is known; `@retry` is left out, so retry with a loop and `try`";
            return Err(self.syntax_error(
                format!("Unknown annotation: @{}", other.text),
                hint,
                other.span,
            ));
        }
        if !annotations.is_empty() {
            remember_results(&name, &mut function);
        }
        if self.is_at_top_level()
            && let Some(&(hoisted, _)) = self.namespace().functions.get(&name.text)
        {
            return self.function(hoisted, function, None, name.span);
        }
        let value = Expr {
            kind: ExprKind::Fn(Box::new(function)),
            span: name.span,
        };
        self.declaration(&name, value)
    }

    fn conditional(
        &mut self,
        branches: Vec<(Expr, Block)>,
        otherwise: Option<Block>,
        span: Span,
    ) -> Result<()> {
        let end = self.label();
        let mut branches = branches.into_iter().peekable();
        while let Some((condition, block)) = branches.next() {
            let next = self.label();
            self.branch(condition, false, next)?;
            self.block(block)?;
            if branches.peek().is_some() || otherwise.is_some() {
                self.jump(end, span);
            }
            self.place(next);
        }
        self.block(otherwise.unwrap_or_default())?;
        self.place(end);
        Ok(())
    }

    /// Assigns `value` to a variable, or combines the two with `op`.
    pub(super) fn assign_variable(
        &mut self,
        name: &Name,
        op: Option<(BinaryOp, Span)>,
        value: Expr,
        result: Option<Reg>,
    ) -> Result<()> {
        let top = self.top();
        let Some(place) = self.resolve(&name.text) else {
            return self.variable(&name.text, top, name.span);
        };
        let dst = match place {
            Place::Register(reg) => reg,
            _ => self.temporary(name.span)?,
        };
        match op {
            None => self.expression(value, dst)?,
            Some((op, span)) => {
                let work = self.workspace(dst, span)?;
                let current = self.operand_in(
                    Expr {
                        kind: ExprKind::Name(name.text.clone()),
                        span: name.span,
                    },
                    work,
                )?;
                self.operation(op, dst, current, value, span)?;
            }
        }
        self.store(place, dst, name.span)?;
        if let Some(result) = result {
            self.emit_move(result, dst, name.span);
        }
        self.release(top);
        Ok(())
    }
}

//! Expressions, other than operators and calls.
//!
//! The register for a result may be a variable that the expression reads. So it is written last,
//! and partial results go to a [`workspace`](Compiler::workspace).

use toolbound_syntax::internal::{
    self as ast, Arm, Assign, BinaryOp, Expr, ExprKind, Fields, Name, Span, Target, UnaryOp,
};

use super::operators::{Literal, literal};
use super::variables::Place;
use super::{Compiler, Result};
use crate::bytecode::{FieldSite, Op, Reg, Test};
use crate::heap::Shape;
use crate::unwind::CatchableError;

impl Compiler<'_> {
    pub(super) fn expression(&mut self, expression: Expr, dst: Reg) -> Result<()> {
        self.pay(1)?;
        let top = self.top();
        let span = expression.span;
        match literal(&expression) {
            Some(Literal::Int(int)) => self.emit(Op::LoadInt { dst, int }, span),
            Some(Literal::Float(float)) => self.emit(Op::LoadFloat { dst, float }, span),
            None => self.evaluate(expression, dst)?,
        }
        self.release(top);
        Ok(())
    }

    fn evaluate(&mut self, expression: Expr, dst: Reg) -> Result<()> {
        let span = expression.span;
        let op = match expression.kind {
            ExprKind::Nil => Op::LoadNil { dst },
            ExprKind::Bool(truth) => Op::LoadBool { dst, truth },
            ExprKind::Int(int) => Op::LoadInt { dst, int },
            ExprKind::Float(float) => Op::LoadFloat { dst, float },
            ExprKind::Str(text) => Op::LoadStr {
                dst,
                string: self.string(&text),
            },
            ExprKind::BigInt(digits) => Op::LoadBigInt {
                dst,
                string: self.string(&digits),
            },
            ExprKind::Unary(UnaryOp::Negate, operand) => {
                let work = self.workspace(dst, span)?;
                Op::Negate {
                    dst,
                    a: self.operand_in(*operand, work)?,
                }
            }
            ExprKind::Unary(UnaryOp::Not, _) | ExprKind::And(_) | ExprKind::Or(_) => {
                return self.truth_of(dst, span, |compiler, if_false| {
                    compiler.branch(expression, false, if_false)
                });
            }
            ExprKind::Name(name) => return self.variable(&name, dst, span),
            ExprKind::Interpolation(parts) => return self.interpolation(parts, dst, span),
            ExprKind::List(items) => return self.list(items, dst, span),
            ExprKind::Map(entries) => return self.map(entries, dst, span),
            ExprKind::Record(fields) => return self.record(fields, dst, span),
            ExprKind::Fn(function) => {
                return self.closure("<anonymous>", *function, None, dst, span);
            }
            ExprKind::Match { subject, arms } => {
                return self.match_expression(*subject, arms, dst, span);
            }
            ExprKind::Binary { first, rest } => return self.chain(*first, rest, dst),
            ExprKind::Postfix { base, suffixes } => return self.postfix(*base, suffixes, dst),
            ExprKind::Assign(assign) => return self.assignment(*assign, Some(dst)),
            ExprKind::Action(_) => return Err(self.misplaced_flow(span)),
        };
        self.emit(op, span);
        Ok(())
    }

    /// The register of a local variable, if that is what `expression` is and it can be used in
    /// place.
    pub(super) fn register_of(&mut self, expression: &Expr) -> Option<Reg> {
        let ExprKind::Name(name) = &expression.kind else {
            return None;
        };
        if self.is_appended_list(name) {
            return None;
        }
        match self.resolve(name) {
            Some(Place::Register(reg)) if !self.unit.body.context.assigns_midway => Some(reg),
            _ => None,
        }
    }

    /// Evaluates into a new register.
    pub(super) fn push(&mut self, expression: Expr) -> Result<Reg> {
        let dst = self.temporary(expression.span)?;
        self.expression(expression, dst)?;
        Ok(dst)
    }

    /// Evaluates into new registers, and says how many.
    pub(super) fn push_all(&mut self, expressions: impl IntoIterator<Item = Expr>) -> Result<u8> {
        let first = self.top();
        for expression in expressions {
            self.push(expression)?;
        }
        Ok(self.top() - first)
    }

    /// A register that holds the value: a variable's own, or a new one.
    pub(super) fn operand(&mut self, expression: Expr) -> Result<Reg> {
        match self.register_of(&expression) {
            Some(reg) => Ok(reg),
            None => self.push(expression),
        }
    }

    /// A register that holds the value: a variable's own, or `work`.
    pub(super) fn operand_in(&mut self, expression: Expr, work: Reg) -> Result<Reg> {
        match self.register_of(&expression) {
            Some(reg) => Ok(reg),
            None => {
                self.expression(expression, work)?;
                Ok(work)
            }
        }
    }

    /// How many parts of a literal to hold in registers at a time. Nested literals get fewer, so
    /// that any depth which the parser allows still fits.
    fn batch(&self) -> usize {
        if self.top() < 96 { 16 } else { 1 }
    }

    fn interpolation(&mut self, parts: Vec<Expr>, dst: Reg, span: Span) -> Result<()> {
        let first = self.workspace(dst, span)?;
        let mut parts = parts.into_iter();
        self.expression(
            parts.next().unwrap_or(Expr {
                kind: ExprKind::Str("".into()),
                span,
            }),
            first,
        )?;
        loop {
            let count = 1 + self.push_all(parts.by_ref().take(self.batch()))?;
            let is_last = parts.len() == 0;
            self.emit(
                Op::Interpolate {
                    dst: if is_last { dst } else { first },
                    first,
                    count,
                },
                span,
            );
            self.release(first + 1);
            if is_last {
                return Ok(());
            }
        }
    }

    pub(super) fn list(&mut self, items: Vec<Expr>, dst: Reg, span: Span) -> Result<()> {
        let list = self.workspace(dst, span)?;
        let first = list + 1;
        let mut items = items.into_iter();
        let count = self.push_all(items.by_ref().take(self.batch()))?;
        let whole = if items.len() == 0 { dst } else { list };
        self.emit(
            Op::NewList {
                dst: whole,
                first,
                count,
            },
            span,
        );
        while items.len() > 0 {
            self.release(first);
            let count = self.push_all(items.by_ref().take(self.batch()))?;
            self.emit(Op::ExtendList { list, first, count }, span);
        }
        self.emit_move(dst, whole, span);
        Ok(())
    }

    fn map(&mut self, entries: Vec<(Expr, Expr)>, dst: Reg, span: Span) -> Result<()> {
        let container = self.workspace(dst, span)?;
        self.emit(Op::NewMap { dst: container }, span);
        for (key, value) in entries {
            let span = key.span;
            let index = self.operand(key)?;
            let src = self.operand(value)?;
            self.emit(
                Op::SetIndex {
                    container,
                    index,
                    src,
                },
                span,
            );
            self.release(container + 1);
        }
        self.emit_move(dst, container, span);
        Ok(())
    }

    fn record(&mut self, fields: Fields, dst: Reg, span: Span) -> Result<()> {
        let record = self.workspace(dst, span)?;
        let first = record + 1;
        let batch = self.batch();
        let mut shape = Shape::default();
        let mut fields = fields.into_iter().peekable();
        // The first fields make the record in one go. A repeated one is assigned, like the rest.
        for _ in 0..batch {
            let Some(name) = fields
                .peek()
                .map(|(name, _)| self.shapes.intern(&name.text))
            else {
                break;
            };
            let Some((_, value)) = fields.next_if(|_| self.shapes.slot(shape, name).is_none())
            else {
                break;
            };
            shape = self.shapes.extended(shape, name);
            self.push(value)?;
        }
        let whole = if fields.peek().is_none() { dst } else { record };
        self.emit(
            Op::NewRecord {
                dst: whole,
                first,
                count: self.top() - first,
                shape,
            },
            span,
        );
        for (name, value) in fields {
            self.release(first);
            let src = self.operand(value)?;
            let site = self.field_site(&name);
            self.emit(Op::SetField { record, src, site }, name.span);
        }
        self.emit_move(dst, whole, span);
        Ok(())
    }

    pub(super) fn field_site(&mut self, name: &Name) -> FieldSite {
        FieldSite::new(self.shapes.intern(&name.text))
    }

    pub(super) fn closure(
        &mut self,
        name: &str,
        function: ast::Function,
        own_name: Option<&Name>,
        dst: Reg,
        span: Span,
    ) -> Result<()> {
        let id = self.add_function(name, function.params.len(), false);
        self.function(id, function, own_name, span)?;
        self.emit(Op::NewClosure { dst, function: id }, span);
        Ok(())
    }

    fn match_expression(
        &mut self,
        subject: Expr,
        arms: Vec<Arm>,
        dst: Reg,
        span: Span,
    ) -> Result<()> {
        let work = self.workspace(dst, span)?;
        self.expression(subject, work)?;
        let end = self.label();
        for Arm { pattern, mut body } in arms {
            let next = self.label();
            if let Some(pattern) = pattern {
                self.compare_and_jump(work, Test::IS_EQUAL.when(false), pattern, next, span)?;
            }
            let top = self.enter_scope();
            let last = body.pop();
            self.statements(body)?;
            match last {
                Some(last) => self.statement(last, Some(dst))?,
                None => self.emit(Op::LoadNil { dst }, span),
            }
            self.leave_scope(top);
            self.jump(end, span);
            self.place(next);
        }
        let failure = CatchableError::new("thrown", "match: no arm matched the value");
        self.emit_failure(failure.hint("add a last arm `_ => ...`".to_owned()), span)?;
        self.place(end);
        Ok(())
    }

    pub(super) fn assignment(&mut self, assign: Assign, result: Option<Reg>) -> Result<()> {
        let Assign {
            target,
            op,
            span,
            value,
        } = assign;
        let top = self.top();
        let src = match target {
            Target::Name(name) => {
                return self.assign_variable(&name, op.map(|op| (op, span)), value, result);
            }
            Target::Index { container, index } => {
                let container = self.operand(container)?;
                let index = self.operand(index)?;
                let src = self.new_value(op, value, span, |dst| Op::GetIndex {
                    dst,
                    container,
                    index,
                })?;
                self.emit(
                    Op::SetIndex {
                        container,
                        index,
                        src,
                    },
                    span,
                );
                src
            }
            Target::Field { record, field } => {
                let record = self.operand(record)?;
                let site = self.field_site(&field);
                let src = self.new_value(op, value, span, |dst| Op::GetField {
                    dst,
                    record,
                    site: site.clone(),
                })?;
                self.emit(Op::SetField { record, src, site }, field.span);
                src
            }
        };
        if let Some(dst) = result {
            self.emit_move(dst, src, span);
        }
        self.release(top);
        Ok(())
    }

    /// What an assignment stores: `value`, or with an `op`, what `read` finds combined with it.
    fn new_value(
        &mut self,
        op: Option<BinaryOp>,
        value: Expr,
        span: Span,
        read: impl FnOnce(Reg) -> Op,
    ) -> Result<Reg> {
        let Some(op) = op else {
            return self.operand(value);
        };
        let current = self.temporary(span)?;
        self.emit(read(current), span);
        self.operation(op, current, current, value, span)?;
        Ok(current)
    }
}

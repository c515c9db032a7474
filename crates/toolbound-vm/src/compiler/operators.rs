//! Arithmetic, comparisons and conditions.

use toolbound_syntax::internal::{BinaryOp, Expr, ExprKind, Operation, Span, UnaryOp};

use super::body::Label;
use super::{Compiler, Result};
use crate::bytecode::{Op, Reg, Test};

/// A number that can sit inside an instruction.
#[derive(Clone, Copy)]
pub(super) enum Literal {
    Int(i64),
    Float(f64),
}

pub(super) fn literal(expression: &Expr) -> Option<Literal> {
    match &expression.kind {
        ExprKind::Int(int) => Some(Literal::Int(*int)),
        ExprKind::Float(float) => Some(Literal::Float(*float)),
        ExprKind::Unary(UnaryOp::Negate, operand) => match operand.kind {
            ExprKind::Int(int) => int.checked_neg().map(Literal::Int),
            ExprKind::Float(float) => Some(Literal::Float(-float)),
            _ => None,
        },
        _ => None,
    }
}

impl Compiler<'_> {
    pub(super) fn chain(&mut self, first: Expr, rest: Vec<Operation>, dst: Reg) -> Result<()> {
        let work = self.workspace(dst, first.span)?;
        let mut left = self.operand_in(first, work)?;
        let mut rest = rest.into_iter();
        while let Some(Operation { op, span, operand }) = rest.next() {
            let result = if rest.len() == 0 { dst } else { work };
            self.operation(op, result, left, operand, span)?;
            left = result;
        }
        Ok(())
    }

    /// `dst = a op right`
    pub(super) fn operation(
        &mut self,
        op: BinaryOp,
        dst: Reg,
        a: Reg,
        right: Expr,
        span: Span,
    ) -> Result<()> {
        if let Some(test) = Test::of(op) {
            return self.truth_of(dst, span, |compiler, if_false| {
                compiler.compare_and_jump(a, test.when(false), right, if_false, span)
            });
        }
        let top = self.top();
        let op = match literal(&right) {
            Some(Literal::Int(int)) => with_int(op, dst, a, int),
            Some(Literal::Float(float)) if op != BinaryOp::Modulo => with_float(op, dst, a, float),
            _ => with_register(op, dst, a, self.operand(right)?),
        };
        self.emit(op, span);
        self.release(top);
        Ok(())
    }

    /// Makes a bool from code that either goes on or jumps to the label that it is given.
    pub(super) fn truth_of(
        &mut self,
        dst: Reg,
        span: Span,
        test: impl FnOnce(&mut Self, Label) -> Result<()>,
    ) -> Result<()> {
        let if_false = self.label();
        let end = self.label();
        test(self, if_false)?;
        self.emit(Op::LoadBool { dst, truth: true }, span);
        self.jump(end, span);
        self.place(if_false);
        self.emit(Op::LoadBool { dst, truth: false }, span);
        self.place(end);
        Ok(())
    }

    /// Jumps to `label` if the truth of `condition` is `when`.
    pub(super) fn branch(&mut self, condition: Expr, when: bool, label: Label) -> Result<()> {
        let top = self.top();
        let span = condition.span;
        match condition.kind {
            ExprKind::Bool(truth) if truth == when => self.jump(label, span),
            ExprKind::Bool(_) => {}
            ExprKind::Unary(UnaryOp::Not, operand) => self.branch(*operand, !when, label)?,
            ExprKind::And(operands) => self.short_circuit(operands, false, when, label)?,
            ExprKind::Or(operands) => self.short_circuit(operands, true, when, label)?,
            ExprKind::Binary { first, mut rest }
                if rest
                    .iter()
                    .all(|operation| Test::of(operation.op).is_some()) =>
            {
                if let Some((last, test)) = rest
                    .pop()
                    .and_then(|last| Test::of(last.op).map(|test| (last, test)))
                {
                    let left = if rest.is_empty() {
                        *first
                    } else {
                        Expr {
                            kind: ExprKind::Binary { first, rest },
                            span,
                        }
                    };
                    let a = self.operand(left)?;
                    self.compare_and_jump(a, test.when(when), last.operand, label, last.span)?;
                }
            }
            _ => {
                let a = self.borrowed_operand(condition)?;
                self.emit(
                    Op::JumpIfTruth {
                        a,
                        when,
                        target: label.0,
                    },
                    span,
                );
            }
        }
        self.release(top);
        Ok(())
    }

    /// `&&` is settled by the first operand that is false, and `||` by the first that is true.
    fn short_circuit(
        &mut self,
        operands: Vec<Expr>,
        settled_by: bool,
        when: bool,
        label: Label,
    ) -> Result<()> {
        let end = self.label();
        let mut operands = operands.into_iter();
        while let Some(operand) = operands.next() {
            if settled_by == when || operands.len() == 0 {
                self.branch(operand, when, label)?;
            } else {
                self.branch(operand, settled_by, end)?;
            }
        }
        self.place(end);
        Ok(())
    }

    pub(super) fn compare_and_jump(
        &mut self,
        a: Reg,
        test: Test,
        right: Expr,
        label: Label,
        span: Span,
    ) -> Result<()> {
        let top = self.top();
        let target = label.0;
        let when = test.holds_if_equal(true);
        let op = match (literal(&right), &right.kind) {
            (Some(Literal::Int(int)), _) => Op::JumpIfInt {
                a,
                test,
                target,
                int,
            },
            (Some(Literal::Float(float)), _) => Op::JumpIfFloat {
                a,
                test,
                target,
                float,
            },
            (_, ExprKind::Nil) if test.is_equality() => Op::JumpIfNil { a, when, target },
            (_, ExprKind::Str(text)) if test.is_equality() => Op::JumpIfStr {
                a,
                when,
                string: self.string(text),
                target,
            },
            _ => Op::JumpIf {
                a,
                b: self.operand(right)?,
                test,
                target,
            },
        };
        self.emit(op, span);
        self.release(top);
        Ok(())
    }
}

fn with_register(op: BinaryOp, dst: Reg, a: Reg, b: Reg) -> Op {
    match op {
        BinaryOp::Add => Op::Add { dst, a, b },
        BinaryOp::Subtract => Op::Subtract { dst, a, b },
        BinaryOp::Multiply => Op::Multiply { dst, a, b },
        BinaryOp::Divide => Op::Divide { dst, a, b },
        _ => Op::Modulo { dst, a, b },
    }
}

fn with_int(op: BinaryOp, dst: Reg, a: Reg, int: i64) -> Op {
    match op {
        BinaryOp::Add => Op::AddInt { dst, a, int },
        BinaryOp::Subtract => Op::SubtractInt { dst, a, int },
        BinaryOp::Multiply => Op::MultiplyInt { dst, a, int },
        BinaryOp::Divide => Op::DivideInt { dst, a, int },
        _ => Op::ModuloInt { dst, a, int },
    }
}

fn with_float(op: BinaryOp, dst: Reg, a: Reg, float: f64) -> Op {
    match op {
        BinaryOp::Add => Op::AddFloat { dst, a, float },
        BinaryOp::Subtract => Op::SubtractFloat { dst, a, float },
        BinaryOp::Multiply => Op::MultiplyFloat { dst, a, float },
        _ => Op::DivideFloat { dst, a, float },
    }
}

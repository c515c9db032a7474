//! Loops. Each tests at its bottom where it can, so that a pass ends in one instruction.

use toolbound_syntax::internal::{
    BinaryOp, Block, CountedFor, Expr, ExprKind, Name, Operation, Span, SuffixKind, Target,
};

use super::body::{Label, Loop};
use super::calls::Callee;
use super::operators::{Literal, literal};
use super::usage::Effects;
use super::variables::Place;
use super::{Compiler, Result};
use crate::bytecode::{Op, Reg, Test};
use crate::value::Value;

/// A loop's condition, when it is a single comparison.
struct Comparison {
    left: Expr,
    test: Test,
    right: Expr,
    /// Holds `right` throughout the loop, if that is a literal or a local variable.
    limit: Option<Reg>,
    span: Span,
}

impl Compiler<'_> {
    pub(super) fn counted_for(&mut self, counted: CountedFor, span: Span) -> Result<()> {
        let CountedFor {
            init,
            mut condition,
            mut step,
            body,
        } = counted;
        let top = self.enter_scope();
        if let Some(init) = init {
            self.statement(init, None)?;
        }
        let mut effects = step
            .as_mut()
            .map(Effects::of_expression)
            .unwrap_or_default();
        if let Some(more) = condition.as_mut().map(Effects::of_expression) {
            effects.assigned.extend(more.assigned);
            effects.assigns_midway |= more.assigns_midway;
        }
        self.prepare_for(&effects)?;
        self.conditional_loop(condition, step, body, span)?;
        self.leave_scope(top);
        Ok(())
    }

    pub(super) fn conditional_loop(
        &mut self,
        mut condition: Option<Expr>,
        step: Option<Expr>,
        body: Block,
        span: Span,
    ) -> Result<()> {
        let top = self.top();
        let cost = self.loop_cost(span);
        let test = self.label();
        let start = self.label();
        let end = self.label();
        let comparison = match &mut condition {
            Some(condition) => self.comparison(condition)?,
            None => None,
        };
        self.place(test);
        if let Some(condition) = condition {
            self.branch(condition, false, end)?;
        }
        self.place(start);
        self.loop_body(None, body, end)?;

        let fused = comparison
            .as_ref()
            .zip(step.as_ref())
            .and_then(|(comparison, step)| {
                let a = self.register_of(&comparison.left)?;
                let b = comparison.limit?;
                let test = comparison.test;
                let target = start.0;
                let op = match self.increment(step, a)? {
                    (step, Literal::Int(_)) => Op::LoopStep {
                        a,
                        b,
                        test,
                        step,
                        cost,
                        target,
                    },
                    (step, Literal::Float(_)) => Op::LoopFloatStep {
                        a,
                        b,
                        test,
                        step,
                        cost,
                        target,
                    },
                };
                Some((op, comparison.span))
            });
        if let Some((op, span)) = fused {
            self.emit(op, span);
        } else {
            if let Some(step) = step {
                self.discard(step)?;
            }
            match comparison {
                None => self.emit(
                    Op::Loop {
                        cost,
                        target: test.0,
                    },
                    span,
                ),
                Some(Comparison {
                    left,
                    test,
                    right,
                    limit,
                    span,
                }) => {
                    let a = self.operand(left)?;
                    let b = match limit {
                        Some(reg) => reg,
                        None => self.operand(right)?,
                    };
                    self.emit(
                        Op::LoopIf {
                            a,
                            b,
                            test,
                            cost,
                            target: start.0,
                        },
                        span,
                    );
                }
            }
        }
        self.place(end);
        self.release(top);
        Ok(())
    }

    /// A copy of `condition` to test at the bottom of its loop, if it is simple enough.
    fn comparison(&mut self, condition: &mut Expr) -> Result<Option<Comparison>> {
        if Effects::of_expression(condition).holds_code {
            return Ok(None);
        }
        let ExprKind::Binary { first, rest } = &condition.kind else {
            return Ok(None);
        };
        let [Operation { op, span, operand }] = &rest[..] else {
            return Ok(None);
        };
        let Some(test) = Test::of(*op) else {
            return Ok(None);
        };
        let limit = match literal(operand) {
            Some(_) => Some(self.push(operand.clone())?),
            None => self.register_of(operand),
        };
        Ok(Some(Comparison {
            left: (**first).clone(),
            test,
            right: operand.clone(),
            limit,
            span: *span,
        }))
    }

    /// The small whole number that `step` adds to the variable in `counter`, if that is all it
    /// does, and how it is written.
    fn increment(&mut self, step: &Expr, counter: Reg) -> Option<(i32, Literal)> {
        let ExprKind::Assign(assign) = &step.kind else {
            return None;
        };
        let Target::Name(name) = &assign.target else {
            return None;
        };
        if !matches!(self.resolve(&name.text), Some(Place::Register(reg)) if reg == counter) {
            return None;
        }
        let (op, amount) = match (assign.op, &assign.value.kind) {
            (Some(op), _) => (op, &assign.value),
            (None, ExprKind::Binary { first, rest })
                if rest.len() == 1 && self.register_of(first) == Some(counter) =>
            {
                (rest[0].op, &rest[0].operand)
            }
            _ => return None,
        };
        let written = literal(amount)?;
        let size = match written {
            Literal::Int(int) => int,
            Literal::Float(float) => Value::from(float).as_whole()?,
        };
        match (op, i32::try_from(size).ok()?) {
            (BinaryOp::Add, size @ 1..) => Some((size, written)),
            (BinaryOp::Subtract, size @ 1..) => Some((-size, written)),
            _ => None,
        }
    }

    pub(super) fn for_in(
        &mut self,
        variable: &Name,
        iterable: Expr,
        body: Block,
        span: Span,
    ) -> Result<()> {
        let state = self.top();
        let cost = self.loop_cost(span);
        let place = iterable.span;
        let openers = match self.range_arguments(iterable)? {
            Ok(arguments) => {
                let count = self.push_all(arguments)?;
                vec![Op::IterRange { state, count }]
            }
            Err(iterable) => {
                self.push(iterable)?;
                vec![Op::IterOpen { state }, Op::IterStart { state }]
            }
        };
        let dst = state + 3;
        while self.top() <= dst {
            self.register(span)?;
        }
        for op in openers {
            self.emit(op, place);
        }

        let start = self.label();
        let fetch = self.label();
        let end = self.label();
        self.jump(fetch, span);
        self.place(start);
        self.loop_body(Some((variable, dst)), body, end)?;
        self.place(fetch);
        self.emit(
            Op::IterNext {
                state,
                dst,
                cost,
                target: start.0,
            },
            place,
        );
        self.emit(
            Op::JumpIfNil {
                a: dst,
                when: false,
                target: start.0,
            },
            place,
        );
        self.place(end);
        self.release(state);
        Ok(())
    }

    /// The arguments, if `iterable` is a call of the builtin `range`; otherwise `iterable` again.
    fn range_arguments(
        &mut self,
        mut iterable: Expr,
    ) -> Result<std::result::Result<Vec<Expr>, Expr>> {
        if let ExprKind::Postfix { base, suffixes } = &mut iterable.kind
            && matches!(&base.kind, ExprKind::Name(name) if &**name == "range")
            && let [suffix] = &mut suffixes[..]
            && let SuffixKind::Call(arguments) = &mut suffix.kind
            && (1..=3).contains(&arguments.len())
            && let Some(Callee::Builtin(_)) = self.callee("range")?
        {
            return Ok(Ok(std::mem::take(arguments)));
        }
        Ok(Err(iterable))
    }

    /// A loop's body, with its variable if it has one. `continue` leads to the code that follows.
    fn loop_body(&mut self, variable: Option<(&Name, Reg)>, body: Block, end: Label) -> Result<()> {
        let top = self.enter_scope();
        let next = self.label();
        let context = &mut self.unit.body.context;
        let outside = context.innermost_loop.replace(Loop {
            next,
            end,
            finally: context.finally,
        });
        if let Some((name, reg)) = variable {
            self.bind(name, reg);
        }
        self.statements(body)?;
        self.unit.body.context.innermost_loop = outside;
        self.leave_scope(top);
        self.place(next);
        Ok(())
    }

    fn loop_cost(&self, span: Span) -> u32 {
        self.unit.body.usage.loop_costs[&span]
    }
}

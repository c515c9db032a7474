//! Lets `xs += [x]` extend a list in place, where no script could tell the difference.
//!
//! `+` makes a new list, so appending with it in a loop takes quadratic time. But the list that one
//! `+=` has made is held only by its variable until that variable is read. So the heap remembers
//! such a list as *unshared* (see [`Unshared`](crate::heap::Unshared)), and the next `+=` extends
//! it. Every other read of the variable is followed by [`Op::Share`], which makes the heap forget.
//! The exceptions are reads that cannot keep the list: `len(xs)`, `xs[i]` and `if (xs)`.
//!
//! Those extra instructions would slow down `total += n`. So all this applies only to the names in
//! a module that are both appended to and, somewhere, given a list literal.

use std::collections::HashSet;

use toolbound_syntax::internal::{
    Assign, BinaryOp, Block, Expr, ExprKind, Name, Operation, Pattern, Span, Stmt, StmtKind,
    SuffixKind, Target,
};

use super::calls::Callee;
use super::modules::ENTRY;
use super::variables::Place;
use super::walk::{Visitor, walk_block, walk_expression, walk_statement};
use super::{Compiler, Result};
use crate::bytecode::{Op, Reg};

/// The names of a module's variables that seem to be lists which are appended to.
pub(super) fn appended_lists(statements: &mut Block) -> HashSet<Box<str>> {
    let mut scan = Scan::default();
    walk_block(&mut scan, &[], statements);
    scan.appended.retain(|name| scan.lists.contains(name));
    scan.appended
}

#[derive(Default)]
struct Scan {
    appended: HashSet<Box<str>>,
    lists: HashSet<Box<str>>,
}

impl Scan {
    fn note_value(&mut self, name: &Name, value: &Expr) {
        if let ExprKind::List(_) = value.kind {
            self.lists.insert(name.text.clone());
        }
    }
}

impl Visitor for Scan {
    fn statement(&mut self, statement: &mut Stmt) {
        if let StmtKind::Let {
            pattern: Pattern::Name(name),
            value,
            ..
        } = &statement.kind
        {
            self.note_value(name, value);
        }
        walk_statement(self, statement);
    }

    fn expression(&mut self, expression: &mut Expr) {
        if let ExprKind::Assign(assign) = &mut expression.kind {
            if let Target::Name(name) = &assign.target {
                self.note_value(name, &assign.value);
            }
            if let Some((name, _, addend)) = as_append(assign) {
                self.note_value(name, addend);
                self.appended.insert(name.text.clone());
            }
        }
        walk_expression(self, expression);
    }
}

/// The variable, the operator's place and what is added, for `xs += addend` or `xs = xs + addend`.
fn as_append(assign: &mut Assign) -> Option<(&Name, Span, &mut Expr)> {
    let Target::Name(name) = &assign.target else {
        return None;
    };
    if assign.op == Some(BinaryOp::Add) {
        return Some((name, assign.span, &mut assign.value));
    }
    if assign.op.is_none()
        && let ExprKind::Binary { first, rest } = &mut assign.value.kind
        && matches!(&first.kind, ExprKind::Name(read) if *read == name.text)
        && let [
            Operation {
                op: BinaryOp::Add,
                span,
                operand,
            },
        ] = &mut rest[..]
    {
        return Some((name, *span, operand));
    }
    None
}

impl Compiler<'_> {
    pub(super) fn is_appended_list(&self, name: &str) -> bool {
        self.unit.appended_lists.contains(name)
    }

    /// Compiles an assignment whose result is not used, if it is an append. Says whether it was.
    pub(super) fn try_append(&mut self, assign: &mut Assign) -> Result<bool> {
        let Some((name, span, addend)) = as_append(assign) else {
            return Ok(false);
        };
        if !self.is_appended_list(&name.text) {
            return Ok(false);
        }
        let place = match self.resolve(&name.text) {
            // Another module could read this global, and would not say so.
            Some(Place::Global(binding))
                if self.unit.module != ENTRY || binding.global < self.unit.first_global =>
            {
                return Ok(false);
            }
            Some(place) => place,
            None => return Ok(false),
        };
        let list = self.temporary(name.span)?;
        self.load(place, list, name.span);
        self.emit(Op::BeginAppend { list }, span);
        let kind = std::mem::replace(&mut addend.kind, ExprKind::Nil);
        let src = self.operand(Expr {
            kind,
            span: addend.span,
        })?;
        self.emit(Op::Append { list, src }, span);
        self.store(place, list, name.span)?;
        self.release(list);
        Ok(true)
    }

    /// Like [`operand`](Self::operand), for a value that is used at once and is not kept.
    pub(super) fn borrowed_operand(&mut self, expression: Expr) -> Result<Reg> {
        if let ExprKind::Name(name) = &expression.kind
            && self.is_appended_list(name)
            && let Some(place) = self.resolve(name)
        {
            let dst = self.temporary(expression.span)?;
            self.load(place, dst, expression.span);
            return Ok(dst);
        }
        self.operand(expression)
    }

    /// Whether `index` is made of variables, literals, arithmetic and `len`. Other code could
    /// append to a list between its being read and its being indexed.
    pub(super) fn is_plain_index(&mut self, index: &Expr) -> Result<bool> {
        Ok(match &index.kind {
            ExprKind::Name(_) | ExprKind::Int(_) | ExprKind::Float(_) => true,
            ExprKind::Binary { first, rest } => {
                for operation in rest {
                    if !self.is_plain_index(&operation.operand)? {
                        return Ok(false);
                    }
                }
                self.is_plain_index(first)?
            }
            ExprKind::Postfix { base, suffixes } => {
                if let ExprKind::Name(function) = &base.kind
                    && &**function == "len"
                    && let [suffix] = &suffixes[..]
                    && let SuffixKind::Call(arguments) = &suffix.kind
                    && let [
                        Expr {
                            kind: ExprKind::Name(_),
                            ..
                        },
                    ] = &arguments[..]
                {
                    matches!(self.callee("len")?, Some(Callee::Builtin(_)))
                } else {
                    false
                }
            }
            _ => false,
        })
    }
}

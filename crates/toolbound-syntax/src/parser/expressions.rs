//! Operators, from assignment down to calls and indexing.

use super::{Lines, Parsed, Parser, push_compact};
use crate::SyntaxError;
use crate::ast::{
    Assign, BinaryOp, Expr, ExprKind, Name, Operation, Suffix, SuffixKind, Target, UnaryOp,
};
use crate::token::Kind;

/// How tightly an infix operator binds, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Assignment,
    Or,
    And,
    Comparison,
    Sum,
    Product,
}

/// The level of an infix operator, and the arithmetic or comparison that it does.
fn infix(symbol: &str) -> Option<(Level, Option<BinaryOp>)> {
    let (level, op) = match symbol {
        "=" => return Some((Level::Assignment, None)),
        "||" => return Some((Level::Or, None)),
        "&&" => return Some((Level::And, None)),
        "+=" => (Level::Assignment, BinaryOp::Add),
        "-=" => (Level::Assignment, BinaryOp::Subtract),
        "*=" => (Level::Assignment, BinaryOp::Multiply),
        "/=" => (Level::Assignment, BinaryOp::Divide),
        "==" => (Level::Comparison, BinaryOp::Equal),
        "!=" => (Level::Comparison, BinaryOp::NotEqual),
        "<" => (Level::Comparison, BinaryOp::Less),
        "<=" => (Level::Comparison, BinaryOp::LessOrEqual),
        ">" => (Level::Comparison, BinaryOp::Greater),
        ">=" => (Level::Comparison, BinaryOp::GreaterOrEqual),
        "+" => (Level::Sum, BinaryOp::Add),
        "-" => (Level::Sum, BinaryOp::Subtract),
        "*" => (Level::Product, BinaryOp::Multiply),
        "/" => (Level::Product, BinaryOp::Divide),
        "%" => (Level::Product, BinaryOp::Modulo),
        _ => return None,
    };
    Some((level, Some(op)))
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        self.nested(|parser| {
            let left = parser.tighter_than(Level::Assignment)?;
            match parser.peek_infix() {
                Some((Level::Assignment, op)) => parser.assignment(left, op),
                _ => Ok(left),
            }
        })
    }

    /// Parses what must follow an operator, on the same line if lines end statements here.
    pub(super) fn operand(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        if self.lines == Lines::End && self.peek().starts_line {
            return Err(self.incomplete());
        }
        parse(self)
    }

    fn peek_infix(&self) -> Option<(Level, Option<BinaryOp>)> {
        let token = self.peek();
        if token.kind != Kind::Symbol || !self.continues(token) {
            return None;
        }
        infix(token.text)
    }

    fn assignment(&mut self, left: Expr, op: Option<BinaryOp>) -> Parsed<Expr> {
        let start = left.span;
        let span = self.advance().span;
        let target = target(left).ok_or_else(|| {
            SyntaxError::new(span, "Invalid assignment target")
                .with_hint("assign to a name, `x[i]` or `x.field`; compare with `==`")
        })?;
        let value = self.operand(Self::expression)?;
        let kind = ExprKind::Assign(Box::new(Assign {
            target,
            op,
            span,
            value,
        }));
        Ok(Expr { kind, span: start })
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn tighter_than(&mut self, floor: Level) -> Parsed<Expr> {
        let mut left = self.unary()?;
        // Each pass takes a whole chain, so the next one finds a looser level.
        while let Some((level, _)) = self.peek_infix().filter(|&(level, _)| level > floor) {
            let span = left.span;
            let kind = match level {
                Level::Or => self.logical_chain(left, level).map(ExprKind::Or),
                Level::And => self.logical_chain(left, level).map(ExprKind::And),
                _ => self.binary_chain(left, level),
            }?;
            left = Expr { kind, span };
        }
        Ok(left)
    }

    fn logical_chain(&mut self, first: Expr, level: Level) -> Parsed<Vec<Expr>> {
        let mut operands = Vec::with_capacity(2);
        operands.push(first);
        while self.peek_infix() == Some((level, None)) {
            self.advance();
            operands.push(self.operand(|parser| parser.tighter_than(level))?);
        }
        Ok(operands)
    }

    fn binary_chain(&mut self, first: Expr, level: Level) -> Parsed<ExprKind> {
        let mut rest = Vec::new();
        while let Some((_, Some(op))) = self.peek_infix().filter(|&(next, _)| next == level) {
            let span = self.advance().span;
            let operand = self.operand(|parser| parser.tighter_than(level))?;
            push_compact(&mut rest, Operation { op, span, operand });
        }
        Ok(ExprKind::Binary {
            first: Box::new(first),
            rest,
        })
    }

    fn unary(&mut self) -> Parsed<Expr> {
        let op = match self.peek().text {
            "-" => UnaryOp::Negate,
            "!" => UnaryOp::Not,
            _ => return self.primary().and_then(|base| self.postfix(base)),
        };
        let span = self.advance().span;
        let operand = self.nested(|parser| parser.operand(Self::unary))?;
        Ok(Expr {
            kind: ExprKind::Unary(op, Box::new(operand)),
            span,
        })
    }

    fn postfix(&mut self, base: Expr) -> Parsed<Expr> {
        // A chain goes on past parentheses, since `(r.f)(a)` is a method call too.
        let (base, mut suffixes) = match base.kind {
            ExprKind::Postfix { base, suffixes } => (*base, suffixes),
            _ => (base, Vec::new()),
        };
        while self.continues(self.peek()) {
            let span = self.peek().span;
            let kind = match self.peek().text {
                "(" => self
                    .list(["(", ")"], Self::expression)
                    .map(SuffixKind::Call),
                "[" => self
                    .enclosed(["[", "]"], Lines::Ignored, Self::expression)
                    .map(SuffixKind::Index),
                "." => self.field_name().map(SuffixKind::Field),
                _ => break,
            }?;
            append(&mut suffixes, Suffix { kind, span });
        }
        Ok(with_suffixes(base, suffixes))
    }

    fn field_name(&mut self) -> Parsed<Name> {
        self.advance();
        if self.lines == Lines::End && self.peek().starts_line {
            return Err(self.incomplete());
        }
        self.name()
    }
}

/// Adds a suffix to a chain, in which a call of a field makes one method call.
fn append(suffixes: &mut Vec<Suffix>, suffix: Suffix) {
    match (suffixes.last_mut().map(|last| &mut last.kind), suffix.kind) {
        (Some(last @ SuffixKind::Field(_)), SuffixKind::Call(arguments)) => {
            if let SuffixKind::Field(name) = last {
                *last = SuffixKind::Method(name.clone(), arguments);
            }
        }
        (_, kind) => push_compact(suffixes, Suffix { kind, ..suffix }),
    }
}

pub(super) fn with_suffixes(base: Expr, suffixes: Vec<Suffix>) -> Expr {
    if suffixes.is_empty() {
        return base;
    }
    let span = base.span;
    Expr {
        kind: ExprKind::Postfix {
            base: Box::new(base),
            suffixes,
        },
        span,
    }
}

fn target(Expr { kind, span }: Expr) -> Option<Target> {
    match kind {
        ExprKind::Name(text) => Some(Target::Name(Name { text, span })),
        ExprKind::Postfix { base, mut suffixes } => {
            let last = suffixes.pop()?.kind;
            let owner = with_suffixes(*base, suffixes);
            match last {
                SuffixKind::Index(index) => Some(Target::Index {
                    container: owner,
                    index,
                }),
                SuffixKind::Field(field) => Some(Target::Field {
                    record: owner,
                    field,
                }),
                SuffixKind::Call(_) | SuffixKind::Method(..) => None,
            }
        }
        _ => None,
    }
}

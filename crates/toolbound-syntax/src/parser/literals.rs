//! What an expression starts with: literals, names, functions and `match`.

use limits_core::internal::fixed::syntax::MATCH_LOOKAHEAD_TOKENS;

use super::expressions::with_suffixes;
use super::{Lines, Parsed, Parser, shown};
use crate::ast::{Arm, Expr, ExprKind, Fields, Name, Stmt, Suffix, SuffixKind};
use crate::token::{Kind, Token};
use crate::{SyntaxError, escapes, foreign_syntax_hints};

const MAP_OR_RECORD: &str = "write `{\"a\": 1i}` for a map, `{(k): 1i}` for a key held in a \
                             variable, and `{a: 1i}` for a record";

impl Parser<'_> {
    pub(super) fn primary(&mut self) -> Parsed<Expr> {
        let Token {
            kind, text, span, ..
        } = *self.peek();
        // Choosing a function, and calling it once, keeps this recursive frame small.
        let parse: fn(&mut Self) -> Parsed<ExprKind> = match text {
            "(" => return self.parenthesized(Self::expression),
            "[" => |parser| {
                parser
                    .list(["[", "]"], Self::expression)
                    .map(ExprKind::List)
            },
            "{" => Self::map_or_record,
            "record" if self.peek_second().is("{") => |parser| {
                parser.advance();
                parser.fields().map(ExprKind::Record)
            },
            "fn" => |parser| {
                parser.advance();
                parser
                    .function()
                    .map(|function| ExprKind::Fn(Box::new(function)))
            },
            "print" => Self::print,
            "action" if self.peek_second().kind == Kind::Name => Self::action,
            "match" if self.starts_match() => Self::match_expression,
            _ if kind == Kind::StrHead => Self::interpolation,
            _ => Self::atom,
        };
        parse(self).map(|kind| Expr { kind, span })
    }

    fn atom(&mut self) -> Parsed<ExprKind> {
        let token = self.peek();
        let atom = match (token.kind, token.text) {
            (Kind::Name, name) => ExprKind::Name(name.into()),
            (Kind::Str, _) => ExprKind::Str(escapes::string_value(token)?),
            (Kind::Int, text) => {
                let digits = text.trim_end_matches('i');
                digits
                    .parse()
                    .map_or_else(|_| ExprKind::BigInt(digits.into()), ExprKind::Int)
            }
            (Kind::Float, text) => ExprKind::Float(text.parse().map_err(|_| self.no_expression())?),
            (_, "nil") => ExprKind::Nil,
            (_, "true") => ExprKind::Bool(true),
            (_, "false") => ExprKind::Bool(false),
            _ => return Err(self.no_expression()),
        };
        self.advance();
        Ok(atom)
    }

    fn no_expression(&self) -> SyntaxError {
        let token = self.peek();
        let error = self.misplaced(match token.kind {
            Kind::End => "Unexpected end of file - expression is incomplete".to_owned(),
            Kind::StrMiddle | Kind::StrTail => "Incomplete interpolation expression".to_owned(),
            _ => format!("Unexpected '{}' in expression", token.text),
        });
        let names_something = matches!(self.peek_second().text, ":" | "=" | "." | "," | ")");
        match token.kind {
            Kind::Keyword if names_something => error.with_hint(self.reserved()),
            _ if error.hint().is_some() => error,
            Kind::Keyword if token.is("else") => {
                error.with_hint("`else` follows the block of an `if`")
            }
            Kind::Keyword => error.with_hint(self.reserved()),
            Kind::Symbol if token.starts_line && !matches!(token.text, ")" | "]" | "}") => {
                error.with_hint(foreign_syntax_hints::CONTINUATION)
            }
            Kind::StrMiddle | Kind::StrTail => error.with_hint(
                "`\\(` inserts a value; for a backslash and a parenthesis write `\\\\(`",
            ),
            _ => error,
        }
    }

    fn print(&mut self) -> Parsed<ExprKind> {
        const HINT: &str = "`print` takes one value in parentheses: `print(\"\\(a) \\(b)\")`";
        let callee = Expr {
            kind: ExprKind::Name("print".into()),
            span: self.advance().span,
        };
        let span = self.peek().span;
        if !self.at("(") {
            return Err(self.replace_hint(self.expected("'('"), HINT));
        }
        let argument = self.parenthesized(|parser| {
            if parser.at(")") && !parser.peek_second().is("=>") {
                return Err(parser.error_with_hint("Unexpected ')' in expression", HINT));
            }
            let argument = parser.expression()?;
            if parser.at(",") && !parser.peek_second().is(")") {
                return Err(parser.replace_hint(parser.expected("')'"), HINT));
            }
            parser.eat(",");
            Ok(argument)
        })?;
        let call = Suffix {
            kind: SuffixKind::Call(vec![argument]),
            span,
        };
        Ok(with_suffixes(callee, vec![call]).kind)
    }

    fn interpolation(&mut self) -> Parsed<ExprKind> {
        let outer = std::mem::replace(&mut self.lines, Lines::Ignored);
        let mut parts = Vec::new();
        loop {
            let piece = self.advance();
            let text = escapes::string_value(&piece)?;
            if !text.is_empty() {
                parts.push(Expr {
                    kind: ExprKind::Str(text),
                    span: piece.span,
                });
            }
            if piece.kind == Kind::StrTail {
                break;
            }
            parts.push(self.expression()?);
            if !matches!(self.peek().kind, Kind::StrMiddle | Kind::StrTail) {
                return Err(self.expected("the ')' that ends an interpolation"));
            }
        }
        self.lines = outer;
        Ok(ExprKind::Interpolation(parts))
    }

    fn map_or_record(&mut self) -> Parsed<ExprKind> {
        let is_record = self.peek_second().kind == Kind::Name
            && self
                .tokens
                .get(self.position + 2)
                .is_some_and(|token| token.is(":"));
        if is_record {
            return self.fields().map(ExprKind::Record);
        }
        self.list(["{", "}"], Self::entry).map(ExprKind::Map)
    }

    fn entry(&mut self) -> Parsed<(Expr, Expr)> {
        if self.peek().kind == Kind::Name && matches!(self.peek_second().text, ":" | "," | "}") {
            let name = shown(self.peek().text);
            let message = format!("bare identifier \"{name}\" cannot be a map key");
            return Err(self.error_with_hint(message, MAP_OR_RECORD));
        }
        let key = self.expression()?;
        self.expect(":")?;
        Ok((key, self.expression()?))
    }

    /// `{name: value, ...}`
    pub(super) fn fields(&mut self) -> Parsed<Fields> {
        self.list(["{", "}"], Self::field)
    }

    pub(super) fn field(&mut self) -> Parsed<(Name, Expr)> {
        if self.peek().kind == Kind::Str {
            let message = "cannot mix quoted and bare-identifier keys in the same literal";
            return Err(self.error_with_hint(message, MAP_OR_RECORD));
        }
        let name = self.name()?;
        self.expect(":")?;
        Ok((name, self.expression()?))
    }

    /// Whether this `match` is the keyword, and not a variable of that name.
    fn starts_match(&self) -> bool {
        let next = self.peek_second();
        if !next.starts_expression() || !self.continues(next) {
            return false;
        }
        if !next.is("[") || next.span != self.peek().end() {
            return true;
        }
        // `match[0i]` is an index unless arms follow it.
        let mut ahead = self.tokens[self.position..]
            .iter()
            .take(MATCH_LOOKAHEAD_TOKENS);
        !ahead.any(|token| token.is("]")) || ahead.next().is_none_or(|token| token.is("{"))
    }

    fn match_expression(&mut self) -> Parsed<ExprKind> {
        const HINT: &str = "write `match x { 1i => \"one\", _ => \"other\" }`; a variable named \
                            `match` is best renamed";
        let span = self.advance().span;
        let subject = Box::new(self.expression()?);
        if !self.at("{") {
            return Err(self.replace_hint(self.expected("the arms of a match in braces"), HINT));
        }
        let arms = self.braced(Self::arms)?;
        if arms.is_empty() {
            return Err(SyntaxError::new(span, "match must have at least one arm").with_hint(HINT));
        }
        Ok(ExprKind::Match { subject, arms })
    }

    fn arms(&mut self) -> Parsed<Vec<Arm>> {
        let mut arms: Vec<Arm> = Vec::new();
        loop {
            while self.eat(";") || self.eat(",") {}
            if self.at("}") {
                return Ok(arms);
            }
            if arms.last().is_some_and(|arm| arm.pattern.is_none()) {
                return Err(self.error("the wildcard arm '_' must be the last arm in a match"));
            }
            let pattern = if self.at("_") && self.peek_second().is("=>") {
                self.advance();
                None
            } else {
                Some(self.expression()?)
            };
            self.expect("=>")?;
            arms.push(Arm {
                pattern,
                body: self.arm_body()?,
            });
        }
    }

    fn arm_body(&mut self) -> Parsed<Vec<Stmt>> {
        let span = self.peek().span;
        match self.peek().text {
            "{" => self.block(),
            "return" | "throw" | "break" | "continue" => Ok(vec![self.statement()?]),
            _ => Ok(vec![Stmt {
                kind: self.expression_statement()?,
                span,
            }]),
        }
    }
}

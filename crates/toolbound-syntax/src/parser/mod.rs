//! A recursive-descent parser. This file holds its cursor, its depth bound and its errors.

mod expressions;
mod flows;
mod literals;
mod modules;
mod statements;

use limits_core::internal::fixed::syntax::SHOWN_TOKEN_CHARS;
use limits_core::internal::{escape_controls, key};

use crate::ast::{Block, Name, Span};
use crate::foreign_syntax_hints::{self, TokenContext};
use crate::token::{Kind, Token};
use crate::{SyntaxError, escapes, lexer};

type Parsed<T> = Result<T, SyntaxError>;

pub(crate) fn parse(source: &str, max_nesting: usize) -> Parsed<Block> {
    let (tokens, lexer_error) = lexer::tokenize(source);
    let mut parser = Parser {
        tokens,
        position: 0,
        lexer_error,
        lines: Lines::End,
        depth: 0,
        max_nesting,
        flows: flows::Context::default(),
    };
    let statements = parser.statements()?;
    if parser.peek().kind != Kind::End || parser.lexer_error.is_some() {
        let message = "Unexpected '}' - check for a missing expression or extra closing brace";
        return Err(parser.error(message));
    }
    parser.flows.check_pursuits()?;
    Ok(statements)
}

/// What a line break does at the current place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lines {
    /// It ends the statement.
    End,
    /// It is ignored, as within `( )` and `[ ]`.
    Ignored,
    /// In a block within brackets, it ends the statement unless the code only makes sense joined.
    /// The reference joins all such lines, and programs that rely on that keep working.
    MayJoin,
}

struct Parser<'s> {
    /// Never empty: the last one is [`Kind::End`], which is never passed.
    tokens: Vec<Token<'s>>,
    position: usize,
    lexer_error: Option<SyntaxError>,
    lines: Lines,
    depth: usize,
    max_nesting: usize,
    flows: flows::Context,
}

impl<'s> Parser<'s> {
    fn peek(&self) -> &Token<'s> {
        &self.tokens[self.position]
    }

    fn peek_second(&self) -> &Token<'s> {
        self.tokens.get(self.position + 1).unwrap_or(self.peek())
    }

    fn advance(&mut self) -> Token<'s> {
        let token = *self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    fn at(&self, text: &str) -> bool {
        self.peek().is(text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        self.position += usize::from(found);
        found
    }

    /// Parses a clause that starts with `keyword`, if that comes next.
    fn optional<T>(
        &mut self,
        keyword: &str,
        parse: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<Option<T>> {
        if !self.eat(keyword) {
            return Ok(None);
        }
        parse(self).map(Some)
    }

    fn expect(&mut self, text: &str) -> Parsed<Span> {
        if !self.at(text) {
            return Err(self.expected(&format!("'{text}'")));
        }
        Ok(self.advance().span)
    }

    /// Whether `token` belongs to the statement before it, as far as line breaks decide that.
    fn continues(&self, token: &Token<'_>) -> bool {
        match self.lines {
            _ if !token.starts_line => true,
            Lines::End => false,
            Lines::Ignored => true,
            Lines::MayJoin => token.kind == Kind::Symbol && !token.starts_expression(),
        }
    }

    /// Every cycle in the grammar passes through here, which is what bounds the stack.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == self.max_nesting {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Parses what lies between `open` and `close`, under the rule for lines that holds there.
    fn enclosed<T>(
        &mut self,
        [open, close]: [&str; 2],
        lines: Lines,
        parse: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        self.expect(open)?;
        let outer = std::mem::replace(&mut self.lines, lines);
        let parsed = parse(self)?;
        self.expect(close)?;
        self.lines = outer;
        Ok(parsed)
    }

    fn parenthesized<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.enclosed(["(", ")"], Lines::Ignored, parse)
    }

    /// Braces around statements or match arms, in which line breaks separate again.
    fn braced<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let lines = if self.lines == Lines::End {
            Lines::End
        } else {
            Lines::MayJoin
        };
        self.enclosed(["{", "}"], lines, parse)
    }

    /// Items between brackets, separated by commas, of which the last is optional.
    fn list<T>(
        &mut self,
        brackets @ [_, close]: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        self.enclosed(brackets, Lines::Ignored, |parser| {
            let mut items = Vec::new();
            while !parser.at(close) {
                push_compact(&mut items, item(parser)?);
                if !parser.eat(",") {
                    break;
                }
            }
            Ok(items)
        })
    }

    fn name(&mut self) -> Parsed<Name> {
        let Token {
            kind, text, span, ..
        } = *self.peek();
        match kind {
            Kind::Name => self.position += 1,
            Kind::Keyword => return Err(self.expected("identifier").with_hint(self.reserved())),
            _ => return Err(self.expected("identifier")),
        }
        Ok(Name {
            text: text.into(),
            span,
        })
    }

    /// A string literal that inserts nothing.
    fn label(&mut self) -> Parsed<Name> {
        if self.peek().kind != Kind::Str {
            return Err(self.expected("string literal"));
        }
        let token = self.advance();
        Ok(Name {
            text: escapes::string_value(&token)?,
            span: token.span,
        })
    }

    fn context(&self) -> TokenContext<'_, 's> {
        TokenContext {
            tokens: &self.tokens,
            position: self.position,
        }
    }

    /// An error at the current token, unless the lexer had already stopped there.
    fn error(&self, message: impl Into<String>) -> SyntaxError {
        match &self.lexer_error {
            Some(fault) if self.peek().kind == Kind::End => fault.clone(),
            _ => SyntaxError::new(self.peek().span, message),
        }
    }

    /// Like [`Self::error`], with the given hint in place of any that the tokens suggest.
    fn error_with_hint(&self, message: impl Into<String>, hint: &str) -> SyntaxError {
        self.replace_hint(self.error(message), hint)
    }

    /// Replaces the hint of an error at the current token. The lexer's own fault keeps its hint.
    fn replace_hint(&self, error: SyntaxError, hint: &str) -> SyntaxError {
        if self.lexer_error.as_ref() == Some(&error) {
            return error;
        }
        error.with_hint(hint)
    }

    /// The current token is not allowed here; the tokens around it may suggest why.
    fn misplaced(&self, message: String) -> SyntaxError {
        let error = self.error(message);
        match self.context().hint() {
            Some(hint) => self.replace_hint(error, hint),
            None => error,
        }
    }

    fn expected(&self, wanted: &str) -> SyntaxError {
        let Token { kind, text, .. } = *self.peek();
        let found = match kind {
            Kind::Name => format!("identifier ('{}')", shown(text)),
            Kind::Int | Kind::Float => format!("number ('{}')", shown(text)),
            Kind::Str => format!("string literal ('{}')", shown(&text[1..text.len() - 1])),
            Kind::StrHead => "interpolated string".to_owned(),
            Kind::StrMiddle | Kind::StrTail => "the end of an interpolation".to_owned(),
            Kind::Keyword | Kind::Symbol => format!("'{text}'"),
            Kind::End => "end of file".to_owned(),
        };
        let error = self.misplaced(format!("Expected {wanted}, got {found}"));
        match (wanted, error.hint()) {
            ("')'" | "']'" | "'}'", None) => error.with_hint(self.unclosed_bracket().as_deref()),
            _ => error,
        }
    }

    /// Points at the innermost open bracket, which may be many lines above the fault.
    fn unclosed_bracket(&self) -> Option<String> {
        let mut open = 0;
        let bracket = self.tokens[..self.position].iter().rfind(|token| {
            open += isize::from(matches!(token.text, "(" | "[" | "{"));
            open -= isize::from(matches!(token.text, ")" | "]" | "}"));
            open > 0
        })?;
        let Span { line, column } = bracket.span;
        Some(format!(
            "the `{}` at line {line}, column {column} is still open; look for a missing `,` or \
             closing bracket (`//` starts a comment)",
            bracket.text
        ))
    }

    fn reserved(&self) -> &'static str {
        if self.position > 0 && self.tokens[self.position - 1].is(".") || self.peek_second().is(":")
        {
            "a reserved word cannot name a field; rename it, or use a map with a quoted key"
        } else {
            "this is a reserved word; choose another name"
        }
    }

    /// The line ends where an operand must follow.
    fn incomplete(&self) -> SyntaxError {
        let previous = self.tokens[self.position.saturating_sub(1)];
        let message = "Unexpected end of statement - expression is incomplete";
        let hint = self
            .context()
            .hint()
            .unwrap_or(foreign_syntax_hints::CONTINUATION);
        SyntaxError::new(previous.end(), message).with_hint(hint)
    }

    fn too_deep(&self) -> SyntaxError {
        let message = format!(
            "The script nests more than {} levels deep",
            self.max_nesting
        );
        SyntaxError::new(self.peek().span, message)
            .with_hint("move the inner part into a variable or a function")
            .with_limit(key::max_nesting)
    }
}

/// Most lists in a tree have one item, and `Vec` would make room for four.
fn push_compact<T>(items: &mut Vec<T>, item: T) {
    if items.is_empty() {
        items.reserve_exact(1);
    }
    items.push(item);
}

/// A script's own text, cut short and made safe for a message.
fn shown(text: &str) -> String {
    let mut chars = text.chars();
    let mut start: String = chars.by_ref().take(SHOWN_TOKEN_CHARS).collect();
    if chars.next().is_some() {
        start.push('…');
    }
    escape_controls(&start).into_owned()
}

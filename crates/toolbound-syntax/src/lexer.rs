//! Cuts a script into tokens, in one pass and without recursion.

use limits_core::internal::{escape_controls, quote};

use crate::SyntaxError;
use crate::ast::Span;
use crate::foreign_syntax_hints;
use crate::token::{Kind, Token, is_keyword};

/// The tokens up to the first fault, closed by [`Kind::End`], and that fault.
///
/// The parser reports the fault only when it gets there, so errors come in reading order.
pub(crate) fn tokenize(source: &str) -> (Vec<Token<'_>>, Option<SyntaxError>) {
    let mut lexer = Lexer {
        rest: source.strip_prefix('\u{feff}').unwrap_or(source),
        span: Span::START,
        starts_line: false,
        interpolations: Vec::new(),
        tokens: Vec::new(),
    };
    let fault = lexer.run().err();
    lexer.push(Kind::End, 0);
    (lexer.tokens, fault)
}

struct Lexer<'s> {
    rest: &'s str,
    span: Span,
    starts_line: bool,
    interpolations: Vec<Interpolation>,
    tokens: Vec<Token<'s>>,
}

/// A `\(` that has not been closed yet.
struct Interpolation {
    span: Span,
    open_parentheses: usize,
}

impl Lexer<'_> {
    fn run(&mut self) -> Result<(), SyntaxError> {
        while let Some(&first) = self.rest.as_bytes().first() {
            match first {
                b' ' | b'\t' => self.skip(1),
                b'\n' | b'\r' => self.line_break(),
                b'#' => self.comment(),
                b'/' if self.rest.starts_with("//") => self.comment(),
                b'"' => self.string(Kind::Str, Kind::StrHead)?,
                b'0'..=b'9' => self.number()?,
                b'a'..=b'z' | b'A'..=b'Z' | b'_' => self.word()?,
                _ => self.symbol(first)?,
            }
        }
        if let Some(open) = self.interpolations.last() {
            let error = SyntaxError::new(open.span, "Unclosed interpolation expression");
            return Err(error.with_hint(foreign_syntax_hints::INTERPOLATION));
        }
        Ok(())
    }

    fn skip(&mut self, length: usize) {
        let (text, rest) = self.rest.split_at(length);
        self.span = self.span.after(text);
        self.rest = rest;
    }

    fn push(&mut self, kind: Kind, length: usize) {
        self.tokens.push(Token {
            kind,
            text: &self.rest[..length],
            span: self.span,
            starts_line: std::mem::take(&mut self.starts_line),
        });
        self.skip(length);
    }

    fn line_break(&mut self) {
        self.rest = self.rest.strip_prefix("\r\n").unwrap_or(&self.rest[1..]);
        self.span = Span {
            line: self.span.line + 1,
            column: 1,
        };
        self.starts_line = true;
    }

    fn comment(&mut self) {
        let end = memchr::memchr2(b'\n', b'\r', self.rest.as_bytes());
        self.skip(end.unwrap_or(self.rest.len()));
    }

    /// Where the run of bytes that begins at `start` and passes `test` ends.
    fn scan(&self, start: usize, test: impl Fn(&u8) -> bool) -> usize {
        start
            + self.rest.as_bytes()[start..]
                .iter()
                .take_while(|byte| test(byte))
                .count()
    }

    fn word(&mut self) -> Result<(), SyntaxError> {
        let (word, after) = self.rest.split_at(self.scan(0, is_word_byte));
        if after.starts_with(['"', '\''])
            && let Some(hint) = foreign_syntax_hints::string_prefix(word)
        {
            let message = format!("Unsupported string prefix '{word}'");
            return Err(SyntaxError::new(self.span, message).with_hint(hint));
        }
        let kind = if is_keyword(word) {
            Kind::Keyword
        } else {
            Kind::Name
        };
        self.push(kind, word.len());
        Ok(())
    }

    fn number(&mut self) -> Result<(), SyntaxError> {
        let bytes = self.rest.as_bytes();
        let mut end = self.scan(0, u8::is_ascii_digit);
        let mut kind = Kind::Float;
        match bytes[end..] {
            [b'i', ..] => {
                kind = Kind::Int;
                end += 1;
            }
            [b'.', b'0'..=b'9', ..] => end = self.scan(end + 1, u8::is_ascii_digit),
            _ => {}
        }
        if kind == Kind::Float
            && let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
                bytes[end..]
        {
            end = self.scan(end + 2, u8::is_ascii_digit);
        }
        let word_end = self.scan(end, is_word_byte);
        if word_end > end {
            let message = format!("Invalid number {}", quote(&self.rest[..word_end]));
            return Err(
                SyntaxError::new(self.span, message).with_hint(foreign_syntax_hints::NUMBERS)
            );
        }
        self.push(kind, end);
        Ok(())
    }

    /// One piece of a string, from its `"` or `)`. It is `closed` or `interrupted` by a `\(`.
    fn string(&mut self, closed: Kind, interrupted: Kind) -> Result<(), SyntaxError> {
        let bytes = self.rest.as_bytes();
        if bytes.starts_with(b"\"\"\"") {
            let error = SyntaxError::new(self.span, "Unsupported triple-quoted string");
            return Err(error.with_hint(foreign_syntax_hints::ONE_LINE_STRINGS));
        }
        let mut end = 1;
        loop {
            match bytes[end..] {
                [b'"', ..] => break self.push(closed, end + 1),
                [b'\\', b'(', ..] => {
                    let span = self.span.after(&self.rest[..end]);
                    self.interpolations.push(Interpolation {
                        span,
                        open_parentheses: 0,
                    });
                    break self.push(interrupted, end + 2);
                }
                [b'\\', b'"' | b'\\', ..] => end += 2,
                [] | [b'\n' | b'\r', ..] => return Err(self.unterminated(&self.rest[..end])),
                _ => end += 1,
            }
        }
        Ok(())
    }

    fn unterminated(&self, text: &str) -> SyntaxError {
        let hint = if text.contains(['“', '”']) {
            foreign_syntax_hints::CURLY_QUOTES
        } else if self.interpolations.is_empty() {
            foreign_syntax_hints::ONE_LINE_STRINGS
        } else {
            foreign_syntax_hints::INTERPOLATION
        };
        SyntaxError::new(self.span, "Unterminated string literal").with_hint(hint)
    }

    fn symbol(&mut self, first: u8) -> Result<(), SyntaxError> {
        if let Some(open) = self.interpolations.last_mut() {
            match (first, open.open_parentheses) {
                (b')', 0) => {
                    self.interpolations.pop();
                    return self.string(Kind::StrTail, Kind::StrMiddle);
                }
                (b':', 0) => {
                    let message = "Format specifiers are reserved for a future version; \
                                   remove ':' from the top-level interpolation expression";
                    return Err(SyntaxError::new(self.span, message)
                        .with_hint(foreign_syntax_hints::FORMATTING));
                }
                (b')', _) => open.open_parentheses -= 1,
                (b'(', _) => open.open_parentheses += 1,
                _ => {}
            }
        }
        let length = match *self.rest.as_bytes() {
            [
                b'=' | b'!' | b'<' | b'>' | b'+' | b'-' | b'*' | b'/',
                b'=',
                ..,
            ]
            | [b'=' | b'-', b'>', ..]
            | [b'&', b'&', ..]
            | [b'|', b'|', ..] => 2,
            _ if b"()[]{},.:;@=!<>+-*/%".contains(&first) => 1,
            _ => return Err(self.stray_character()),
        };
        self.push(Kind::Symbol, length);
        Ok(())
    }

    fn stray_character(&self) -> SyntaxError {
        let stray = self.rest.chars().next().unwrap_or_default();
        let message = match stray {
            '\'' => "Unexpected character \"'\"".to_owned(),
            _ if stray.is_alphabetic() => {
                format!("Identifiers must use ASCII letters only: '{stray}'")
            }
            _ => format!(
                "Unexpected character '{}'",
                escape_controls(&stray.to_string())
            ),
        };
        let hint = match stray {
            '\\' if !self.interpolations.is_empty() => Some(foreign_syntax_hints::INTERPOLATION),
            _ => foreign_syntax_hints::stray_character(stray),
        };
        SyntaxError::new(self.span, message).with_hint(hint)
    }
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

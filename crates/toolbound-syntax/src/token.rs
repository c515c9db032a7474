//! The tokens of Nodus.

use crate::ast::Span;

/// One token. Line breaks are not tokens, since only the parser knows where they matter.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Token<'s> {
    pub(crate) kind: Kind,
    /// As written. The pieces of a string include their delimiters.
    pub(crate) text: &'s str,
    pub(crate) span: Span,
    pub(crate) starts_line: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Name,
    Keyword,
    Symbol,
    Int,
    Float,
    /// `"text"`
    Str,
    /// `"text\(`
    StrHead,
    /// `)text\(`
    StrMiddle,
    /// `)text"`
    StrTail,
    /// The end of the script, or the place where the lexer met a fault.
    End,
}

pub(crate) fn is_keyword(word: &str) -> bool {
    matches!(
        word,
        "let"
            | "fn"
            | "return"
            | "if"
            | "else"
            | "while"
            | "for"
            | "in"
            | "true"
            | "false"
            | "nil"
            | "print"
            | "import"
            | "export"
            | "from"
            | "as"
            | "try"
            | "catch"
            | "finally"
            | "throw"
            | "record"
            | "yield"
            | "workflow"
            | "goal"
            | "step"
            | "after"
            | "with"
            | "action"
    )
}

impl Token<'_> {
    /// Whether this is the given symbol or word. No string can be one, as it keeps its quotes.
    pub(crate) fn is(&self, text: &str) -> bool {
        self.text == text
    }

    pub(crate) fn starts_expression(&self) -> bool {
        match self.kind {
            Kind::Name | Kind::Int | Kind::Float | Kind::Str | Kind::StrHead => true,
            Kind::Keyword => matches!(
                self.text,
                "true" | "false" | "nil" | "fn" | "record" | "print" | "action"
            ),
            Kind::Symbol => matches!(self.text, "(" | "[" | "{" | "!" | "-"),
            Kind::StrMiddle | Kind::StrTail | Kind::End => false,
        }
    }

    /// The place just after this token.
    pub(crate) fn end(&self) -> Span {
        self.span.after(self.text)
    }
}

impl Span {
    pub(crate) const START: Self = Self { line: 1, column: 1 };

    /// This place, moved past `text`, which holds no line break.
    pub(crate) fn after(self, text: &str) -> Self {
        // The ceiling on `max_source_size` keeps every count within 32 bits.
        let column = self.column + text.chars().count() as u32;
        Self { column, ..self }
    }
}

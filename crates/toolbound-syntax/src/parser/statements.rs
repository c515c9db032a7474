//! Statements, blocks, functions and patterns.

use super::{Parsed, Parser, push_compact, shown};
use crate::SyntaxError;
use crate::ast::{
    Annotation, Block, CountedFor, Expr, FnDecl, Function, Name, Pattern, Stmt, StmtKind, Try,
};
use crate::foreign_syntax_hints;
use crate::token::Kind;

impl Parser<'_> {
    /// Statements up to a `}` or the end of the script.
    pub(super) fn statements(&mut self) -> Parsed<Block> {
        let mut statements = Vec::new();
        loop {
            while self.eat(";") {}
            if self.at("}") || self.peek().kind == Kind::End {
                return Ok(statements);
            }
            push_compact(&mut statements, self.statement()?);
            self.refuse_run_on()?;
        }
    }

    fn refuse_run_on(&self) -> Parsed<()> {
        if let Some((word, hint)) = self.context().run_on_statement() {
            let message = format!("'{}' is not a keyword of this language", word.text);
            return Err(SyntaxError::new(word.span, message).with_hint(hint));
        }
        Ok(())
    }

    pub(super) fn block(&mut self) -> Parsed<Block> {
        let opening = self.peek().span;
        self.nested(|parser| {
            parser.braced(|parser| {
                let statements = parser.statements()?;
                if !parser.at("}") {
                    let hint = format!("add a `}}` to close the `{{` on line {}", opening.line);
                    return Err(parser.error_with_hint("Unterminated block", &hint));
                }
                Ok(statements)
            })
        })
    }

    pub(super) fn statement(&mut self) -> Parsed<Stmt> {
        let first = self.peek();
        let second = self.peek_second();
        let span = first.span;
        // Choosing a function, and calling it once, keeps this recursive frame small.
        let parse: fn(&mut Self) -> Parsed<StmtKind> = match first.text {
            _ if first.kind == Kind::Keyword && second.is("=") => Self::expression_statement,
            "{" => |parser| parser.block().map(StmtKind::Block),
            "let" => |parser| parser.let_statement(false),
            "fn" | "@" => |parser| parser.fn_statement(false),
            "if" => Self::if_statement,
            "while" => Self::while_statement,
            "for" if second.is("(") => Self::counted_for,
            "for" => Self::for_in,
            "break" | "continue" | "return" | "yield" | "throw" => Self::jump,
            "try" => Self::try_statement,
            "import" => Self::import,
            "export" => Self::export,
            "extern" if second.kind == Kind::Name && !second.starts_line => Self::extern_statement,
            "workflow" | "goal" if second.kind == Kind::Name => Self::flow,
            "checkpoint" if self.flows.is_in_step() => Self::checkpoint,
            _ => Self::expression_statement,
        };
        parse(self).map(|kind| Stmt { kind, span })
    }

    pub(super) fn expression_statement(&mut self) -> Parsed<StmtKind> {
        self.expression().map(StmtKind::Expr)
    }

    pub(super) fn let_statement(&mut self, exported: bool) -> Parsed<StmtKind> {
        self.advance();
        let pattern = self.pattern()?;
        self.optional_type(":")?;
        if !self.eat("=") {
            let hint = match &pattern {
                Pattern::Name(name) if &*name.text == "mut" => {
                    "every variable can change; drop `mut`"
                }
                _ if self.at(",") => "unpack a list with `let [a, b] = pair`",
                _ => "a variable needs a value from the start: `let x = nil`",
            };
            return Err(self.replace_hint(self.expected("'='"), hint));
        }
        let value = self.operand(Self::expression)?;
        Ok(StmtKind::Let {
            pattern,
            value,
            exported,
        })
    }

    fn pattern(&mut self) -> Parsed<Pattern> {
        match self.peek().text {
            "[" => self
                .nested(|parser| parser.list(["[", "]"], Self::pattern))
                .map(Pattern::List),
            "{" => self
                .nested(|parser| parser.list(["{", "}"], Self::field_pattern))
                .map(Pattern::Record),
            _ => self.name().map(Pattern::Name),
        }
    }

    fn field_pattern(&mut self) -> Parsed<(Name, Pattern)> {
        let field = self.name()?;
        let pattern = if self.eat(":") {
            self.pattern()?
        } else {
            Pattern::Name(field.clone())
        };
        Ok((field, pattern))
    }

    /// Skips a type annotation that starts with `marker`.
    pub(super) fn optional_type(&mut self, marker: &str) -> Parsed<()> {
        if self.eat(marker) && !self.eat("nil") && !self.eat("record") {
            self.name()?;
        }
        Ok(())
    }

    pub(super) fn fn_statement(&mut self, exported: bool) -> Parsed<StmtKind> {
        let mut annotations = Vec::new();
        while self.eat("@") {
            annotations.push(self.annotation()?);
        }
        self.expect("fn")?;
        let name = self.name()?;
        let function = self.function()?;
        Ok(StmtKind::Fn(Box::new(FnDecl {
            name,
            function,
            annotations,
            exported,
        })))
    }

    fn annotation(&mut self) -> Parsed<Annotation> {
        let name = self.name()?;
        if !matches!(&*name.text, "retry" | "exactly_once") {
            let message = format!("Unknown annotation: @{}", shown(&name.text));
            let hint = "the annotations are `@retry` and `@exactly_once`";
            return Err(SyntaxError::new(name.span, message).with_hint(hint));
        }
        let arguments = if self.at("(") {
            self.list(["(", ")"], Self::field)?
        } else {
            Vec::new()
        };
        while self.eat(";") {}
        Ok(Annotation { name, arguments })
    }

    /// Parameters, result type and body.
    pub(super) fn function(&mut self) -> Parsed<Function> {
        let params = self.params()?;
        self.optional_type("->")?;
        Ok(Function {
            params,
            body: self.block()?,
        })
    }

    pub(super) fn params(&mut self) -> Parsed<Vec<Name>> {
        self.list(["(", ")"], |parser| {
            let name = parser.name()?;
            parser.optional_type(":")?;
            if parser.at("=") {
                let hint = "there are no default parameters; pass `nil` and test for it";
                return Err(parser.replace_hint(parser.expected("')'"), hint));
            }
            Ok(name)
        })
    }

    /// A keyword and the `(condition)` after it.
    fn condition(&mut self) -> Parsed<Expr> {
        if !self.peek_second().is("(") {
            let run_on = self.context().hint();
            let keyword = self.advance().text;
            let usual = format!("put the condition in parentheses: `{keyword} (x > 0i) {{ ... }}`");
            return Err(self.replace_hint(self.expected("'('"), run_on.unwrap_or(&usual)));
        }
        self.advance();
        self.parenthesized(Self::expression)
    }

    /// Takes a keyword that carries on the statement before it, even after a `;`.
    fn eat_clause(&mut self, keyword: &str) -> bool {
        while self.at(";") && (self.peek_second().is(";") || self.peek_second().is(keyword)) {
            self.advance();
        }
        self.eat(keyword)
    }

    fn if_statement(&mut self) -> Parsed<StmtKind> {
        let mut branches = Vec::new();
        let otherwise = loop {
            push_compact(&mut branches, (self.condition()?, self.block()?));
            if !self.eat_clause("else") {
                break None;
            }
            if !self.at("if") {
                break Some(self.block()?);
            }
        };
        // `elif (x) { }` would pass for a call followed by a block.
        if matches!(self.peek().text, "elif" | "elsif" | "elseif")
            && self.peek_second().starts_expression()
        {
            let error = self.error(format!(
                "'{}' is not a keyword of this language",
                self.peek().text
            ));
            return Err(error.with_hint(foreign_syntax_hints::leading_word("elif")));
        }
        Ok(StmtKind::If {
            branches,
            otherwise,
        })
    }

    fn while_statement(&mut self) -> Parsed<StmtKind> {
        Ok(StmtKind::While {
            condition: self.condition()?,
            body: self.block()?,
        })
    }

    fn for_in(&mut self) -> Parsed<StmtKind> {
        self.advance();
        if self.at("[") || self.peek_second().is(",") || self.peek_second().is("of") {
            return Err(self.error_with_hint(
                "Expected one name and 'in'",
                foreign_syntax_hints::FOR_LOOPS,
            ));
        }
        let variable = self.name()?;
        self.expect("in")?;
        let iterable = Box::new(self.expression()?);
        Ok(StmtKind::ForIn {
            variable,
            iterable,
            body: self.block()?,
        })
    }

    fn counted_for(&mut self) -> Parsed<StmtKind> {
        self.advance();
        let mut header = self.parenthesized(Self::for_header)?;
        header.body = self.block()?;
        Ok(StmtKind::For(header))
    }

    fn for_header(&mut self) -> Parsed<Box<CountedFor>> {
        let mut words = self.tokens[self.position..].windows(2).take(2);
        if words.any(|pair| pair[0].kind == Kind::Name && matches!(pair[1].text, "in" | "of")) {
            return Err(self.error_with_hint(
                "Expected the three parts of a counted loop",
                foreign_syntax_hints::FOR_LOOPS,
            ));
        }
        let span = self.peek().span;
        let init = match self.peek().text {
            ";" => None,
            "let" => Some(self.let_statement(false)?),
            _ => Some(self.expression_statement()?),
        };
        self.expect(";")?;
        let condition = self.expression_before(";")?;
        self.expect(";")?;
        let step = self.expression_before(")")?;
        let init = init.map(|kind| Stmt { kind, span });
        Ok(Box::new(CountedFor {
            init,
            condition,
            step,
            body: Vec::new(),
        }))
    }

    fn expression_before(&mut self, end: &str) -> Parsed<Option<Expr>> {
        if self.at(end) {
            return Ok(None);
        }
        self.expression().map(Some)
    }

    fn jump(&mut self) -> Parsed<StmtKind> {
        let keyword = self.advance().text;
        let next = self.peek();
        let has_value = next.starts_expression() && self.continues(next);
        Ok(match keyword {
            "break" => StmtKind::Break,
            "continue" => StmtKind::Continue,
            "throw" => StmtKind::Throw(self.operand(Self::expression)?),
            "return" if has_value => StmtKind::Return(Some(self.expression()?)),
            "return" => StmtKind::Return(None),
            _ if has_value => StmtKind::Yield(Some(self.expression()?)),
            _ => StmtKind::Yield(None),
        })
    }

    fn try_statement(&mut self) -> Parsed<StmtKind> {
        const HINT: &str = "write `try { ... } catch e { ... }`";
        let span = self.advance().span;
        let body = self.block()?;
        let mut catch = None;
        if self.eat_clause("catch") {
            let name = match self.peek().text {
                "(" => self.parenthesized(Self::name)?,
                "{" => return Err(self.replace_hint(self.expected("identifier"), HINT)),
                _ => self.name()?,
            };
            catch = Some((name, self.block()?));
        }
        let mut finally = None;
        if self.eat_clause("finally") {
            finally = Some(self.block()?);
        }
        if catch.is_none() && finally.is_none() {
            let message = "try needs a 'catch', a 'finally', or both";
            return Err(SyntaxError::new(span, message).with_hint(HINT));
        }
        Ok(StmtKind::Try(Box::new(Try {
            body,
            catch,
            finally,
        })))
    }
}

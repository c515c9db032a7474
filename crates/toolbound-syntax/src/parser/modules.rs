//! `import`, `export` and `extern`.

use super::{Parsed, Parser};
use crate::ast::{Import, ImportBinding, StmtKind};
use crate::habits;
use crate::token::Kind;

impl Parser<'_> {
    /// Takes a keyword that may not stand within a block.
    fn top_level_keyword(&mut self) -> Parsed<()> {
        let keyword = self.peek().text;
        if self.depth > 0 {
            return Err(self.fault(format!(
                "{keyword} statements must be at the top level of a module; \
                 move this {keyword} to the top of the file"
            )));
        }
        self.advance();
        Ok(())
    }

    pub(super) fn import(&mut self) -> Parsed<StmtKind> {
        self.top_level_keyword()?;
        let import = if self.at("{") {
            let names = self.list(["{", "}"], Self::name)?;
            self.expect("from")?;
            Import {
                path: self.label()?,
                binding: ImportBinding::Names(names),
            }
        } else if self.peek().kind == Kind::Str {
            let path = self.label()?;
            let alias = self.eat("as").then(|| self.name()).transpose()?;
            Import {
                path,
                binding: alias.map_or(ImportBinding::All, ImportBinding::Namespace),
            }
        } else {
            let hint = match self.peek().text {
                "re" => "write `import \"std:regex\" as regex`",
                "os" | "sys" | "subprocess" | "fs" => {
                    "a script reaches outside only by `tool_call`"
                }
                _ => habits::IMPORTS,
            };
            return Err(self.hinted(self.expected("string literal"), hint));
        };
        Ok(StmtKind::Import(Box::new(import)))
    }

    pub(super) fn export(&mut self) -> Parsed<StmtKind> {
        self.top_level_keyword()?;
        match (self.peek().text, self.peek_second().text) {
            ("let", "[" | "{") => Err(self.fault_with(
                "Destructuring cannot be exported",
                "unpack it first, then write `export { a, b }`",
            )),
            ("let", _) => self.let_statement(true),
            ("fn", _) => self.fn_statement(true),
            ("{", _) => {
                let names = self.list(["{", "}"], Self::name)?;
                let from = self.eat("from").then(|| self.label()).transpose()?;
                Ok(StmtKind::Export { names, from })
            }
            _ => Err(self.fault("Expected 'let', 'fn', or '{' after export")),
        }
    }

    pub(super) fn extern_statement(&mut self) -> Parsed<StmtKind> {
        self.top_level_keyword()?;
        let (name, params) = (self.name()?, self.params()?);
        self.optional_type("->")?;
        Ok(StmtKind::Extern { name, params })
    }
}

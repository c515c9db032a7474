//! `import`, `export` and `extern`.

use super::{Parsed, Parser};
use crate::ast::{Import, ImportBinding, StmtKind};
use crate::foreign_syntax_hints;
use crate::token::Kind;

impl Parser<'_> {
    /// Takes a keyword that may not stand within a block.
    fn top_level_keyword(&mut self) -> Parsed<()> {
        let keyword = self.peek().text;
        if self.depth > 0 {
            return Err(self.error(format!(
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
            let alias = self.optional("as", Self::name)?;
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
                _ => foreign_syntax_hints::IMPORTS,
            };
            return Err(self.replace_hint(self.expected("string literal"), hint));
        };
        Ok(StmtKind::Import(Box::new(import)))
    }

    pub(super) fn export(&mut self) -> Parsed<StmtKind> {
        self.top_level_keyword()?;
        match (self.peek().text, self.peek_second().text) {
            ("let", "[" | "{") => Err(self.error_with_hint(
                "Destructuring cannot be exported",
                "unpack it first, then write `export { a, b }`",
            )),
            ("let", _) => self.let_statement(true),
            ("fn", _) => self.fn_statement(true),
            ("{", _) => {
                let names = self.list(["{", "}"], Self::name)?;
                let from = self.optional("from", Self::label)?;
                Ok(StmtKind::Export { names, from })
            }
            _ => Err(self.error("Expected 'let', 'fn', or '{' after export")),
        }
    }

    pub(super) fn extern_statement(&mut self) -> Parsed<StmtKind> {
        self.top_level_keyword()?;
        let name = self.name()?;
        let params = self.params()?;
        self.optional_type("->")?;
        Ok(StmtKind::Extern { name, params })
    }
}

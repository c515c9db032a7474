//! Turns the text of a Nodus script into a tree.
//!
//! Invariant: any input gives a tree or an error, in time and memory proportional to its size. No
//! tree is deeper than `max_nesting` allows, so parsing, walking or dropping one cannot overflow
//! a 2 MiB stack.
//!
//! ```
//! use toolbound_syntax::Limits;
//!
//! let limits = Limits::default();
//! let source = toolbound_syntax::decode(b"let total = 1i + 2i\r\n", &limits)?;
//! toolbound_syntax::parse(source, &limits)?;
//!
//! let error = toolbound_syntax::parse("print('hi')", &limits).unwrap_err();
//! assert_eq!((error.line(), error.column()), (1, 7));
//! assert_eq!(error.hint(), Some("strings use double quotes: `\"text\"`"));
//! # Ok::<(), toolbound_syntax::SyntaxError>(())
//! ```
#![forbid(unsafe_code)]

mod ast;
mod error;
mod escapes;
mod excerpt;
mod foreign_syntax_hints;
mod lexer;
mod parser;
mod source;
mod token;

pub use error::SyntaxError;
pub use limits_core::{LimitError, Limits, Overrides, Source};
pub use source::decode;

/// A parsed script.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree(ast::Block);

/// Parses one script or module. A byte-order mark is skipped, and CRLF and CR count as LF.
///
/// # Errors
/// The first fault in the script, which may be that it exceeds `max_source_size` or `max_nesting`.
pub fn parse(source: &str, limits: &Limits) -> Result<Tree, SyntaxError> {
    source::check_size(source.len(), limits)?;
    let statements = parser::parse(source, limits.max_nesting());
    statements
        .map(Tree)
        .map_err(|error| error.in_source(source))
}

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::ast::*;
    pub use crate::excerpt::Excerpt;

    /// The top-level statements of a script.
    pub fn statements(tree: crate::Tree) -> Block {
        tree.0
    }
}

//! Turns the text of a Nodus script into a tree.
#![forbid(unsafe_code)]

mod ast;
mod error;
mod excerpt;

pub use error::SyntaxError;

/// A parsed script.
#[derive(Debug, Clone, PartialEq)]
pub struct Tree(ast::Block);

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

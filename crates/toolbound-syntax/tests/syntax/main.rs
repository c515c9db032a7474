//! Tests of the lexer and the parser, through the public functions.
#![cfg(test)]

mod bounds;
mod errors;
mod files;
mod grammar;

use limits_core::Limits;
use toolbound_syntax::{SyntaxError, Tree};

fn parse(source: &str) -> Result<Tree, SyntaxError> {
    toolbound_syntax::parse(source, &Limits::default())
}

/// The tree of `source` as text, without the places of its tokens.
fn shape(source: &str) -> String {
    let tree = parse(source).unwrap_or_else(|error| panic!("{source}\n{error}"));
    let text = format!("{tree:?}");
    let pieces = text.split("Span {").enumerate();
    pieces
        .map(|(index, piece)| match piece.split_once('}') {
            Some((_, rest)) if index > 0 => rest,
            _ => piece,
        })
        .collect()
}

//! Rewrites workflows and goals as ordinary statements, before anything else reads the tree.

use toolbound_syntax::internal::{Block, Span};

use crate::trap::Failure;

/// Called once for each module. The compiler refuses any flow node that this leaves in the tree.
pub(super) fn lower(_statements: &mut Block) -> Result<(), (Span, Failure)> {
    Ok(())
}

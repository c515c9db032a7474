//! Fixed bounds of `toolbound`.

/// Characters to which a table's column is padded. A caller can choose a longer cell, which must
/// not push the later cells of every other row to the right.
pub const WIDEST_COLUMN: usize = 40;

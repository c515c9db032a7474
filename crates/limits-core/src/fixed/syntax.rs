//! Fixed bounds of `toolbound-syntax`.

/// Characters of a token that a message repeats: enough to recognise it.
pub const SHOWN_TOKEN_CHARS: usize = 40;

/// Characters of a line that an error shows on each side of its column: together about the width
/// of a terminal.
pub const EXCERPT_CONTEXT_CHARS: usize = 60;

/// Tokens that are read to tell `match[0i]`, an index, from a `match` on a list. An index is short,
/// and searching nested lists to their ends would be slow.
pub const MATCH_LOOKAHEAD_TOKENS: usize = 8;

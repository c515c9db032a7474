//! Fixed bounds of `limits-core` itself.

use std::time::Duration;

/// Time kept back from `edge_window`, to end a call's processes and deliver its answer.
pub(crate) const EDGE_MARGIN: Duration = Duration::from_secs(1);

/// Characters of a name or value that a message repeats, which is enough to recognise it.
/// No near name is sought for longer text.
pub(crate) const EXCERPT_CHARS: usize = 80;

/// Pairs of characters that one search for a near name may compare: a few milliseconds' work.
pub(crate) const SPELLING_WORK: usize = 1 << 20;

/// Characters that a window adds to a stream's own: the notice of a cut, and a suffix.
pub(crate) const LONGEST_NOTICE_AND_SUFFIX: usize = 256;

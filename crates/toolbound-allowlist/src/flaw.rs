//! Something wrong with a part of a row.

/// A fault or a warning, before it is given a line and a column.
#[derive(Debug, Clone)]
pub(crate) struct Flaw<'a> {
    /// A slice of the row's text; its address gives the column.
    pub(crate) at: &'a str,
    pub(crate) problem: Problem,
}

/// What is wrong and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Problem {
    pub(crate) cause: String,
    pub(crate) remedy: String,
}

impl Problem {
    pub(crate) fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    pub(crate) fn at(self, at: &str) -> Flaw<'_> {
        Flaw { at, problem: self }
    }
}

/// Where `part` starts in `whole`, of which it must be a slice.
pub(crate) fn offset_in(whole: &[u8], part: &[u8]) -> usize {
    part.as_ptr().addr() - whole.as_ptr().addr()
}

/// The empty slice at the end of `text`, for pointing at something that is missing.
pub(crate) fn end_of(text: &str) -> &str {
    &text[text.len()..]
}

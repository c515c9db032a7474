//! What is wrong with a row or a value, and where in the row it is.

/// A [`Problem`] and the part of a row that has it. It becomes a fault or a warning.
#[derive(Debug, Clone)]
pub(crate) struct SpannedProblem<'a> {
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

    pub(crate) fn at(self, at: &str) -> SpannedProblem<'_> {
        SpannedProblem { at, problem: self }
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

//! Why a tool did not do its work.

use limits_core::Key;

/// Each message gives the place, the cause and the next step.
#[derive(Debug)]
pub enum Error {
    /// An argument is wrong whatever the files are.
    Invalid(String),
    /// The path is hidden, protected, or outside the tool's folders.
    Forbidden(String),
    /// The tool tried, and could not.
    Failed(String),
    /// The work would pass this limit, so it was not begun.
    OverLimit(Key, String),
    /// The host or the observer ended the call, and knows why.
    Stopped,
}

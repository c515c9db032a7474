//! How large a result is for the host that receives it.

use limits_core::Limits;

use super::CallResult;

impl CallResult {
    /// The bytes of the larger of its two forms, JSON and text. A host that counts characters
    /// finds no more than this.
    pub(crate) fn size(&self) -> usize {
        let json = serde_json::to_string(self).unwrap_or_default();
        // serde_json leaves the line separators as they are, but other writers escape them.
        let separators = json.matches(LINE_SEPARATORS).count();
        let json_size = json.len() + separators * (r"\u2028".len() - "\u{2028}".len());
        json_size.max(self.to_string().len())
    }

    /// The most that [`size`](Self::size) may be.
    pub(crate) fn size_limit(&self, limits: &Limits) -> usize {
        match self.ok {
            Some(false) => limits.max_result_size().min(limits.max_failure_size()),
            Some(true) | None => limits.max_result_size(),
        }
    }
}

const LINE_SEPARATORS: [char; 2] = ['\u{2028}', '\u{2029}'];

/// What one character of output adds to a result's size, at most.
pub(crate) fn size_of_char(character: char) -> usize {
    match character {
        '"' | '\\' | '\n' | '\r' | '\t' => r"\n".len(),
        _ if character < ' ' || LINE_SEPARATORS.contains(&character) => r"\u0001".len(),
        _ => character.len_utf8(),
    }
}

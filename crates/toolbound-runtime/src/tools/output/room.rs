//! How much more one page of output may hold.

use limits_core::Limits;
use limits_core::internal::fixed::runtime::{JOB_PAGE_NOTES_BYTES, READ_OUTPUT_FIELDS_BYTES};

use crate::model::{CallResult, size_of_char};

/// An answer stops where its room does and gives `next_offset`, so it is never cut in the middle.
#[derive(Clone, Copy)]
pub(in crate::tools) struct Room {
    chars: usize,
    /// As `max_result_size` counts them.
    bytes: usize,
}

impl Room {
    pub(super) const NONE: Self = Self { chars: 0, bytes: 0 };

    pub(super) fn new(chars: usize, limits: &Limits) -> Self {
        let bytes = limits.max_result_size();
        Self {
            chars,
            bytes: bytes.saturating_sub(READ_OUTPUT_FIELDS_BYTES),
        }
    }

    /// The room for output in a job's `result`, which has none yet.
    pub(in crate::tools) fn beside(result: &CallResult, limits: &Limits) -> Self {
        let taken = result.size() + JOB_PAGE_NOTES_BYTES;
        let limit = result.size_limit(limits);
        Self {
            chars: limits.max_output(),
            // Long details are shortened to half of the limit afterwards.
            bytes: limit.saturating_sub(taken).max(limit / 4),
        }
    }

    /// The longest start of `text` that there is room for, which then uses that room up.
    pub(in crate::tools) fn take<'a>(&mut self, text: &'a str) -> &'a str {
        for (index, character) in text.char_indices() {
            let size = size_of_char(character);
            if self.chars == 0 || self.bytes < size {
                return &text[..index];
            }
            self.chars -= 1;
            self.bytes -= size;
        }
        text
    }
}

//! What a walk or a search had to leave out, so that its result can say so.

use limits_core::internal::fixed::files::NAMED_PLACES;

/// A count of places, and the first few of them in words.
#[derive(Default)]
pub(crate) struct Skipped {
    count: usize,
    named: Vec<String>,
}

impl Skipped {
    pub(crate) fn add(&mut self, place: String) {
        self.count += 1;
        if self.named.len() < NAMED_PLACES {
            self.named.push(place);
        }
    }

    /// The count, then `one` or `many` as it needs, then the places.
    pub(crate) fn note(&self, one: &str, many: &str) -> Option<String> {
        let what = match self.count {
            0 => return None,
            1 => one,
            _ => many,
        };
        let more = if self.count > self.named.len() {
            ", …"
        } else {
            ""
        };
        let places = self.named.join(", ");
        Some(format!("{} {what}: {places}{more}", self.count))
    }

    /// The note for places that could not be read.
    pub(crate) fn note_on_unread(&self) -> Option<String> {
        self.note(
            "path could not be read in full",
            "paths could not be read in full",
        )
    }
}

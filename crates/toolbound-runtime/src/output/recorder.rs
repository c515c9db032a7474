//! Copies one call's output to the store, touching the disk only if the window overflows.

use std::io;

use limits_core::internal::format_size;

use super::{Draft, OutputStore};
use crate::CallResult;

/// A script prints a line at a time; this much is gathered for each write.
const WRITE_SIZE: usize = 64 << 10;

pub(crate) struct Recorder<'a> {
    store: &'a OutputStore,
    owner: &'a str,
    /// More bytes than this cannot fit the window, whatever characters they spell.
    window_bytes: usize,
    pending: String,
    room: usize,
    is_cut: bool,
    draft: Option<io::Result<Draft>>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(store: &'a OutputStore, owner: &'a str, max_output: usize) -> Self {
        Self {
            store,
            owner,
            window_bytes: max_output.saturating_mul(char::MAX_LEN_UTF8),
            pending: String::new(),
            room: store.bytes_per_call as usize,
            is_cut: false,
            draft: None,
        }
    }

    pub(crate) fn push(&mut self, text: &str) {
        if self.is_cut {
            return;
        }
        let kept = &text[..text.floor_char_boundary(self.room)];
        self.room -= kept.len();
        self.is_cut = kept.len() < text.len();
        let gather = if self.draft.is_some() {
            WRITE_SIZE
        } else {
            self.window_bytes
        };
        if self.pending.len() + kept.len() <= gather {
            self.pending.push_str(kept);
        } else {
            self.write(kept);
        }
    }

    /// Gives a truncated `result` its `output_id`, or a note on why it has none.
    pub(crate) fn finish(mut self, result: &mut CallResult) {
        if !result.truncated {
            return;
        }
        self.write("");
        match self.draft.map(|draft| draft?.publish()) {
            Some(Ok(id)) => {
                result.output_id = Some(id);
                if self.is_cut {
                    let size = format_size(self.store.bytes_per_call);
                    result.notes.push(format!(
                        "only the first {size} is stored (max_stored_output)"
                    ));
                }
            }
            Some(Err(error)) => result
                .notes
                .push(format!("the omitted text could not be stored: {error}")),
            None => {}
        }
    }

    fn write(&mut self, text: &str) {
        let draft = self
            .draft
            .take()
            .unwrap_or_else(|| self.store.create(self.owner));
        self.draft = Some(draft.and_then(|mut draft| {
            self.store.append(&mut draft, self.pending.as_bytes())?;
            self.store
                .append(&mut draft, text.as_bytes())
                .map(|()| draft)
        }));
        self.pending.clear();
    }
}

//! Copies one call's output to the store, and touches the store only if the window overflows.

use std::io;

use limits_core::Limits;
use limits_core::internal::fixed::runtime::OUTPUT_WRITE_BYTES;
use limits_core::internal::format_size;

use super::{OutputDraft, OutputStore, bytes_per_call};
use crate::model::CallResult;

pub(crate) struct Recorder<'a> {
    store: &'a dyn OutputStore,
    owner: &'a str,
    /// More bytes than this cannot fit the window, whatever characters they spell.
    window_bytes: usize,
    capacity: usize,
    /// Bytes that may still be stored.
    room: usize,
    is_cut: bool,
    unwritten: String,
    /// `None` until the first write.
    draft: Option<io::Result<Box<dyn OutputDraft + 'a>>>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(store: &'a dyn OutputStore, owner: &'a str, limits: &Limits) -> Self {
        Self {
            store,
            owner,
            window_bytes: limits.max_output().saturating_mul(char::MAX_LEN_UTF8),
            capacity: bytes_per_call(limits),
            room: bytes_per_call(limits),
            is_cut: false,
            unwritten: String::new(),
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
        let most_unwritten = match self.draft {
            Some(_) => OUTPUT_WRITE_BYTES,
            None => self.window_bytes,
        };
        if self.unwritten.len() + kept.len() <= most_unwritten {
            self.unwritten.push_str(kept);
        } else {
            self.draft = Some(self.write(kept));
            self.unwritten.clear();
        }
    }

    /// Gives a truncated `result` its `output_id`, or a note on why it has none.
    pub(crate) fn finish(mut self, result: &mut CallResult) {
        if !result.truncated {
            return;
        }
        match self.write("").and_then(OutputDraft::publish) {
            Ok(id) => {
                result.output_id = Some(id);
                if self.is_cut {
                    let size = format_size(self.capacity as u64);
                    let note = format!("only the first {size} is stored (max_stored_output)");
                    result.notes.push(note);
                }
            }
            Err(error) => {
                tracing::warn!(%error, "cannot store a call's output");
                let note = format!("the omitted text could not be stored: {error}");
                result.notes.push(note);
            }
        }
    }

    /// Takes the draft, and adds the unwritten text and then `text` to it.
    fn write(&mut self, text: &str) -> io::Result<Box<dyn OutputDraft + 'a>> {
        let mut draft = match self.draft.take() {
            Some(draft) => draft?,
            None => self.store.create(self.owner)?,
        };
        draft.append(self.unwritten.as_bytes())?;
        draft.append(text.as_bytes())?;
        Ok(draft)
    }
}

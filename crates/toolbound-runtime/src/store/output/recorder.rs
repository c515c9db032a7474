//! Copies one call's output to the store, and touches the store only if the window overflows.
//!
//! The start of the output is written as it comes. What follows only passes through a [`Tail`] in
//! memory, which is written when the call ends. So a flood costs the disk no more than is kept.

use std::io;

use limits_core::Limits;
use limits_core::internal::fixed::runtime::OUTPUT_WRITE_BYTES;
use limits_core::internal::format_size;

use super::tail::{Tail, count_lines};
use super::trailer::TRAILER_BYTES;
use super::{Gap, OutputDraft, OutputStore, Position, bytes_per_call};
use crate::model::CallResult;

pub(crate) struct Recorder<'a> {
    store: &'a dyn OutputStore,
    owner: &'a str,
    /// More bytes than this cannot fit the window, whatever characters they spell.
    window_bytes: usize,
    capacity: usize,
    /// Bytes of the output's start, which is the part that goes straight to the store.
    head_bytes: usize,
    head_capacity: usize,
    head_end: Position,
    /// `None` until the head is full.
    tail: Option<Tail>,
    unwritten: String,
    /// `None` until the first write.
    draft: Option<io::Result<Box<dyn OutputDraft + 'a>>>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(store: &'a dyn OutputStore, owner: &'a str, limits: &Limits) -> Self {
        let capacity = bytes_per_call(limits);
        Self {
            store,
            owner,
            window_bytes: limits.max_output().saturating_mul(char::MAX_LEN_UTF8),
            capacity,
            head_bytes: 0,
            head_capacity: capacity - limits.max_stored_tail().min(capacity / 2),
            head_end: Position { offset: 0, line: 1 },
            tail: None,
            unwritten: String::new(),
            draft: None,
        }
    }

    pub(crate) fn push(&mut self, text: &str) {
        if let Some(tail) = &mut self.tail {
            return tail.push(text);
        }
        let room = self.head_capacity - self.head_bytes;
        let (kept, rest) = text.split_at(text.floor_char_boundary(room));
        self.head_bytes += kept.len();
        self.head_end.offset += kept.chars().count() as u64;
        self.head_end.line += count_lines(kept.as_bytes());
        if !rest.is_empty() {
            let tail = Tail::new(self.capacity - self.head_bytes);
            self.tail.insert(tail).push(rest);
        }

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
        let (ending, gap) = self.take_ending(result.total_chars.unwrap_or_default());
        match self.write(&ending).and_then(|draft| draft.publish(gap)) {
            Ok(id) => {
                result.output_id = Some(id);
                if gap.is_some() {
                    let size = format_size(self.capacity as u64);
                    result.notes.push(format!(
                        "only {size} is stored, from the start and the end (max_stored_output)"
                    ));
                }
            }
            Err(error) => {
                tracing::warn!(%error, "cannot store a call's output");
                let note = format!("the omitted text could not be stored: {error}");
                result.notes.push(note);
            }
        }
    }

    /// The text to store after the head, and the gap between the two. The window has counted the
    /// output's `total_chars`, which saves a second pass over a flood.
    fn take_ending(&mut self, total_chars: u64) -> (String, Option<Gap>) {
        let Some(tail) = self.tail.take() else {
            return (String::new(), None);
        };
        let ending = tail.finish(TRAILER_BYTES);
        let Some(dropped) = ending.dropped else {
            return (ending.text, None);
        };
        let end_offset = total_chars.saturating_sub(ending.text.chars().count() as u64);
        let gap = Gap {
            bytes_before: self.head_bytes as u64,
            start: self.head_end,
            end: Position {
                offset: end_offset,
                line: self.head_end.line + dropped.lines,
            },
            ends_within_line: dropped.ends_within_line,
        };
        (ending.text, Some(gap))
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

//! Masks secrets in the standard output and the standard error before the two are merged.
//!
//! A program's buffer can end in the middle of a secret, and the other stream may then write before
//! the rest follows. In the merged text that secret is in two parts, where no search would find it.

use super::escapes::EscapeStripper;
use super::mask::Masker;
use crate::capture::Stream;

pub(crate) struct StreamMaskers {
    /// Colour codes inside a secret would hide it too.
    escapes: [EscapeStripper; 2],
    maskers: [Masker; 2],
}

impl StreamMaskers {
    pub(crate) fn new(secrets: &[&[u8]]) -> Self {
        Self {
            escapes: Default::default(),
            maskers: [Masker::new(secrets), Masker::new(secrets)],
        }
    }

    pub(crate) fn push(&mut self, stream: Stream, bytes: &[u8], sink: &mut dyn FnMut(&[u8])) {
        let bytes = self.escapes[stream as usize].strip(bytes);
        // A secret may also begin on one stream and end on the other.
        let other = &mut self.maskers[stream.other() as usize];
        let (end_of_secret, rest) = bytes.split_at(other.completed_by(bytes));
        if !end_of_secret.is_empty() {
            other.push(end_of_secret, sink);
        }
        self.maskers[stream as usize].push(rest, sink);
    }

    pub(crate) fn finish(&mut self, cut_short: bool, sink: &mut dyn FnMut(&[u8])) {
        for masker in &mut self.maskers {
            masker.finish(cut_short, sink);
        }
    }

    pub(crate) fn masked(&self) -> bool {
        self.maskers.iter().any(Masker::masked)
    }
}

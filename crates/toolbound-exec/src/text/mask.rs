//! Replaces declared secrets in a stream, wherever its pieces happen to be split.

use std::fmt;

use limits_core::internal::fixed::exec::SHORTEST_MASKED_PREFIX;
use memchr::memmem::Finder;

const MASK: &[u8] = b"[REDACTED]";

/// `text` with `[REDACTED]` in place of each of `secrets`, by the rules for a program's output.
///
/// A secret that is not UTF-8 is looked for as [`String::from_utf8_lossy`] shows it.
pub fn mask(text: &str, secrets: &[impl AsRef<[u8]>]) -> String {
    let as_text = |secret| String::from_utf8_lossy(secret).into_owned();
    let secrets: Vec<String> = secrets.iter().map(AsRef::as_ref).map(as_text).collect();
    let mut masker = Masker::new(&secrets);
    let mut masked = String::with_capacity(text.len());
    let mut append = |bytes: &[u8]| masked.push_str(&String::from_utf8_lossy(bytes));
    masker.push(text.as_bytes(), &mut append);
    masker.finish(false, &mut append);
    masked
}

pub(crate) struct Masker {
    secrets: Vec<Finder<'static>>,
    /// The end of the stream so far, which may turn out to start a secret.
    held: Vec<u8>,
    /// How many bytes at the start of `held` belong to a secret whose mask has been passed on.
    /// They are still held because an overlapping secret may start among them.
    covered: usize,
    result: Vec<u8>,
    masked: bool,
}

impl Masker {
    pub(crate) fn new(secrets: &[impl AsRef<[u8]>]) -> Self {
        // A value read from a file often ends in a newline that the program strips.
        let trimmed = secrets.iter().map(|secret| secret.as_ref().trim_ascii());
        let secrets = trimmed.filter(|secret| !secret.is_empty());
        Self {
            secrets: secrets
                .map(|secret| Finder::new(secret).into_owned())
                .collect(),
            held: Vec::new(),
            covered: 0,
            result: Vec::new(),
            masked: false,
        }
    }

    pub(crate) fn push(&mut self, bytes: &[u8], sink: &mut dyn FnMut(&[u8])) {
        if self.secrets.is_empty() {
            return sink(bytes);
        }
        self.held.extend_from_slice(bytes);
        let starts = self
            .secrets
            .iter()
            .map(|secret| unfinished_match(&self.held, secret.needle()));
        self.release(starts.min().unwrap_or(0), sink);
    }

    /// Secrets that are text match only between characters, so text comes out as text.
    pub(super) fn push_text(&mut self, text: &str, sink: &mut dyn FnMut(&str)) {
        if self.secrets.is_empty() {
            return sink(text);
        }
        self.push(text.as_bytes(), &mut |bytes| {
            sink(&String::from_utf8_lossy(bytes))
        });
    }

    /// Gives `sink` what was held back. A stream that was `cut_short` may end inside a secret.
    pub(crate) fn finish(&mut self, cut_short: bool, sink: &mut dyn FnMut(&[u8])) {
        if cut_short && self.held.len() >= self.covered + SHORTEST_MASKED_PREFIX {
            self.masked = true;
            self.held.clear();
            sink(MASK);
        } else {
            self.release(self.held.len(), sink);
        }
    }

    /// How many bytes at the start of `bytes` would complete a secret whose start is being held.
    pub(super) fn completed_by(&self, bytes: &[u8]) -> usize {
        if self.held.len() <= self.covered {
            return 0;
        }
        for secret in &self.secrets {
            if let Some(missing) = secret.needle().strip_prefix(&self.held[..])
                && bytes.starts_with(missing)
            {
                return missing.len();
            }
        }
        0
    }

    pub(crate) fn masked(&self) -> bool {
        self.masked
    }

    /// Passes on the first `count` bytes that are held. Every secret that starts in them is whole.
    fn release(&mut self, count: usize, sink: &mut dyn FnMut(&[u8])) {
        let mut matches = Vec::new();
        for secret in &self.secrets {
            let mut from = 0;
            while let Some(start) = secret.find(&self.held[from..]).map(|at| from + at)
                && start < count
            {
                matches.push((start, start + secret.needle().len()));
                from = start + 1;
            }
        }
        matches.sort_unstable();

        self.result.clear();
        let mut done = self.covered;
        for (start, end) in matches {
            if start >= done {
                self.result.extend_from_slice(&self.held[done..start]);
                self.result.extend_from_slice(MASK);
                self.masked = true;
            }
            done = done.max(end);
        }
        self.result
            .extend_from_slice(&self.held[done.min(count)..count]);
        self.covered = done.saturating_sub(count);
        self.held.drain(..count);
        if !self.result.is_empty() {
            sink(&self.result);
        }
    }
}

/// Where the longest end of `bytes` that is only the start of `secret` begins.
fn unfinished_match(bytes: &[u8], secret: &[u8]) -> usize {
    let earliest = bytes.len().saturating_sub(secret.len() - 1);
    let mut starts = memchr::memchr_iter(secret[0], &bytes[earliest..]).map(|at| earliest + at);
    starts
        .find(|&start| secret.starts_with(&bytes[start..]))
        .unwrap_or(bytes.len())
}

/// Leaves out the secrets and the held bytes.
impl fmt::Debug for Masker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Masker")
            .field("masked", &self.masked)
            .finish_non_exhaustive()
    }
}

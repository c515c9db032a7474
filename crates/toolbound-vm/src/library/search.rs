//! Finds one text in another.
//!
//! Preparing a needle is slow for its size and cannot be interrupted. So only the start of a long
//! one is searched for, and the rest is compared wherever that is found.

use limits_core::internal::fixed::vm::SEARCH_PROBE_BYTES;
use memchr::memmem::{self, Finder, FinderRev};

use crate::machine::Vm;
use crate::unwind::Result;

/// The offsets at which a needle occurs without overlapping, from the left.
pub(super) struct Occurrences<'a> {
    text: &'a [u8],
    needle: &'a [u8],
    probe: Finder<'a>,
    from: usize,
}

impl<'a> Occurrences<'a> {
    pub(super) fn new(text: &'a str, needle: &'a str) -> Self {
        Self {
            text: text.as_bytes(),
            needle: needle.as_bytes(),
            probe: Finder::new(probe(needle)),
            from: 0,
        }
    }

    pub(super) fn next(&mut self, vm: &Vm) -> Result<Option<usize>> {
        while let Some(offset) = self
            .text
            .get(self.from..)
            .and_then(|rest| self.probe.find(rest))
        {
            let start = self.from + offset;
            let is_match = matches_at(vm, self.text, start, self.needle)?;
            self.from = start
                + if is_match {
                    self.needle.len().max(1)
                } else {
                    1
                };
            if is_match {
                return Ok(Some(start));
            }
        }
        Ok(None)
    }
}

#[inline]
pub(super) fn first(vm: &Vm, text: &str, needle: &str) -> Result<Option<usize>> {
    // For a short text, this does without a `Finder`.
    if needle.len() <= SEARCH_PROBE_BYTES {
        Ok(memmem::find(text.as_bytes(), needle.as_bytes()))
    } else {
        Occurrences::new(text, needle).next(vm)
    }
}

pub(super) fn last(vm: &Vm, text: &str, needle: &str) -> Result<Option<usize>> {
    let (text, probe, mut end) = (text.as_bytes(), FinderRev::new(probe(needle)), text.len());
    while let Some(start) = probe.rfind(&text[..end]) {
        if matches_at(vm, text, start, needle.as_bytes())? {
            return Ok(Some(start));
        }
        end = start + probe.needle().len() - 1;
    }
    Ok(None)
}

fn probe(needle: &str) -> &[u8] {
    &needle.as_bytes()[..needle.len().min(SEARCH_PROBE_BYTES)]
}

/// Whether all of `needle` is where its probe was found.
fn matches_at(vm: &Vm, text: &[u8], start: usize, needle: &[u8]) -> Result<bool> {
    if needle.len() <= SEARCH_PROBE_BYTES {
        vm.pay(1)?;
        return Ok(true);
    }
    vm.pay_for_bytes(needle.len())?;
    Ok(text[start..].starts_with(needle))
}

//! Finds successive matches without ever running for long between two payments.
//!
//! The fast engine cannot be interrupted, and at worst takes the length of the text times the size
//! of the pattern. So it gets only stretches of text for which that is small: a short text, or one
//! line at a time. The rest goes to the slower [`Simulation`], which pays byte by byte.

use std::ops::{Deref, Range};

use limits_core::internal::fixed::vm::FAST_REGEX_WORK;
use regex_automata::Input;
use regex_automata::util::primitives::NonMaxUsize;

use super::compile::Pattern;
use super::pike::Simulation;
use crate::cost;
use crate::heap::Text;
use crate::machine::Vm;
use crate::unwind::Result;

/// Where a group starts or ends, if it took part in the match.
pub(super) type Slot = Option<NonMaxUsize>;

/// A text that is ready to be searched with one pattern.
pub(super) struct Haystack {
    text: Text,
    /// The text in the pattern's [`Alphabet`](super::alphabet::Alphabet), if that differs.
    translated: Option<String>,
}

impl Haystack {
    pub(super) fn new(vm: &mut Vm, text: Text, pattern: &Pattern) -> Result<Self> {
        let translated = match &pattern.alphabet {
            Some(alphabet) if !text.is_ascii() => Some(alphabet.translate(vm, &text)?),
            _ => None,
        };
        Ok(Self { text, translated })
    }
}

impl Deref for Haystack {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

pub(super) struct Matches<'a> {
    pattern: &'a Pattern,
    /// What groups are taken from.
    original: &'a str,
    /// What is searched.
    text: &'a str,
    /// Where the next search starts, which is past the end once there can be no more.
    position: usize,
    slots: Vec<Slot>,
    simulation: Option<Simulation<'a>>,
}

impl<'a> Matches<'a> {
    /// A search is faster without `groups`, and then knows only group 0.
    pub(super) fn new(pattern: &'a Pattern, haystack: &'a Haystack, groups: bool) -> Self {
        let slots = if groups {
            pattern.nfa.group_info().slot_len()
        } else {
            2
        };
        Self {
            pattern,
            original: haystack,
            text: haystack.translated.as_deref().unwrap_or(haystack),
            position: 0,
            slots: vec![None; slots],
            simulation: None,
        }
    }

    pub(super) fn pattern(&self) -> &'a Pattern {
        self.pattern
    }

    /// A group of the latest match.
    pub(super) fn group(&self, number: usize) -> Option<&'a str> {
        self.original.get(self.range(number)?)
    }

    fn range(&self, group: usize) -> Option<Range<usize>> {
        Some((*self.slots.get(2 * group)?)?.get()..(*self.slots.get(2 * group + 1)?)?.get())
    }

    /// Moves to the next match.
    pub(super) fn advance(&mut self, vm: &mut Vm) -> Result<Option<Range<usize>>> {
        while self.position <= self.text.len() {
            let stretch = self.position..self.stretch_end(vm)?;
            self.slots.fill(None);
            let is_found = if stretch.len().saturating_mul(self.pattern.weight) <= FAST_REGEX_WORK {
                self.search_fast(vm, stretch.clone())?
            } else {
                self.simulate(vm)?
            };
            if is_found && let Some(found) = self.range(0) {
                self.position = found.end;
                if found.is_empty() {
                    // Step over one character, or the next search would find the same empty match.
                    self.position += self.text[found.end..]
                        .chars()
                        .next()
                        .map_or(1, char::len_utf8);
                }
                return Ok(Some(found));
            }
            self.position = stretch.end + 1;
        }
        Ok(None)
    }

    /// The end of this line, if it is near and no match can pass it. Otherwise that of the text.
    fn stretch_end(&self, vm: &Vm) -> Result<usize> {
        let rest = &self.text.as_bytes()[self.position..];
        // Once a line has proved too long, looking for its end at each match would be quadratic.
        if !self.pattern.stays_on_line || self.simulation.is_some() {
            return Ok(self.text.len());
        }
        let near = &rest[..rest.len().min(FAST_REGEX_WORK / self.pattern.weight)];
        let line_end = memchr::memchr(b'\n', near);
        vm.pay_for_bytes(line_end.unwrap_or(near.len()))?;
        Ok(self.position + line_end.unwrap_or(rest.len()))
    }

    fn search_fast(&mut self, vm: &mut Vm, stretch: Range<usize>) -> Result<bool> {
        let pattern = self.pattern;
        vm.pay(
            cost::REGEX_SEARCH_SETUP
                + (stretch.len() + 1) * pattern.weight / cost::REGEX_WORK_PER_STEP,
        )?;
        vm.reserve(pattern.simulation_bytes())?;
        let input = Input::new(self.text).span(stretch);
        let found = pattern.fast.search_slots_with(
            &mut pattern.cache.borrow_mut(),
            &input,
            &mut self.slots,
        );
        vm.release(pattern.simulation_bytes());
        pattern.count_cache(vm)?;
        Ok(found.is_some())
    }

    fn simulate(&mut self, vm: &mut Vm) -> Result<bool> {
        let simulation = match &mut self.simulation {
            Some(simulation) => simulation,
            unset => unset.insert(Simulation::new(
                vm,
                self.pattern,
                self.text,
                self.slots.len(),
            )?),
        };
        simulation.search(vm, self.position, &mut self.slots)
    }
}

//! Pike's simulation of a pattern's automaton, which pays for each byte and so can be stopped.

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::{NonMaxUsize, StateID};

use super::compile::{Pattern, next_state};
use super::search::Slot;
use crate::cost;
use crate::machine::Vm;
use crate::unwind::Result;

/// The states that are alive at one position, most preferred first, each with its groups.
#[derive(Default)]
struct Threads {
    states: Vec<StateID>,
    slots: Vec<Slot>,
}

/// What is left to do while following the transitions that read nothing.
enum Pending {
    Visit(StateID),
    Restore(usize, Slot),
}

pub(super) struct Simulation<'a> {
    nfa: &'a NFA,
    text: &'a str,
    /// For each state, the last `round` in which it was reached.
    reached: Vec<u64>,
    round: u64,
    pending: Vec<Pending>,
    /// The groups of the thread that is being followed.
    slots: Vec<Slot>,
    threads: [Threads; 2],
}

impl<'a> Simulation<'a> {
    pub(super) fn new(
        vm: &mut Vm,
        pattern: &'a Pattern,
        text: &'a str,
        slots: usize,
    ) -> Result<Self> {
        vm.reserve(pattern.simulation_bytes())?;
        vm.pay(pattern.weight)?;
        Ok(Self {
            nfa: &pattern.nfa,
            text,
            reached: vec![0; pattern.nfa.states().len()],
            round: 0,
            pending: Vec::new(),
            slots: vec![None; slots],
            threads: Default::default(),
        })
    }

    /// Looks for the leftmost match from `start` on, and writes its groups to `found`.
    pub(super) fn search(&mut self, vm: &Vm, start: usize, found: &mut [Slot]) -> Result<bool> {
        let [mut current, mut next] = std::mem::take(&mut self.threads);
        let mut is_found = false;
        let width = self.slots.len();
        self.round += 1;
        for position in start..=self.text.len() {
            let mut work = 0;
            if !is_found && self.text.is_char_boundary(position) {
                self.slots.fill(None);
                work += self.follow(self.nfa.start_anchored(), position, &mut current);
            }
            self.round += 1;
            let byte = self.text.as_bytes().get(position);
            for (&id, slots) in current.states.iter().zip(current.slots.chunks(width)) {
                let state = self.nfa.state(id);
                if let State::Match { .. } = state {
                    // The threads after this one are less preferred, so they end here.
                    found.copy_from_slice(slots);
                    is_found = true;
                    break;
                }
                if let Some(target) = byte.and_then(|&byte| next_state(state, byte)) {
                    self.slots.copy_from_slice(slots);
                    work += self.follow(target, position + 1, &mut next);
                }
            }
            vm.pay(1 + work * (1 + width / cost::REGEX_SLOTS_PER_STEP))?;
            current.states.clear();
            current.slots.clear();
            std::mem::swap(&mut current, &mut next);
            if is_found && current.states.is_empty() {
                break;
            }
        }
        self.threads = [current, next];
        Ok(is_found)
    }

    /// Adds a thread for each state that `from` leads to without reading. Gives the states visited.
    fn follow(&mut self, from: StateID, position: usize, threads: &mut Threads) -> usize {
        let mut visited = 0;
        self.pending.push(Pending::Visit(from));
        while let Some(pending) = self.pending.pop() {
            let id = match pending {
                Pending::Visit(id) if self.reached[id] != self.round => id,
                Pending::Visit(_) => continue,
                Pending::Restore(slot, earlier) => {
                    self.slots[slot] = earlier;
                    continue;
                }
            };
            self.reached[id] = self.round;
            visited += 1;
            match *self.nfa.state(id) {
                State::Union { ref alternates } => self
                    .pending
                    .extend(alternates.iter().rev().copied().map(Pending::Visit)),
                State::BinaryUnion { alt1, alt2 } => {
                    self.pending.extend([alt2, alt1].map(Pending::Visit))
                }
                State::Look { look, next } => {
                    if self
                        .nfa
                        .look_matcher()
                        .matches(look, self.text.as_bytes(), position)
                    {
                        self.pending.push(Pending::Visit(next));
                    }
                }
                State::Capture { next, slot, .. } => {
                    if let Some(value) = self.slots.get_mut(slot.as_usize()) {
                        let earlier = std::mem::replace(value, NonMaxUsize::new(position));
                        self.pending
                            .push(Pending::Restore(slot.as_usize(), earlier));
                    }
                    self.pending.push(Pending::Visit(next));
                }
                _ => {
                    threads.states.push(id);
                    threads.slots.extend_from_slice(&self.slots);
                }
            }
        }
        visited
    }
}

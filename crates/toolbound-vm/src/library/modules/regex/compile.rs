//! Compiles patterns within limits, and keeps them for the rest of the run.
//!
//! Compiling cannot be interrupted, so the limits on a pattern are what bound its time.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use limits_core::Key;
use limits_core::internal::fixed::vm::{REGEX_CACHE_DIVISOR, REGEX_TABLE_BYTES};
use limits_core::internal::{format_size, key, quote};
use regex_automata::meta;
use regex_automata::nfa::thompson::{self, NFA, State};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::Hir;

use super::alphabet::Alphabet;
use crate::cost;
use crate::machine::Vm;
use crate::unwind::{Result, Unwind};

/// What a byte of a pattern can become while it is compiled: half of a Unicode class such as `\w`.
const WORKING_BYTES_PER_BYTE: usize = 4 << 10;

/// Automata that the fast engine may build from one pattern, with the one that is kept beside it.
const AUTOMATA: usize = 4;

pub(super) struct Pattern {
    pub(super) fast: meta::Regex,
    pub(super) cache: RefCell<meta::Cache>,
    pub(super) nfa: NFA,
    /// The most work that one byte of text can cause.
    pub(super) weight: usize,
    /// Whether no match can hold a line break.
    pub(super) stays_on_line: bool,
    /// If the pattern had to be shrunk, what a text must be translated to.
    pub(super) alphabet: Option<Alphabet>,
    /// How much of the cache's memory has been counted.
    counted: Cell<usize>,
}

#[derive(Default)]
struct Compiled {
    patterns: HashMap<Box<str>, Rc<Pattern>>,
    pinned: usize,
}

impl Pattern {
    /// Counts what the last search added to the cache.
    pub(super) fn count_cache(&self, vm: &mut Vm) -> Result<()> {
        let growth = self
            .cache
            .borrow()
            .memory_usage()
            .saturating_sub(self.counted.get());
        if growth > 0 {
            pin(vm, growth)?;
            self.counted.set(self.counted.get() + growth);
        }
        Ok(())
    }

    /// What a simulation of the automaton needs: two sets of states, each state with its groups.
    pub(super) fn simulation_bytes(&self) -> usize {
        2 * self.nfa.states().len() * (self.nfa.group_info().slot_len() + 4) * size_of::<usize>()
    }
}

fn pin(vm: &mut Vm, bytes: usize) -> Result<()> {
    vm.pin(bytes)?;
    vm.state::<Compiled>().pinned += bytes;
    Ok(())
}

pub(super) fn cached(vm: &mut Vm, source: &str) -> Result<Rc<Pattern>> {
    vm.pay(cost::REGEX_LOOKUP)?;
    if source.len() > vm.limits().max_regex_length() {
        let most = vm.limits().max_regex_length();
        return Err(too_large(
            source,
            &format!("it is longer than {most} bytes"),
            key::max_regex_length,
        ));
    }
    if let Some(pattern) = vm.state::<Compiled>().patterns.get(source) {
        return Ok(pattern.clone());
    }
    if vm.state::<Compiled>().pinned > vm.limits().max_memory() / REGEX_CACHE_DIVISOR {
        let dropped = std::mem::take(vm.state::<Compiled>());
        vm.unpin(dropped.pinned);
    }
    let working = source.len() * WORKING_BYTES_PER_BYTE + AUTOMATA * vm.limits().max_regex_size();
    vm.reserve(working)?;
    let pattern = Rc::new(compile(vm, source)?);
    vm.release(working);
    pin(
        vm,
        source.len()
            + size_of::<Pattern>()
            + pattern.fast.memory_usage()
            + pattern.nfa.memory_usage()
            + pattern.alphabet.as_ref().map_or(0, Alphabet::footprint),
    )?;
    vm.state::<Compiled>()
        .patterns
        .insert(source.into(), pattern.clone());
    Ok(pattern)
}

fn too_large(source: &str, cause: &str, key: Key) -> Unwind {
    Unwind::error(
        "value",
        format!("The pattern {} is too large: {cause}", quote(source)),
    )
    .hint(format!(
        "the text comes first, then the pattern; split the pattern up, or raise `{key}`"
    ))
}

fn compile(vm: &mut Vm, source: &str) -> Result<Pattern> {
    let hir = parse(vm, source)?;
    if let Some(pattern) = build(vm, &hir)? {
        return Ok(pattern);
    }
    let alphabet = Alphabet::of(vm, &hir)?;
    if let Some(pattern) = build(vm, &alphabet.shrink(&hir))? {
        return Ok(Pattern {
            alphabet: Some(alphabet),
            ..pattern
        });
    }
    let most = format_size(vm.limits().max_regex_size() as u64);
    let cause = format!("it compiles to more than {most}");
    Err(too_large(source, &cause, key::max_regex_size))
}

/// `None` if the automaton would be larger than `max_regex_size`.
fn build(vm: &Vm, hir: &Hir) -> Result<Option<Pattern>> {
    let size_limit = vm.limits().max_regex_size();
    let config = thompson::Config::new().nfa_size_limit(Some(size_limit));
    let nfa = thompson::Compiler::new()
        .configure(config)
        .build_from_hir(hir);
    let Ok(nfa) = nfa else {
        vm.pay(size_limit)?;
        return Ok(None);
    };
    vm.pay(nfa.memory_usage() * cost::REGEX_COMPILED_BYTE)?;
    let config = meta::Config::new()
        .nfa_size_limit(Some(AUTOMATA * size_limit / 2))
        .onepass_size_limit(Some(size_limit))
        .hybrid_cache_capacity(REGEX_TABLE_BYTES);
    let Ok(fast) = meta::Builder::new().configure(config).build_from_hir(hir) else {
        return Ok(None);
    };
    Ok(Some(Pattern {
        cache: RefCell::new(fast.create_cache()),
        fast,
        weight: nfa.states().len() * (1 + nfa.group_info().slot_len() / cost::REGEX_SLOTS_PER_STEP),
        stays_on_line: nfa
            .states()
            .iter()
            .all(|state| next_state(state, b'\n').is_none()),
        nfa,
        alphabet: None,
        counted: Cell::new(0),
    }))
}

/// Where `state` leads on reading `byte`.
pub(super) fn next_state(
    state: &State,
    byte: u8,
) -> Option<regex_automata::util::primitives::StateID> {
    match state {
        State::ByteRange { trans } if trans.matches_byte(byte) => Some(trans.next),
        State::Sparse(transitions) => transitions.matches_byte(byte),
        State::Dense(transitions) => transitions.matches_byte(byte),
        _ => None,
    }
}

fn parse(vm: &Vm, source: &str) -> Result<Hir> {
    let folded = folded_classes(source);
    let most = vm.limits().max_caseless_classes();
    if folded > most {
        let cause = format!("it ignores case in more than {most} classes");
        return Err(too_large(source, &cause, key::max_caseless_classes));
    }
    vm.pay(folded * cost::REGEX_CASELESS_CLASS + source.len() * cost::REGEX_PATTERN_BYTE)?;
    let nesting = vm.limits().max_nesting() as u32;
    ParserBuilder::new()
        .nest_limit(nesting)
        .build()
        .parse(source)
        .map_err(|error| {
            let (cause, span) = match &error {
                regex_syntax::Error::Parse(error) => (error.kind().to_string(), Some(error.span())),
                regex_syntax::Error::Translate(error) => {
                    (error.kind().to_string(), Some(error.span()))
                }
                other => (other.to_string(), None),
            };
            let column = span.map_or(1, |span| span.start.column);
            Unwind::error(
                "value",
                format!(
                    "Invalid pattern {} at column {column}: {cause}",
                    quote(source)
                ),
            )
            .hint(
                "the text comes first, then the pattern; `regex.escape(s)` makes any text literal",
            )
        })
}

/// No fewer than the classes that the `i` flag applies to.
fn folded_classes(source: &str) -> usize {
    let sets_flag = |flags: &str| {
        flags
            .bytes()
            .take_while(u8::is_ascii_alphabetic)
            .any(|flag| flag == b'i')
    };
    if !source.split('?').skip(1).any(sets_flag) {
        return 0;
    }
    ["[", "\\p", "\\P", "&&", "--", "~~"]
        .iter()
        .map(|opening| source.matches(opening).count())
        .sum()
}

//! Shrinks a pattern whose Unicode classes make it too large.
//!
//! An automaton reads UTF-8, so one `\w` takes hundreds of states, and `\w{3,100}` repeats them a
//! hundred times. Yet a pattern tells only a few kinds of character apart: to that one, `é` and `ж`
//! are the same. So one character is chosen to stand for each kind, each class is cut down to ASCII
//! and those stand-ins, and a text is translated to them before it is searched. A stand-in has as
//! many bytes as the characters that it replaces, so a match has the same offsets in both texts.

use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::{Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

use crate::machine::{Vm, pieces};
use crate::unwind::Result;

/// The first characters that take two, three and four bytes.
const WIDTH_STARTS: [char; 3] = ['\u{80}', '\u{800}', '\u{10000}'];

/// Ranges of characters, in order.
type Ranges = Vec<(char, char)>;

pub(super) struct Alphabet {
    /// The first character of each run that the pattern treats alike, and the run's stand-in.
    /// The runs are in order, and cover all but ASCII.
    runs: Vec<(char, char)>,
    /// ASCII and the stand-ins.
    kept: ClassUnicode,
}

impl Alphabet {
    pub(super) fn of(vm: &Vm, pattern: &Hir) -> Result<Self> {
        let mut sets = BTreeSet::new();
        collect_sets(pattern, &mut sets);
        // `\b` tells word characters from others, though the pattern may have no `\w`.
        collect_sets(
            &regex_syntax::parse(r"\w").expect("this is a valid pattern"),
            &mut sets,
        );

        let mut starts = BTreeSet::from(WIDTH_STARTS);
        for set in &sets {
            vm.pay(set.len())?;
            for &(first, last) in set {
                starts.insert(first);
                starts.extend((last..=char::MAX).nth(1));
            }
        }
        // At first only their width tells runs apart. Each set then splits every kind in two: the
        // runs that are in the set, and those that are not.
        let width_start = |start: char| WIDTH_STARTS[start.len_utf8() - 2];
        let mut runs: Vec<_> = starts
            .range(WIDTH_STARTS[0]..)
            .map(|&start| (start, width_start(start)))
            .collect();
        for set in &sets {
            vm.pay(runs.len())?;
            let mut kinds = HashMap::new();
            for (start, stand_in) in &mut runs {
                *stand_in = *kinds
                    .entry((*stand_in, contains(set, *start)))
                    .or_insert(*start);
            }
        }
        let stand_ins = runs
            .iter()
            .map(|&(_, stand_in)| ClassUnicodeRange::new(stand_in, stand_in));
        let kept = ClassUnicode::new(stand_ins.chain([ClassUnicodeRange::new('\0', '\x7f')]));
        Ok(Self { runs, kept })
    }

    pub(super) fn footprint(&self) -> usize {
        size_of_val(&*self.runs) + size_of_val(self.kept.ranges())
    }

    /// The pattern that finds in a translated text what `pattern` finds in the original.
    pub(super) fn shrink(&self, pattern: &Hir) -> Hir {
        let shrink_all = |parts: &[Hir]| parts.iter().map(|part| self.shrink(part)).collect();
        match pattern.kind() {
            HirKind::Class(Class::Unicode(class)) => {
                let mut class = class.clone();
                class.intersect(&self.kept);
                Hir::class(Class::Unicode(class))
            }
            HirKind::Repetition(repetition) => {
                Hir::repetition(repetition.with(self.shrink(&repetition.sub)))
            }
            HirKind::Capture(group) => Hir::capture(Capture {
                index: group.index,
                name: group.name.clone(),
                sub: Box::new(self.shrink(&group.sub)),
            }),
            HirKind::Concat(parts) => Hir::concat(shrink_all(parts)),
            HirKind::Alternation(parts) => Hir::alternation(shrink_all(parts)),
            // A literal character is a kind of its own, and so stands for itself.
            _ => pattern.clone(),
        }
    }

    pub(super) fn translate(&self, vm: &mut Vm, text: &str) -> Result<String> {
        let mut translated = String::new();
        vm.grow(&mut translated, text.len())?;
        for piece in pieces(text) {
            vm.pay(piece.len())?;
            for character in piece.chars() {
                translated.push(
                    match self.runs.partition_point(|&(start, _)| start <= character) {
                        0 => character,
                        after => self.runs[after - 1].1,
                    },
                );
            }
        }
        Ok(translated)
    }
}

fn contains(set: &Ranges, character: char) -> bool {
    let position = set.partition_point(|&(_, last)| last < character);
    set.get(position)
        .is_some_and(|&(first, _)| first <= character)
}

/// Adds each class and each literal character. `max_nesting` bounds the recursion.
fn collect_sets(pattern: &Hir, sets: &mut BTreeSet<Ranges>) {
    match pattern.kind() {
        HirKind::Class(Class::Unicode(class)) => {
            sets.insert(
                class
                    .iter()
                    .map(|range| (range.start(), range.end()))
                    .collect(),
            );
        }
        HirKind::Literal(literal) => {
            for character in String::from_utf8_lossy(&literal.0)
                .chars()
                .filter(|c| !c.is_ascii())
            {
                sets.insert(vec![(character, character)]);
            }
        }
        other => {
            for part in other.subs() {
                collect_sets(part, sets);
            }
        }
    }
}

//! The order of `localeCompare`.
//!
//! QuickJS compares code points, which puts `B` before `a`. This orders text as browsers do for
//! English: by letters, then by accents, then by case. It has no rules of other languages.

use std::cmp::Ordering;

/// ASCII's spaces and symbols in the order of Unicode's default collation. They precede the digits.
const SYMBOLS: &str = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Element<'a> {
    Symbol(usize),
    /// The count of digits without leading zeros, and those digits.
    Number(usize, &'a str),
    Letter(char),
}

/// -1, 0 or 1. Both strings have their accents as separate characters, as Unicode's NFD has.
pub(super) fn collate(a: String, b: String, numeric: bool, accents: bool, case: bool) -> i32 {
    let mut order = elements(&a, numeric).cmp(elements(&b, numeric));
    if order == Ordering::Equal && accents {
        order = accents_of(&a).cmp(accents_of(&b));
    }
    if order == Ordering::Equal && case {
        order = cases_of(&a).cmp(cases_of(&b));
    }
    order as i32
}

fn elements(mut text: &str, numeric: bool) -> impl Iterator<Item = Element<'_>> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(is_accent);
        let first = text.chars().next()?;
        let mut length = first.len_utf8();
        if numeric && first.is_ascii_digit() {
            length = text.bytes().take_while(u8::is_ascii_digit).count();
        }
        let (taken, rest) = text.split_at(length);
        text = rest;
        Some(if first.is_ascii_digit() {
            let digits = taken.trim_start_matches('0');
            Element::Number(digits.len(), digits)
        } else if first.is_alphanumeric() {
            Element::Letter(first.to_lowercase().next()?)
        } else {
            Element::Symbol(
                SYMBOLS
                    .find(first)
                    .unwrap_or(SYMBOLS.len() + first as usize),
            )
        })
    })
}

fn is_accent(character: char) -> bool {
    ('\u{300}'..='\u{36f}').contains(&character)
}

fn accents_of(text: &str) -> impl Iterator<Item = Option<char>> {
    let without_digits = text.chars().filter(|c| !c.is_ascii_digit());
    without_digits.map(|c| is_accent(c).then_some(c))
}

fn cases_of(text: &str) -> impl Iterator<Item = bool> {
    let letters = text.chars().filter(|c| c.is_alphabetic());
    letters.map(char::is_uppercase)
}

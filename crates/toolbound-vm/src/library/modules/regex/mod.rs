//! `std:regex`: the syntax of Rust's `regex` crate, which never backtracks.

mod alphabet;
mod compile;
mod pike;
mod search;

use std::rc::Rc;

use regex_automata::PatternID;

use self::compile::Pattern;
use self::search::{Haystack, Matches};
use crate::library::definition::StdModule;
use crate::machine::Run::{One, Three, Two};
use crate::machine::{Native, Vm, pieces};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule::native(
    "regex",
    &[
        Native::member("is_match", Two(is_match)),
        Native::member(
            "find",
            Two(|vm, text, pattern| first(vm, text, pattern, Report::Text)),
        ),
        Native::member(
            "captures",
            Two(|vm, text, pattern| first(vm, text, pattern, Report::Groups)),
        ),
        Native::member(
            "named",
            Two(|vm, text, pattern| first(vm, text, pattern, Report::Names)),
        ),
        Native::member(
            "find_all",
            Two(|vm, text, pattern| all(vm, text, pattern, Report::Text)),
        ),
        Native::member(
            "captures_all",
            Two(|vm, text, pattern| all(vm, text, pattern, Report::Groups)),
        ),
        Native::member("split", Two(split)),
        Native::member("replace", Three(replace)),
        Native::member("escape", One(escape)),
    ],
);

/// What a script is told of a match.
#[derive(Clone, Copy, PartialEq)]
enum Report {
    /// The matched text.
    Text,
    /// A list of that and each group.
    Groups,
    /// A map of the named groups.
    Names,
}

impl Report {
    fn of(self, vm: &mut Vm, matches: &Matches) -> Result<Value> {
        let group = |vm: &mut Vm, number| match matches.group(number) {
            Some(text) => vm.string(text),
            None => Ok(Value::Nil),
        };
        let names = matches
            .pattern()
            .nfa
            .group_info()
            .pattern_names(PatternID::ZERO);
        match self {
            Self::Text => group(vm, 0),
            Self::Groups => {
                let mut groups = Vec::new();
                for number in 0..names.len() {
                    let text = group(vm, number)?;
                    vm.push_to(&mut groups, text)?;
                }
                vm.list_from(groups)
            }
            Self::Names => {
                let map = vm.new_map()?;
                for (number, name) in names
                    .enumerate()
                    .filter_map(|(number, name)| Some((number, name?)))
                {
                    let name = vm.string(name)?;
                    let text = group(vm, number)?;
                    vm.insert(map, name, text)?;
                }
                Ok(Value::Map(map))
            }
        }
    }
}

fn arguments(vm: &mut Vm, text: Value, pattern: Value) -> Result<(Haystack, Rc<Pattern>)> {
    const REFUSAL: &str = "a regex function expects two strings: the text, then the pattern";
    let text = vm.expect_text(text, REFUSAL)?;
    let pattern = vm.expect_text(pattern, REFUSAL)?;
    let pattern = compile::cached(vm, &pattern)?;
    Ok((Haystack::new(vm, text, &pattern)?, pattern))
}

fn is_match(vm: &mut Vm, text: Value, pattern: Value) -> Result<Value> {
    let (text, pattern) = arguments(vm, text, pattern)?;
    Ok(Matches::new(&pattern, &text, false)
        .advance(vm)?
        .is_some()
        .into())
}

fn first(vm: &mut Vm, text: Value, pattern: Value, report: Report) -> Result<Value> {
    let (text, pattern) = arguments(vm, text, pattern)?;
    let mut matches = Matches::new(&pattern, &text, report != Report::Text);
    if matches.advance(vm)?.is_none() {
        return Ok(Value::Nil);
    }
    report.of(vm, &matches)
}

fn all(vm: &mut Vm, text: Value, pattern: Value, report: Report) -> Result<Value> {
    let (text, pattern) = arguments(vm, text, pattern)?;
    let mut matches = Matches::new(&pattern, &text, report != Report::Text);
    let mut found = Vec::new();
    while matches.advance(vm)?.is_some() {
        let value = report.of(vm, &matches)?;
        vm.push_to(&mut found, value)?;
    }
    vm.list_from(found)
}

fn split(vm: &mut Vm, text: Value, pattern: Value) -> Result<Value> {
    let (text, pattern) = arguments(vm, text, pattern)?;
    let mut matches = Matches::new(&pattern, &text, false);
    let mut parts = Vec::new();
    let mut start = 0;
    loop {
        let found = matches.advance(vm)?;
        let part =
            vm.string(&text[start..found.as_ref().map_or(text.len(), |found| found.start)])?;
        vm.push_to(&mut parts, part)?;
        match found {
            Some(found) => start = found.end,
            None => return vm.list_from(parts),
        }
    }
}

fn replace(vm: &mut Vm, text: Value, pattern: Value, replacement: Value) -> Result<Value> {
    let (text, pattern) = arguments(vm, text, pattern)?;
    let replacement = vm.expect_text(
        replacement,
        "regex.replace(text, pattern, replacement) expects a string",
    )?;
    let template = template(vm, &pattern, &replacement)?;
    let mut matches = Matches::new(&pattern, &text, template.len() > 1);
    let mut out = String::new();
    let mut copied = 0;
    while let Some(found) = matches.advance(vm)? {
        vm.write(&mut out, &text[copied..found.start])?;
        for &(literal, group) in &template {
            vm.write(&mut out, literal)?;
            vm.write(
                &mut out,
                group
                    .and_then(|group| matches.group(group))
                    .unwrap_or_default(),
            )?;
        }
        copied = found.end;
    }
    vm.write(&mut out, &text[copied..])?;
    vm.string_from(out)
}

/// A replacement as runs of text, each followed by the group that `$1` or `${name}` asks for.
fn template<'r>(
    vm: &mut Vm,
    pattern: &Pattern,
    mut rest: &'r str,
) -> Result<Vec<(&'r str, Option<usize>)>> {
    let groups = pattern.nfa.group_info();
    let mut parts = Vec::new();
    while let Some((literal, after)) = rest.split_once('$') {
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let reference = match after.strip_prefix('{') {
            Some(braced) => Some(braced.split_once('}').unwrap_or((braced, ""))),
            None if digits > 0 => Some(after.split_at(digits)),
            None => None,
        };
        let Some((name, after)) = reference else {
            vm.push_to(&mut parts, (&rest[..=literal.len()], None))?;
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        let number = name
            .parse()
            .ok()
            .or_else(|| groups.to_index(PatternID::ZERO, name));
        let Some(number) = number.filter(|&number| number < groups.group_len(PatternID::ZERO))
        else {
            let message = format!(
                "The pattern has no group {}",
                limits_core::internal::quote(name)
            );
            return Err(Unwind::error("value", message).hint("write `$$` for a dollar sign"));
        };
        vm.push_to(&mut parts, (literal, Some(number)))?;
        rest = after;
    }
    vm.push_to(&mut parts, (rest, None))?;
    Ok(parts)
}

fn escape(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = vm.expect_text(text, "regex.escape(text) expects a string")?;
    let mut out = String::new();
    for piece in pieces(&text) {
        vm.pay(piece.len())?;
        vm.write(&mut out, &regex_syntax::escape(piece))?;
    }
    vm.string_from(out)
}

//! `std:strings`

use limits_core::internal::fixed::vm::PIECE_BYTES;
use memchr::memchr_iter;
use toolbound_syntax::internal::BinaryOp;

use super::arguments::{optional_whole, whole};
use super::collections::slice;
use crate::cost;
use crate::library::definition::StdModule;
use crate::library::search::{self, Occurrences};
use crate::machine::Run::{One, Three, Two};
use crate::machine::{Native, Vm, pieces};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule::native(
    "strings",
    &[
        Native::global("str_upper", One(upper)).exported_as("upper"),
        Native::global("str_lower", One(lower)).exported_as("lower"),
        Native::global("str_trim", One(trim)).exported_as("trim"),
        Native::global("str_contains", Two(contains)).exported_as("contains"),
        Native::global("str_startswith", Two(starts_with)).exported_as("starts_with"),
        Native::global("str_endswith", Two(ends_with)).exported_as("ends_with"),
        Native::global("str_replace", Three(replace)).exported_as("replace"),
        Native::global(
            "str_split",
            Two(|vm, text, by| split(vm, text, by, Value::Nil)),
        ),
        Native::member("split", Three(split)),
        Native::member("from_bytes", One(from_bytes)),
        Native::member("lines", One(lines)),
        Native::member("words", One(words)),
        Native::member("join", Two(join)),
        Native::member("repeat", Two(repeat)),
        Native::member("is_blank", One(is_blank)),
        Native::member("slice", Three(slice)),
        Native::member("pad_left", Three(pad_left)),
        Native::member("pad_right", Three(pad_right)),
    ],
);

/// The language also counts the four ASCII separators, from file to unit.
pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\x1c'..='\x1f')
}

/// A string passes through, so that a script need not ask which of the two a tool gave it.
fn from_bytes(vm: &mut Vm, value: Value) -> Result<Value> {
    match value {
        Value::Str(_) => Ok(value),
        Value::Bytes(bytes) => {
            let bytes = vm.bytes(bytes)?;
            lossy_string(vm, &bytes)
        }
        _ => Err(vm.wrong_type("from_bytes(x) expects bytes or a string", value, None)),
    }
}

/// `bytes` as a string, with U+FFFD for whatever is not UTF-8.
pub(super) fn lossy_string(vm: &mut Vm, bytes: &[u8]) -> Result<Value> {
    let mut out = String::new();
    for chunk in bytes.utf8_chunks() {
        vm.write(&mut out, chunk.valid())?;
        if !chunk.invalid().is_empty() {
            vm.write(&mut out, "\u{fffd}")?;
        }
    }
    vm.string_from(out)
}

fn upper(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = vm.expect_text(text, "upper(x) expects a string")?;
    change_case(vm, &text, str::to_uppercase)
}

fn lower(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = vm.expect_text(text, "lower(x) expects a string")?;
    change_case(vm, &text, str::to_lowercase)
}

fn change_case(vm: &mut Vm, mut rest: &str, convert: fn(&str) -> String) -> Result<Value> {
    let mut out = String::new();
    vm.grow(&mut out, rest.len())?;
    while !rest.is_empty() {
        let mut piece = &rest[..rest.floor_char_boundary(PIECE_BYTES)];
        // A sigma's lower case depends on where its word ends, so cut between words.
        if piece.len() < rest.len() {
            piece = piece
                .rfind([' ', '\n'])
                .map_or(piece, |space| &piece[..=space]);
        }
        vm.pay(cost::CONVERSION_SETUP + if piece.is_ascii() { 0 } else { piece.len() })?;
        vm.write(&mut out, &convert(piece))?;
        rest = &rest[piece.len()..];
    }
    vm.string_from(out)
}

/// `text` without the space around it, which is paid for as it is passed.
pub(super) fn trimmed<'t>(vm: &Vm, mut text: &'t str) -> Result<&'t str> {
    loop {
        let start = &text[..text.floor_char_boundary(PIECE_BYTES)];
        let rest = &text[start.len() - start.trim_start_matches(is_space).len()..];
        let (kept, end) =
            rest.split_at(rest.floor_char_boundary(rest.len().saturating_sub(PIECE_BYTES)));
        let rest = &rest[..kept.len() + end.trim_end_matches(is_space).len()];
        let removed = text.len() - rest.len();
        vm.pay(removed / cost::CONVERTED_BYTES_PER_STEP)?;
        if removed < PIECE_BYTES / 2 {
            return Ok(rest);
        }
        text = rest;
    }
}

fn trim(vm: &mut Vm, value: Value) -> Result<Value> {
    let text = vm.expect_text(value, "trim(x) expects a string")?;
    match trimmed(vm, &text)? {
        same if same.len() == text.len() => Ok(value),
        shorter => vm.string(shorter),
    }
}

fn is_blank(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = vm.expect_text(text, "is_blank(x) expects a string")?;
    Ok(trimmed(vm, &text)?.is_empty().into())
}

fn contains(vm: &mut Vm, text: Value, needle: Value) -> Result<Value> {
    const REFUSAL: &str = "contains(x, needle) expects a string";
    let text = vm.expect_text(text, REFUSAL)?;
    let needle = vm.expect_text(needle, REFUSAL)?;
    Ok(search::first(vm, &text, &needle)?.is_some().into())
}

fn starts_with(vm: &mut Vm, text: Value, prefix: Value) -> Result<Value> {
    const REFUSAL: &str = "starts_with(s, prefix) expects a string";
    Ok(vm
        .expect_text(text, REFUSAL)?
        .starts_with(&*vm.expect_text(prefix, REFUSAL)?)
        .into())
}

fn ends_with(vm: &mut Vm, text: Value, suffix: Value) -> Result<Value> {
    const REFUSAL: &str = "ends_with(s, suffix) expects a string";
    Ok(vm
        .expect_text(text, REFUSAL)?
        .ends_with(&*vm.expect_text(suffix, REFUSAL)?)
        .into())
}

fn replace(vm: &mut Vm, value: Value, old: Value, new: Value) -> Result<Value> {
    let argument = |value| vm.expect_text(value, "replace(s, old, new) expects a string");
    let text = argument(value)?;
    let old = argument(old)?;
    let new = argument(new)?;
    let mut out = String::new();
    let mut copied = 0;
    let mut occurrences = Occurrences::new(&text, &old);
    while let Some(start) = occurrences.next(vm)? {
        // Only an empty `old` is also found inside a character.
        if text.is_char_boundary(start) {
            vm.write(&mut out, &text[copied..start])?;
            vm.write(&mut out, &new)?;
            copied = start + old.len();
        }
    }
    if copied == 0 && out.is_empty() {
        return Ok(value);
    }
    vm.write(&mut out, &text[copied..])?;
    vm.string_from(out)
}

fn split(vm: &mut Vm, text: Value, delimiter: Value, limit: Value) -> Result<Value> {
    const REFUSAL: &str = "split(x, delimiter) expects a string";
    let text = vm.expect_text(text, REFUSAL)?;
    let delimiter = vm.expect_text(delimiter, REFUSAL)?;
    let cuts = match optional_whole(
        vm,
        limit,
        "split(x, delimiter, limit) expects a whole limit",
    )? {
        None => usize::MAX,
        Some(limit @ 1..) => usize::try_from(limit - 1).unwrap_or(usize::MAX),
        Some(_) => {
            return Err(Unwind::error(
                "value",
                "split(x, delimiter, limit) expects a limit of 1 or more",
            ));
        }
    };
    let (text, bytes) = (&*text, text.as_bytes());
    let mut parts = Vec::new();
    match *delimiter.as_bytes() {
        [] => {
            let hint = "`strings.words(s)` splits at any space, and `s[i]` is one character";
            return Err(Unwind::error(
                "value",
                "split(x, delimiter) expects a delimiter that is not empty",
            )
            .hint(hint));
        }
        [byte] => {
            // Counting is vectorised, and much cheaper than growing the list.
            vm.grow(&mut parts, memchr_iter(byte, bytes).count().min(cuts) + 1)?;
            let mut found = memchr_iter(byte, bytes);
            cut(vm, &mut parts, text, |_| Ok(found.next()), cuts, 1)?;
        }
        _ => {
            let mut found = Occurrences::new(text, &delimiter);
            cut(
                vm,
                &mut parts,
                text,
                |vm| found.next(vm),
                cuts,
                delimiter.len(),
            )?;
        }
    }
    vm.list_from(parts)
}

/// Appends the parts of `text` that lie around delimiters of this `width`.
#[inline]
fn cut(
    vm: &mut Vm,
    parts: &mut Vec<Value>,
    text: &str,
    mut next_delimiter: impl FnMut(&Vm) -> Result<Option<usize>>,
    cuts: usize,
    width: usize,
) -> Result<()> {
    let mut start = 0;
    loop {
        let end = if parts.len() < cuts {
            next_delimiter(vm)?
        } else {
            None
        };
        let part = vm.string(&text[start..end.unwrap_or(text.len())])?;
        vm.push_to(parts, part)?;
        let Some(end) = end else { return Ok(()) };
        start = end + width;
    }
}

fn lines(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = vm.expect_text(text, "lines(x) expects a string")?;
    let mut lines = Vec::new();
    let mut start = 0;
    vm.grow(&mut lines, memchr_iter(b'\n', text.as_bytes()).count() + 1)?;
    for end in memchr_iter(b'\n', text.as_bytes()) {
        let line = &text[start..end];
        lines.push(vm.string(line.strip_suffix('\r').unwrap_or(line))?);
        start = end + 1;
    }
    if start < text.len() {
        lines.push(vm.string(&text[start..])?);
    }
    vm.list_from(lines)
}

fn words(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = vm.expect_text(text, "words(x) expects a string")?;
    let mut words = Vec::new();
    let mut start = 0;
    let mut offset = 0;
    for piece in pieces(&text).chain([" "]) {
        vm.pay(piece.len() / cost::CONVERTED_BYTES_PER_STEP)?;
        for (position, space) in piece.match_indices(is_space) {
            let end = offset + position;
            if start < end {
                let word = vm.string(&text[start..end])?;
                vm.push_to(&mut words, word)?;
            }
            start = end + space.len();
        }
        offset += piece.len();
    }
    vm.list_from(words)
}

fn join(vm: &mut Vm, items: Value, separator: Value) -> Result<Value> {
    let count = vm.length(items)?.as_whole().unwrap_or_default();
    let mut out = String::new();
    for position in 0..count {
        if position > 0 {
            if !matches!(separator, Value::Str(_)) {
                let message = format!("Cannot add string and {}", vm.type_name(separator));
                return Err(Unwind::type_error(message).hint("write `strings.join(items, \", \")`"));
            }
            vm.write_value(&mut out, separator)?;
        }
        let item = vm.index(items, Value::Int(position))?;
        vm.write_value(&mut out, item)?;
    }
    vm.string_from(out)
}

fn repeat(vm: &mut Vm, text: Value, count: Value) -> Result<Value> {
    // The language counts up from zero while it is below `count`, and adds `text` each time.
    vm.order(0.0.into(), count)?;
    let count = vm.as_float(count).unwrap_or_default().ceil() as usize;
    let empty = vm.string("")?;
    match text {
        Value::Str(text) => vm.repeat_string(text, count),
        _ if count == 0 => Ok(empty),
        _ => vm.arithmetic(BinaryOp::Add, empty, text),
    }
}

fn pad_left(vm: &mut Vm, value: Value, width: Value, fill: Value) -> Result<Value> {
    let (text, padding) = padding(vm, "pad_left", value, width, fill)?;
    vm.arithmetic(BinaryOp::Add, padding, text)
}

fn pad_right(vm: &mut Vm, value: Value, width: Value, fill: Value) -> Result<Value> {
    let (text, padding) = padding(vm, "pad_right", value, width, fill)?;
    vm.arithmetic(BinaryOp::Add, text, padding)
}

/// `str(value)`, and what it lacks of `width` characters.
fn padding(
    vm: &mut Vm,
    name: &str,
    value: Value,
    width: Value,
    fill: Value,
) -> Result<(Value, Value)> {
    let refusal =
        format!("{name}(x, width, fill) expects a whole width and a fill of one character");
    let width = whole(vm, width, &refusal)?;
    let fill = if fill.is_nil() { vm.string(" ")? } else { fill };
    if vm.expect_text(fill, &refusal)?.parse::<char>().is_err() {
        return Err(Unwind::error("value", refusal));
    }
    let text = vm.show(value)?;
    let lacking = width.saturating_sub(vm.length(text)?.as_whole().unwrap_or_default());
    Ok((
        text,
        vm.arithmetic(BinaryOp::Multiply, fill, Value::Int(lacking))?,
    ))
}

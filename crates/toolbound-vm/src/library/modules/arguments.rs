//! What several modules take as arguments, and give as results.

use std::ops::Deref;

use crate::heap::{Bytes, Text};
use crate::machine::Vm;
use crate::unwind::Result;
use crate::value::Value;

/// The content of a string or of a `bytes` value.
pub(super) enum Binary {
    Text(Text),
    Bytes(Bytes),
}

impl Binary {
    pub(super) fn of(vm: &Vm, value: Value) -> Result<Option<Self>> {
        Ok(match value {
            Value::Str(string) => Some(Self::Text(vm.text(string)?)),
            Value::Bytes(bytes) => Some(Self::Bytes(vm.bytes(bytes)?)),
            _ => None,
        })
    }
}

impl Deref for Binary {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// An int, or a float with no fraction. One too large for an `i64` gives the nearest that fits.
pub(super) fn whole(vm: &Vm, value: Value, refusal: &str) -> Result<i64> {
    let huge = || {
        vm.as_float(value)
            .filter(|float| value.is_int() || float.fract() == 0.0)
    };
    value
        .as_whole()
        .or_else(|| huge().map(|float| float as i64))
        .ok_or_else(|| vm.wrong_type(refusal, value, None))
}

/// [`whole`], for a parameter that may be left out.
pub(super) fn optional_whole(vm: &Vm, value: Value, refusal: &str) -> Result<Option<i64>> {
    if value.is_nil() {
        return Ok(None);
    }
    whole(vm, value, refusal).map(Some)
}

/// A new list with a copy of `items`.
pub(super) fn list_of(vm: &mut Vm, items: &[Value]) -> Result<Value> {
    let mut list = Vec::new();
    vm.grow(&mut list, items.len())?;
    list.extend_from_slice(items);
    vm.list_from(list)
}

/// At most `count` characters from the start of `text`.
pub(super) fn first_chars(text: &str, count: usize) -> &str {
    &text[..text
        .char_indices()
        .nth(count)
        .map_or(text.len(), |(end, _)| end)]
}

/// As much of a script's text as an error message could hold.
pub(super) fn for_message<'t>(vm: &Vm, text: &'t str) -> &'t str {
    first_chars(text, vm.limits().max_error_length())
}

/// `text` in single quotes, as the language's messages show rejected input.
pub(super) fn single_quoted(vm: &Vm, text: &str) -> String {
    let escaped = for_message(vm, text).replace('\\', "\\\\");
    let escaped = limits_core::internal::escape_controls(&escaped);
    if escaped.contains('\'') && !escaped.contains('"') {
        format!("\"{escaped}\"")
    } else {
        format!("'{}'", escaped.replace('\'', "\\'"))
    }
}

//! The core builtins.

use std::time::UNIX_EPOCH;

use super::search::{self, Occurrences};
use crate::heap::{List, Ref, Text};
use crate::library::definition::StdModule;
use crate::machine::Run::{One, Three, Two, Zero};
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule {
    name: "_basics",
    source: EXACTLY_ONCE,
    globals: &["__exactly_once"],
    natives: &[
        Native::global(
            "print",
            One(|vm, value| {
                vm.print(value)?;
                Ok(Value::Nil)
            }),
        ),
        Native::global("str", One(|vm, value| vm.show(value))),
        Native::global("type", One(|vm, value| vm.string(vm.type_name(value)))),
        Native::global("type_eq", Two(type_eq)),
        Native::global("len", One(|vm, value| vm.length(value))),
        Native::global("collection_len", One(|vm, value| vm.length(value))),
        Native::global(
            "range",
            Three(|vm, first, second, third| vm.range(first, second, third)),
        )
        .optional(2),
        Native::global(
            "keys",
            One(|vm, map| column(vm, map, "keys(x) expects a map", |(key, _)| key)),
        ),
        Native::global(
            "values",
            One(|vm, map| column(vm, map, "values(x) expects a map", |(_, value)| value)),
        ),
        Native::global("has_key", Two(has_key)),
        Native::global("map_has_key", Two(has_key)),
        Native::global("push", Two(|vm, list, item| vm.push_checked(list, item))),
        Native::global(
            "list_push",
            Two(|vm, list, item| vm.push_checked(list, item)),
        ),
        Native::global("list_pop", One(list_pop)),
        Native::global("copy", One(|vm, value| vm.copy(value))),
        Native::global("count", Two(count)),
        Native::global("index_of", Two(index_of)),
        Native::global("last_index_of", Two(last_index_of)),
        Native::global("ord", One(ord)),
        Native::global("chr", One(chr)),
        Native::global("collection_validate_reduce_fn", One(validate_reducer)),
        Native::global(
            "clock",
            Zero(|_| {
                Ok(UNIX_EPOCH
                    .elapsed()
                    .unwrap_or_default()
                    .as_secs_f64()
                    .into())
            }),
        ),
    ],
};

/// What the body of a function marked `@exactly_once` is run through.
/// `shape_of` gives a value that prints the same only for arguments that are the same.
const EXACTLY_ONCE: &str = r#"
import { map, sort } from "std:collections"
let results = {}
let objects = []
fn shape_of(value) {
    let kind = type(value)
    if (kind == "list") { return [kind, map(value, shape_of)] }
    if (kind == "map") {
        return [kind, sort(map(keys(value), fn(key) { return str([key, shape_of(value[key])]) }))]
    }
    if (kind != "channel" && kind != "coroutine" && kind != "function") { return value }
    if (index_of(objects, value) == nil) { push(objects, value) }
    return [kind, index_of(objects, value)]
}
fn __exactly_once(call, body) {
    let key = str(shape_of(call))
    if (!has_key(results, key)) { results[key] = body() }
    return results[key]
}"#;

fn type_eq(vm: &mut Vm, a: Value, b: Value) -> Result<Value> {
    Ok((vm.type_name(a) == vm.type_name(b) && vm.equal(a, b)?).into())
}

fn column(
    vm: &mut Vm,
    map: Value,
    refusal: &str,
    pick: fn((Value, Value)) -> Value,
) -> Result<Value> {
    let map = vm.expect_map(map, refusal)?;
    let mut items = Vec::new();
    let mut cursor = 0;
    vm.grow(&mut items, vm.map_len(map))?;
    while let Some(entry) = vm.entry(map, &mut cursor)? {
        items.push(pick(entry));
    }
    vm.list_from(items)
}

pub(super) fn has_key(vm: &mut Vm, map: Value, key: Value) -> Result<Value> {
    let map = vm.expect_map(map, "has_key(map, key) expects a map")?;
    let can_be_key = matches!(key, Value::Str(_)) || key.is_number();
    Ok((can_be_key && vm.get(map, key)?.is_some()).into())
}

pub(super) fn list_pop(vm: &mut Vm, list: Value) -> Result<Value> {
    let list = vm.expect_list(list, "pop(list) expects a list")?;
    vm.pop(list)
        .ok_or_else(|| Unwind::error("index", "Cannot pop from an empty list"))
}

/// What a search looks through.
enum Haystack {
    Text { text: Text, needle: Text },
    List(Ref<List>),
}

impl Haystack {
    fn of(vm: &Vm, builtin: &str, haystack: Value, needle: Value) -> Result<Self> {
        match (haystack, needle) {
            (Value::List(list), _) => Ok(Self::List(list)),
            (Value::Str(text), Value::Str(needle)) => Ok(Self::Text {
                text: vm.text(text)?,
                needle: vm.text(needle)?,
            }),
            (Value::Str(_), _) => Err(vm.wrong_type(
                &format!("{builtin}(string, substring) expects a string"),
                needle,
                None,
            )),
            _ => Err(vm.wrong_type(
                &format!("{builtin}(x, value) expects a string or list"),
                haystack,
                None,
            )),
        }
    }
}

/// The first of `positions` at which `list` holds `item`.
fn find_item(
    vm: &mut Vm,
    list: Ref<List>,
    item: Value,
    positions: &mut impl Iterator<Item = usize>,
) -> Result<Option<usize>> {
    for position in positions {
        let candidate = vm.item(list, position)?.unwrap_or_default();
        if vm.equal(candidate, item)? {
            return Ok(Some(position));
        }
    }
    Ok(None)
}

fn count(vm: &mut Vm, haystack: Value, wanted: Value) -> Result<Value> {
    let mut count = 0usize;
    match Haystack::of(vm, "count", haystack, wanted)? {
        Haystack::Text { text, needle } if needle.is_empty() => count = text.chars().count() + 1,
        Haystack::Text { text, needle } => {
            let mut occurrences = Occurrences::new(&text, &needle);
            while occurrences.next(vm)?.is_some() {
                count += 1;
            }
        }
        Haystack::List(list) => {
            let mut positions = 0..vm.list_len(list);
            while find_item(vm, list, wanted, &mut positions)?.is_some() {
                count += 1;
            }
        }
    }
    Ok(count.into())
}

fn index_of(vm: &mut Vm, haystack: Value, wanted: Value) -> Result<Value> {
    let found = match Haystack::of(vm, "index_of", haystack, wanted)? {
        Haystack::Text { text, needle } => {
            search::first(vm, &text, &needle)?.map(|offset| text[..offset].chars().count())
        }
        Haystack::List(list) => find_item(vm, list, wanted, &mut (0..vm.list_len(list)))?,
    };
    Ok(found.map_or(Value::Nil, Value::from))
}

fn last_index_of(vm: &mut Vm, haystack: Value, wanted: Value) -> Result<Value> {
    let found = match Haystack::of(vm, "last_index_of", haystack, wanted)? {
        Haystack::Text { text, needle } => {
            search::last(vm, &text, &needle)?.map(|offset| text[..offset].chars().count())
        }
        Haystack::List(list) => find_item(vm, list, wanted, &mut (0..vm.list_len(list)).rev())?,
    };
    Ok(found.map_or(Value::Nil, Value::from))
}

fn ord(vm: &mut Vm, text: Value) -> Result<Value> {
    const REFUSAL: &str = "ord() expects a single character string";
    let character: char = vm
        .expect_text(text, REFUSAL)?
        .parse()
        .map_err(|_| Unwind::type_error(REFUSAL))?;
    Ok(Value::Int(u32::from(character).into()))
}

fn chr(vm: &mut Vm, code: Value) -> Result<Value> {
    if !code.is_int() {
        return Err(vm.wrong_type(
            "chr() expects an integer",
            code,
            Some("an int has the suffix `i`, as in `65i`".to_owned()),
        ));
    }
    match code
        .as_whole()
        .and_then(|code| char::from_u32(code.try_into().ok()?))
    {
        Some(character) => vm.string(character.encode_utf8(&mut [0; char::MAX_LEN_UTF8])),
        None => Err(Unwind::error(
            "value",
            format!(
                "chr() argument {} is out of valid Unicode range",
                vm.excerpt(code)?
            ),
        )),
    }
}

fn validate_reducer(vm: &mut Vm, reducer: Value) -> Result<Value> {
    if reducer.is_function() {
        return Ok(Value::Nil);
    }
    let found = vm.type_name(reducer);
    Err(Unwind::type_error(format!(
        "reduce() expected a function as argument 2, got {found}; argument order is reduce(items, fn, initial)"
    )))
}

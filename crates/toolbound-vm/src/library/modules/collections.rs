//! `std:collections`. What takes a callback is in `collections.nd`.

use std::cmp::Ordering;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use limits_core::internal::fixed::vm::FINGERPRINT_DEPTH;
use toolbound_syntax::internal::BinaryOp;

use super::arguments::{list_of, optional_whole};
use crate::cost;
use crate::library::basics::{has_key, list_pop};
use crate::library::definition::StdModule;
use crate::machine::Run::{One, Three, Two};
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule {
    source: include_str!("collections.nd"),
    ..StdModule::native(
        "collections",
        &[
            Native::member("len", One(|vm, items| vm.length(items))),
            Native::member("first", One(|vm, items| vm.index(items, Value::Int(0)))),
            Native::member("last", One(last)),
            Native::member("list_last", One(last)),
            Native::member("list_sum", One(|vm, items| add_up(vm, 0.0.into(), items))),
            Native::member("sum", One(|vm, items| add_up(vm, Value::Int(0), items))),
            Native::member("push", Two(|vm, list, item| vm.push_checked(list, item))),
            Native::member("pop", One(list_pop)),
            Native::member("has_key", Two(has_key)),
            Native::member("get", Three(get)),
            Native::member("delete", Two(delete)),
            Native::member("entries", One(entries)),
            Native::member("slice", Three(slice)),
            Native::member("reverse", One(reverse)),
            Native::member("unique", One(unique)),
            Native::member(
                "sort",
                Two(|vm, items, descending| sort(vm, items, items, descending)),
            ),
            Native::private("sort_with_keys", Three(sort)),
            Native::private("checked_copy", Three(checked_copy)),
        ],
    )
};

fn last(vm: &mut Vm, items: Value) -> Result<Value> {
    let count = vm.length(items)?.as_whole().unwrap_or_default();
    vm.index(items, Value::Int(count - 1))
}

fn add_up(vm: &mut Vm, mut total: Value, items: Value) -> Result<Value> {
    for position in 0..vm.length(items)?.as_whole().unwrap_or_default() {
        vm.pay(cost::SUM_ITEM)?;
        let item = vm.index(items, Value::Int(position))?;
        total = vm.arithmetic(BinaryOp::Add, total, item)?;
    }
    Ok(total)
}

/// The value of a key, or `default`.
pub(super) fn get(vm: &mut Vm, map: Value, key: Value, default: Value) -> Result<Value> {
    let map = vm.expect_map(map, "get(map, key, default) expects a map")?;
    if !matches!(key, Value::Str(_)) && !key.is_number() {
        return Ok(default);
    }
    Ok(vm.get(map, key)?.unwrap_or(default))
}

fn delete(vm: &mut Vm, map: Value, key: Value) -> Result<Value> {
    let map = vm.expect_map(map, "delete(map, key) expects a map")?;
    Ok(vm.delete(map, key)?.is_some().into())
}

fn entries(vm: &mut Vm, map: Value) -> Result<Value> {
    let map = vm.expect_map(map, "entries(map) expects a map")?;
    let mut pairs = Vec::new();
    let mut cursor = 0;
    vm.grow(&mut pairs, vm.map_len(map))?;
    while let Some((key, value)) = vm.entry(map, &mut cursor)? {
        pairs.push(list_of(vm, &[key, value])?);
    }
    vm.list_from(pairs)
}

/// Part of a list or a string. A negative position counts from the end, and none is out of range.
pub(super) fn slice(vm: &mut Vm, items: Value, start: Value, end: Value) -> Result<Value> {
    let bounds = |vm: &Vm, count: usize| -> Result<Range<usize>> {
        let place = |position, default| {
            let position =
                optional_whole(vm, position, "slice(x, start, end) expects whole positions")?;
            Ok::<_, Unwind>(position.map_or(default, |position| {
                let from_start = if position < 0 {
                    position + count as i64
                } else {
                    position
                };
                from_start.clamp(0, count as i64) as usize
            }))
        };
        let start = place(start, 0)?;
        Ok(start..place(end, count)?.max(start))
    };
    if let Value::Str(string) = items {
        let Range { start, end } = bounds(vm, vm.char_count(string)?)?;
        return vm.substring(string, start, end);
    }
    let list = vm.expect_list(items, "slice(x, start, end) expects a list or a string")?;
    let mut part = Vec::new();
    let positions = bounds(vm, vm.list_len(list))?;
    vm.grow(&mut part, positions.len())?;
    for position in positions {
        part.extend(vm.item(list, position)?);
    }
    vm.list_from(part)
}

fn reverse(vm: &mut Vm, items: Value) -> Result<Value> {
    let mut items = vm.items(vm.expect_list(items, "reverse(items) expects a list")?)?;
    items.reverse();
    vm.list_from(items)
}

/// Checks the arguments of `name(items, key)`, and gives a copy that `key` cannot change.
fn checked_copy(vm: &mut Vm, name: Value, items: Value, key: Value) -> Result<Value> {
    let name = &*vm.expect_text(name, "expected a name")?;
    let Value::List(items) = items else {
        let hint = "for a map, pass `collections.entries(m)` or `keys(m)`".to_owned();
        return Err(vm.wrong_type(
            &format!("{name}(items, key) expects a list"),
            items,
            Some(hint),
        ));
    };
    if !vm.takes_one_argument(key) {
        let message = format!("{name}(items, key) expects a function of one item");
        return Err(Unwind::type_error(message).hint("write `fn(item) { return item[\"field\"] }`"));
    }
    let copy = vm.items(items)?;
    vm.list_from(copy)
}

/// A new list of `items` in the order of `keys`. Items with equal keys keep their order.
fn sort(vm: &mut Vm, items: Value, keys: Value, descending: Value) -> Result<Value> {
    const REFUSAL: &str = "sort(items) expects a list";
    let out_of_order = match descending {
        Value::Nil | Value::False => Ordering::Greater,
        Value::True => Ordering::Less,
        _ => {
            let hint =
                "to sort by a key, write `collections.sort_by(items, fn(x) { return x[1i] })`";
            return Err(
                Unwind::type_error("a sort's `descending` must be true or false").hint(hint),
            );
        }
    };
    let items = vm.expect_list(items, REFUSAL)?;
    let mut keys = vm.items(vm.expect_list(keys, REFUSAL)?)?;
    let order = merge_sort(vm, &keys, out_of_order)?;
    for (slot, &position) in keys.iter_mut().zip(&order) {
        *slot = vm.item(items, position)?.unwrap_or_default();
    }
    vm.list_from(keys)
}

/// The positions of `keys` in sorted order. The standard sort cannot stop at a deadline or an
/// error, and may panic on the partial order that NaN makes.
fn merge_sort(vm: &mut Vm, keys: &[Value], out_of_order: Ordering) -> Result<Vec<usize>> {
    let mut order = Vec::new();
    let mut merged = Vec::new();
    vm.grow(&mut order, keys.len())?;
    vm.grow(&mut merged, keys.len())?;
    order.extend(0..keys.len());
    let mut run = 1;
    while run < keys.len() {
        for pair in order.chunks(2 * run) {
            let (mut left, mut right) = pair.split_at(run.min(pair.len()));
            while let ([a, ..], [b, ..]) = (left, right) {
                vm.pay(cost::SORT_COMPARISON)?;
                let takes_right = vm.order(keys[*a], keys[*b])? == Some(out_of_order);
                let side = if takes_right { &mut right } else { &mut left };
                merged.extend(side.split_off_first());
            }
            merged.extend(left.iter().chain(right));
        }
        std::mem::swap(&mut order, &mut merged);
        merged.clear();
        run *= 2;
    }
    Ok(order)
}

fn unique(vm: &mut Vm, items: Value) -> Result<Value> {
    let items = vm.expect_list(items, "unique(items) expects a list")?;
    let hasher = RandomState::new();
    let seen = vm.new_map()?;
    let mut kept = Vec::new();
    'items: for position in 0..vm.list_len(items) {
        let item = vm.item(items, position)?.unwrap_or_default();
        // Different items with one fingerprint take the keys that follow it.
        let mut key = fingerprint(vm, &hasher, item, FINGERPRINT_DEPTH)?.cast_signed();
        while let Some(earlier) = vm.get(seen, Value::Int(key))? {
            if vm.equal(earlier, item)? {
                continue 'items;
            }
            key = key.wrapping_add(1);
        }
        vm.insert(seen, Value::Int(key), item)?;
        vm.push_to(&mut kept, item)?;
    }
    vm.list_from(kept)
}

/// A hash that is the same for any two values that are `==`.
fn fingerprint(vm: &Vm, hasher: &RandomState, value: Value, depth: u8) -> Result<u64> {
    vm.pay(cost::FINGERPRINT_VALUE)?;
    let inner = |value| fingerprint(vm, hasher, value, depth - 1);
    Ok(match value {
        Value::Str(string) => hasher.hash_one(&*vm.text(string)?),
        Value::Bytes(bytes) => hasher.hash_one(vm.bytes(bytes)?),
        Value::List(list) if depth > 0 => {
            let mut hash = 0;
            for position in 0..vm.list_len(list) {
                let item = inner(vm.item(list, position)?.unwrap_or_default())?;
                hash = hasher.hash_one((hash, item));
            }
            hash
        }
        Value::Map(map) if depth > 0 => {
            let mut sum = 0u64;
            let mut cursor = 0;
            while let Some((key, value)) = vm.entry(map, &mut cursor)? {
                sum = sum.wrapping_add(hasher.hash_one((inner(key)?, inner(value)?)));
            }
            sum
        }
        Value::Record(record) => match vm.class(record).and_then(|class| class.ordered_by) {
            Some(field) if depth > 0 => inner(vm.field(record, field)?.unwrap_or_default())?,
            Some(_) => 0,
            None => hasher.hash_one(record.id()),
        },
        _ => match value.as_whole() {
            Some(whole) => hasher.hash_one(whole),
            None => hasher.hash_one((value.is_nil(), vm.as_float(value).map(f64::to_bits))),
        },
    })
}

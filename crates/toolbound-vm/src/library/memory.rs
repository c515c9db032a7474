//! `std:memory`. The store is a map on the run's heap, so it counts as the script's memory.

use std::collections::HashSet;
use std::mem::discriminant;

use super::support::{FAIL, SEEN_BYTES};
use crate::cost;
use crate::library::definition::StdModule;
use crate::machine::Run::One;
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule {
    name: "memory",
    natives: &[],
    source: include_str!("memory.nd"),
    globals: &[],
};

/// Apart from the module, whose `keys` and `get` would hide the functions that these need.
pub(super) static STORE: StdModule = StdModule {
    name: "_memory",
    natives: &[FAIL, Native::private("storable", One(storable))],
    source: include_str!("memory_store.nd"),
    globals: &[
        "memory_get",
        "memory_put",
        "memory_delete",
        "memory_has",
        "memory_keys",
        "memory_share",
        "memory_recall_from",
        "memory_recall_all",
    ],
};

/// A copy of `value`, which may hold only what JSON has a form for.
fn storable(vm: &mut Vm, value: Value) -> Result<Value> {
    let refusal = || {
        Unwind::type_error("Memory values must be JSON-safe")
            .hint("store nil, bools, numbers, strings, lists, and maps with quoted keys such as `{\"key\": 1i}`")
    };
    let mut unchecked = vec![value];
    let mut seen = HashSet::new();
    while let Some(part) = unchecked.pop() {
        let id = match part {
            Value::List(list) => list.id(),
            Value::Map(map) => map.id(),
            Value::Nil | Value::False | Value::True | Value::Str(_) => continue,
            _ if part.is_number() => continue,
            _ => return Err(refusal()),
        };
        vm.pay(cost::MEMORY_CHECK_CONTAINER)?;
        if seen.contains(&(discriminant(&part), id)) {
            continue;
        }
        vm.reserve(SEEN_BYTES)?;
        seen.insert((discriminant(&part), id));
        let mut cursor = 0;
        match part {
            Value::List(list) => {
                while let Some(item) = vm.item(list, cursor)? {
                    vm.push_to(&mut unchecked, item)?;
                    cursor += 1;
                }
            }
            Value::Map(map) => {
                while let Some(entry) = vm.entry(map, &mut cursor)? {
                    let (Value::Str(_), item) = entry else {
                        return Err(refusal());
                    };
                    vm.push_to(&mut unchecked, item)?;
                }
            }
            _ => {}
        }
    }
    vm.copy(value)
}

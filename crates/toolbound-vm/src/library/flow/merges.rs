//! Checks that a value suits the `merge` of the state cell that it goes into.

use std::collections::HashSet;
use std::mem::discriminant;

use crate::library::support::{SEEN_BYTES, raise};
use crate::machine::Vm;
use crate::unwind::Result;
use crate::value::Value;

pub(super) fn check_first_value(
    vm: &mut Vm,
    cell: Value,
    merge: Value,
    value: Value,
) -> Result<Value> {
    check_type(vm, cell, merge, value, "its first value")
}

pub(super) fn check_contribution(
    vm: &mut Vm,
    cell: Value,
    merge: Value,
    value: Value,
) -> Result<Value> {
    check_type(vm, cell, merge, value, "a contribution")?;
    if &*vm.expect_text(merge, "expected a merge")? != "union" || !holds_record(vm, value)? {
        return Ok(Value::Nil);
    }
    let cell = &*vm.expect_text(cell, "expected a cell's name")?;
    let message = format!(
        "state '{cell}' is declared merge: \"union\", but a contribution holds a record, which is \
         equal only to itself. Use a map, as in {{\"id\": 1i}}, or merge: \"append\"."
    );
    let error = vm.error_value("type", &message)?;
    raise(vm, error)
}

fn check_type(vm: &mut Vm, cell: Value, merge: Value, value: Value, role: &str) -> Result<Value> {
    let merge = &*vm.expect_text(merge, "expected a merge")?;
    let wanted = match merge {
        "sum" if !value.is_number() => "a number",
        "append" | "union" if !matches!(value, Value::List(_)) => "a list",
        _ => return Ok(Value::Nil),
    };
    let cell = &*vm.expect_text(cell, "expected a cell's name")?;
    let found = vm.type_name(value);
    let message = format!(
        "state '{cell}' is declared merge: \"{merge}\", but {role} must be {wanted}; got {found}. \
         Under a fold policy `{cell} += expr` contributes {wanted}."
    );
    let error = vm.error_value("type", &message)?;
    raise(vm, error)
}

/// Whether `value` has a record in it, at any depth, that is equal only to itself.
fn holds_record(vm: &mut Vm, value: Value) -> Result<bool> {
    let mut unsearched = vec![value];
    let mut seen = HashSet::new();
    while let Some(container) = unsearched.pop() {
        let items = match container {
            Value::List(list) => vm.items(list)?,
            Value::Map(map) => vm.map_values(map)?,
            _ => continue,
        };
        for &item in &items {
            let id = match item {
                Value::List(list) => list.id(),
                Value::Map(map) => map.id(),
                Value::Record(record)
                    if vm
                        .class(record)
                        .is_none_or(|class| class.ordered_by.is_none()) =>
                {
                    return Ok(true);
                }
                _ => continue,
            };
            if seen.insert((discriminant(&item), id)) {
                vm.reserve(SEEN_BYTES)?;
                vm.push_to(&mut unsearched, item)?;
            }
        }
        vm.free(items);
    }
    Ok(false)
}

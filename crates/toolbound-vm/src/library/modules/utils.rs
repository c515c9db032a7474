//! `std:utils` and `std:bool`

use std::cmp::Ordering;

use super::collections::get;
use crate::library::definition::StdModule;
use crate::machine::Run::{Three, Two};
use crate::machine::{Native, Vm};
use crate::unwind::Result;
use crate::value::Value;

pub(super) static UTILS: StdModule = StdModule::native(
    "utils",
    &[
        Native::member("clamp", Three(clamp)),
        Native::member(
            "coalesce",
            Two(|_, a, b| Ok(if a.is_nil() { b } else { a })),
        ),
        Native::member("get", Three(get)),
    ],
);

pub(super) static BOOL: StdModule = StdModule::native(
    "bool",
    &[Native::global("bool_equal", Two(equal)).exported_as("equal")],
);

fn clamp(vm: &mut Vm, value: Value, least: Value, most: Value) -> Result<Value> {
    Ok(if vm.order(value, least)? == Some(Ordering::Less) {
        least
    } else if vm.order(value, most)? == Some(Ordering::Greater) {
        most
    } else {
        value
    })
}

fn equal(vm: &mut Vm, value: Value, expected: Value) -> Result<Value> {
    if matches!(expected, Value::True | Value::False) {
        return vm.equal(value, expected).map(Value::from);
    }
    let payload = [
        ("category", vm.string("type_error")?),
        ("expected", vm.string("bool")?),
        ("got", vm.string(vm.type_name(expected))?),
    ];
    let payload = vm.map_of(&payload)?;
    vm.error_value_with(
        "type_error",
        "bool.equal: second argument must be a boolean",
        payload,
        None,
    )
}

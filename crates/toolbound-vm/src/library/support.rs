//! Private natives for library code that is written in Nodus. A module lists those that it needs.

use crate::machine::Run::{One, Three, Two};
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind, UnwindCause};
use crate::value::Value;

/// A container's place in a set of those that a walk has seen, with room for the set to grow.
pub(super) const SEEN_BYTES: usize = 64;

/// `fail(kind, message)` throws an error of that kind, where `throw` can only make a `thrown`.
pub(super) const FAIL: Native = Native::private("fail", Two(fail));

/// `rethrow(error)` passes a caught error on as it is.
pub(super) const RETHROW: Native = Native::private("rethrow", One(|_, error| rethrow(error)));

/// `error_value(kind, message, payload)` makes an error to return.
pub(super) const ERROR_VALUE: Native = Native::private("error_value", Three(error_value));

/// `entries(value)` gives a map as it is, a record's fields as a map, and nil for anything else.
pub(super) const ENTRIES: Native = Native::private("entries", One(entries));

fn fail(vm: &mut Vm, kind: Value, message: Value) -> Result<Value> {
    let error = error_value(vm, kind, message, Value::Nil)?;
    raise(vm, error)
}

/// Throws an error that was made to be returned.
pub(super) fn raise(vm: &mut Vm, error: Value) -> Result<Value> {
    if let Value::Record(record) = error {
        let origin = vm.string("vm")?;
        vm.set_field(record, "origin", origin)?;
    }
    rethrow(error)
}

fn rethrow(error: Value) -> Result<Value> {
    Err(match error {
        Value::Record(error) => UnwindCause::Raised(error).into(),
        _ => Unwind::type_error("rethrow(error) expects an error"),
    })
}

fn error_value(vm: &mut Vm, kind: Value, message: Value, payload: Value) -> Result<Value> {
    let kind = vm.expect_text(kind, "an error's kind must be a string")?;
    let message = vm.expect_text(message, "an error's message must be a string")?;
    vm.error_value_with(&kind, &message, payload, None)
}

fn entries(vm: &mut Vm, value: Value) -> Result<Value> {
    match value {
        Value::Map(_) => Ok(value),
        Value::Record(record) => {
            let map = vm.new_map()?;
            for (name, field) in vm.fields(record)? {
                let key = vm.string(&name)?;
                vm.insert(map, key, field)?;
            }
            Ok(Value::Map(map))
        }
        _ => Ok(Value::Nil),
    }
}

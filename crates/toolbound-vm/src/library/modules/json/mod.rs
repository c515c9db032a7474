//! `std:json`

mod read;
mod write;

use self::read::Numbers;
use super::math::{parse_error, read_int};
use super::strings::trimmed;
use crate::cost;
use crate::library::definition::StdModule;
use crate::machine::Run::One;
use crate::machine::{Native, Vm};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule::native(
    "json",
    &[
        primitive!(
            "json",
            "parse",
            One(
                |vm, text| from_text(vm, "parse", text, |vm, text| read::document(
                    vm,
                    text,
                    Numbers::Floats
                ))
            )
        ),
        Native::member(
            "decode",
            One(|vm, text| {
                from_text(vm, "decode", text, |vm, text| {
                    read::document(vm, text, Numbers::Exact)
                })
            }),
        ),
        Native::member(
            "decode_lines",
            One(|vm, text| from_text(vm, "decode_lines", text, read::lines)),
        ),
        primitive!(
            "json",
            "stringify",
            One(|vm, value| to_text(vm, &[value], ""))
        ),
        Native::member("stringify_lines", One(stringify_lines)),
        primitive!("json", "parse_int", One(parse_int)),
    ],
);

/// Why reading or writing stopped: an error to throw, or an error to return to the script.
enum JsonError {
    Unwind(Unwind),
    Invalid {
        kind: &'static str,
        message: String,
    },
    /// A `parse_error` whose message, by the language's rules, gives only the place.
    Malformed {
        message: String,
        hint: &'static str,
    },
}

type JsonResult<T> = std::result::Result<T, JsonError>;

impl From<Unwind> for JsonError {
    fn from(unwind: Unwind) -> Self {
        Self::Unwind(unwind)
    }
}

impl JsonError {
    fn into_value(self, vm: &mut Vm) -> Result<Value> {
        match self {
            Self::Unwind(unwind) => Err(unwind),
            Self::Invalid { kind, message } => vm.error_value(kind, &message),
            Self::Malformed { message, hint } => {
                let error = vm.error_value("parse_error", &message)?;
                let hint = vm.string(hint)?;
                if let Value::Record(record) = error {
                    vm.set_field(record, "hint", hint)?;
                }
                Ok(error)
            }
        }
    }
}

fn from_text(
    vm: &mut Vm,
    name: &str,
    text: Value,
    read: fn(&mut Vm, &str) -> JsonResult<Value>,
) -> Result<Value> {
    let Value::Str(text) = text else {
        let message = format!("json.{name} expects a string, got {}", vm.type_name(text));
        return vm.error_value("type_error", &message);
    };
    let text = vm.text(text)?;
    read(vm, &text).or_else(|error| error.into_value(vm))
}

fn to_text(vm: &mut Vm, values: &[Value], terminator: &str) -> Result<Value> {
    let mut out = String::new();
    for &value in values {
        if let Err(error) = write::value(vm, &mut out, value) {
            return error.into_value(vm);
        }
        vm.write(&mut out, terminator)?;
    }
    vm.string_from(out)
}

fn stringify_lines(vm: &mut Vm, values: Value) -> Result<Value> {
    let values =
        vm.items(vm.expect_list(values, "json.stringify_lines(values) expects a list")?)?;
    to_text(vm, &values, "\n")
}

fn parse_int(vm: &mut Vm, text: Value) -> Result<Value> {
    let text = vm.expect_text(text, "json.parse_int(s) expects a string")?;
    let number = trimmed(vm, &text)?;
    if let Some(int) = read_int(vm, number)? {
        return Ok(int);
    }
    vm.pay(number.len() / cost::CONVERTED_BYTES_PER_STEP)?;
    let is_scientific =
        (number.contains('e') || number.contains('E')) && number.parse::<f64>().is_ok();
    let cause = if is_scientific {
        "not an integer (scientific notation)"
    } else {
        "not a valid integer"
    };
    parse_error(vm, cause, &text)
}

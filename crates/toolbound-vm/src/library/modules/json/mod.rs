//! `std:json`

mod read;
mod write;

use limits_core::internal::fixed::vm::WIDEST_JSON_INDENT;

use self::read::Numbers;
use self::write::Layout;
use super::math::{parse_error, read_int};
use super::strings::trimmed;
use crate::cost;
use crate::hints;
use crate::library::definition::StdModule;
use crate::machine::Run::{One, Two};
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
        primitive!("json", "stringify", Two(stringify)).optional(1),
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
        hint: Option<&'static str>,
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
            Self::Invalid {
                kind,
                message,
                hint,
            } => vm.error_value_with(kind, &message, Value::Nil, hint),
        }
    }
}

fn bytes_hint(value: Value) -> Option<&'static str> {
    match value {
        Value::Bytes(_) => Some(hints::BYTES),
        _ => None,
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
        return vm.error_value_with("type_error", &message, Value::Nil, bytes_hint(text));
    };
    let text = vm.text(text)?;
    read(vm, &text).or_else(|error| error.into_value(vm))
}

fn stringify(vm: &mut Vm, value: Value, indent: Value) -> Result<Value> {
    if indent.is_nil() {
        return to_text(vm, &[value], Layout::Spaced, "");
    }
    let unit = match (indent, indent.as_whole().map(usize::try_from)) {
        (_, Some(Ok(spaces @ ..=WIDEST_JSON_INDENT))) => " ".repeat(spaces),
        (Value::Str(text), _)
            if vm.byte_len(text) <= WIDEST_JSON_INDENT
                && vm.text(text)?.trim_matches([' ', '\t']).is_empty() =>
        {
            vm.text(text)?.to_string()
        }
        _ => {
            let message = format!(
                "json.stringify(value, indent) expects 0 to {WIDEST_JSON_INDENT} spaces, or as many tabs"
            );
            return Err(Unwind::error("value", message).hint("pass `2i`, or `\"\\t\"`"));
        }
    };
    let layout = if unit.is_empty() {
        Layout::Compact
    } else {
        Layout::Indented(&unit)
    };
    to_text(vm, &[value], layout, "")
}

fn to_text(vm: &mut Vm, values: &[Value], layout: Layout, terminator: &str) -> Result<Value> {
    let mut out = String::new();
    for &value in values {
        if let Err(error) = write::value(vm, &mut out, value, layout) {
            return error.into_value(vm);
        }
        vm.write(&mut out, terminator)?;
    }
    vm.string_from(out)
}

fn stringify_lines(vm: &mut Vm, values: Value) -> Result<Value> {
    let values =
        vm.items(vm.expect_list(values, "json.stringify_lines(values) expects a list")?)?;
    to_text(vm, &values, Layout::Spaced, "\n")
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

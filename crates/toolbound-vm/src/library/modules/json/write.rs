//! Writes a value as JSON, at any depth, paying as it goes.

use std::rc::Rc;

use super::{JsonError, JsonResult, bytes_hint};
use crate::cost;
use crate::machine::{FloatText, Vm, pieces};
use crate::unwind::Result;
use crate::value::Value;

/// The white space between the parts of a value.
#[derive(Clone, Copy)]
pub(super) enum Layout<'a> {
    /// None.
    Compact,
    /// A space after each `,` and `:`.
    Spaced,
    /// A line for each item, with this text before it for each level.
    Indented(&'a str),
}

impl Layout<'_> {
    fn comma(self) -> &'static str {
        if let Self::Spaced = self { ", " } else { "," }
    }

    fn colon(self) -> &'static str {
        if let Self::Compact = self { ":" } else { ": " }
    }

    fn start_line(self, vm: &mut Vm, out: &mut String, depth: usize) -> Result<()> {
        if let Self::Indented(unit) = self {
            vm.write(out, "\n")?;
            for _ in 0..depth {
                vm.write(out, unit)?;
            }
        }
        Ok(())
    }
}

/// A container that is being written.
struct Open {
    container: Value,
    cursor: usize,
    /// For a record, its fields.
    fields: Vec<(Rc<str>, Value)>,
}

pub(super) fn value(vm: &mut Vm, out: &mut String, root: Value, layout: Layout) -> JsonResult<()> {
    let mut path: Vec<Open> = Vec::new();
    let mut next = Some(root);
    while let Some(value) = next {
        vm.pay(cost::JSON_VALUE)?;
        match value {
            Value::List(_) | Value::Map(_) | Value::Record(_) => enter(vm, out, &mut path, value)?,
            _ => scalar(vm, out, value)?,
        }
        next = advance(vm, out, &mut path, layout)?;
    }
    vm.free(path);
    Ok(())
}

fn refusal(kind: &'static str, cause: &str, hint: Option<&'static str>) -> JsonError {
    JsonError::Invalid {
        kind,
        message: format!("cannot serialize to JSON: {cause}"),
        hint,
    }
}

fn enter(vm: &mut Vm, out: &mut String, path: &mut Vec<Open>, container: Value) -> JsonResult<()> {
    // Brent's cycle test: a path that never ends comes back to the container that it entered at
    // the last depth that is a power of two.
    let checkpoint = path
        .len()
        .checked_ilog2()
        .map(|power| path[(1 << power) - 1].container);
    let is_cycle = match (checkpoint.unwrap_or_default(), container) {
        (Value::List(a), Value::List(b)) => a == b,
        (Value::Map(a), Value::Map(b)) => a == b,
        (Value::Record(a), Value::Record(b)) => a == b,
        _ => false,
    };
    if is_cycle {
        return Err(refusal("value_error", "the value contains itself", None));
    }
    let (opening, fields) = match container {
        Value::Record(record) => ("{", vm.fields(record)?),
        Value::Map(_) => ("{", Vec::new()),
        _ => ("[", Vec::new()),
    };
    vm.push_to(
        path,
        Open {
            container,
            cursor: 0,
            fields,
        },
    )?;
    Ok(vm.write(out, opening)?)
}

/// Writes what comes before the next value, closing the containers that have no more.
fn advance(
    vm: &mut Vm,
    out: &mut String,
    path: &mut Vec<Open>,
    layout: Layout,
) -> JsonResult<Option<Value>> {
    while let Some(mut open) = path.pop() {
        let position = open.cursor;
        let (next, closing) = match open.container {
            Value::Map(map) => (vm.entry(map, &mut open.cursor)?, "}"),
            Value::List(list) => (vm.item(list, position)?.map(|item| (Value::Nil, item)), "]"),
            _ => (
                open.fields.get(position).map(|field| (Value::Nil, field.1)),
                "}",
            ),
        };
        let Some((key, value)) = next else {
            vm.free(open.fields);
            if position > 0 {
                layout.start_line(vm, out, path.len())?;
            }
            vm.write(out, closing)?;
            continue;
        };
        if position > 0 {
            vm.write(out, layout.comma())?;
        }
        layout.start_line(vm, out, path.len() + 1)?;
        match (open.container, key) {
            (Value::List(_), _) => {}
            (Value::Record(_), _) => quoted(vm, out, &open.fields[position].0)?,
            (_, Value::Str(_)) => scalar(vm, out, key)?,
            _ => {
                vm.write(out, "\"")?;
                scalar(vm, out, key)?;
                vm.write(out, "\"")?;
            }
        }
        if !matches!(open.container, Value::List(_)) {
            vm.write(out, layout.colon())?;
        }
        open.cursor = open.cursor.max(position + 1);
        path.push(open);
        return Ok(Some(value));
    }
    Ok(None)
}

fn scalar(vm: &mut Vm, out: &mut String, value: Value) -> JsonResult<()> {
    Ok(match (value, value.as_whole()) {
        (Value::Nil, _) => vm.write(out, "null"),
        (Value::Str(string), _) => quoted(vm, out, &vm.text(string)?),
        (_, Some(whole)) => vm.write(out, itoa::Buffer::new().format(whole)),
        (Value::Float(float), _) if !float.get().is_finite() => {
            return Err(refusal(
                "value_error",
                &format!("{} is not a JSON number", FloatText(float.get())),
                None,
            ));
        }
        (Value::Float(float), _) if float.get().fract() == 0.0 => {
            let digits = format!("{:.0}", float.get());
            vm.pay(cost::EXACT_FLOAT_DIGIT * digits.len())?;
            vm.write(out, &digits)
        }
        (Value::True | Value::False | Value::Float(_) | Value::BigInt(_), _) => {
            vm.write_value(out, value)
        }
        _ => {
            let cause = format!(
                "value of type {} is not JSON-compatible",
                vm.type_name(value)
            );
            return Err(refusal("type_error", &cause, bytes_hint(value)));
        }
    }?)
}

fn quoted(vm: &mut Vm, out: &mut String, text: &str) -> Result<()> {
    vm.write(out, "\"")?;
    for mut rest in pieces(text) {
        vm.pay(rest.len() / cost::SCANNED_BYTES_PER_STEP)?;
        while let Some(special) = rest
            .bytes()
            .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))
        {
            vm.write(out, &rest[..special])?;
            match rest.as_bytes()[special] {
                b'"' => vm.write(out, "\\\""),
                b'\\' => vm.write(out, "\\\\"),
                b'\n' => vm.write(out, "\\n"),
                b'\r' => vm.write(out, "\\r"),
                b'\t' => vm.write(out, "\\t"),
                0x08 => vm.write(out, "\\b"),
                0x0c => vm.write(out, "\\f"),
                control => {
                    vm.pay(cost::JSON_UNICODE_ESCAPE)?;
                    vm.write(out, &format!("\\u{control:04x}"))
                }
            }?;
            rest = &rest[special + 1..];
        }
        vm.write(out, rest)?;
    }
    vm.write(out, "\"")
}

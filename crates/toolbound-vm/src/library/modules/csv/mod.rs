//! `std:csv`, as in RFC 4180. Every field is a string.

mod delimiter;
mod maps;
mod read;

use self::maps::Table;
use crate::cost;
use crate::library::definition::StdModule;
use crate::machine::Run::Two;
use crate::machine::{Native, Vm, pieces};
use crate::unwind::{Result, Unwind};
use crate::value::Value;

pub(super) static MODULE: StdModule = StdModule::native(
    "csv",
    &[
        Native::member("parse", Two(parse)),
        Native::member("parse_maps", Two(parse_maps)),
        Native::member("stringify", Two(stringify)),
    ],
);

/// The delimiter that a script has asked for, if any.
fn delimiter(vm: &Vm, delimiter: Value) -> Result<Option<u8>> {
    const REFUSAL: &str = "a CSV delimiter is one ASCII character, and no quote or line break";
    if delimiter.is_nil() {
        return Ok(None);
    }
    match *vm.expect_text(delimiter, REFUSAL)?.as_bytes() {
        [byte] if !b"\"\r\n".contains(&byte) => Ok(Some(byte)),
        _ => Err(Unwind::error("value", REFUSAL)),
    }
}

fn parse(vm: &mut Vm, text: Value, separator: Value) -> Result<Value> {
    let text = vm.expect_text(text, "csv.parse(text, delimiter) expects a string")?;
    let mut rows = Vec::new();
    let error = read::rows(vm, &text, delimiter(vm, separator)?, |vm, fields| {
        let mut items = Vec::new();
        vm.grow(&mut items, fields.len())?;
        items.extend(fields.iter().map(|field| field.value));
        let row = vm.list_from(items)?;
        vm.push_to(&mut rows, row)?;
        Ok(None)
    })?;
    match error {
        Some(error) => Ok(error),
        None => vm.list_from(rows),
    }
}

fn parse_maps(vm: &mut Vm, text: Value, separator: Value) -> Result<Value> {
    let text = vm.expect_text(text, "csv.parse_maps(text, delimiter) expects a string")?;
    let mut table = Table::default();
    match read::rows(vm, &text, delimiter(vm, separator)?, |vm, fields| {
        table.add_row(vm, fields)
    })? {
        Some(error) => Ok(error),
        None => vm.list_from(table.maps),
    }
}

fn stringify(vm: &mut Vm, rows: Value, separator: Value) -> Result<Value> {
    const REFUSAL: &str = "csv.stringify(rows, delimiter) expects a list of lists";
    let rows = vm.expect_list(rows, REFUSAL)?;
    let delimiter = delimiter(vm, separator)?.unwrap_or(b',');
    let mut out = String::new();
    let mut field = String::new();
    for row in vm.items(rows)? {
        let row = vm.expect_list(row, REFUSAL)?;
        for position in 0..vm.list_len(row) {
            if position > 0 {
                vm.write(&mut out, char::from(delimiter).encode_utf8(&mut [0; 4]))?;
            }
            field.clear();
            if let Some(value) = vm.item(row, position)?.filter(|value| !value.is_nil()) {
                vm.write_value(&mut field, value)?;
            }
            let bytes = field.as_bytes();
            let is_special =
                bytes.contains(&delimiter) || memchr::memchr3(b'"', b'\n', b'\r', bytes).is_some();
            // Without quotes, a row of one blank field would read as a blank line.
            if is_special || (read::is_blank(&field) && vm.list_len(row) == 1) {
                write_quoted(vm, &mut out, &field)?;
            } else {
                vm.write(&mut out, &field)?;
            }
        }
        vm.write(&mut out, "\n")?;
    }
    vm.string_from(out)
}

fn write_quoted(vm: &mut Vm, out: &mut String, field: &str) -> Result<()> {
    vm.write(out, "\"")?;
    for piece in pieces(field) {
        vm.pay(piece.len() / cost::CONVERTED_BYTES_PER_STEP)?;
        vm.write(out, &piece.replace('"', "\"\""))?;
    }
    vm.write(out, "\"")
}

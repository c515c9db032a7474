//! `std:csv`, as in RFC 4180. Every field is a string.

use csv_core::{ReadFieldResult, ReaderBuilder};
use limits_core::internal::fixed::vm::PIECE_BYTES;

use super::arguments::list_of;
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

/// Bytes of a field that are read at a time.
const READ_SIZE: usize = 256;

fn delimiter(vm: &Vm, delimiter: Value) -> Result<u8> {
    const REFUSAL: &str = "a CSV delimiter is one ASCII character, and no quote or line break";
    if delimiter.is_nil() {
        return Ok(b',');
    }
    match *vm.expect_text(delimiter, REFUSAL)?.as_bytes() {
        [byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(Unwind::error("value", REFUSAL)),
    }
}

/// What becomes of a row: a value, nothing, or the cause for refusing the text.
type Row = std::result::Result<Option<Value>, String>;

/// A list of what `convert` makes of each row. Blank lines are skipped.
fn read(
    vm: &mut Vm,
    text: Value,
    separator: Value,
    mut convert: impl FnMut(&mut Vm, &[Value]) -> Result<Row>,
) -> Result<Value> {
    let text = vm.expect_text(text, "csv.parse(text, delimiter) expects a string")?;
    vm.pay(cost::CSV_SETUP)?;
    let mut reader = ReaderBuilder::new()
        .delimiter(delimiter(vm, separator)?)
        .build();
    let mut rows = Vec::new();
    let mut row = Vec::new();
    let mut field = Vec::new();
    let mut buffer = [0; READ_SIZE];
    let mut row_number = 1;
    let refuse = |vm: &mut Vm, row_number: usize, cause: &str| {
        vm.error_value(
            "parse_error",
            &format!("invalid CSV in row {row_number}: {cause}"),
        )
    };
    // The extra line break ends the last row, unless a quote is still open.
    for mut input in text.as_bytes().chunks(PIECE_BYTES).chain([&b"\n"[..]]) {
        vm.pay(input.len() / cost::CONVERTED_BYTES_PER_STEP)?;
        while !input.is_empty() {
            let (result, consumed, written) = reader.read_field(input, &mut buffer);
            input = &input[consumed..];
            vm.grow(&mut field, written)?;
            field.extend_from_slice(&buffer[..written]);
            let ReadFieldResult::Field { record_end } = result else {
                continue;
            };
            // Only ASCII was taken out, so nothing is lost.
            let value = vm.string(&String::from_utf8_lossy(&field))?;
            vm.push_to(&mut row, value)?;
            field.clear();
            if record_end {
                match convert(vm, &row)? {
                    Ok(Some(value)) => vm.push_to(&mut rows, value)?,
                    Ok(None) => {}
                    Err(cause) => return refuse(vm, row_number, &cause),
                }
                row.clear();
                row_number += 1;
            }
        }
    }
    if !field.is_empty() {
        return refuse(vm, row_number, "a quoted field is never closed");
    }
    vm.list_from(rows)
}

fn parse(vm: &mut Vm, text: Value, delimiter: Value) -> Result<Value> {
    read(vm, text, delimiter, |vm, fields| {
        Ok(Ok(Some(list_of(vm, fields)?)))
    })
}

/// The first row names the keys. A row that would lose a field is refused.
fn parse_maps(vm: &mut Vm, text: Value, delimiter: Value) -> Result<Value> {
    let mut header = Vec::new();
    read(vm, text, delimiter, |vm, fields| {
        let is_header = header.is_empty();
        if is_header {
            vm.grow(&mut header, fields.len())?;
            header.extend_from_slice(fields);
        }
        if fields.len() != header.len() {
            return Ok(Err(format!(
                "it has {} fields and the header has {}; `csv.parse` takes uneven rows",
                fields.len(),
                header.len()
            )));
        }
        let map = vm.new_map()?;
        for (&key, &value) in header.iter().zip(fields) {
            vm.insert(map, key, value)?;
        }
        if vm.map_len(map) < header.len() {
            return Ok(Err(
                "two columns have the same name; `csv.parse` gives rows as lists".to_owned(),
            ));
        }
        Ok(Ok(if is_header {
            None
        } else {
            Some(Value::Map(map))
        }))
    })
}

fn stringify(vm: &mut Vm, rows: Value, separator: Value) -> Result<Value> {
    const REFUSAL: &str = "csv.stringify(rows, delimiter) expects a list of lists";
    let rows = vm.expect_list(rows, REFUSAL)?;
    let delimiter = delimiter(vm, separator)?;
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
            // Without quotes, a row of one empty field would read as a blank line.
            if is_special || (field.is_empty() && vm.list_len(row) == 1) {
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

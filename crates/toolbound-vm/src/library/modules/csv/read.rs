//! Reads CSV row by row, and refuses text that would be misread.
//!
//! `csv-core` accepts any input. A stray quote makes it join rows, and a wrong delimiter makes one
//! column of them. So each field is also checked against the text that it came from.

use csv_core::{ReadFieldResult, ReaderBuilder};
use limits_core::internal::fixed::vm::PIECE_BYTES;
use memchr::{memchr, memchr_iter, memchr2};

use super::delimiter::{OTHER_DELIMITERS, find_other_table};
use crate::cost;
use crate::machine::Vm;
use crate::unwind::Result;
use crate::value::Value;

/// Bytes of a field that are read at a time.
const READ_SIZE: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub(super) value: Value,
    /// It has no quotes, and nothing in it but spaces and tabs.
    pub(super) is_blank: bool,
    pub(super) is_empty: bool,
}

/// Why a row makes the whole text invalid.
pub(super) type Refusal = Option<String>;

/// Shows `take` each row that is not a blank line. Gives a `parse_error` value if the text is
/// invalid. With no `delimiter` it is a comma, unless the text clearly has another.
pub(super) fn rows(
    vm: &mut Vm,
    text: &str,
    delimiter: Option<u8>,
    mut take: impl FnMut(&mut Vm, &[Field]) -> Result<Refusal>,
) -> Result<Option<Value>> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    vm.pay(cost::CSV_SETUP)?;
    let mut reader = ReaderBuilder::new()
        .delimiter(delimiter.unwrap_or(b','))
        .build();
    let mut row = Vec::new();
    let mut content = Vec::new();
    let mut buffer = [0; READ_SIZE];
    let mut place = Place {
        text,
        row_number: 1,
        row_start: 0,
        field_start: 0,
    };
    let mut position = 0;
    let other_table = match delimiter {
        Some(_) => None,
        None => find_other_table(text),
    };
    // The extra line break ends the last row, unless a quote is still open.
    for mut input in text.as_bytes().chunks(PIECE_BYTES).chain([&b"\n"[..]]) {
        vm.pay(input.len() / cost::CONVERTED_BYTES_PER_STEP)?;
        while !input.is_empty() {
            let (result, consumed, written) = reader.read_field(input, &mut buffer);
            input = &input[consumed..];
            position += consumed;
            vm.grow(&mut content, written)?;
            content.extend_from_slice(&buffer[..written]);
            let ReadFieldResult::Field { record_end } = result else {
                continue;
            };
            if row.is_empty() {
                place.start_row();
            }
            // The last byte that was consumed is the delimiter or the line break.
            let source = &text[place.field_start..position - 1];
            let mut other = None;
            if let Some(table) = &other_table
                && table.first_row == place.row_number
                && !is_blank(source)
            {
                other = Some(table.delimiter);
            } else if delimiter.is_none() && place.row_number == 1 && row.is_empty() {
                other = other_delimiter(source, record_end, &text[position - 1..]);
            }
            if let Some(other) = other {
                let other = other.escape_default();
                let cause = format!(
                    "its fields seem to be separated by \"{other}\"; pass that as the delimiter"
                );
                return place.error(
                    vm,
                    &cause,
                    "if the text is one column or is separated by commas, pass \",\" as the delimiter",
                );
            }
            if let Some(closing) = closing_quote(source)
                && !is_blank(&source[closing + 1..])
            {
                let cause = format!(
                    "the quote that opens on line {} closes on line {}, in the middle of a field",
                    line_at(text, place.field_start),
                    line_at(text, place.field_start + closing)
                );
                return place.error(vm, &cause, QUOTING);
            }
            // Only ASCII was taken out, so nothing is lost.
            let value = vm.string(&String::from_utf8_lossy(&content))?;
            vm.grow(&mut row, 1)?;
            row.push(Field {
                value,
                is_blank: is_blank(source),
                is_empty: content.is_empty(),
            });
            content.clear();
            place.field_start = position;
            if record_end {
                if !matches!(row[..], [Field { is_blank: true, .. }]) {
                    if let Some(cause) = take(vm, &row)? {
                        return place.error(
                            vm,
                            &cause,
                            "remove any title or other text above the names of the columns",
                        );
                    }
                    place.row_number += 1;
                }
                row.clear();
            }
        }
    }
    if content.is_empty() {
        return Ok(None);
    }
    if row.is_empty() {
        place.start_row();
    }
    place.error(vm, "a quoted field is never closed", QUOTING)
}

const QUOTING: &str =
    "a field that starts with a quote must end with one, and any within it are doubled";

/// Where the reader is, for errors.
struct Place<'t> {
    text: &'t str,
    /// Blank lines are not counted.
    row_number: usize,
    row_start: usize,
    field_start: usize,
}

impl Place<'_> {
    /// The reader passes line breaks as part of the field that follows them.
    fn start_row(&mut self) {
        let rest = self.text[self.field_start..].trim_start_matches(['\r', '\n']);
        self.field_start = self.text.len() - rest.len();
        self.row_start = self.field_start;
    }

    fn error(&self, vm: &mut Vm, cause: &str, hint: &str) -> Result<Option<Value>> {
        let row = self.row_number;
        let message = match line_at(self.text, self.row_start) {
            line if line == row => format!("invalid CSV in row {row}: {cause}"),
            line => format!("invalid CSV in row {row} (line {line}): {cause}"),
        };
        vm.error_value_with("parse_error", &message, Value::Nil, Some(hint))
            .map(Some)
    }
}

/// Lines end in LF or CRLF, or else in CR alone.
fn line_at(text: &str, position: usize) -> usize {
    let line_end = if text.contains('\n') { b'\n' } else { b'\r' };
    memchr_iter(line_end, &text.as_bytes()[..position]).count() + 1
}

pub(super) fn is_blank(source: &str) -> bool {
    source.bytes().all(|byte| matches!(byte, b' ' | b'\t'))
}

/// Where the quotes of a field end, if it starts with one.
fn closing_quote(source: &str) -> Option<usize> {
    let mut rest = source.as_bytes().strip_prefix(b"\"")?;
    loop {
        rest = &rest[memchr(b'"', rest)?..];
        match rest.strip_prefix(b"\"\"") {
            Some(after) => rest = after,
            None => return Some(source.len() - rest.len()),
        }
    }
}

/// The delimiter that the text seems to have, judging by the `source` of its first field.
fn other_delimiter(source: &str, ends_row: bool, later_rows: &str) -> Option<char> {
    if let Some(closing) = closing_quote(source) {
        let next = source[closing + 1..].chars().next();
        return next.filter(|next| OTHER_DELIMITERS.contains(next));
    }
    if !ends_row || is_blank(source) {
        return None;
    }
    // A sentence may have a semicolon too, so the second row must have the same character.
    let later = later_rows.trim_start().as_bytes();
    let second_row = &later[..memchr2(b'\r', b'\n', later).unwrap_or(later.len())];
    let is_in_both = |&other: &char| source.contains(other) && second_row.contains(&(other as u8));
    OTHER_DELIMITERS.into_iter().find(is_in_both)
}

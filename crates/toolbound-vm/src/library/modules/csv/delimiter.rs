//! Recognises a table with another delimiter where it has commas too, or a title above it.
//!
//! A comma file may hold semicolons, so one is not enough. Every row must have the same number of
//! them, and each comma in the values must read as punctuation or as a decimal sign.

use limits_core::internal::fixed::vm::PIECE_BYTES;

use super::read::is_blank;

/// What files use in place of a comma.
pub(super) const OTHER_DELIMITERS: [char; 3] = [';', '\t', '|'];

pub(super) struct OtherTable {
    pub(super) delimiter: char,
    /// Counted from 1, without blank lines.
    pub(super) first_row: usize,
}

/// Judges by the first piece of `text` alone, whose steps the reader pays.
pub(super) fn find_other_table(text: &str) -> Option<OtherTable> {
    let mut sample = &text[..text.floor_char_boundary(PIECE_BYTES)];
    if sample.len() < text.len() {
        sample = &sample[..sample.rfind(['\r', '\n'])?];
    }
    if !OTHER_DELIMITERS.iter().any(|&other| sample.contains(other)) {
        return None;
    }
    let unquoted = Vec::from_iter(sample.split('"').step_by(2)).join("\"");
    let rows = Vec::from_iter(unquoted.split(['\r', '\n']).filter(|row| !is_blank(row)));
    for delimiter in OTHER_DELIMITERS {
        if let Some(start) = rows.iter().position(|row| row.contains(delimiter))
            && is_table(&rows, start, delimiter)
        {
            return Some(OtherTable {
                delimiter,
                first_row: start + 1,
            });
        }
    }
    None
}

/// Whether the rows from `start` on are clearly separated by `delimiter`.
fn is_table(rows: &[&str], start: usize, delimiter: char) -> bool {
    let (titles, header, values) = (&rows[..start], rows[start], &rows[start + 1..]);
    let has_text_commas = |row: &&str| count(row, ',') == spaced_commas(row) + decimal_commas(row);
    if values.is_empty()
        || !have_equally_many(&rows[start..], delimiter)
        || !values.iter().chain(titles).all(has_text_commas)
    {
        return false;
    }
    let commas_fit_too = rows[0].contains(',') && have_equally_many(rows, ',');
    if !titles.is_empty() {
        // One column of lists, such as `red;blue`, looks the same but for names above numbers.
        let has_number = |row: &&str| row.split(delimiter).any(starts_with_number);
        return !commas_fit_too && !has_number(&header) && values.iter().any(has_number);
    }
    let comes_first = header.find(delimiter) < header.find(',');
    let has_decimals = values.iter().any(|row| decimal_commas(row) > 0);
    !commas_fit_too || comes_first || (spaced_commas(header) > 0 && has_decimals)
}

fn count(row: &str, wanted: char) -> usize {
    row.matches(wanted).count()
}

fn have_equally_many(rows: &[&str], wanted: char) -> bool {
    let expected = count(rows[0], wanted);
    rows.iter().all(|row| count(row, wanted) == expected)
}

fn spaced_commas(row: &str) -> usize {
    row.matches(", ").count()
}

fn decimal_commas(row: &str) -> usize {
    let is_decimal = |bytes: &&[u8]| matches!(bytes, [b'0'..=b'9', b',', b'0'..=b'9']);
    row.as_bytes().windows(3).filter(is_decimal).count()
}

fn starts_with_number(field: &str) -> bool {
    matches!(
        field.as_bytes(),
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]
    )
}

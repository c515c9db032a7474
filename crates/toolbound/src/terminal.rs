//! Text for people and JSON for programs. Colour appears only on a terminal, and never with `NO_COLOR`.

use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use limits_core::internal::fixed::command::WIDEST_COLUMN;
use serde::Serialize;
use toolbound_runtime::internal::{escape_controls, is_hidden};

use crate::Outcome;

const LABELS: [(&str, Style); 3] = [
    ("error", AnsiColor::Red.on_default().bold()),
    ("warning", AnsiColor::Yellow.on_default().bold()),
    ("note", AnsiColor::Cyan.on_default().bold()),
];

pub(crate) fn error(message: impl Display) {
    let message = message.to_string();
    labelled(if message.starts_with("error: ") {
        message
    } else {
        format!("error: {message}")
    });
}

pub(crate) fn warning(message: impl Display) {
    labelled(format!("warning: {message}"));
}

pub(crate) fn note(message: impl Display) {
    labelled(format!("note: {message}"));
}

/// Prints a message that already starts with its label.
pub(crate) fn labelled(text: String) {
    drop(anstream::stderr().write_all(highlight(&text).as_bytes()));
}

/// `text` with hidden characters escaped, and each line's leading label, such as `error:`, in colour.
pub(crate) fn highlight(text: &str) -> String {
    let mut shown = String::new();
    for line in text.lines().map(escape_controls) {
        let _ = if let Some((start, rest)) = line.split_once(": ")
            && let Some((label, style)) = LABELS.iter().find(|(label, _)| *label == start)
        {
            writeln!(shown, "{style}{label}{style:#}: {rest}")
        } else {
            writeln!(shown, "{line}")
        };
    }
    shown
}

/// Rows as aligned columns, with control characters escaped.
pub(crate) fn columns(rows: &[Vec<String>]) -> String {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        for (cell, width) in row.iter().zip(&mut widths) {
            let length = escape_controls(cell).chars().count();
            *width = length.clamp(*width, WIDEST_COLUMN);
        }
    }
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (cell, &width) in row.iter().zip(&widths) {
            let _ = write!(line, "{:width$}  ", escape_controls(cell));
        }
        text.push_str(line.trim_end());
        text.push('\n');
    }
    text
}

/// Prints `rows` under a line of `headings`.
pub(crate) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Outcome {
    let headings = headings.iter().map(|&heading| heading.to_owned()).collect();
    let text = columns(&std::iter::once(headings).chain(rows).collect::<Vec<_>>());
    let (heading, rows) = text.split_once('\n').unwrap_or_default();
    let bold = Style::new().bold();
    write!(anstream::stdout(), "{bold}{heading}{bold:#}\n{rows}")?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn json(value: &impl Serialize) -> Outcome {
    write_json(value)?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn write_json(value: &impl Serialize) -> io::Result<()> {
    let mut stdout = EscapeHidden(BufWriter::new(io::stdout().lock()));
    if io::IsTerminal::is_terminal(&io::stdout()) {
        serde_json::to_writer_pretty(&mut stdout, value)?;
    } else {
        serde_json::to_writer(&mut stdout, value)?;
    }
    writeln!(stdout)?;
    stdout.flush()
}

/// A writer of JSON that escapes the hidden characters which `serde_json` leaves as they are.
/// It relies on `serde_json` never splitting a character between two writes.
pub(crate) struct EscapeHidden<W>(pub(crate) W);

impl<W: Write> Write for EscapeHidden<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = str::from_utf8(bytes).map_err(io::Error::other)?;
        let mut done = 0;
        for (at, c) in text
            .char_indices()
            .filter(|&(_, c)| c > '~' && is_hidden(c))
        {
            write!(self.0, "{}\\u{:04x}", &text[done..at], u32::from(c))?;
            done = at + c.len_utf8();
        }
        self.0.write_all(&bytes[done..])?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(crate) fn success_if(ok: bool) -> ExitCode {
    if ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

//! Text for people and JSON for programs. Colour appears only on a terminal, and never with `NO_COLOR`.

use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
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

fn labelled(text: String) {
    drop(anstream::stderr().write_all(highlight(&text).as_bytes()));
}

/// `text` made inert, with each line's leading `error:`, `warning:` or `note:` in colour.
pub(crate) fn highlight(text: &str) -> String {
    text.lines()
        .map(escape_controls)
        .fold(String::new(), |mut shown, line| {
            let label = LABELS.iter().find(|(label, _)| {
                line.split_once(": ")
                    .is_some_and(|(start, _)| start == *label)
            });
            let _ = match label {
                Some((label, style)) => {
                    writeln!(shown, "{style}{label}{style:#}{}", &line[label.len()..])
                }
                None => writeln!(shown, "{line}"),
            };
            shown
        })
}

/// Rows as aligned columns, with control characters escaped.
pub(crate) fn columns(rows: &[Vec<String>]) -> String {
    // One long cell, which a caller may have chosen, must not push every row's later cells away.
    const WIDEST_PADDING: usize = 40;
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for (width, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        widths[width] = escape_controls(cell)
            .chars()
            .count()
            .clamp(widths[width], WIDEST_PADDING);
    }
    rows.iter().fold(String::new(), |text, row| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| format!("{:width$}", escape_controls(cell)));
        text + cells.collect::<Vec<_>>().join("  ").trim_end() + "\n"
    })
}

/// Prints `rows` under a line of `headings`.
pub(crate) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Outcome {
    let headings = headings.iter().map(|&heading| heading.to_owned()).collect();
    let text = columns(&std::iter::once(headings).chain(rows).collect::<Vec<_>>());
    let ((heading, rows), bold) = (
        text.split_once('\n').unwrap_or_default(),
        Style::new().bold(),
    );
    write!(anstream::stdout(), "{bold}{heading}{bold:#}\n{rows}")?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn json(value: &impl Serialize) -> Outcome {
    write_json(value)?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn write_json(value: &impl Serialize) -> io::Result<()> {
    let mut stdout = InertJson(BufWriter::new(io::stdout().lock()));
    if io::IsTerminal::is_terminal(&io::stdout()) {
        serde_json::to_writer_pretty(&mut stdout, value)?;
    } else {
        serde_json::to_writer(&mut stdout, value)?;
    }
    writeln!(stdout)?;
    stdout.flush()
}

/// Escapes the hidden characters that JSON lets a string hold as they are. Each write is whole text.
struct InertJson<W>(W);

impl<W: Write> Write for InertJson<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (text, mut done) = (str::from_utf8(bytes).map_err(io::Error::other)?, 0);
        for (at, c) in text
            .char_indices()
            .filter(|&(_, c)| c > '~' && is_hidden(c))
        {
            write!(self.0, "{}\\u{:04x}", &text[done..at], u32::from(c))?;
            done = at + c.len_utf8();
        }
        self.0.write_all(&bytes[done..]).map(|()| bytes.len())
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

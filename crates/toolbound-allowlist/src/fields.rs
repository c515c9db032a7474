//! Splits a row into its five fields and checks the first three.

use limits_core::internal::fixed::allowlist::NAME_BYTES;
use limits_core::internal::{format_size, is_hidden, quote};
use memchr::memchr;

use crate::built_in;
use crate::lines::Line;
use crate::problem::{Problem, SpannedProblem, end_of, offset_in};

const BUILT_IN_TOOLS: [&str; 4] = ["run_script", "job_status", "job_cancel", "read_output"];
const SEPARATORS: [char; 2] = [' ', '\t'];
pub(crate) const GREEN: &str = "GREEN";
pub(crate) const CURLY_QUOTES: [char; 6] = ['‘', '’', '“', '”', '„', '‚'];

/// A row's fields, each a slice of its text. An absent one is the empty slice at the end.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub(crate) name: &'a str,
    pub(crate) program: &'a str,
    pub(crate) status: &'a str,
    /// Untrimmed: a field of spaces alone differs from an empty one.
    pub(crate) pinned: &'a str,
    pub(crate) options: &'a str,
    surplus: &'a str,
}

impl<'a> Fields<'a> {
    /// The fields of `line`, unless it is too damaged to tell them apart.
    pub(crate) fn read(line: &Line<'a>, max_row_size: usize) -> Result<Self, SpannedProblem<'a>> {
        check_text(line, max_row_size)?;
        Self::split(line.text())
    }

    pub(crate) fn split(text: &'a str) -> Result<Self, SpannedProblem<'a>> {
        let ([name, program, status], rest) = three_words(text)
            .or_else(|| three_fields(text))
            .ok_or_else(|| too_few_fields(text))?;
        let (pinned, rest) = cut_at_tab(rest);
        let (options, surplus) = cut_at_tab(rest);
        Ok(Self {
            name,
            program,
            status,
            pinned,
            options: options.trim_matches(' '),
            surplus: surplus.trim_matches(SEPARATORS),
        })
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = SpannedProblem<'a>> {
        [
            (self.name, name_fault(self.name)),
            (self.program, program_fault(self.program)),
            (self.status, status_fault(self.status)),
            (self.surplus, surplus_fault(self.surplus)),
        ]
        .into_iter()
        .filter_map(|(field, problem)| Some(problem?.at(field)))
    }
}

/// The words of a field, however many spaces separate them.
pub(crate) fn words(field: &str) -> impl Iterator<Item = &str> {
    field.split(' ').filter(|word| !word.is_empty())
}

fn cut_at_tab(text: &str) -> (&str, &str) {
    match memchr(b'\t', text.as_bytes()) {
        Some(tab) => (&text[..tab], &text[tab + 1..]),
        None => (text, end_of(text)),
    }
}

/// A row of exactly three words means the same whatever separates them.
fn three_words(text: &str) -> Option<([&str; 3], &str)> {
    let mut words = text.split(SEPARATORS).filter(|word| !word.is_empty());
    let three = [words.next()?, words.next()?, words.next()?];
    let from_status = &text[offset_in(text.as_bytes(), three[2].as_bytes())..];
    if words.next().is_some() {
        return None;
    }
    let (_, rest) = cut_at_tab(from_status);
    Some((three, rest))
}

/// The first three fields that are not blank, and the text after them.
fn three_fields(mut rest: &str) -> Option<([&str; 3], &str)> {
    let mut fields = [""; 3];
    for slot in &mut fields {
        let (field, after) = cut_at_tab(rest.trim_start_matches(SEPARATORS));
        if field.is_empty() {
            return None;
        }
        *slot = field.trim_end_matches(' ');
        rest = after;
    }
    Some((fields, rest))
}

fn too_few_fields(text: &str) -> SpannedProblem<'_> {
    let row = text.trim_matches(SEPARATORS);
    if row.split_ascii_whitespace().count() > 3 {
        Problem::new(
            "this row has spaces where tabs belong, so its fields cannot be told apart",
            "put a tab between the name, the program, the status, the arguments and the options",
        )
    } else {
        Problem::new(
            "a row needs a name, a program and a status",
            "write the three with tabs between them, or start the line with `#`",
        )
    }
    .at(row)
}

fn check_text<'a>(line: &Line<'a>, max_row_size: usize) -> Result<(), SpannedProblem<'a>> {
    let text = line.text();
    if line.has_lone_cr {
        let cause = "this line is broken by a lone carriage return (CR)";
        return Err(Problem::new(cause, "save the file with LF or CRLF line endings").at(text));
    }
    if line.bytes.len() > max_row_size {
        let most = format_size(max_row_size as u64);
        let cause = format!("this row is longer than {most}");
        return Err(Problem::new(cause, "shorten it, or raise `max_row_size`").at(line.name()));
    }
    if let Some(byte) = line.bytes.get(text.len()) {
        let cause = format!("the byte 0x{byte:02X} is not UTF-8");
        return Err(Problem::new(cause, "save the file as UTF-8").at(end_of(text)));
    }
    let Some((start, c)) = text
        .char_indices()
        .find(|&(_, c)| c != '\t' && is_hidden(c))
    else {
        return Ok(());
    };
    let (what, remedy) = match c {
        '\u{a0}' | '\u{202f}' => (
            "a non-breaking space",
            "type a plain space or a tab instead",
        ),
        _ if c.is_control() => ("a control character", "delete it"),
        _ if c.is_whitespace() => ("an unusual space", "type a plain space or a tab instead"),
        _ => ("an invisible character", "delete it"),
    };
    let cause = format!("this row holds {what} (U+{:04X})", u32::from(c));
    Err(Problem::new(cause, remedy).at(&text[start..start + c.len_utf8()]))
}

fn name_fault(name: &str) -> Option<Problem> {
    let (cause, remedy) = if name.contains(' ') {
        (
            "holds a space",
            "use `_` or `-`, or a tab if the program starts there",
        )
    } else if name.contains('/') || matches!(name, "." | "..") {
        (
            "is a path",
            "start the row with a short name, and put the program second",
        )
    } else if name.len() > NAME_BYTES {
        ("is longer than 128 bytes", "shorten it")
    } else if BUILT_IN_TOOLS.contains(&name) || name.starts_with("toolbound_") {
        ("is reserved for Toolbound's own tools", "choose another")
    } else {
        return None;
    };
    Some(Problem::new(
        format!("the name {} {cause}", quote(name)),
        remedy,
    ))
}

fn program_fault(program: &str) -> Option<Problem> {
    let remedy = match program.chars().next()? {
        '/' => return None,
        _ if program.starts_with(built_in::PREFIX) => return built_in::name_fault(program),
        '~' | '$' => "write it in full, since nothing is expanded here",
        c if c == '"' || c == '\'' || CURLY_QUOTES.contains(&c) => {
            "remove the quotes; a path with spaces needs none"
        }
        _ => "give the full path, as `command -v` prints it",
    };
    let cause = format!("the program {} is not an absolute path", quote(program));
    Some(Problem::new(cause, remedy))
}

/// A near miss such as `green` is a fault, since its writer meant the row to run. Any other status
/// only blocks the row.
fn status_fault(status: &str) -> Option<Problem> {
    let is_green = |word: &str| {
        word.trim_matches(|c: char| !c.is_alphanumeric())
            .eq_ignore_ascii_case(GREEN)
    };
    if status == GREEN || !words(status).next().is_some_and(is_green) {
        return None;
    }
    let remedy = match words(status).nth(1) {
        Some(word) if word.starts_with('#') => "move the comment to a line of its own",
        Some(_) => "put a tab after the status, not a space",
        None => "write exactly `GREEN` to let it run, or `RED` to keep it blocked",
    };
    let cause = format!("the status {} is not the literal `GREEN`", quote(status));
    Some(Problem::new(cause, remedy))
}

fn surplus_fault(surplus: &str) -> Option<Problem> {
    if surplus.is_empty() {
        return None;
    }
    Some(Problem::new(
        "this is a sixth field, and a row has five",
        "after the status, put one tab before the arguments and one before the options; \
         separate the words within each by spaces",
    ))
}

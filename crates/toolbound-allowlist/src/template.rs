//! The fourth field: pinned arguments, split into literal text and placeholders.
//!
//! The field `-n --lines={count:int}` has two [`Argument`]s. The second has two [`Piece`]s: the
//! literal `--lines=` and a placeholder. A `Scanner` makes them in one pass. It notes each fault and
//! reads on, so that `check` can show them all. Every piece is a slice of the row, which is how a
//! fault knows its column.

use limits_core::internal::quote;

use crate::fields::{CURLY_QUOTES, words};
use crate::options::Options;
use crate::param::Param;
use crate::placeholder::Placeholder;
use crate::problem::{Problem, SpannedProblem};

/// One argument as the row writes it. A call may drop it or repeat it.
#[derive(Debug)]
pub(crate) struct Argument<'a> {
    pub(crate) source: &'a str,
    pub(crate) pieces: Vec<Piece<'a>>,
}

#[derive(Debug)]
pub(crate) enum Piece<'a> {
    /// Never empty.
    Literal(&'a str),
    Placeholder(Placeholder<'a>),
}

impl<'a> Argument<'a> {
    pub(crate) fn placeholders(&self) -> impl Iterator<Item = &Placeholder<'a>> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Placeholder(placeholder) => Some(placeholder),
            Piece::Literal(_) => None,
        })
    }

    /// The literal text that it starts with, without its quotes.
    pub(crate) fn prefix(&self) -> String {
        (self.pieces.iter())
            .map_while(|piece| match piece {
                Piece::Literal(text) => Some(*text),
                Piece::Placeholder(_) => None,
            })
            .collect()
    }

    fn fault(&self) -> Option<SpannedProblem<'a>> {
        let lists = self
            .placeholders()
            .filter(|placeholder| placeholder.param.is_list());
        let problem =
            if self.pieces.len() > 1 && self.placeholders().any(Placeholder::must_stand_alone) {
                Problem::new(
                    "a placeholder with a flag cannot be part of a longer argument",
                    "put spaces around it",
                )
            } else if lists.count() > 1 {
                Problem::new(
                    "one argument cannot hold two lists",
                    "give each list an argument of its own",
                )
            } else {
                return None;
            };
        Some(problem.at(self.source))
    }
}

/// Checks the field and gives its parameters. Plain words need no allocation.
pub(crate) fn params<'a>(
    field: &'a str,
    quoted: bool,
    faults: &mut Vec<SpannedProblem<'a>>,
) -> Vec<Param<'a>> {
    for word in words(field) {
        if let Some(problem) = mistyped(word) {
            faults.push(problem.at(word));
        }
    }
    let mut params: Vec<Param<'a>> = Vec::new();
    if !quoted && !field.contains('{') {
        return params;
    }
    for argument in split(field, quoted, faults) {
        declare(&argument, &mut params, faults);
    }
    params
}

/// Checks `argument`, and adds its parameters to those that are known.
pub(crate) fn declare<'a>(
    argument: &Argument<'a>,
    params: &mut Vec<Param<'a>>,
    faults: &mut Vec<SpannedProblem<'a>>,
) {
    faults.extend(argument.fault());
    for Placeholder { source, param, .. } in argument.placeholders() {
        match params.iter().find(|known| known.name == param.name) {
            None => params.push(param.clone()),
            Some(known) if known == param => {}
            Some(_) => {
                let cause = format!("{} is declared twice, differently", quote(param.name));
                faults.push(Problem::new(cause, "write both alike, or rename one").at(source));
            }
        }
    }
}

/// Words that, taken literally, would run the program without a restraint that was meant for it.
fn mistyped(word: &str) -> Option<Problem> {
    let after_dash = word.strip_prefix(['\u{2010}', '\u{2011}', '–', '—', '−']);
    if after_dash
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '-'))
    {
        let cause = format!("{} starts with a typographic dash", quote(word));
        return Some(Problem::new(cause, "type `-` or `--` instead"));
    }
    let is_restraint = matches!(word, "sandbox=on" | "approve=user" | "approve=operator")
        || (word.starts_with("sha256=") && Options::is_option(word));
    if !is_restraint {
        return None;
    }
    Some(Problem::new(
        format!("the option {} stands among the arguments", quote(word)),
        "options follow one more tab; if it is an argument, quote it and add `args=quoted`",
    ))
}

/// Splits the field on spaces, honouring shell-style quotes if `quoted`.
pub(crate) fn split<'a>(
    field: &'a str,
    quoted: bool,
    faults: &mut Vec<SpannedProblem<'a>>,
) -> Vec<Argument<'a>> {
    let mut scanner = Scanner {
        rest: field,
        quoted,
        faults,
    };
    std::iter::from_fn(|| scanner.argument()).collect()
}

struct Scanner<'a, 'f> {
    rest: &'a str,
    quoted: bool,
    faults: &'f mut Vec<SpannedProblem<'a>>,
}

impl<'a> Scanner<'a, '_> {
    fn argument(&mut self) -> Option<Argument<'a>> {
        self.rest = self.rest.trim_start_matches(' ');
        let start = self.rest;
        if start.is_empty() {
            return None;
        }
        let mut pieces = Vec::new();
        let mut open_quote: Option<&str> = None;
        while let Some(c) = self.rest.chars().next() {
            match c {
                ' ' if open_quote.is_none() => break,
                '{' => pieces.extend(self.brace()),
                _ if !self.quoted => pieces.push(self.literal()),
                '\'' | '"' if open_quote.is_none() => open_quote = Some(self.take(1)),
                _ if open_quote.is_some_and(|mark| mark.starts_with(c)) => {
                    self.take(1);
                    open_quote = None;
                }
                '\\' if open_quote != Some("'") => pieces.extend(self.escape(open_quote.is_some())),
                _ if open_quote.is_none() && CURLY_QUOTES.contains(&c) => {
                    let problem =
                        Problem::new("this is a curly quote", "type a straight `'` or `\"`");
                    let mark = self.take(c.len_utf8());
                    self.faults.push(problem.at(mark));
                }
                _ => pieces.push(self.literal()),
            }
        }
        if let Some(mark) = open_quote {
            let problem = Problem::new("this quote is not closed", "close it before the next tab");
            self.faults.push(problem.at(mark));
        }
        Some(Argument {
            source: &start[..start.len() - self.rest.len()],
            pieces,
        })
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    /// One character, and those after it that can mean nothing special.
    fn literal(&mut self) -> Piece<'a> {
        let is_special = |c: char| " {'\"\\".contains(c) || CURLY_QUOTES.contains(&c);
        let end = self
            .rest
            .char_indices()
            .skip(1)
            .find(|&(_, c)| is_special(c));
        Piece::Literal(self.take(end.map_or(self.rest.len(), |(index, _)| index)))
    }

    fn brace(&mut self) -> Option<Piece<'a>> {
        match Placeholder::read(self.rest) {
            None => Some(self.literal()),
            Some(Ok(placeholder)) => {
                self.take(placeholder.source.len());
                Some(Piece::Placeholder(placeholder))
            }
            Some(Err(fault)) => {
                self.take(fault.at.len());
                self.faults.push(fault);
                None
            }
        }
    }

    fn escape(&mut self, in_double_quotes: bool) -> Option<Piece<'a>> {
        let backslash = self.take(1);
        match self.rest.chars().next() {
            Some(c) if in_double_quotes && !"\"\\$`{".contains(c) => {
                Some(Piece::Literal(backslash))
            }
            Some(_) => Some(self.literal()),
            None => {
                let remedy = "double it; a row cannot continue on the next line";
                self.faults
                    .push(Problem::new("this `\\` escapes nothing", remedy).at(backslash));
                None
            }
        }
    }
}

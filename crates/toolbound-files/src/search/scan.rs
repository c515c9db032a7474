//! Searching files, and wording the lines that are found.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem;
use std::sync::Arc;

use crossbeam_channel::Sender;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use limits_core::Cancel;
use limits_core::internal::fixed::files::{
    CHUNK_BYTES, COMPILED_PATTERN_BYTES, PATTERN_BYTES, SEARCHED_LINE_BYTES, SHOWN_LINE_BYTES,
};
use limits_core::internal::{format_size, quote};
use memchr::memchr;

use super::Search;
use super::pool::Piece;
use crate::error::Error;
use crate::folder::Folder;
use crate::text::{self, Mark, TextStream};

/// Stands between lines that are not neighbours, when context is shown.
pub(super) const SEPARATOR: &[u8] = b"--\n";

pub(super) struct FileToSearch {
    pub(super) folder: Arc<Folder>,
    pub(super) name: OsString,
    pub(super) shown: String,
    /// A file that the caller named is searched even if it is binary.
    pub(super) is_named: bool,
}

/// Each file is named as it is shown.
pub(super) enum Event {
    Output(Vec<u8>),
    CutLine,
    Binary(String),
    /// A binary file that is searched, because the caller named it.
    NamedBinary(String),
    /// The pattern has letters that this file must spell in some other way.
    NotUtf8(String),
    Unread(String, io::Error),
}

/// What all threads of a search look for.
pub(super) struct Query {
    matcher: RegexMatcher,
    is_ascii: bool,
    context: usize,
    files_only: bool,
    keeps_long_lines: bool,
}

impl Query {
    pub(super) fn new(search: &Search<'_>, keeps_long_lines: bool) -> Result<Self, Error> {
        Ok(Self {
            matcher: compile(search)?,
            is_ascii: search.pattern.is_ascii(),
            context: if search.files_only { 0 } else { search.context },
            files_only: search.files_only,
            keeps_long_lines,
        })
    }
}

fn compile(search: &Search<'_>) -> Result<RegexMatcher, Error> {
    let pattern = search.pattern;
    let failure = |cause: &str, remedy: &str| {
        let pattern = quote(pattern);
        Error::Failed(format!("cannot search for {pattern}: {cause}; {remedy}"))
    };
    if pattern.len() > PATTERN_BYTES {
        return Err(failure("it is too long", "search for a part of it"));
    }
    let built = RegexMatcherBuilder::new()
        .case_insensitive(search.ignore_case)
        .fixed_strings(search.literal)
        .multi_line(true)
        // `$` matches before a CRLF, unless the CR is what is looked for.
        .crlf(!pattern.contains(r"\r"))
        .line_terminator(Some(b'\n'))
        .size_limit(COMPILED_PATTERN_BYTES)
        .dfa_size_limit(COMPILED_PATTERN_BYTES)
        .build(pattern);
    built.map_err(|error| match error.kind() {
        grep_regex::ErrorKind::NotAllowed(_) => {
            failure("a match cannot span lines", "search for one of them")
        }
        _ => {
            // The lines before the last one draw the pattern.
            let message = error.to_string();
            let cause = message.lines().last().unwrap_or_default();
            let cause = cause.trim_start_matches("error: ");
            failure(cause, "mend the pattern, or set `literal` for plain text")
        }
    })
}

/// One thread's searcher and buffers.
pub(super) struct Scanner<'a> {
    query: &'a Query,
    ended: &'a Cancel,
    /// A matcher of its own saves each thread a lock.
    matcher: RegexMatcher,
    searcher: Searcher,
    start: Vec<u8>,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(query: &'a Query, ended: &'a Cancel) -> Self {
        Self {
            query,
            ended,
            matcher: query.matcher.clone(),
            searcher: SearcherBuilder::new()
                .before_context(query.context)
                .after_context(query.context)
                .heap_limit(Some(SEARCHED_LINE_BYTES))
                .bom_sniffing(false)
                .build(),
            start: vec![0; CHUNK_BYTES],
        }
    }

    pub(super) fn search_batch(&mut self, files: &[FileToSearch], pieces: &Sender<Piece>) {
        let mut findings = Findings {
            pieces,
            events: Vec::new(),
            output: Vec::new(),
            has_cut_line: false,
        };
        for file in files {
            if self.ended.is_cancelled() {
                return;
            }
            match self.search_file(file, &mut findings) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    let event = Event::Unread(file.shown.clone(), in_plain_words(error));
                    findings.events.push(event);
                }
            }
        }
        // Nobody is left to tell if the call has ended.
        let _ = findings.send(true);
    }

    fn search_file(&mut self, file: &FileToSearch, findings: &mut Findings<'_>) -> io::Result<()> {
        let (mut opened, metadata) = file.folder.listed_file(&file.name)?;
        let length = opened.read(&mut self.start)?;
        let start = &self.start[..length];
        let mut printer = Printer {
            query: self.query,
            file,
            findings,
            has_printed: false,
        };

        // Most files are short and need no decoding, and so are searched where they lie.
        let is_whole = length as u64 == metadata.len();
        if is_whole && !Mark::of(start).is_present() && memchr(b'\n', start).is_some() {
            if printer.admits(text::is_binary(start), || text::starts_as_utf8(start)) {
                self.searcher.search_slice(&self.matcher, start, printer)?;
            }
            return Ok(());
        }
        let rest = UntilEnded {
            file: opened,
            ended: self.ended,
        };
        let text = TextStream::new(start, rest)?;
        if printer.admits(text.is_binary, || text.starts_as_utf8) {
            self.searcher.search_reader(&self.matcher, text, printer)?;
        }
        Ok(())
    }
}

/// The searcher reports its `heap_limit` only in words.
fn in_plain_words(error: io::Error) -> io::Error {
    if !error.to_string().contains("allocation limit") {
        return error;
    }
    let most = format_size(SEARCHED_LINE_BYTES as u64);
    io::Error::other(format!("a line with its context is over {most}"))
}

/// A file that gives a little at a time, and fails once its call has ended.
struct UntilEnded<'a> {
    file: File,
    ended: &'a Cancel,
}

impl Read for UntilEnded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended.is_cancelled() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let length = buffer.len().min(CHUNK_BYTES);
        self.file.read(&mut buffer[..length])
    }
}

/// What a batch has given that has not been sent yet.
struct Findings<'a> {
    pieces: &'a Sender<Piece>,
    events: Vec<Event>,
    output: Vec<u8>,
    has_cut_line: bool,
}

impl Findings<'_> {
    fn send(&mut self, is_last: bool) -> io::Result<()> {
        let mut events = mem::take(&mut self.events);
        if !self.output.is_empty() {
            events.push(Event::Output(mem::take(&mut self.output)));
        }
        if self.has_cut_line {
            events.push(Event::CutLine);
        }
        let sent = self.pieces.send(Piece { events, is_last });
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// Words the lines of one file.
struct Printer<'a, 'f> {
    query: &'a Query,
    file: &'a FileToSearch,
    findings: &'a mut Findings<'f>,
    has_printed: bool,
}

impl Printer<'_, '_> {
    /// Whether the file is to be searched. It is reported if not, or if a match could be missed.
    fn admits(&mut self, is_binary: bool, is_utf8: impl FnOnce() -> bool) -> bool {
        let events = &mut self.findings.events;
        if is_binary && !self.file.is_named {
            events.push(Event::Binary(self.file.shown.clone()));
            return false;
        }
        if is_binary {
            events.push(Event::NamedBinary(self.file.shown.clone()));
        } else if !self.query.is_ascii && !is_utf8() {
            events.push(Event::NotUtf8(self.file.shown.clone()));
        }
        true
    }

    fn print(&mut self, number: Option<u64>, mark: char, line: &[u8]) -> io::Result<bool> {
        let output = &mut self.findings.output;
        if !mem::replace(&mut self.has_printed, true) && self.query.context > 0 {
            output.extend_from_slice(SEPARATOR);
        }
        let (file, number) = (&self.file.shown, number.unwrap_or_default());
        write!(output, "{file}{mark}{number}{mark}")?;
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        if self.query.keeps_long_lines || line.len() <= SHOWN_LINE_BYTES {
            output.extend_from_slice(line);
        } else {
            let found = self.query.matcher.find(line).unwrap_or_default();
            text::push_short_line(output, line, found.map_or(0, |found| found.start()));
            self.findings.has_cut_line = true;
        }
        output.push(b'\n');
        if output.len() >= CHUNK_BYTES {
            self.findings.send(false)?;
        }
        Ok(true)
    }
}

impl Sink for Printer<'_, '_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        if self.query.files_only {
            writeln!(self.findings.output, "{}", self.file.shown)?;
            return Ok(false);
        }
        self.print(line.line_number(), ':', line.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.print(line.line_number(), '-', line.bytes())
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.findings.output.extend_from_slice(SEPARATOR);
        Ok(true)
    }
}

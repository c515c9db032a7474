//! Paging and searching stored output, in constant memory. Offsets count characters.

use std::collections::VecDeque;
use std::fmt::Write as _;
use std::io;

use limits_core::Limits;
use limits_core::internal::fixed::runtime::SEARCH_PATTERN_BYTES;
use limits_core::internal::key;
use regex::{Regex, RegexBuilder};

use super::pieces::{Piece, Pieces};
use super::room::Room;
use crate::model::{CallResult, Cause, Refusal, Status};
use crate::store::output::{Gap, StoredOutput};

/// Stands for the part of a line that is not shown, or not stored.
const ELLIPSIS: &str = "…";

pub(super) struct Query {
    pub(super) offset: u64,
    /// Characters in the answer, at most.
    pub(super) limit: usize,
    pub(super) pattern: Option<String>,
}

/// Answers `query` from `stored`. Once `must_stop` says so, it answers with what it has.
pub(super) fn read(
    stored: StoredOutput,
    query: &Query,
    limits: &Limits,
    must_stop: impl Fn() -> bool,
) -> Result<CallResult, Refusal> {
    let pattern = query
        .pattern
        .as_deref()
        .map(|pattern| compile("pattern", pattern, limits))
        .transpose()?;
    let gap = stored.gap;
    let mut pieces = Pieces::new(stored);
    let room = Room::new(query.limit, limits);
    let answer = pieces.skip_to(query.offset).and_then(|()| match &pattern {
        Some(pattern) => search(&mut pieces, pattern, room, limits, must_stop),
        None => page(&mut pieces, room),
    });
    let (text, next_offset) = answer.map_err(unreadable)?;
    let mut result = CallResult::new(Status::Completed);
    if text.is_empty() {
        result.notes.push(match pattern {
            Some(_) if next_offset.is_some() => "no line matched in the time allowed".to_owned(),
            Some(_)
                if query.pattern.as_deref().is_some_and(|typed| {
                    matches!(Regex::new(typed), Err(regex::Error::Syntax(_)))
                }) =>
            {
                "no line holds this text, which is not a valid regular expression".to_owned()
            }
            Some(_) if pieces.has_split_a_line => {
                "no line matches, but in the very long ones a match longer than `max_search_match` is missed".to_owned()
            }
            Some(_) if gap.is_some() => "no stored line matches".to_owned(),
            Some(_) => "no line matches".to_owned(),
            None => format!("the stored output ends at offset {}", pieces.offset),
        });
    }
    if let Some(gap) = gap {
        result.notes.push(describe(gap));
        if (gap.start.offset..gap.end.offset).contains(&query.offset) {
            let note = format!("this answer starts at offset {}", gap.end.offset);
            result.notes.push(note);
        }
    }
    result.total_chars = Some(text.chars().count() as u64);
    result.output = Some(text);
    result.next_offset = next_offset;
    Ok(result)
}

fn describe(gap: Gap) -> String {
    let last_line = gap.end.line - u64::from(!gap.ends_within_line);
    format!(
        "offsets {} to {} (in lines {} to {last_line}) are missing, since the output passed max_stored_output",
        gap.start.offset,
        gap.end.offset - 1,
        gap.start.line,
    )
}

pub(super) fn unreadable(error: io::Error) -> Refusal {
    tracing::warn!(%error, "cannot read a stored output");
    Cause::Storage.because(format!("cannot read the stored output: {error}"))
}

/// Matches `pattern` as a regular expression or as plain text, so `error[E0308]` needs no escapes.
/// `parameter` is its name in a refusal.
pub(in crate::tools) fn compile(
    parameter: &str,
    pattern: &str,
    limits: &Limits,
) -> Result<Regex, Refusal> {
    let limit = limits.max_pattern_size();
    let build = |text: &str| {
        RegexBuilder::new(text)
            .multi_line(true)
            .size_limit(limit)
            .dfa_size_limit(limit)
            .build()
    };
    let too_large = || {
        let message =
            format!("`{parameter}` is too long or too intricate; search for something simpler");
        Cause::InvalidArguments
            .because(message)
            .by_limit(key::max_pattern_size)
    };
    if pattern.len() > SEARCH_PATTERN_BYTES {
        return Err(too_large());
    }
    let literal = regex::escape(pattern);
    match build(pattern) {
        Ok(regex) if literal == pattern => Ok(regex),
        Ok(regex) => Ok(build(&format!("{literal}|{pattern}")).unwrap_or(regex)),
        Err(regex::Error::Syntax(_)) => build(&literal).map_err(|_| too_large()),
        Err(_) => Err(too_large()),
    }
}

/// A page ends at a gap, so that it never joins text that did not stand together.
pub(super) fn page(pieces: &mut Pieces, mut room: Room) -> io::Result<(String, Option<u64>)> {
    let mut text = String::new();
    while let Some(piece) = pieces.next()? {
        let taken = room.take(&piece.text);
        text.push_str(taken);
        if taken.len() < piece.text.len() {
            return Ok((text, Some(piece.offset + taken.chars().count() as u64)));
        }
        if piece.precedes_gap {
            return Ok((text, Some(pieces.offset)));
        }
    }
    Ok((text, None))
}

fn search(
    pieces: &mut Pieces,
    pattern: &Regex,
    room: Room,
    limits: &Limits,
    must_stop: impl Fn() -> bool,
) -> io::Result<(String, Option<u64>)> {
    let mut report = Report {
        text: String::new(),
        room,
        last_line: None,
    };
    let (context, width) = (limits.search_context(), limits.max_search_excerpt());
    let mut before = VecDeque::with_capacity(context);
    let (mut last_match, mut carried) = (None, String::new());
    while let Some(piece) = pieces.next()? {
        if must_stop() {
            return Ok((report.text, Some(piece.offset)));
        }
        // An ellipsis stands for a line's missing part, so that `^` and `$` do not match at a gap.
        if piece.lacks_line_start {
            carried = ELLIPSIS.to_owned();
        }
        let (starts_line, seen) = (carried.is_empty(), carried.len());
        let mut joined = std::mem::take(&mut carried) + piece.text.trim_end_matches('\n');
        if piece.precedes_gap && !piece.text.ends_with('\n') {
            joined.push_str(ELLIPSIS);
        }
        // The first carried character stays out of the search, so that `^` cannot match there.
        let found = match pattern.find_at(&joined, usize::from(!starts_line)) {
            Some(reported) if !starts_line && reported.end() < seen => {
                pattern.find_at(&joined, seen)
            }
            found => found,
        };
        if piece.line_goes_on {
            carried = joined[joined
                .floor_char_boundary(joined.len().saturating_sub(limits.max_search_match()))..]
                .to_owned();
        }

        // A match at the edge may be one only because the rest of the line is missing. If it has
        // been carried whole, the next piece decides.
        let is_undecided =
            |found: &regex::Match<'_>| found.end() == joined.len() && found.len() < carried.len();
        if let Some(found) = found.filter(|found| !is_undecided(found)) {
            let hit = Line {
                text: excerpt(&joined, found.start(), width),
                ..Line::of(&piece, width)
            };
            if !report.add_match(before.drain(..).collect(), &hit) {
                return Ok((report.text, Some(piece.offset)));
            }
            last_match = Some(piece.line);
        } else if starts_line && last_match.is_some_and(|line| piece.line <= line + context as u64)
        {
            report.add(&[(&Line::of(&piece, width), '-')]);
        } else if starts_line {
            if before.len() == context {
                before.pop_front();
            }
            before.push_back(Line::of(&piece, width));
        }
        if piece.precedes_gap {
            before.clear();
            last_match = None;
            report.last_line = None;
        }
    }
    Ok((report.text, None))
}

/// About `width` bytes of `line` around `focus`.
fn excerpt(line: &str, focus: usize, width: usize) -> String {
    let start = if line.len() > width {
        focus.saturating_sub(width / 4)
    } else {
        0
    };
    let (start, end) = (
        line.floor_char_boundary(start),
        line.floor_char_boundary(start + width),
    );
    let ellipsis = |is_cut| if is_cut { ELLIPSIS } else { "" };
    [
        ellipsis(start > 0),
        &line[start..end],
        ellipsis(end < line.len()),
    ]
    .concat()
}

struct Line {
    number: u64,
    offset: u64,
    text: String,
}

impl Line {
    fn of(piece: &Piece, width: usize) -> Self {
        Self {
            number: piece.line,
            offset: piece.offset,
            text: excerpt(piece.text.trim_end_matches('\n'), 0, width),
        }
    }
}

/// Matches laid out as `grep -n` does, each group under the offset at which to page it.
struct Report {
    text: String,
    room: Room,
    last_line: Option<u64>,
}

impl Report {
    /// Adds a match, without its context if that does not fit. The first always goes in, cut
    /// short if need be, so that a caller who follows `next_offset` makes progress.
    fn add_match(&mut self, before: Vec<Line>, hit: &Line) -> bool {
        let mut lines: Vec<_> = before.iter().map(|line| (line, '-')).collect();
        lines.push((hit, ':'));
        if self.add(&lines) || self.add(&[(hit, ':')]) {
            return true;
        }
        let is_first = self.text.is_empty();
        if is_first {
            let line = self.lay_out(&[(hit, ':')]);
            self.text = self.room.take(&line).to_owned();
            self.room = Room::NONE;
        }
        is_first
    }

    fn add(&mut self, lines: &[(&Line, char)]) -> bool {
        let text = self.lay_out(lines);
        let mut room = self.room;
        if room.take(&text).len() < text.len() {
            return false;
        }
        self.text.push_str(&text);
        self.room = room;
        self.last_line = lines.last().map(|(line, _)| line.number);
        true
    }

    fn lay_out(&self, lines: &[(&Line, char)]) -> String {
        let (mut text, mut last_line) = (String::new(), self.last_line);
        for (line, mark) in lines {
            if last_line != Some(line.number - 1) {
                let _ = writeln!(text, "[offset {}]", line.offset);
            }
            let _ = writeln!(text, "{}{mark}{}", line.number, line.text);
            last_line = Some(line.number);
        }
        text
    }
}

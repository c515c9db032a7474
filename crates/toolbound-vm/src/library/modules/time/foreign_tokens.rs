//! Recognises the format tokens of other libraries, such as Moment's `YYYY` and PHP's `i`.
//!
//! A letter that is no token of Nodus is plain text, so these would otherwise be printed as they
//! stand. Plain words such as `UTC` or `Week` must still pass, so a word counts as foreign only
//! if it is a known token, or is made of nothing but tokens. A word that would come out garbled, as
//! `year` would by its `a`, is refused too, and so is a token of Nodus among `%` directives.

use limits_core::internal::fixed::vm::CHECKED_TIME_FORMAT_BYTES;
use limits_core::internal::quote;

use super::tokens::{Part, TOKENS, nodus_parts, strftime_parts};

/// The letters that follow a `%`.
const DIRECTIVE_LETTERS: &str = "AaBbCcDdeFfGgHhIjklMmNnPpQqRrSsTtUuVWwXxYyZz";

const YEAR: &str = "write `yyyy` for the year, or `yy`";
const MONTH: &str = "write `MM` for the month, or `MMM` or `MMMM` for its name";
const DAY: &str = "write `dd` or `d` for the day of the month";
const WEEKDAY: &str = "write `EEE` or `EEEE` for the day of the week";
const HOUR: &str = "write `HH` for the hour, or `hh` for one from 1 to 12";
const MINUTE: &str = "write `mm` for the minute";
const SECOND: &str = "write `ss` for the second, and `SSS` for milliseconds";
const HALF_DAY: &str = "write `a` for AM or PM";
const ZONE: &str = "write `Z` for +0200, `ZZZZ` for +02:00, `z` for CET or `VV` for Europe/Paris";
const ONLY_STRFTIME: &str = "write the whole format with `%`: `%V` is the week, `%q` the quarter and `%j` the day of the year";

pub(super) struct ForeignToken {
    pub(super) message: String,
    pub(super) hint: String,
}

impl ForeignToken {
    fn new(token: &str, advice: &str, to_keep_it: &str) -> Self {
        Self {
            message: format!("{} is not a token of a time format", quote(token)),
            hint: format!("{advice}; {to_keep_it}"),
        }
    }
}

fn checked_part(format: &str) -> &str {
    &format[..format.floor_char_boundary(CHECKED_TIME_FORMAT_BYTES)]
}

/// The first unknown directive in a format such as `%Y-%m-%d`.
pub(super) fn in_strftime(format: &str) -> Option<ForeignToken> {
    for part in strftime_parts(checked_part(format)) {
        if let Part::Directive(directive) = part
            && !directive.ends_with(|letter| DIRECTIVE_LETTERS.contains(letter))
        {
            return Some(unknown_directive(directive));
        }
    }
    among_directives(format)
}

/// The first token that lacks its `%` in a format such as `%Y-MM-DD`.
pub(super) fn among_directives(format: &str) -> Option<ForeignToken> {
    // The format with a bare `%` for each directive, and for nothing else.
    let mut outline = String::new();
    for part in strftime_parts(checked_part(format)) {
        outline.push_str(match part {
            Part::Literal("%") => " ",
            Part::Literal(text) => text,
            _ => "%",
        });
    }
    if !outline.contains('%') {
        return None;
    }
    let mut start = 0;
    for word in outline.split(|c: char| !c.is_ascii_alphabetic()) {
        let (before, rest) = outline.split_at(start);
        let after = &rest[word.len()..];
        if is_doubled_tokens(word) || is_lone_field(before, word, after) {
            return Some(ForeignToken {
                message: format!("{} is not a token of a time format that has `%`", quote(word)),
                hint: "write every field with `%`, as in `%Y-%m-%d %H:%M:%S.%3f`, or none, as in `yyyy-MM-dd HH:mm:ss.SSS`".to_owned(),
            });
        }
        start += word.len() + after.chars().next().map_or(0, char::len_utf8);
    }
    None
}

/// Whether `word` is like `MM`, `DDTHH` or `SSSZ`, as no plain word is.
fn is_doubled_tokens(word: &str) -> bool {
    let runs = word.as_bytes().chunk_by(|a, b| a == b);
    let mut fields = runs.filter(|run| !matches!(*run, b"T" | b"Z")).peekable();
    fields.peek().is_some() && fields.all(|run| run.len() > 1 && b"YyMDdEHhmSs".contains(&run[0]))
}

/// Whether `word` is like the `m` of `%Y-m`. The `h` of `%Hh:%M` is a unit, since it touches a directive.
fn is_lone_field(before: &str, word: &str, after: &str) -> bool {
    let is_field = matches!(
        word,
        "Y" | "y" | "M" | "m" | "D" | "d" | "H" | "h" | "i" | "s"
    );
    let is_joined = matches!(before.as_bytes(), [.., b'%', b'-' | b'/' | b':'])
        || matches!(after.as_bytes(), [b'-' | b'/' | b':', b'%', ..]);
    let touches = |c: char| c == '%' || c.is_ascii_digit();
    is_field && is_joined && !before.ends_with(touches) && !after.starts_with(touches)
}

pub(super) fn unknown_directive(directive: &str) -> ForeignToken {
    let advice = match directive {
        "%L" => "write `%3f` for milliseconds",
        "%i" => "write `%M` for the minute",
        _ => "the usual ones are `%Y %m %d %H %M %S %f %z %b %a`",
    };
    ForeignToken::new(directive, advice, "`%%` is a percent sign")
}

/// The first foreign token in a format such as `yyyy-MM-dd`.
pub(super) fn in_nodus_format(format: &str) -> Option<ForeignToken> {
    let found = |token, advice| {
        Some(ForeignToken::new(
            token,
            advice,
            "plain text goes in single quotes",
        ))
    };
    let format = checked_part(format);
    let has_year_or_hour = format.contains("yy") || format.contains("HH");
    for unquoted in format.split('\'').step_by(2) {
        // Go writes a format as one particular date would look.
        for example in ["2006", "15:04"] {
            if !has_year_or_hour && unquoted.contains(example) {
                return found(example, "write tokens, as in `yyyy-MM-dd HH:mm:ss`");
            }
        }
        for word in unquoted.split(|c: char| !c.is_ascii_alphanumeric()) {
            if let Some(advice) = advice_for_word(word) {
                return found(word, advice);
            }
            if let Some((run, advice)) = first_foreign_run(word) {
                return found(run, advice);
            }
            if would_be_garbled(word) {
                return found(word, advice_for_name(word));
            }
        }
    }
    None
}

/// For tokens that could be part of a plain word, and so count only when they stand alone.
fn advice_for_word(word: &str) -> Option<&'static str> {
    Some(match word {
        "F" | "n" | "LL" | "LLL" | "LLLL" | "MON" | "Mon" | "MONTH" | "Month" => MONTH,
        "Do" | "do" | "j" => DAY,
        "E" | "EE" | "e" | "l" => WEEKDAY,
        "G" | "g" | "K" | "KK" | "k" | "kk" | "HH12" | "HH24" => HOUR,
        "MI" | "mi" => MINUTE,
        "V" | "x" | "xx" | "xxx" => ZONE,
        "Q" | "QQ" | "QQQ" | "q" | "W" | "WW" | "w" | "ww" | "Www" => ONLY_STRFTIME,
        _ => return None,
    })
}

/// Whether `word` has both plain letters and a token of one letter, as `at` and `GMT` have.
fn would_be_garbled(word: &str) -> bool {
    let mut has_plain_letter = false;
    let mut has_short_token = false;
    for part in nodus_parts(word) {
        match part {
            Part::Token { name, .. } => has_short_token |= name.len() == 1,
            // A `T` stands between date and time.
            Part::Literal("T") | Part::Directive(_) => {}
            Part::Literal(text) => has_plain_letter |= text.starts_with(char::is_alphabetic),
        }
    }
    has_plain_letter && has_short_token
}

/// For a word that may be the name of a field, as in `{year}` or `[hour]`.
fn advice_for_name(word: &str) -> &'static str {
    match &*word.to_ascii_lowercase() {
        "year" => YEAR,
        "month" => MONTH,
        "weekday" => WEEKDAY,
        "hour" => HOUR,
        "minute" => MINUTE,
        "second" => SECOND,
        _ => "some of its letters are tokens, like those of `yyyy-MM-dd HH:mm:ss`",
    }
}

/// The first foreign token in a word such as `YYYYMMDDTHHmm`, if all of the word is tokens.
fn first_foreign_run(word: &str) -> Option<(&str, &'static str)> {
    let mut first = None;
    let mut rest = word;
    while let Some(letter) = rest.chars().next() {
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(letter).len());
        // A `T` at the end is that of a zone such as `ADT`, not the one between date and time.
        let is_separator = run == "T" && !after.is_empty();
        if !is_separator && !TOKENS.iter().any(|&(name, _)| name == run) {
            first.get_or_insert((run, advice_for_run(letter, run.len())?));
        }
        rest = after;
    }
    first
}

/// For a letter, repeated `count` times, that is no token of Nodus.
fn advice_for_run(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('Y' | 'y', _) | ('u', 4) => YEAR,
        ('M', _) => MONTH,
        ('D', 3) => ONLY_STRFTIME,
        ('D', _) => DAY,
        ('d', _) | ('E', 5..) => WEEKDAY,
        ('i', 1) => MINUTE,
        ('S', _) | ('f', 2..) => SECOND,
        ('A', 1) | ('a', 2..) | ('t', 2) => HALF_DAY,
        ('X' | 'Z' | 'z', _) => ZONE,
        _ => return None,
    })
}

//! Recognises the format tokens of other libraries, such as Moment's `YYYY` and PHP's `i`.
//!
//! A letter that is no token of Nodus is plain text, so these would otherwise be printed as they
//! stand. Plain words such as `UTC` or `Week` must still pass, so a word counts as foreign only
//! if it is a known token, or is made of nothing but tokens.

use limits_core::internal::fixed::vm::CHECKED_TIME_FORMAT_BYTES;
use limits_core::internal::quote;

use super::tokens::{Part, TOKENS, strftime_parts};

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
    None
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
        }
    }
    None
}

/// For tokens that could be part of a plain word, and so count only when they stand alone.
fn advice_for_word(word: &str) -> Option<&'static str> {
    Some(match word {
        "F" | "n" | "LL" | "LLL" | "LLLL" | "MON" | "Mon" | "MONTH" | "Month" => MONTH,
        "Do" | "j" => DAY,
        "E" | "EE" | "e" | "l" => WEEKDAY,
        "G" | "g" | "K" | "KK" | "k" | "kk" | "HH12" | "HH24" => HOUR,
        "MI" | "mi" => MINUTE,
        "V" | "x" | "xx" | "xxx" => ZONE,
        "Q" | "QQ" | "QQQ" | "q" | "W" | "WW" | "w" | "ww" | "Www" => ONLY_STRFTIME,
        _ => return None,
    })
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

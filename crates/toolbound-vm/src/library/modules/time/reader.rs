//! Reads the fields of a datetime from text, one part of a format at a time.
//!
//! Each method moves past what it reads, and gives `None` if the text does not match.

use jiff::tz::Offset;
use limits_core::internal::fixed::vm::ZONE_NAME_BYTES;

use super::calendar::Fields;
use super::tokens::{Part, nodus_parts, strftime_parts};

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
];
#[rustfmt::skip]
const WEEKDAYS: [&str; 7] = [
    "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday",
];

/// Letters in the short form of a month's or a weekday's name.
const SHORT_NAME_LETTERS: usize = 3;

/// Stands for the whole of a name.
const ALL_LETTERS: usize = usize::MAX;

/// The text that is left, and what has been read from it.
#[derive(Default)]
pub(super) struct Reader<'t> {
    pub(super) rest: &'t str,
    /// Whether `MM`, `dd` and their like may match one digit.
    pub(super) is_lenient: bool,
    pub(super) fields: Fields,
    pub(super) has_year: bool,
    pub(super) day_of_year: Option<i64>,
    pub(super) epoch_seconds: Option<i64>,
    pub(super) is_afternoon: Option<bool>,
    pub(super) offset: Option<Offset>,
    /// Such as `CET`.
    pub(super) abbreviation: Option<&'t str>,
    /// Such as `Europe/Paris`.
    pub(super) zone: Option<&'t str>,
}

impl<'t> Reader<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        let fields = Fields {
            month: 1,
            day: 1,
            ..Fields::default()
        };
        Self {
            rest: text,
            fields,
            ..Self::default()
        }
    }

    pub(super) fn part(&mut self, part: Part) -> Option<()> {
        match part {
            Part::Literal(text) => self.literal(text),
            Part::Token { name, .. } => self.token(name),
            Part::Directive(directive) => self.directive(directive),
        }
    }

    /// A date, or RFC 3339's `2030-06-01T08:00:00.250+05:30`, whose offset may lack its colon.
    pub(super) fn iso8601(&mut self) -> Option<()> {
        self.parts(nodus_parts("yyyy-MM-dd"))?;
        if self.rest.is_empty() {
            return Some(());
        }
        self.rest = self.rest.strip_prefix(['T', 't', ' '])?;
        self.parts(nodus_parts("HH:mm:ss"))?;
        self.directive("%.f")?;
        self.offset = Some(match self.rest.len() {
            1 => self.zulu()?,
            5 => self.numeric_offset("")?,
            6 => self.numeric_offset(":")?,
            _ => return None,
        });
        Some(())
    }

    fn parts<'f>(&mut self, parts: impl Iterator<Item = Part<'f>>) -> Option<()> {
        for part in parts {
            self.part(part)?;
        }
        Some(())
    }

    /// A token of Nodus. Names must be in their usual case.
    fn token(&mut self, token: &str) -> Option<()> {
        let digits = if self.is_lenient { 1 } else { token.len() };
        match token {
            "yyyy" => self.year(4, |year| year)?,
            "yy" => self.year(2, |year| 2000 + year)?,
            "MMMM" => self.fields.month = self.name(&MONTHS, ALL_LETTERS, str::eq)?,
            "MMM" => self.fields.month = self.name(&MONTHS, SHORT_NAME_LETTERS, str::eq)?,
            "MM" | "M" => self.fields.month = self.number(digits, 2)?,
            "dd" | "d" => self.fields.day = self.number(digits, 2)?,
            "HH" | "H" | "hh" | "h" => self.fields.hour = self.number(digits, 2)?,
            "mm" | "m" => self.fields.minute = self.number(digits, 2)?,
            "ss" | "s" => self.fields.second = self.number(digits, 2)?,
            "SSS" => self.fields.ms = self.number(3, 3)?,
            "EEEE" => _ = self.name(&WEEKDAYS, ALL_LETTERS, str::eq)?,
            "EEE" => _ = self.name(&WEEKDAYS, SHORT_NAME_LETTERS, str::eq)?,
            "a" => self.is_afternoon = Some(self.name(&["AM", "PM"], ALL_LETTERS, str::eq)? == 2),
            "ZZZZ" => self.offset = Some(self.zulu().or_else(|| self.numeric_offset(":"))?),
            "Z" => self.offset = Some(self.numeric_offset("")?),
            "z" => {
                self.abbreviation = Some(self.run(1, ZONE_NAME_BYTES, u8::is_ascii_alphabetic)?)
            }
            "VV" => {
                let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
                self.zone = Some(self.run(1, ZONE_NAME_BYTES, is_in_name)?);
            }
            _ => return None,
        }
        Some(())
    }

    /// A directive of strftime. As in C, padding is optional and names may be in any case.
    fn directive(&mut self, directive: &str) -> Option<()> {
        match directive.chars().next_back()? {
            'Y' => self.token("yyyy")?,
            'y' => self.year(2, |year| if year < 69 { 2000 + year } else { 1900 + year })?,
            'm' => self.fields.month = self.padded_number()?,
            'd' | 'e' => self.fields.day = self.padded_number()?,
            'H' | 'I' | 'k' | 'l' => self.fields.hour = self.padded_number()?,
            'M' => self.fields.minute = self.padded_number()?,
            'S' => self.fields.second = self.padded_number()?,
            'j' => self.day_of_year = Some(self.number(1, 3)?),
            'B' | 'b' | 'h' => self.fields.month = self.name_in_any_form(&MONTHS)?,
            'A' | 'a' => _ = self.name_in_any_form(&WEEKDAYS)?,
            'p' | 'P' => self.is_afternoon = Some(self.name_in_any_form(&["AM", "PM"])? == 2),
            // `%.f` is a dot and a fraction, or nothing.
            'f' if directive.contains('.') && self.literal(".").is_none() => {}
            'f' | 'N' => {
                let digits = self.run(1, usize::MAX, u8::is_ascii_digit)?;
                self.fields.ms = format!("{digits:0<3.3}").parse().ok()?;
            }
            's' => {
                let sign = if self.literal("-").is_some() { -1 } else { 1 };
                self.epoch_seconds = Some(sign * self.number(1, 12)?);
            }
            'z' => self.offset = Some(self.offset_in_any_form()?),
            // A zone that has no abbreviation is written as its offset.
            'Z' if self.rest.starts_with(['+', '-']) => self.directive("%z")?,
            'Z' => self.token("z")?,
            'Q' => self.token("VV")?,
            'n' | 't' => _ = self.run(1, usize::MAX, u8::is_ascii_whitespace)?,
            'F' => self.parts(strftime_parts("%Y-%m-%d"))?,
            'D' | 'x' => self.parts(strftime_parts("%m/%d/%y"))?,
            'T' | 'X' => self.parts(strftime_parts("%H:%M:%S"))?,
            'R' => self.parts(strftime_parts("%H:%M"))?,
            'r' => self.parts(strftime_parts("%I:%M:%S %p"))?,
            'c' => self.parts(strftime_parts("%a %b %e %T %Y"))?,
            _ => return None,
        }
        Some(())
    }

    fn literal(&mut self, text: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(text)?;
        Some(())
    }

    /// From `least` to `most` bytes that pass `test`.
    fn run(&mut self, least: usize, most: usize, test: fn(&u8) -> bool) -> Option<&'t str> {
        let length = self.rest.bytes().take(most).take_while(test).count();
        if length < least {
            return None;
        }
        let (run, rest) = self.rest.split_at(length);
        self.rest = rest;
        Some(run)
    }

    fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        self.run(least, most, u8::is_ascii_digit)?.parse().ok()
    }

    /// Two digits, or one that may follow a space.
    fn padded_number(&mut self) -> Option<i64> {
        self.rest = self.rest.strip_prefix(' ').unwrap_or(self.rest);
        self.number(1, 2)
    }

    fn year(&mut self, digits: usize, in_full: fn(i64) -> i64) -> Option<()> {
        self.fields.year = in_full(self.number(digits, digits)?);
        self.has_year = true;
        Some(())
    }

    /// The number, from 1, of one of `names`, each cut to `length`.
    fn name(
        &mut self,
        names: &[&str],
        length: usize,
        equal: fn(&str, &str) -> bool,
    ) -> Option<i64> {
        for (number, name) in (1..).zip(names) {
            let name = &name[..length.min(name.len())];
            if let Some((start, rest)) = self.rest.split_at_checked(name.len())
                && equal(start, name)
            {
                self.rest = rest;
                return Some(number);
            }
        }
        None
    }

    fn name_in_any_form(&mut self, names: &[&str]) -> Option<i64> {
        self.name(names, ALL_LETTERS, str::eq_ignore_ascii_case)
            .or_else(|| self.name(names, SHORT_NAME_LETTERS, str::eq_ignore_ascii_case))
    }

    /// The `Z` that stands for UTC.
    fn zulu(&mut self) -> Option<Offset> {
        self.rest = self.rest.strip_prefix(['Z', 'z'])?;
        Some(Offset::UTC)
    }

    /// `Z`, `+05`, `+0530` or `+05:30`
    fn offset_in_any_form(&mut self) -> Option<Offset> {
        match self.rest.as_bytes() {
            [b'Z' | b'z', ..] => self.zulu(),
            [_, _, _, b':', ..] => self.numeric_offset(":"),
            [_, _, _, b'0'..=b'9', ..] => self.numeric_offset(""),
            _ => offset(self.sign()?, self.number(2, 2)?, 0),
        }
    }

    /// A sign, hours, `separator` and minutes.
    pub(super) fn numeric_offset(&mut self, separator: &str) -> Option<Offset> {
        let sign = self.sign()?;
        let hours = self.number(2, 2)?;
        self.literal(separator)?;
        offset(sign, hours, self.number(2, 2)?)
    }

    fn sign(&mut self) -> Option<i64> {
        if self.literal("+").is_some() {
            return Some(1);
        }
        self.literal("-")?;
        Some(-1)
    }
}

fn offset(sign: i64, hours: i64, minutes: i64) -> Option<Offset> {
    if hours > 23 || minutes > 59 {
        return None;
    }
    Offset::from_seconds((sign * (hours * 3600 + minutes * 60)) as i32).ok()
}

//! Counts, sizes and durations as people write them.
//!
//! An error from a parser is the cause and the remedy; the caller adds the place.

use std::time::Duration;

const TIME_UNITS: &[(&[&str], u64)] = &[
    (&["ms", "msec", "msecs", "millisecond", "milliseconds"], 1),
    (&["s", "sec", "secs", "second", "seconds"], 1_000),
    (&["m", "min", "mins", "minute", "minutes"], 60_000),
    (&["h", "hr", "hrs", "hour", "hours"], 3_600_000),
    (&["d", "day", "days"], 86_400_000),
    (&["w", "week", "weeks"], 604_800_000),
];

/// A lone letter is binary, as in `head -c 2G` and Docker; `GB` is decimal.
const SIZE_UNITS: &[(&[&str], u64)] = &[
    (&["", "b", "byte", "bytes"], 1),
    (&["kib", "ki", "k"], 1 << 10),
    (&["mib", "mi", "m"], 1 << 20),
    (&["gib", "gi", "g"], 1 << 30),
    (&["tib", "ti", "t"], 1 << 40),
    (&["kb"], 1_000),
    (&["mb"], 1_000_000),
    (&["gb"], 1_000_000_000),
    (&["tb"], 1_000_000_000_000),
];

/// Reads `500ms`, `1.5s`, `10 min` or `1h30m`. A number without a unit is refused.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const USAGE: &str = "write a number and a unit, such as 500ms, 30s, 10m or 1h";
    let mut rest = text.trim();
    let mut total = 0_u64;
    loop {
        let (number, unit, after) = split_quantity(rest);
        let scale = scale_of(unit, TIME_UNITS).ok_or(USAGE)?;
        total = total.saturating_add(scaled(number, scale).ok_or(USAGE)?);
        rest = after.trim_start();
        if rest.is_empty() {
            return Ok(Duration::from_millis(total));
        }
    }
}

/// Reads `4096`, `64MiB`, `1.5G` or `10 MB` as bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    const USAGE: &str = "write a number of bytes, or a size such as 512KiB, 64MiB or 1GB";
    let (number, unit, rest) = split_quantity(text.trim());
    let scale = scale_of(unit, SIZE_UNITS).ok_or(USAGE)?;
    let is_part_of_a_byte = scale == 1 && number.contains('.');
    if !rest.is_empty() || is_part_of_a_byte {
        return Err(USAGE.into());
    }
    Ok(scaled(number, scale).ok_or(USAGE)?)
}

pub(crate) fn parse_count(text: &str) -> Result<u64, String> {
    match scaled(text.trim(), 1) {
        Some(count) if !text.contains('.') => Ok(count),
        _ => Err("write a whole number above zero, such as 1000".to_owned()),
    }
}

/// Splits off a leading number and the word after it.
fn split_quantity(text: &str) -> (&str, &str, &str) {
    let end_of = |text: &str, part: fn(char) -> bool| text.find(|c| !part(c)).unwrap_or(text.len());
    let (number, rest) = text.split_at(end_of(text, |c| c.is_ascii_digit() || "._".contains(c)));
    let rest = rest.trim_start();
    let (unit, rest) = rest.split_at(end_of(rest, |c| c.is_ascii_alphabetic()));
    (number, unit, rest)
}

fn scale_of(unit: &str, units: &[(&[&str], u64)]) -> Option<u64> {
    let is_unit = |name: &&str| name.eq_ignore_ascii_case(unit);
    units
        .iter()
        .find(|(names, _)| names.iter().any(is_unit))
        .map(|&(_, scale)| scale)
}

/// A decimal `number` times `scale`, rounded down. Overflow gives `u64::MAX`, which is past
/// every limit's range.
fn scaled(number: &str, scale: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = |text: &'_ str| -> Option<Vec<u64>> {
        text.chars()
            .filter(|&c| c != '_')
            .map(|c| c.to_digit(10).map(u64::from))
            .collect()
    };
    let whole = digits(whole)?;
    let fraction = digits(fraction)?;
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let whole = whole.iter().fold(0_u64, |sum, digit| {
        sum.saturating_mul(10).saturating_add(*digit)
    });
    let fraction = fraction
        .iter()
        .rfold(0, |sum, digit| (sum + digit * scale) / 10);
    Some(whole.saturating_mul(scale).saturating_add(fraction))
}

pub(crate) fn milliseconds(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}

/// Writes a duration so that [`parse_duration`] reads it back: `250ms`, `1.5s`, `120s`, `10m`, `1h`.
pub fn format_duration(time: Duration) -> String {
    match milliseconds(time) {
        millis @ ..1_000 => format!("{millis}ms"),
        millis if millis % 86_400_000 == 0 => format!("{}d", millis / 86_400_000),
        millis if millis % 3_600_000 == 0 => format!("{}h", millis / 3_600_000),
        millis if millis % 60_000 == 0 && millis >= 300_000 => format!("{}m", millis / 60_000),
        millis => {
            let seconds = format!("{}.{:03}", millis / 1_000, millis % 1_000);
            format!("{}s", seconds.trim_end_matches('0').trim_end_matches('.'))
        }
    }
}

/// Writes a size exactly, in the largest binary unit that divides it.
pub fn format_size(bytes: u64) -> String {
    for (unit, shift) in [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)] {
        if bytes != 0 && bytes.trailing_zeros() >= shift {
            return format!("{}{unit}", bytes >> shift);
        }
    }
    format!("{bytes}B")
}

//! Finding the text that a failed edit most likely meant. It is only shown, never replaced.

use std::collections::HashMap;

use limits_core::internal::fixed::files::{
    COMPARED_LINE_BYTES, EXCERPT_LINES, NAMED_PLACES, NEAREST_TEXT_BYTES,
};
use memchr::memmem::Finder;

use super::excerpt::{line_number, show_lines};
use super::{line_numbers, overlapping};
use crate::error::Error;
use crate::host::Host;

/// Prints what comes nearest to `old` in `text`, and returns the next step.
pub(super) fn show(text: &[u8], old: &[u8], host: &mut dyn Host) -> Result<String, Error> {
    let text = &text[..text.len().min(NEAREST_TEXT_BYTES)];
    let old = &old[..old.len().min(NEAREST_TEXT_BYTES)];
    let loose = places_apart_from_spacing(text, old);
    let (first, last, focus, remedy) = if let [(start, end), ref others @ ..] = loose[..] {
        let remedy = if others.is_empty() {
            "the text shown differs from it only in white space, so copy that exactly".to_owned()
        } else {
            format!(
                "it is ambiguous, since lines {} differ from it only in white space; copy one of them exactly",
                line_numbers(text, loose.iter().map(|&(start, _)| start))
            )
        };
        let (first, last) = (line_number(text, start), line_number(text, end));
        (first, last, start, remedy)
    } else if let Some(first) = most_alike_lines(text, old, host)? {
        let remedy = "the nearest text is shown, so copy from that if it is the place";
        (first, first + lines(old).count() - 1, 0, remedy.to_owned())
    } else {
        return Ok("nothing there is like it, so read the file again".to_owned());
    };
    let mut output = b"The nearest text:\n".to_vec();
    show_lines(text, first..=last, focus, &mut output);
    host.print(&output)?;
    Ok(remedy)
}

/// The first few places that equal `old` but for white space, each by its first and last byte.
fn places_apart_from_spacing(text: &[u8], old: &[u8]) -> Vec<(usize, usize)> {
    let (squeezed, wanted) = (without_spacing(text), without_spacing(old));
    if wanted.is_empty() {
        return Vec::new();
    }
    let in_text = |position: usize| {
        let mut kept = (0..text.len()).filter(|&at| !text[at].is_ascii_whitespace());
        kept.nth(position).unwrap_or_default()
    };
    overlapping(&Finder::new(&wanted), &squeezed)
        .take(NAMED_PLACES + 1)
        .map(|start| (in_text(start), in_text(start + wanted.len() - 1)))
        .collect()
}

fn without_spacing(text: &[u8]) -> Vec<u8> {
    let mut squeezed = text.to_vec();
    squeezed.retain(|byte| !byte.is_ascii_whitespace());
    squeezed
}

/// The number of the line at which `old` fits best.
///
/// Each line of `text` that is also in `old` votes, by its length, for the place where `old` would
/// then start. The line that is most like the longest of `old` votes too, for when none is equal.
fn most_alike_lines(text: &[u8], old: &[u8], host: &mut dyn Host) -> Result<Option<usize>, Error> {
    let mut offsets = HashMap::new();
    for (offset, line) in lines(old).enumerate().take(EXCERPT_LINES) {
        offsets.entry(line).or_insert(offset);
    }
    let Some((&longest, &its_offset)) = offsets.iter().max_by_key(|&(line, at)| (line.len(), at))
    else {
        return Ok(None);
    };
    let wanted = comparable(longest);
    let mut votes = HashMap::<usize, usize>::new();
    // A line that shares less than half of its pairs of letters is not alike.
    let (mut best_likeness, mut most_alike) = (0.5, None);
    for (index, line) in lines(text).enumerate() {
        host.go_on()?;
        if line.is_empty() {
            continue;
        }
        if let Some(&offset) = offsets.get(line) {
            *votes.entry(index.saturating_sub(offset)).or_default() += line.len();
        }
        let likeness = strsim::sorensen_dice(&wanted, &comparable(line));
        if likeness > best_likeness {
            (best_likeness, most_alike) = (likeness, Some(index.saturating_sub(its_offset)));
        }
    }
    if let Some(start) = most_alike {
        *votes.entry(start).or_default() += (longest.len() as f64 * best_likeness) as usize;
    }
    let winner = votes
        .into_iter()
        .max_by_key(|&(start, weight)| (weight, std::cmp::Reverse(start)));
    Ok(winner.map(|(start, _)| start + 1))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii)
}

fn comparable(line: &[u8]) -> String {
    String::from_utf8_lossy(&line[..line.len().min(COMPARED_LINE_BYTES)]).to_lowercase()
}

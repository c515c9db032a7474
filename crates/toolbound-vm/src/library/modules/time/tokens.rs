//! Cuts a format into its parts. A format is in the style of Nodus (`yyyy-MM-dd`) or of strftime
//! (`%Y-%m-%d`).

/// Each token and its strftime directive. A token comes before any that is a prefix of it.
pub(super) const TOKENS: [(&str, &str); 24] = [
    ("yyyy", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("M", "%-m"),
    ("dd", "%d"),
    ("d", "%-d"),
    ("EEEE", "%A"),
    ("EEE", "%a"),
    ("HH", "%H"),
    ("H", "%-H"),
    ("hh", "%I"),
    ("h", "%-I"),
    ("mm", "%M"),
    ("m", "%-M"),
    ("ss", "%S"),
    ("s", "%-S"),
    ("SSS", "%3f"),
    ("a", "%p"),
    ("ZZZZ", "%:z"),
    ("Z", "%z"),
    ("z", "%Z"),
    ("VV", "%Q"),
];

pub(super) enum Part<'f> {
    Literal(&'f str),
    /// A token of Nodus, such as `yyyy`.
    Token {
        name: &'static str,
        directive: &'static str,
    },
    /// A `%`, any flags, and a letter.
    Directive(&'f str),
}

/// The parts of a format such as `yyyy-MM-dd'T'HH:mm`.
pub(super) fn nodus_parts(mut rest: &str) -> impl Iterator<Item = Part<'_>> {
    let mut is_quoted = false;
    std::iter::from_fn(move || {
        let token = TOKENS
            .into_iter()
            .find(|(name, _)| !is_quoted && rest.starts_with(name));
        let (part, length) = match (token, rest.chars().next()?) {
            (Some((name, directive)), _) => (Part::Token { name, directive }, name.len()),
            _ if is_quoted && rest.starts_with("''") => (Part::Literal("'"), 2),
            (_, '\'') => {
                is_quoted = !is_quoted;
                (Part::Literal(""), 1)
            }
            (_, other) => (Part::Literal(&rest[..other.len_utf8()]), other.len_utf8()),
        };
        rest = &rest[length..];
        Some(part)
    })
}

/// The parts of a format such as `%Y-%m-%dT%H:%M`.
pub(super) fn strftime_parts(mut rest: &str) -> impl Iterator<Item = Part<'_>> {
    std::iter::from_fn(move || {
        let (part, length) = match directive_length(rest.as_bytes()) {
            Some(length) => (Part::Directive(&rest[..length]), length),
            None if rest.starts_with("%%") => (Part::Literal("%"), 2),
            None => {
                let length = rest.chars().next()?.len_utf8();
                (Part::Literal(&rest[..length]), length)
            }
        };
        rest = &rest[length..];
        Some(part)
    })
}

/// Only a fraction takes a width, so that the `%3A` of a URL stays as it is.
fn directive_length(text: &[u8]) -> Option<usize> {
    match *text {
        [b'%', b'.', b'1'..=b'9', b'f', ..] => Some(4),
        [b'%', b'.', b'f', ..] | [b'%', b'1'..=b'9', b'f' | b'N', ..] => Some(3),
        [b'%', b'-' | b'_' | b'0' | b'^' | b':', letter, ..] if letter.is_ascii_alphabetic() => {
            Some(3)
        }
        [b'%', letter, ..] if letter.is_ascii_alphabetic() => Some(2),
        _ => None,
    }
}

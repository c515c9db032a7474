//! Notices that a script which has failed was written in the other language.

use regex::bytes::Regex;

use super::javascript;
use super::source::Source;
use crate::model::Language;

/// What only Nodus has.
const NODUS: &str = r#"(?m)\btool_call(_all)?\(|^\s*import .*"std:|\bfn\s*\w*\([\w\s,]*\)\s*\{|\b\d+i\b|^\s*for \w+ in .*\{|\bprint\(""#;

/// What only JavaScript has.
const JAVASCRIPT: &str = r#"(?m)\bconsole\.\w+\(|\bawait\s+[\w(]|^\s*const\s+[\w\[{].*=|\bfunction\s*\w*\(|\bJSON\.\w+\("#;

/// `hint`, with the other language named if `source` has more of that one's marks than of its own.
pub(super) fn hint(language: Language, source: &Source, hint: Option<String>) -> Option<String> {
    let marks = |pattern| {
        let regex = Regex::new(pattern).expect("the pattern is valid");
        regex.find_iter(&source.bytes).count()
    };
    let (own, other, advice) = match language {
        _ if javascript::primer().is_err() => return hint,
        Language::Nodus => (
            NODUS,
            JAVASCRIPT,
            "this looks like JavaScript, but was read as Nodus; set `language` to `javascript`",
        ),
        Language::JavaScript => (
            JAVASCRIPT,
            NODUS,
            "this looks like Nodus, but was read as JavaScript; set `language` to `nodus`",
        ),
    };
    if marks(other) <= marks(own) {
        return hint;
    }
    Some(match hint {
        Some(hint) => format!("{advice}. Otherwise, {hint}"),
        None => advice.to_owned(),
    })
}

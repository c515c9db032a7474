//! The patterns of `hide=`, `protect=`, `reveal=` and `unprotect=`. The runtime matches them.

use crate::Row;
use crate::problem::Problem;

/// What a row adds to the patterns of `toolbound.toml`, and lifts from them.
#[derive(Debug, Clone, Default)]
pub struct MaskOptions<'a> {
    /// Added to `hide`.
    pub hide: Vec<&'a str>,
    /// Added to `protect`.
    pub protect: Vec<&'a str>,
    /// Lifted from `hide`.
    pub reveal: Vec<&'a str>,
    /// Lifted from `protect`.
    pub unprotect: Vec<&'a str>,
}

/// The patterns in the options of `row`.
pub fn mask_options<'r, 'a>(row: &'r Row<'a>) -> &'r MaskOptions<'a> {
    &row.options.masks
}

pub(crate) fn pattern(text: &str) -> Result<&str, Problem> {
    match pattern_fault(text) {
        Some((cause, remedy)) => Err(Problem::new(cause, remedy)),
        None => Ok(text),
    }
}

/// Why `pattern` would match nothing, or not what it seems to, and the remedy.
pub fn pattern_fault(pattern: &str) -> Option<(&'static str, &'static str)> {
    let path = pattern.strip_prefix('!').unwrap_or(pattern);
    let escapes_a_letter = path
        .split('\\')
        .skip(1)
        .any(|rest| rest.is_empty() || rest.starts_with(|c: char| c.is_alphanumeric() || c == '.'));
    let has_open_bracket = path
        .rsplit_once('[')
        .is_some_and(|(before, after)| !before.ends_with('\\') && !after.contains(']'));
    // In a row, the comma has already cut `{a,b}` in two.
    let has_alternatives = path
        .replace("[{]", "")
        .split_once('{')
        .is_some_and(|(_, after)| after.contains(',') || !after.contains('}'));
    let is_a_list =
        path.replace("[,]", "").contains(',') || path.contains(" *") || path.contains(" .");
    let fault = if path.trim_matches('/').is_empty() {
        (
            "this pattern is empty",
            "remove it, or write `*` for everything",
        )
    } else if path.trim() != path {
        (
            "this pattern starts or ends with a space",
            "remove the space",
        )
    } else if path.starts_with('#') {
        (
            "a pattern that starts with `#` is a comment",
            "write `[#]` for that character",
        )
    } else if path.starts_with("~/") || path.split('/').any(|part| matches!(part, "." | "..")) {
        (
            "patterns count from the workspace, and take no `~`, `.` or `..`",
            "write `/name` for one at the top of the workspace, or `name` for one at any depth",
        )
    } else if escapes_a_letter {
        ("a backslash does not separate folders", "write `/`")
    } else if has_open_bracket {
        (
            "this pattern has a `[` without its `]`",
            "close it, or write `[[]` for that character",
        )
    } else if has_alternatives {
        (
            "gitignore's patterns have no `{a,b}`",
            "write one pattern for each",
        )
    } else if is_a_list {
        (
            "this looks like several patterns in one",
            "give each its own quotes, or write `[,]` and `[ ]` for those characters",
        )
    } else {
        return None;
    };
    Some(fault)
}

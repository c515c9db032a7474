//! Keeps git from reading a caller's path as a pattern.
//!
//! Most git commands take pathspecs, in which `app/[id]/page.tsx` also matches `app/i/page.tsx`. The
//! prefix `:(literal)` turns that off for one pathspec, and leaves alone the patterns that the row
//! pins. It is wrong wherever git takes a plain file name, as in `git apply FILE` or `-F FILE`, so
//! this module works out which of a row's arguments are pathspecs.

use std::ffi::{OsStr, OsString};

use super::{is_git, subcommand_position};
use crate::Row;
use crate::param::ParamType;
use crate::placeholder::Placeholder;
use crate::template::{Argument, Piece};

const TAKES_PATHSPECS: [&str; 22] = [
    "add",
    "archive",
    "checkout",
    "clean",
    "commit",
    "diff",
    "diff-files",
    "diff-index",
    "diff-tree",
    "format-patch",
    "grep",
    "log",
    "ls-files",
    "reset",
    "restore",
    "rev-list",
    "rm",
    "shortlog",
    "show",
    "stash",
    "status",
    "whatchanged",
];

/// Flags whose value is the next argument and may be a file's name, in any subcommand.
const FLAGS_WITH_FILE: [&str; 11] = [
    "--add-file",
    "--exclude-from",
    "--file",
    "--grep",
    "--message",
    "--output",
    "--output-directory",
    "--pathspec-from-file",
    "--prefix",
    "--template",
    "-O",
];
/// The same for short flags, which other subcommands take without a value.
const SHORT_FLAGS_WITH_FILE: [(&str, &str); 9] = [
    ("archive", "-o"),
    ("commit", "-F"),
    ("commit", "-m"),
    ("commit", "-t"),
    ("format-patch", "-o"),
    ("grep", "-e"),
    ("grep", "-f"),
    ("log", "-S"),
    ("ls-files", "-X"),
];

/// The positions of those `arguments` of `row` that are a caller's path, and a pathspec to git.
pub(crate) fn pathspec_positions(row: &Row<'_>, arguments: &[Argument<'_>]) -> Vec<usize> {
    let mut positions = Vec::new();
    if !is_git(row) || reads_paths_literally(row, arguments) {
        return positions;
    }
    let Some(start) = subcommand_position(arguments) else {
        return positions;
    };
    let subcommand = arguments[start].source;
    let compares_two_files = subcommand == "diff"
        && arguments
            .iter()
            .any(|argument| argument.source == "--no-index");
    if compares_two_files || !takes_pathspecs(&arguments[start]) {
        return positions;
    }
    for position in start + 1..arguments.len() {
        let before = arguments[position - 1].source;
        let is_value_of_flag = FLAGS_WITH_FILE.contains(&before)
            || SHORT_FLAGS_WITH_FILE.contains(&(subcommand, before));
        if is_whole_path(&arguments[position]) && !is_value_of_flag {
            positions.push(position);
        }
    }
    positions
}

/// Whether the row has turned off all patterns, so that git would take `:(literal)` for a name too.
fn reads_paths_literally(row: &Row<'_>, arguments: &[Argument<'_>]) -> bool {
    arguments
        .iter()
        .any(|argument| argument.source == "--literal-pathspecs")
        || row
            .env()
            .iter()
            .any(|&(name, _)| name == "GIT_LITERAL_PATHSPECS")
}

fn takes_pathspecs(subcommand: &Argument<'_>) -> bool {
    match &subcommand.pieces[..] {
        [Piece::Placeholder(placeholder)] => match &placeholder.param.kind {
            ParamType::Enum(names) => names.iter().all(|name| TAKES_PATHSPECS.contains(name)),
            _ => false,
        },
        _ => TAKES_PATHSPECS.contains(&subcommand.source),
    }
}

fn is_whole_path(argument: &Argument<'_>) -> bool {
    matches!(
        &argument.pieces[..],
        [Piece::Placeholder(Placeholder { flag: None, param, .. })] if param.kind == ParamType::Path
    )
}

/// The pathspec that matches `path` and what is below it, and nothing else.
pub(crate) fn literal_pathspec(path: &OsStr) -> OsString {
    let has_wildcard = path
        .as_encoded_bytes()
        .iter()
        .any(|byte| b"*?[\\".contains(byte));
    let mut pathspec = OsString::from(if has_wildcard { ":(literal)" } else { "" });
    pathspec.push(path);
    pathspec
}

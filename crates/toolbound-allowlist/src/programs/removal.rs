//! Recognises a build that removes a folder at the top of its project.
//!
//! `write=dist` lets a tool change what is in `dist`. Removing `dist` itself, or making it again,
//! changes the folder that holds it. This module reads scripts as text, and knows the usual forms.

use std::path::Path;

use limits_core::internal::fixed::allowlist::VARIABLE_LOOKUPS;
use limits_core::internal::quote;

use super::Need;

/// Commands that remove a folder without any flag.
const REMOVERS: [&str; 5] = ["del", "del-cli", "premove", "rimraf", "rmdir"];
/// Calls in JavaScript and Python that remove a folder.
const REMOVING_CALLS: [&str; 8] = [
    "deleteAsync(",
    "remove(",
    "removeSync(",
    "rimraf",
    "rm(",
    "rmSync(",
    "rmdirSync(",
    "rmtree(",
];
const OUTPUT_FOLDERS: [&str; 4] = ["dist", "build", "out", "lib"];

/// The need of `code` to write in `project` itself. `definitions` is where its variables are set.
pub(super) fn need(project: &Path, code: &str, definitions: &str) -> Option<Need> {
    let folder = removed_by_command(code, definitions).or_else(|| removed_by_call(code))?;
    Some(Need::write(
        project,
        format!("the project's commands remove {}", quote(folder)),
        Some("have them empty that folder instead"),
    ))
}

fn removed_by_command<'a>(code: &'a str, definitions: &'a str) -> Option<&'a str> {
    let mut lookups = 0;
    for command in code.split(['\n', ';', '&', '|']) {
        if command.trim_start().starts_with(['#', '/', '*']) {
            continue;
        }
        let mut is_rm = false;
        let mut removes_folders = false;
        for word in command.split_whitespace() {
            let name = word.trim_start_matches(['@', '-', '+']);
            if removes_folders && !word.starts_with('-') {
                lookups += usize::from(word.contains('$'));
                let definitions = if lookups > VARIABLE_LOOKUPS {
                    ""
                } else {
                    definitions
                };
                if let Some(folder) = top_level_name(word, definitions) {
                    return Some(folder);
                }
            } else if is_rm && word.starts_with('-') && word.contains(['r', 'R']) {
                removes_folders |= word != "--force" && word != "--verbose";
            } else {
                is_rm |= matches!(name, "rm" | "/bin/rm" | "$(RM)");
                removes_folders |= REMOVERS.contains(&name);
            }
        }
    }
    None
}

/// The entry that `operand` names, if it lies directly in the working folder.
fn top_level_name<'a>(operand: &'a str, definitions: &'a str) -> Option<&'a str> {
    let mut path = operand.trim_matches(['"', '\'']);
    if let Some(variable) = path.strip_prefix('$') {
        path = value_of(
            variable.trim_matches(['(', ')', '{', '}', '/']),
            definitions,
        )?;
    }
    let name = path.trim_start_matches("./").trim_end_matches('/');
    let is_plain = |c: char| c.is_alphanumeric() || "._-".contains(c);
    if name.is_empty() || !name.chars().all(is_plain) {
        return None;
    }
    Some(name)
}

/// The value that a shell script or a makefile gives to `variable`.
fn value_of<'a>(variable: &str, definitions: &'a str) -> Option<&'a str> {
    definitions.lines().find_map(|line| {
        let rest = line.trim_start().strip_prefix(variable)?;
        let value = rest
            .trim_start_matches([' ', '\t', ':', '?'])
            .strip_prefix('=')?;
        Some(value.trim().trim_matches(['"', '\'']))
    })
}

/// A call's argument is often a variable, so the folder may be named anywhere in `code`.
fn removed_by_call(code: &str) -> Option<&str> {
    let starts_a_word = |(at, _): (usize, &str)| !code[..at].ends_with(char::is_alphanumeric);
    let is_called = |call: &&str| code.match_indices(call).any(starts_a_word);
    if !REMOVING_CALLS.iter().any(is_called) {
        return None;
    }
    code.split(['"', '\'', '`'])
        .map(|text| text.trim_start_matches(['.', '/']).trim_end_matches('/'))
        .find(|text| OUTPUT_FOLDERS.contains(text))
}

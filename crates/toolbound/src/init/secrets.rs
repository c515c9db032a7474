//! What a starter policy hides.

use std::path::Path;

use limits_core::internal::fixed::command::NAMED_HIDDEN_FILES;
use serde_json::json;
use toolbound_allowlist::internal::text_in;
use toolbound_runtime::internal::{escape_controls, present_matches, tracked_matches};

const USUAL_SECRETS: [&str; 5] = [".env", ".env.*", "!.env.example", "*.pem", "*.key"];

/// They hold certificates that their programs need, and too many files to search.
const DEPENDENCY_FOLDERS: [&str; 5] = ["node_modules", ".venv", "venv", ".tox", "target"];

/// The patterns of `hide` and of `unscanned` for `project`.
fn patterns(project: &Path) -> (Vec<String>, Vec<String>) {
    let mut secrets = Vec::from(USUAL_SECRETS);
    if npmrc_lines(project)
        .iter()
        .any(|line| is_npm_credential(line))
    {
        secrets.push("/.npmrc");
    }
    let mut hide = Vec::from_iter(secrets.iter().map(|&pattern| pattern.to_owned()));
    // Hiding a tracked file would keep nothing secret, and git would show it as changed.
    for file in tracked_matches(project, &secrets) {
        if let Some(file) = file.to_str() {
            hide.push(format!("!/{}", literal_pattern(file)));
        }
    }
    let mut unscanned = Vec::from(DEPENDENCY_FOLDERS.map(str::to_owned));
    // `.env` is also a common name for a Python environment.
    if project.join(".env/pyvenv.cfg").is_file() {
        hide.push("!/.env/".to_owned());
        unscanned.push("/.env".to_owned());
    }
    (hide, unscanned)
}

/// The lines of the project's `.npmrc`. For npm, a lone carriage return ends one too.
pub(super) fn npmrc_lines(project: &Path) -> Vec<String> {
    let text = text_in(&project.join(".npmrc")).unwrap_or_default();
    text.split(['\r', '\n']).map(str::to_owned).collect()
}

/// A value such as `${NPM_TOKEN}` only names a variable.
fn is_npm_credential(line: &str) -> bool {
    let (key, value) = line.split_once('=').unwrap_or_default();
    let mut endings = ["_authToken", "_auth", "_password"].iter();
    endings.any(|ending| key.trim_end().ends_with(ending)) && !value.contains("${")
}

/// A line for each file of `project` that is hidden, since a program may miss it.
pub(super) fn report(project: &Path) -> String {
    let (hide, unscanned) = patterns(project);
    let hidden = present_matches(project, &hide, &unscanned);
    let mut report = String::new();
    for file in hidden.iter().take(NAMED_HIDDEN_FILES) {
        report += &format!("Hid   {}\n", escape_controls(&file.to_string_lossy()));
    }
    if hidden.len() > NAMED_HIDDEN_FILES {
        report += &format!("Hid   {} more\n", hidden.len() - NAMED_HIDDEN_FILES);
    }
    if !hidden.is_empty() {
        report += "If your tests need one of these, `--reveal PATTERN` lets `shell` and `terminal` read it.\n";
    }
    report
}

/// The lines of `toolbound.toml` that hide the usual secrets of `project`.
pub(super) fn settings(project: &Path) -> String {
    let (hide, unscanned) = patterns(project);
    format!(
        "# No tool can read these. The patterns are gitignore's, and `!` makes an exception.\n\
         hide = {}\n\
         # The patterns do not look inside these folders.\n\
         unscanned = {}\n",
        json!(hide),
        json!(unscanned)
    )
}

/// A pattern that matches only the path `text`.
pub(super) fn literal_pattern(text: &str) -> String {
    let mut pattern = String::new();
    for c in text.chars() {
        match c {
            '*' | '?' | '[' | '{' | ',' | ' ' => pattern.extend(['[', c, ']']),
            '\\' => pattern.push('?'),
            _ => pattern.push(c),
        }
    }
    pattern
}

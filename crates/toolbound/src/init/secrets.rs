//! What a starter policy hides.

use std::path::Path;

use serde_json::json;
use toolbound_runtime::internal::tracked_matches;

const USUAL_SECRETS: [&str; 5] = [".env", ".env.*", "!.env.example", "*.pem", "*.key"];

/// They hold certificates that their programs need, and too many files to search.
const DEPENDENCY_FOLDERS: [&str; 5] = ["node_modules", ".venv", "venv", ".tox", "target"];

/// The lines of `toolbound.toml` that hide the usual secrets of `project`.
pub(super) fn settings(project: &Path) -> String {
    let mut hide = Vec::from(USUAL_SECRETS.map(str::to_owned));
    // Hiding a tracked file would keep nothing secret, and git would show it as changed.
    for file in tracked_matches(project, &USUAL_SECRETS) {
        if let Some(file) = file.to_str() {
            hide.push(format!("!/{}", literal_pattern(file)));
        }
    }
    let mut unscanned = Vec::from(DEPENDENCY_FOLDERS);
    // `.env` is also a common name for a Python environment.
    if project.join(".env/pyvenv.cfg").is_file() {
        hide.push("!/.env/".to_owned());
        unscanned.push("/.env");
    }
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
fn literal_pattern(text: &str) -> String {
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

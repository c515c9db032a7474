//! Rules for each Rust file.

use std::fs;

use anyhow::{Context, Result};

use crate::shell::{root, source_files};

/// The files that may hold `unsafe`: the calls of the kernel, and those of QuickJS.
const UNSAFE_FILES: [&str; 2] = [
    "crates/toolbound-exec/src/linux/sys.rs",
    "crates/toolbound-js/src/engine/raw.rs",
];

pub(super) fn breaches() -> Result<Vec<String>> {
    let mut breaches = Vec::new();
    for file in source_files("rs")? {
        let text = fs::read_to_string(root().join(&file)).context(file.clone())?;
        breaches.extend(
            check(&file, &text)
                .into_iter()
                .map(|(line, rule)| format!("{file}:{line}: {rule}")),
        );
    }
    Ok(breaches)
}

/// The lines of `file` that break a rule, each with its remedy.
fn check(file: &str, text: &str) -> Vec<(usize, &'static str)> {
    let mut breaches = Vec::new();
    if !text.starts_with("//!") {
        breaches.push((1, "open the file with a `//!` line that says its one job"));
    }
    let is_crate_root = file.ends_with("/src/lib.rs") || file.ends_with("/src/main.rs");
    let source_folder = file.trim_end_matches("lib.rs");
    if is_crate_root
        && !UNSAFE_FILES
            .iter()
            .any(|other| other.starts_with(source_folder))
        && !text.contains("\n#![forbid(unsafe_code)]")
    {
        breaches.push((1, "add `#![forbid(unsafe_code)]`"));
    }
    for (line, number) in text.lines().zip(1..) {
        let code = code_of(line);
        let mut words = code.split(|c: char| !c.is_alphanumeric() && c != '_');
        if !UNSAFE_FILES.contains(&file) && words.any(|word| word == "unsafe") {
            breaches.push((
                number,
                "move this `unsafe` to the system-call module of toolbound-exec",
            ));
        }
    }
    breaches
}

/// The line without its comment and its strings. It is no lexer; the `unsafe_code` lint backs it up.
pub(super) fn code_of(line: &str) -> String {
    let outside_strings: String = line.replace("\\\"", "").split('"').step_by(2).collect();
    outside_strings
        .split("//")
        .next()
        .unwrap_or_default()
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(file: &str, text: &str) -> Vec<usize> {
        check(file, text)
            .into_iter()
            .map(|(line, _)| line)
            .collect()
    }

    #[test]
    fn each_rule_points_at_its_line() {
        let text = "use a;\npub const MAX_X: u8 = 1;\nlet s = unsafe { f() };";
        assert_eq!(lines("crates/toolbound-vm/src/lib.rs", text), [1, 1, 3]);
        assert_eq!(lines("crates/limits-core/src/a.rs", text), [1, 3]);
        assert_eq!(lines(UNSAFE_FILES[0], text), [1]);
    }

    #[test]
    fn comments_and_strings_are_not_code() {
        let text = "//! Nothing unsafe.\n#![forbid(unsafe_code)]\nf(\"const MAX_X\"); // unsafe";
        assert_eq!(lines("crates/toolbound-vm/src/lib.rs", text), [0; 0]);
    }
}

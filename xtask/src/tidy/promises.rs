//! Each test that the threat model cites for a promise must exist.

use std::fs;

use anyhow::Result;

use crate::shell::{root, source_files};

const PAGE: &str = "docs/security.md";

pub(super) fn breaches() -> Result<Vec<String>> {
    let mut code = String::new();
    for file in source_files("rs")? {
        code += &fs::read_to_string(root().join(file))?;
    }
    let page = fs::read_to_string(root().join(PAGE))?;
    let missing = cited_tests(&page).filter(|test| !code.contains(&format!("fn {test}(")));
    Ok(missing
        .map(|test| {
            format!("{PAGE}: no test is named `{test}`; cite the one that holds the promise")
        })
        .collect())
}

/// The names in the last column of the tables under "Promises".
fn cited_tests(page: &str) -> impl Iterator<Item = &str> {
    let section = page
        .split("\n## ")
        .filter(|section| section.starts_with("Promises"));
    section
        .flat_map(str::lines)
        .filter_map(|row| row.strip_suffix(" |")?.rsplit(" | ").next())
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .filter(|name| !name.ends_with(".rs"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_last_column_of_the_promises_counts() {
        let page = "| a | `level` |\n## Promises\n| `GREEN` runs | `one`, `two`, `all.rs` |";
        assert_eq!(Vec::from_iter(super::cited_tests(page)), ["one", "two"]);
    }
}

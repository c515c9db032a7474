//! Every bound and default lives in `limits-core`.
//!
//! No name or value shows whether a number is a bound. So each numeric constant in another crate
//! must be listed in `facts.txt`, where a reviewer sees it, and a time is never written there at all.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};

use super::sources::code_of;
use crate::shell::{root, source_files};

const FACTS: &str = "xtask/src/tidy/facts.txt";

/// The prices of a script's steps. They bound nothing, and tests pin them.
const COST_TABLE: &str = "crates/toolbound-vm/src/cost.rs";

/// `u8` is left out, since such a constant is a character or a bit.
const NUMBER_TYPES: [&str; 9] = [
    "usize", "u16", "u32", "u64", "i32", "i64", "u128", "f64", "Duration",
];

pub(super) fn breaches() -> Result<Vec<String>> {
    let listed = fs::read_to_string(root().join(FACTS))?;
    let facts = parse_facts(&listed);
    let mut unused = facts.clone();
    let mut breaches = Vec::new();
    for file in source_files("rs")? {
        let Some((name, _)) = file.trim_start_matches("crates/").split_once("/src/") else {
            continue;
        };
        if !file.starts_with("crates/") || name == "limits-core" || file == COST_TABLE {
            continue;
        }
        let text = fs::read_to_string(root().join(&file)).context(file.clone())?;
        let product = text.split("#[cfg(test)]").next().unwrap_or_default();
        for (line, number) in product.lines().zip(1..) {
            let code = code_of(line);
            if has_literal_time(&code) {
                breaches.push(format!("{file}:{number}: move this time to limits-core"));
            } else if let Some(constant) = numeric_constant(&code) {
                let fact = format!("{name} {constant}");
                unused.remove(&fact);
                if !facts.contains(&fact) {
                    breaches.push(format!(
                        "{file}:{number}: move `{constant}` to limits-core, or list it in {FACTS} if it bounds nothing"
                    ));
                }
            }
        }
    }
    for fact in unused {
        breaches.push(format!("{FACTS}: `{fact}` no longer exists; remove it"));
    }
    Ok(breaches)
}

/// Each `CRATE CONSTANT` in lines of the form `CRATE CONSTANT...`.
fn parse_facts(text: &str) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        let name = words.next().unwrap_or_default();
        facts.extend(words.map(|constant| format!("{name} {constant}")));
    }
    facts
}

fn numeric_constant(code: &str) -> Option<&str> {
    let (_, declaration) = code.split_once("const ").or(code.split_once("static "))?;
    let (name, rest) = declaration.split_once(": ")?;
    let (type_name, _) = rest.split_once(" =")?;
    if NUMBER_TYPES.contains(&type_name) {
        Some(name)
    } else {
        None
    }
}

fn has_literal_time(code: &str) -> bool {
    code.split("Duration::").skip(1).any(|call| {
        let (function, arguments) = call.split_once('(').unwrap_or_default();
        (function == "new" || function.starts_with("from_"))
            && arguments.starts_with(|c: char| c.is_ascii_digit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_found_whatever_its_name() {
        assert_eq!(
            numeric_constant("pub(super) const FAST_WORK: usize = 1 << 22;"),
            Some("FAST_WORK")
        );
        assert_eq!(
            numeric_constant("    static PAUSE: Duration ="),
            Some("PAUSE")
        );
        assert_eq!(numeric_constant("const NAME: &str = ;"), None);
        assert!(has_literal_time("sleep(Duration::from_millis(50));"));
        assert!(!has_literal_time(
            "Duration::from_millis(self.duration_ms).max(Duration::ZERO)"
        ));
    }
}

//! Which of a crate's top modules may import which.

use std::fs;

use anyhow::{Context, Result};

use super::sources::code_of;
use crate::shell::{root, source_files};

/// Groups of top modules. A module may import those of its own group and of later ones.
type Layers = &'static [&'static [&'static str]];

const LAYERED_CRATES: [(&str, Layers); 3] = [
    (
        "toolbound-runtime",
        &[
            &["lib"],
            &["operator"],
            &["dispatch"],
            &["runtime"],
            &["pipeline"],
            &["tools"],
            &["store"],
            &["policy"],
            &["schedule"],
            &["model"],
            &["support"],
        ],
    ),
    (
        "toolbound-server",
        &[
            &["lib"],
            &["http"],
            &["stdio"],
            &["mcp"],
            &["wire"],
            &["client"],
            &["state"],
            &["blocking"],
            &["replies"],
            &["intake"],
            &["form"],
            &["exchange"],
            &["quota"],
            &["error"],
        ],
    ),
    (
        "toolbound-vm",
        &[
            &["lib"],
            &["inventory"],
            &["script"],
            &["compiler"],
            &["library"],
            &["machine"],
            &["inputs"],
            &["hints"],
            &["outcome"],
            &["bytecode"],
            &["meter"],
            &["host"],
            &["data"],
            // A value is a handle to an object, an object holds values, and an error is an object.
            &["heap", "value", "unwind"],
            &["cost"],
        ],
    ),
];

pub(super) fn breaches() -> Result<Vec<String>> {
    let mut breaches = Vec::new();
    for file in source_files("rs")? {
        for (name, layers) in LAYERED_CRATES {
            if let Some(path) = file.strip_prefix(&format!("crates/{name}/src/")) {
                let text = fs::read_to_string(root().join(&file)).context(file.clone())?;
                for (line, rule) in check(path, &text, layers) {
                    breaches.push(format!("{file}:{line}: {rule}"));
                }
            }
        }
    }
    Ok(breaches)
}

/// The lines of the file at `path`, counted from `src`, that import upwards.
fn check(path: &str, text: &str, layers: Layers) -> Vec<(usize, String)> {
    let layer_of = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    let module = path.split(['/', '.']).next().unwrap_or_default();
    let Some(own_layer) = layer_of(module) else {
        return vec![(1, format!("give `{module}` a layer in {}", file!()))];
    };
    // This many `super`s lead to the crate's root, and so out of the top module.
    let depth = path.matches('/').count() + usize::from(!path.ends_with("/mod.rs"));
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let product = text.split("#[cfg(test)]").next().unwrap_or_default();

    let mut breaches = Vec::new();
    for (line, number) in product.lines().zip(1..) {
        let code = code_of(line);
        for rest in roots
            .iter()
            .flat_map(|root| code.split(root.as_str()).skip(1))
        {
            let mut words = rest.split(|c: char| !c.is_alphanumeric() && c != '_');
            let imported = words.next().unwrap_or_default();
            let rule = match layer_of(imported) {
                Some(layer) if layer >= own_layer => continue,
                Some(_) => format!("`{module}` must not import `{imported}`, which is above it"),
                None => "name the module that holds the item, one in each `use`".to_owned(),
            };
            breaches.push((number, rule));
        }
    }
    breaches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(path: &str, text: &str) -> Vec<usize> {
        let breaches = check(path, text, &[&["top"], &["middle"], &["bottom"]]);
        breaches.into_iter().map(|(line, _)| line).collect()
    }

    #[test]
    fn an_upward_import_is_found_however_it_is_written() {
        let text = "use crate::bottom::A;\nuse crate::top::B;\nuse crate::Reexported;\n\
            use crate::{bottom, top};\nf(super::super::top::g());\nuse super::sibling;\n// crate::top";
        assert_eq!(lines("middle/a.rs", text), [2, 3, 4, 5]);
        assert_eq!(lines("middle/mod.rs", "use super::top;"), [1]);
        assert_eq!(lines("new.rs", ""), [1]);
    }
}

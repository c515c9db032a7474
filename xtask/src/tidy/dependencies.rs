//! Which crate may depend on which.

use anyhow::Result;
use serde::Deserialize;

use crate::shell::{Run, cargo};

const CORE: &str = "limits-core";
const SYNTAX: &str = "toolbound-syntax";
const VM: &str = "toolbound-vm";
const EXEC: &str = "toolbound-exec";
const ALLOWLIST: &str = "toolbound-allowlist";
const FILES: &str = "toolbound-files";
const CHANGES: &str = "toolbound-changes";
const NET: &str = "toolbound-net";
const JS: &str = "toolbound-js";
const POSTGRES: &str = "toolbound-postgres";
const RUNTIME: &str = "toolbound-runtime";
const SERVER: &str = "toolbound-server";
const COMMAND: &str = "toolbound";

/// Each published crate, and the siblings that it may use. Tests may use any.
const LAYERS: &[(&str, &[&str])] = &[
    (CORE, &[]),
    (SYNTAX, &[CORE]),
    (VM, &[CORE, SYNTAX]),
    (EXEC, &[CORE]),
    (ALLOWLIST, &[CORE]),
    (FILES, &[CORE]),
    (CHANGES, &[CORE]),
    (NET, &[CORE, EXEC, ALLOWLIST]),
    (POSTGRES, &[CORE]),
    (JS, &[CORE, EXEC]),
    (
        RUNTIME,
        &[
            CORE, SYNTAX, VM, EXEC, ALLOWLIST, FILES, CHANGES, NET, JS, POSTGRES,
        ],
    ),
    (SERVER, &[RUNTIME]),
    (COMMAND, &[CORE, ALLOWLIST, RUNTIME, SERVER]),
];

/// The crates that may have async code.
const ASYNC_CRATES: [&str; 2] = [SERVER, POSTGRES];

/// The first words of the names of async crates, as in `tokio-util`.
const ASYNC_FAMILIES: [&str; 8] = [
    "async", "axum", "futures", "hyper", "rmcp", "smol", "tokio", "tower",
];

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    kind: Option<String>,
}

pub(super) fn breaches() -> Result<Vec<String>> {
    let metadata: Metadata =
        serde_json::from_str(&cargo("metadata --no-deps --format-version 1").read()?)?;
    let mut breaches = Vec::new();
    for Package { name, dependencies } in metadata
        .packages
        .iter()
        .filter(|package| package.name != "xtask")
    {
        let direct = dependencies
            .iter()
            .filter(|dependency| dependency.kind.as_deref() != Some("dev"));
        breaches.extend(wrong_direction(
            name,
            direct.map(|dependency| &*dependency.name),
        ));
        if !ASYNC_CRATES.contains(&name.as_str()) {
            let mut tree = cargo("tree --locked --all-features --edges normal --prefix none");
            // `--prune` refuses a crate that is not in the tree.
            match name.as_str() {
                COMMAND => tree.args(["--prune", SERVER, "--prune", POSTGRES]),
                RUNTIME => tree.args(["--prune", POSTGRES]),
                _ => &mut tree,
            };
            breaches.extend(async_use(name, &tree.args(["--package", name]).read()?));
        }
    }
    Ok(breaches)
}

fn wrong_direction<'a>(name: &str, dependencies: impl Iterator<Item = &'a str>) -> Vec<String> {
    let layer = |name: &str| LAYERS.iter().find(|(known, _)| *known == name);
    let Some((_, allowed)) = layer(name) else {
        return vec![format!(
            "{name}: this crate has no place in `LAYERS`; add it in {}",
            file!()
        )];
    };
    dependencies
        .filter(|dependency| layer(dependency).is_some() && !allowed.contains(dependency))
        .map(|sibling| format!("{name}: it depends on {sibling}, but may use only {allowed:?}"))
        .collect()
}

/// `tree` has a line for each crate that `name` pulls in, however indirectly.
fn async_use(name: &str, tree: &str) -> Option<String> {
    let is_async = |line: &&str| {
        line.split([' ', '-'])
            .next()
            .is_some_and(|family| ASYNC_FAMILIES.contains(&family))
    };
    let found = tree.lines().find(is_async)?;
    Some(format!(
        "{name}: it pulls in {found}, but async code belongs in {ASYNC_CRATES:?}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crate_uses_only_its_own_siblings() {
        let count =
            |name, dependencies: &[&str]| wrong_direction(name, dependencies.iter().copied()).len();
        assert_eq!(count(VM, &[CORE, SYNTAX, "indexmap"]), 0);
        assert_eq!(count(VM, &[EXEC, RUNTIME]), 2);
        assert_eq!(count("toolbound-new", &[]), 1);
    }

    #[test]
    fn async_crates_are_found_by_family() {
        assert!(async_use(EXEC, "mio v1.0.0\ntokio-util v0.7.0").is_some());
        assert!(async_use(EXEC, "mio v1.0.0\nhyperloglog v1.0.0").is_none());
    }
}

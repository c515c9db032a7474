//! Checks that every public Rust item of every release is still there, unchanged.
//!
//! `fixtures/release/VERSION/api` has a listing for each library of that release, with one line for
//! each thing that a user's code can rely on. Today's listing must have all of those lines. It may
//! have more.

mod listing;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::shell::{Run, cargo, root};

const RUSTDOC: &str = "xtask/unstable-rustdoc";

pub(crate) fn check() -> Result<()> {
    let json_folder = document(root())?;
    let mut lost = Vec::new();
    for file in released_listings()? {
        let today = listing::of(&json_folder.join(file_name_with(&file, "json")))?;
        let released = fs::read_to_string(&file)?;
        let place = file.strip_prefix(root())?.display();
        for line in missing_lines(&released, &today) {
            lost.push(format!("{place}: {line}"));
        }
    }
    ensure!(
        lost.is_empty(),
        "these released items are gone or have changed; restore them, and add new ones beside them:\n{}",
        lost.join("\n")
    );
    Ok(())
}

/// Writes the listings of the workspace at `SOURCE` into `FOLDER`.
pub(crate) fn record(arguments: &[String]) -> Result<()> {
    let [source, folder] = arguments else {
        bail!("write `cargo xtask record-api SOURCE fixtures/release/VERSION/api`");
    };
    let json_folder = document(Path::new(source))?;
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(json_folder)? {
        let json = entry?.path();
        if json.extension().is_some_and(|found| found == "json") {
            let lines = Vec::from_iter(listing::of(&json)?);
            let file = Path::new(folder).join(file_name_with(&json, "txt"));
            fs::write(file, lines.join("\n") + "\n")?;
        }
    }
    Ok(())
}

fn missing_lines<'a>(released: &'a str, today: &BTreeSet<String>) -> Vec<&'a str> {
    released
        .lines()
        .filter(|&line| !today.contains(line))
        .collect()
}

fn released_listings() -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for release in fs::read_dir(root().join("fixtures/release"))? {
        let release = release?.path();
        if release.is_dir() {
            let folder = release.join("api");
            for file in fs::read_dir(&folder).with_context(|| format!("cannot read {folder:?}"))? {
                files.push(file?.path());
            }
        }
    }
    ensure!(!files.is_empty(), "fixtures/release has no listing");
    Ok(files)
}

fn file_name_with(file: &Path, extension: &str) -> PathBuf {
    Path::new(file.file_name().unwrap_or_default()).with_extension(extension)
}

/// Has rustdoc describe each library of `workspace` in JSON, and returns the folder of those files.
fn document(workspace: &Path) -> Result<PathBuf> {
    let target = workspace.join("target");
    let json_folder = target.join("doc");
    // A file from an earlier run must not stand in for a library that is gone.
    if json_folder.exists() {
        fs::remove_dir_all(&json_folder)?;
    }
    cargo("doc --quiet --locked --workspace --lib --all-features --no-deps --manifest-path")
        .arg(workspace.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(target)
        .env("RUSTDOC", root().join(RUSTDOC))
        .env("RUSTDOCFLAGS", "-Z unstable-options --output-format json")
        .run()?;
    Ok(json_folder)
}

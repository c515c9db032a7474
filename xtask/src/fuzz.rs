//! `cargo xtask fuzz`: runs the targets in `xtask/fuzz` under libFuzzer.
//!
//! A target may have a dictionary, `TARGET.dict`, and a list of seed folders, `TARGET.seeds`.
//! What the fuzzer finds goes under `target/fuzz/TARGET`.

use std::fs;
use std::num::NonZeroU32;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::shell::{Run, command, root};
use crate::tools;

pub(crate) const MANIFEST: &str = "xtask/fuzz/Cargo.toml";
const FOLDER: &str = "xtask/fuzz";
const VERSION: &str = "0.13.2";
const TEN_MINUTES: u32 = 600;

pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let (wanted, seconds) = parse(arguments)?;
    let program = tools::rust_program("cargo-fuzz", VERSION)?;
    let listing = cargo_fuzz(&program, "list").read()?;
    let mut targets: Vec<_> = listing.lines().collect();
    if let Some(wanted) = wanted {
        ensure!(
            targets.contains(&wanted),
            "there is no target {wanted:?}; the targets are {}",
            targets.join(", ")
        );
        targets = vec![wanted];
    }
    targets
        .iter()
        .try_for_each(|target| fuzz(&program, target, seconds))
}

fn parse(arguments: &[String]) -> Result<(Option<&str>, u32)> {
    let (mut target, mut seconds) = (None, TEN_MINUTES);
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        if word == "--seconds" {
            // libFuzzer takes zero for "forever".
            let number = words
                .next()
                .and_then(|number| number.parse::<NonZeroU32>().ok());
            seconds = number
                .context("`--seconds` needs a whole number above zero")?
                .get();
        } else if word.starts_with('-') || target.replace(word).is_some() {
            bail!("unexpected {word:?}; write `cargo xtask fuzz [TARGET] [--seconds N]`");
        }
    }
    Ok((target, seconds))
}

fn cargo_fuzz(program: &Path, action: &str) -> Command {
    let mut cargo_fuzz = command(program);
    cargo_fuzz.args([action, "--fuzz-dir", FOLDER]);
    cargo_fuzz
}

fn fuzz(program: &Path, target: &str, seconds: u32) -> Result<()> {
    let corpus = format!("target/fuzz/{target}/corpus");
    fs::create_dir_all(root().join(&corpus))?;
    let seeds =
        fs::read_to_string(root().join(format!("{FOLDER}/{target}.seeds"))).unwrap_or_default();
    let dictionary =
        Some(format!("{FOLDER}/{target}.dict")).filter(|file| root().join(file).exists());
    cargo_fuzz(program, "run")
        // Sanitizers need a nightly compiler, and the fuzzed code is safe Rust.
        .args(["--sanitizer", "none", "--target-dir", "target/fuzz", target])
        // libFuzzer writes only to the first folder.
        .arg(corpus)
        .args(seeds.lines().filter(|line| !line.is_empty()))
        .args(["--", "-timeout=10", &format!("-max_total_time={seconds}")])
        .arg(format!("-artifact_prefix=target/fuzz/{target}/"))
        .args(dictionary.map(|file| format!("-dict={file}")))
        .run()
}

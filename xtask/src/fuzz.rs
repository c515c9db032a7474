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
    for target in targets {
        fuzzer(&program, target, "--release")?
            .args(["-timeout=10", &format!("-max_total_time={seconds}")])
            .run()?;
    }
    Ok(())
}

/// For CI: each target's seeds and a fixed number of inputs made from them, in a build that is
/// quick to make.
pub(crate) fn short() -> Result<()> {
    let program = tools::rust_program("cargo-fuzz", VERSION)?;
    let listing = cargo_fuzz(&program, "list").read()?;
    ensure!(!listing.trim().is_empty(), "{FOLDER} has no target");
    for target in listing.lines() {
        fuzzer(&program, target, "--dev")?
            .args(["-seed=1", "-runs=2000", "-timeout=60", "-verbosity=0"])
            .run()?;
    }
    Ok(())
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

/// The command that builds and runs `target`. Further arguments go to libFuzzer.
fn fuzzer(program: &Path, target: &str, profile: &str) -> Result<Command> {
    let corpus = format!("target/fuzz/{target}/corpus");
    fs::create_dir_all(root().join(&corpus))?;
    let seeds =
        fs::read_to_string(root().join(format!("{FOLDER}/{target}.seeds"))).unwrap_or_default();
    let dictionary =
        Some(format!("{FOLDER}/{target}.dict")).filter(|file| root().join(file).exists());
    let mut fuzzer = cargo_fuzz(program, "run");
    fuzzer
        .args([profile, "--debug-assertions"])
        // Sanitizers need a nightly compiler, and the fuzzed code is safe Rust.
        .args(["--sanitizer", "none", "--target-dir", "target/fuzz", target])
        // libFuzzer writes only to the first folder.
        .arg(corpus)
        .args(seeds.lines().filter(|line| !line.is_empty()))
        .arg("--")
        .arg(format!("-artifact_prefix=target/fuzz/{target}/"))
        .args(dictionary.map(|file| format!("-dict={file}")));
    Ok(fuzzer)
}

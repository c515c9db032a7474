//! `cargo xtask package`: the binaries, wheels and npm package that users install.

pub(crate) mod check;
mod npm;
mod sources;
mod wheel;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::shell::root;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The oldest C library that the binaries run on, which is also the oldest that Rust supports.
const OLDEST_GLIBC: &str = "2.17";

#[derive(Clone, Copy)]
struct Processor {
    /// As Rust, Python and `uname -m` have it.
    name: &'static str,
    npm_name: &'static str,
}

impl Processor {
    const ALL: [Self; 2] = [
        Self {
            name: "x86_64",
            npm_name: "x64",
        },
        Self {
            name: "aarch64",
            npm_name: "arm64",
        },
    ];

    fn binary_in(self, folder: &Path) -> PathBuf {
        folder.join(format!("toolbound-{}", self.name))
    }
}

pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let mut processors = Vec::new();
    let mut profile = "release";
    for word in arguments {
        match Processor::ALL.iter().find(|known| known.name == word) {
            Some(&processor) => processors.push(processor),
            None if word == "--quick" => profile = "unoptimised",
            None => bail!("{word:?} is not x86_64, aarch64 or --quick"),
        }
    }
    if processors.is_empty() {
        processors.extend(Processor::ALL);
    }
    let output = root().join("target/packages");
    build(&processors, profile, &output)?;
    for file in fs::read_dir(output)? {
        let file = file?;
        println!("{:>10}  {}", file.metadata()?.len(), file.path().display());
    }
    Ok(())
}

/// Replaces the folder `output` with one that holds the binaries and their packages.
fn build(processors: &[Processor], profile: &str, output: &Path) -> Result<()> {
    if output.exists() {
        fs::remove_dir_all(output)?;
    }
    fs::create_dir_all(output)?;
    for &processor in processors {
        let wheel = wheel::build(processor, profile, output)?;
        wheel::extract_binary(&wheel, &processor.binary_in(output))?;
    }
    npm::pack(processors, output)
}

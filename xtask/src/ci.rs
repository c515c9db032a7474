//! `cargo xtask ci`: every check that a change must pass.

use std::env;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use crate::shell::{Run, cargo};
use crate::{clients, deny, fuzz, load, lua, package, python, tidy, tools};

type Step = (&'static str, fn() -> Result<()>);

/// The quick ones come first.
const STEPS: &[Step] = &[
    ("format", format),
    ("tidy", tidy::run),
    ("python", python::lint),
    ("lua", lua::lint),
    ("deny", deny::offline),
    ("clippy", clippy),
    ("test", test),
    ("doc", doc),
    ("python-client", clients::python),
    ("first-run", clients::first_run),
    ("typescript-client", clients::typescript),
    ("conformance", clients::conformance),
    ("load", load::short),
    ("package", package::run),
];

pub(crate) fn step_names() -> String {
    STEPS
        .iter()
        .map(|&(name, _)| name)
        .collect::<Vec<_>>()
        .join(", ")
}

/// Runs the steps in `names`, or all. A failure does not stop the rest, so one run shows them all.
pub(crate) fn run(names: &[String]) -> Result<()> {
    if let Some(unknown) = names
        .iter()
        .find(|name| STEPS.iter().all(|(step, _)| step != name))
    {
        bail!(
            "there is no step {unknown:?}; the steps are {}",
            step_names()
        );
    }
    let mut failed = Vec::new();
    for &(name, step) in STEPS {
        if !names.is_empty() && names.iter().all(|wanted| wanted != name) {
            continue;
        }
        eprintln!("== {name}");
        let start = Instant::now();
        match step() {
            Ok(()) => eprintln!("== {name} passed in {}s\n", start.elapsed().as_secs()),
            Err(error) => {
                eprintln!("== {name} FAILED: {error:#}\n");
                failed.push(name);
            }
        }
    }
    ensure!(
        failed.is_empty(),
        "some steps failed; repeat them with `cargo xtask ci {}`",
        failed.join(" ")
    );
    Ok(())
}

fn format() -> Result<()> {
    cargo("fmt --all --check").run()?;
    cargo("fmt --check --manifest-path")
        .arg(fuzz::MANIFEST)
        .run()
}

fn clippy() -> Result<()> {
    const STRICT: [&str; 4] = ["--all-targets", "--", "--deny", "warnings"];
    cargo("clippy --locked --workspace --all-features")
        .args(STRICT)
        .run()?;
    cargo("clippy --locked --package toolbound-runtime --no-default-features")
        .args(STRICT)
        .run()?;
    // Nothing is linked here, so naming any library spares compiling libFuzzer's C++.
    cargo("clippy --target-dir target --manifest-path")
        .arg(fuzz::MANIFEST)
        .env("CUSTOM_LIBFUZZER_PATH", "unused/libfuzzer.a")
        .args(STRICT)
        .run()
}

/// Unit, integration and doc tests, with the programs that the manual's recipes call.
fn test() -> Result<()> {
    let mut test = cargo("test --locked --workspace --no-fail-fast --");
    let mut folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.insert(0, tools::venv("recipes")?);
    for (program, package) in [("jq", "jq"), ("sqlite3", "sqlite"), ("make", "make")] {
        if let Some(found) = tools::conda_program(program, package)? {
            // One that is already on `PATH` comes as a bare name.
            folders.extend(
                found
                    .parent()
                    .filter(|folder| folder.is_absolute())
                    .map(Into::into),
            );
        } else {
            eprintln!("{program} is not installed, so its recipe goes untested");
            test.args(["--skip", &format!("the_{package}_recipe")]);
        }
    }
    test.env("PATH", env::join_paths(folders)?)
        .env("INSTA_UPDATE", "no")
        .run()
}

fn doc() -> Result<()> {
    cargo("doc --locked --workspace --all-features --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()
}

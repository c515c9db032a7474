//! `cargo xtask ci`: the checks that a change must pass, in two tiers.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use crate::shell::{Run, cargo};
use crate::{api, clients, deny, fuzz, kernels, load, lua, package, python, tidy, tools};

type Step = (&'static str, fn() -> Result<()>);

/// What `cargo xtask ci` runs. The quickest come first.
const USUAL_STEPS: &[Step] = &[
    ("format", format),
    ("tidy", tidy::run),
    ("python", python::lint),
    ("javascript", clients::lint_prelude),
    ("deny", deny::offline),
    ("clippy", clippy),
    ("api", api::check),
    ("test", test),
    ("doc", doc),
    ("python-client", clients::python),
    ("first-run", clients::first_run),
    ("typescript-client", clients::typescript),
    ("conformance", clients::conformance),
];

/// What `--full` adds: the steps that are slow, or that need more than Rust and Python to install.
const FULL_STEPS: &[Step] = &[
    ("lua", lua::lint),
    ("soak", soak),
    ("load", load::short),
    ("team", team),
    ("fuzz", fuzz::short),
    ("hosts", clients::hosts),
    ("frameworks", clients::frameworks),
    ("coding", clients::coding),
    ("kernels", kernels::check),
    ("package", package::check::run),
];

pub(crate) fn describe_steps() -> String {
    let names = |steps: &[Step]| Vec::from_iter(steps.iter().map(|step| step.0)).join(", ");
    format!(
        "The steps of `ci` are {}.\n`--full` adds {}.",
        names(USUAL_STEPS),
        names(FULL_STEPS)
    )
}

/// Runs the chosen steps. A failure does not stop the rest, so one run shows them all.
pub(crate) fn run(arguments: &[String]) -> Result<()> {
    let mut failed = Vec::new();
    for (name, step) in choose(arguments)? {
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

/// The steps that `arguments` name, from either tier. If they name none, a whole tier or both.
fn choose(arguments: &[String]) -> Result<Vec<Step>> {
    let mut steps = [USUAL_STEPS, FULL_STEPS].concat();
    let mut names = Vec::new();
    for word in arguments {
        if steps.iter().any(|(name, _)| name == word) {
            names.push(word.as_str());
        } else if word != "--full" {
            bail!("there is no step {word:?}\n{}", describe_steps());
        }
    }
    if arguments.is_empty() {
        steps.truncate(USUAL_STEPS.len());
    } else if !names.is_empty() {
        steps.retain(|(name, _)| names.contains(name));
    }
    Ok(steps)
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
    // `--all-targets` leaves out a test that never runs on the host.
    cargo("clippy --locked --package toolbound --test guest -- --deny warnings").run()?;
    // Nothing is linked here, so naming any library spares compiling libFuzzer's C++.
    cargo("clippy --target-dir target --manifest-path")
        .arg(fuzz::MANIFEST)
        .env("CUSTOM_LIBFUZZER_PATH", "unused/libfuzzer.a")
        .args(STRICT)
        .run()
}

/// Unit, integration and doc tests, with the programs that they and the manual's recipes call.
fn test() -> Result<()> {
    let mut folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.insert(0, tools::venv("recipes")?);
    if let Some(folder) = clients::node_folder()? {
        folders.insert(1, folder);
    }
    tools::debian_program("musl-gcc", "musl-tools")?;
    tools::debian_program("curl", "curl")?;
    tools::debian_program("openssl", "openssl")?;
    folders.push(tools::postgres()?);
    for (name, conda_package, debian_package) in [
        ("jq", "jq", Some("jq")),
        ("sqlite3", "sqlite", Some("sqlite3")),
        ("make", "make", Some("make")),
        ("git-lfs", "git-lfs=3.7.1", Some("git-lfs")),
        ("javac", "openjdk=21", Some("default-jdk-headless")),
        // Debian's is too old.
        ("go", tools::CONDA_GO, None),
    ] {
        let program = tools::packaged_program(name, conda_package, debian_package)?;
        // One that is already on `PATH` comes as a bare name.
        if program.is_absolute() {
            folders.extend(program.parent().map(Into::into));
        }
    }
    let mut test = cargo_test("--no-fail-fast --");
    for name in soak_tests()? {
        // rustdoc splits an argument at its spaces, and would run only the doc tests that match the rest.
        test.arg("--skip").args(name.split(' ').next());
    }
    test.env("PATH", env::join_paths(folders)?).run()
}

/// Three replicas under failures, and the commands of `docs/team.md`.
fn team() -> Result<()> {
    let mut folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.push(tools::postgres()?);
    tools::debian_program("curl", "curl")?;
    if !Path::new("/usr/sbin/nginx").exists() {
        tools::debian_program("nginx", "nginx-light")?;
    }
    cargo_test("--test team -- --ignored --test-threads 1 --nocapture")
        .env("PATH", env::join_paths(folders)?)
        .run()
}

fn soak() -> Result<()> {
    cargo_test("--test exec -- --exact")
        .args(soak_tests()?)
        .run()
}

/// The tests that `test` leaves to `soak`.
fn soak_tests() -> Result<Vec<String>> {
    let listing = cargo_test("--test exec -- --list soak::").read()?;
    let names: Vec<_> = listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
        .map(str::to_owned)
        .collect();
    ensure!(
        !names.is_empty(),
        "the test target `exec` has no module `soak`; say where it went in {}",
        file!()
    );
    Ok(names)
}

/// `cargo test`, with no test allowed to pass for want of a sandbox or to rewrite its snapshot.
fn cargo_test(arguments: &str) -> Command {
    let mut test = cargo(&format!("test --locked --workspace {arguments}"));
    test.env("TOOLBOUND_REQUIRE_SANDBOX", "1")
        .env("INSTA_UPDATE", "no");
    test
}

fn doc() -> Result<()> {
    cargo("doc --locked --workspace --all-features --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()
}

#[cfg(test)]
mod tests {
    fn chosen(arguments: &[&str]) -> Vec<&'static str> {
        let arguments = Vec::from_iter(arguments.iter().map(|word| word.to_string()));
        let steps = super::choose(&arguments).unwrap();
        steps.iter().map(|step| step.0).collect()
    }

    #[test]
    fn full_adds_the_slow_steps_to_the_usual_ones() {
        let (usual, full) = (chosen(&[]), chosen(&["--full"]));
        assert!(usual.contains(&"test") && !usual.contains(&"package"));
        assert!(full.starts_with(&usual) && full.contains(&"package"));
    }

    #[test]
    fn a_step_of_either_tier_can_be_named() {
        assert_eq!(chosen(&["package", "format"]), ["format", "package"]);
        assert!(super::choose(&["--ful".to_owned()]).is_err());
    }
}

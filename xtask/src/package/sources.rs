//! Checks what users build for themselves: the command from git or from its crates, and each library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::VERSION;
use crate::shell::{Run, cargo, command, root};

/// Each library, and the heavy crates that someone who takes it alone must not get.
const LIBRARIES: [(&str, &[&str]); 10] = [
    (
        "limits-core",
        &["mio", "regex-automata", "rusqlite", "tokio"],
    ),
    (
        "toolbound-syntax",
        &["mio", "regex-automata", "rusqlite", "tokio"],
    ),
    (
        "toolbound-allowlist",
        &["mio", "regex-automata", "rusqlite", "tokio"],
    ),
    ("toolbound-exec", &["regex-automata", "rusqlite", "tokio"]),
    ("toolbound-net", &["regex-automata", "rusqlite", "tokio"]),
    ("toolbound-vm", &["mio", "rusqlite", "tokio"]),
    ("toolbound-files", &["mio", "rusqlite", "tokio"]),
    ("toolbound-changes", &["mio", "rusqlite", "tokio"]),
    (
        "toolbound-runtime",
        &["clap", "grep-searcher", "rquickjs", "tokio"],
    ),
    ("toolbound-server", &["clap"]),
];

/// The crates that are checked only as parts of the installed command.
const COMMAND_CRATES: [&str; 3] = ["toolbound-js", "toolbound-postgres", "toolbound"];

/// Checks the last commit, in debug builds.
pub(super) fn check_in(scratch: &Path) -> Result<()> {
    let clone = scratch.join("clone");
    command("git")
        .args(["clone", "--quiet"])
        .arg(root())
        .arg(&clone)
        .run()?;
    let mut from_git = cargo_in(
        scratch,
        "install --debug --locked toolbound --root from-git --git",
    );
    let url = format!("file://{}", clone.display());
    from_git.arg(&url).run()?;
    does_its_main_job(&scratch.join("from-git"))?;
    install_with_pip(&url, &scratch.join("from-pip"))?;
    does_its_main_job(&scratch.join("from-pip"))?;

    // What follows builds each crate, which is all that verifying would do.
    cargo_in(
        &clone,
        "package --locked --workspace --exclude xtask --no-verify",
    )
    .run()?;
    let unpacked = |name: &str| scratch.join(format!("{name}-{VERSION}"));
    let mut patches = String::from("[patch.crates-io]\n");
    for name in LIBRARIES
        .map(|(name, _)| name)
        .into_iter()
        .chain(COMMAND_CRATES)
    {
        let archive = target().join(format!("package/{name}-{VERSION}.crate"));
        command("tar")
            .arg("-xmzf")
            .arg(archive)
            .arg("-C")
            .arg(scratch)
            .run()?;
        patches += &format!("{name}.path = {:?}\n", unpacked(name));
    }
    // These stand in for the registry, which does not have them until they are published.
    fs::create_dir(scratch.join(".cargo"))?;
    fs::write(scratch.join(".cargo/config.toml"), patches)?;
    cargo_in(scratch, "install --debug --root from-crates --path")
        .arg(unpacked("toolbound"))
        .run()?;
    does_its_main_job(&scratch.join("from-crates"))?;
    LIBRARIES
        .iter()
        .try_for_each(|(name, heavy)| works_alone(scratch, name, &unpacked(name), heavy))
}

fn install_with_pip(url: &str, venv: &Path) -> Result<()> {
    command("python3").args(["-m", "venv"]).arg(venv).run()?;
    let mut pip = command(venv.join("bin/pip"));
    share_builds(&mut pip);
    pip.args(["install", "--quiet", "--disable-pip-version-check"])
        // Or pip would keep a debug build among the user's own wheels.
        .arg("--no-cache-dir")
        .arg(format!("git+{url}"))
        .env("MATURIN_PEP517_ARGS", "--profile dev")
        .run()
}

fn does_its_main_job(installation: &Path) -> Result<()> {
    let project = installation.join("project");
    fs::create_dir(&project)?;
    fs::write(
        project.join("tool_allowlist.conf"),
        "count\t/usr/bin/seq\tGREEN\t{to:int}\n",
    )?;
    for (language, script) in [
        (
            "nodus",
            r#"print(tool_call("count", {"to": 2i})["stdout"])"#,
        ),
        (
            "javascript",
            "console.log((await tools.count({to: 2})).stdout)",
        ),
    ] {
        let printed = command(installation.join("bin/toolbound"))
            .current_dir(&project)
            .args(["--state-dir", "../state", "run"])
            .args(["--language", language, "-e", script])
            .read()?;
        ensure!(
            printed == "1\n2\n\n",
            "the installed command printed {printed:?} in {language}"
        );
    }
    Ok(())
}

/// Builds and runs the example that opens a crate's documentation, in a project of its own.
fn works_alone(scratch: &Path, name: &str, source: &Path, heavy: &[&str]) -> Result<()> {
    let library = fs::read_to_string(source.join("src/lib.rs"))?;
    let docs: Vec<_> = library
        .lines()
        .filter_map(|line| line.strip_prefix("//!"))
        .map(str::trim)
        .collect();
    let example = docs
        .split(|line| line.starts_with("```"))
        .nth(1)
        .context("the crate opens with no example")?;
    let example: Vec<_> = example
        .iter()
        .map(|line| line.strip_prefix("# ").unwrap_or(line))
        .collect();
    let main = match example.join("\n") {
        whole if whole.contains("fn main()") => whole,
        body if body.ends_with("(())") => format!("fn main() {{ (|| {{\n{body}\n}})().unwrap() }}"),
        body => format!("fn main() {{\n{body}\n}}"),
    };
    let project = scratch.join(format!("uses-{name}"));
    fs::create_dir_all(project.join("src"))?;
    fs::write(project.join("src/main.rs"), main)?;
    let manifest = format!(
        "[package]\nname = \"uses-{name}\"\nedition = \"2024\"\n[dependencies]\n{name} = \"*\"\n"
    );
    fs::write(project.join("Cargo.toml"), manifest)?;
    cargo_in(&project, "run --quiet").run()?;
    let tree = cargo_in(&project, "tree --quiet --edges normal --prefix none").read()?;
    let unwanted = tree.lines().find(|line| {
        line.split(' ')
            .next()
            .is_some_and(|name| heavy.contains(&name))
    });
    ensure!(unwanted.is_none(), "{name} brings in {unwanted:?}");
    Ok(())
}

fn target() -> PathBuf {
    root().join("target/package-check")
}

fn cargo_in(folder: &Path, arguments: &str) -> Command {
    let mut cargo = cargo(arguments);
    share_builds(cargo.current_dir(folder));
    cargo
}

/// All builds share one folder and one profile, so that each dependency is compiled about once.
fn share_builds(builder: &mut Command) {
    builder
        .env("CARGO_TARGET_DIR", target())
        .env("CARGO_PROFILE_DEV_DEBUG", "false");
}

//! What the coding profile adds to a real build, and what a sandbox costs without a server.

use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::measure::{TRUE, medians, seconds};
use crate::shell::{Run, command, root};
use crate::tools;

/// Builds one of this repository's crates with its dependencies, and runs its tests.
const BUILD_AND_TEST: &str = "cargo test --quiet --locked --offline --package limits-core";

/// A sandbox like Toolbound's: read-only, with private folders, and no network or other processes.
const BUBBLEWRAP_FLAGS: &str =
    "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-all --die-with-parent";

pub(super) fn a_build_through_shell(bench: &mut Bench) -> Result<()> {
    // Outside the checkout, or Cargo would look at this workspace too.
    let folder = env::temp_dir().join(format!("toolbound-bench-{}", std::process::id()));
    let project = folder.join("project");
    let mut clone = command("git");
    clone
        .args(["clone", "--quiet"])
        .arg(root())
        .arg(&project)
        .run()?;
    let in_project = |program: &std::path::Path| {
        let mut command = command(program);
        command.current_dir(&project).env_remove("CARGO_TARGET_DIR");
        for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"] {
            command.env(name, folder.join(name));
        }
        command
    };
    in_project(&bench.binary)
        .args(["init", "--profile", "coding"])
        .read()?;

    let mut contenders = [in_project("bash".as_ref()), in_project(&bench.binary)];
    contenders[0].args(["-c", BUILD_AND_TEST]);
    contenders[1].args(["call", "shell", &format!("command={BUILD_AND_TEST}")]);
    let times = medians(5, |contender| {
        let target = project.join("target");
        if target.exists() {
            fs::remove_dir_all(target)?;
        }
        seconds(|| succeed(&mut contenders[contender]))
    });
    fs::remove_dir_all(&folder)?;
    let [outside, inside] = times?;
    println!("outside {outside:.2} s, through `shell` {inside:.2} s");
    bench.report(
        "A clean build and test run through shell / outside",
        inside / outside,
        1.05,
    );
    Ok(())
}

pub(super) fn a_cold_call(bench: &mut Bench) -> Result<()> {
    let site = bench.site(
        "cold",
        &format!("true\t{TRUE}\tGREEN\t\targs=none sandbox=on\n"),
    )?;
    let mut bubblewrap = command(tools::packaged_program(
        "bwrap",
        "bubblewrap",
        Some("bubblewrap"),
    )?);
    bubblewrap.args(BUBBLEWRAP_FLAGS.split(' ')).arg(TRUE);
    let mut contenders = [bubblewrap, site.command("call true")];
    let [theirs, ours] = medians(301, |contender| {
        seconds(|| succeed(&mut contenders[contender]))
    })?;
    println!(
        "bubblewrap {:.1} ms, Toolbound {:.1} ms",
        theirs * 1e3,
        ours * 1e3
    );
    bench.report(
        "A cold, sandboxed `toolbound call` / bubblewrap",
        ours / theirs,
        1.0,
    );
    Ok(())
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command
        .stdout(Stdio::piped())
        .output()
        .context("cannot start a contender")?;
    ensure!(output.status.success(), "{command:?} failed: {output:?}");
    Ok(())
}

//! Checks the dependencies against `deny.toml`.

use anyhow::{Result, ensure};

use crate::shell::{Run, command};
use crate::tools;

const VERSION: &str = "0.19.0";

/// The checks whose result depends on the repository alone.
pub(crate) fn offline() -> Result<()> {
    check(&["bans", "licenses", "sources"])
}

pub(crate) fn advisories(arguments: &[String]) -> Result<()> {
    ensure!(arguments.is_empty(), "`advisories` takes no arguments");
    check(&["advisories"])
}

fn check(checks: &[&str]) -> Result<()> {
    command(tools::rust_program("cargo-deny", VERSION)?)
        .args(["--locked", "--workspace", "check", "--hide-inclusion-graph"])
        .args(checks)
        .run()
}

//! The repository's rules that neither the compiler nor clippy knows.

mod dependencies;
mod promises;
mod sources;

use anyhow::{Result, ensure};

pub(crate) fn run() -> Result<()> {
    let breaches = [
        dependencies::breaches()?,
        promises::breaches()?,
        sources::breaches()?,
    ]
    .concat();
    ensure!(breaches.is_empty(), "\n{}", breaches.join("\n"));
    Ok(())
}

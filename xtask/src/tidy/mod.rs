//! The repository's rules that neither the compiler nor clippy knows.

mod bounds;
mod dependencies;
mod modules;
mod promises;
mod sources;

use anyhow::{Result, ensure};

pub(crate) fn run() -> Result<()> {
    let breaches = [
        bounds::breaches()?,
        dependencies::breaches()?,
        modules::breaches()?,
        promises::breaches()?,
        sources::breaches()?,
    ]
    .concat();
    ensure!(breaches.is_empty(), "\n{}", breaches.join("\n"));
    Ok(())
}

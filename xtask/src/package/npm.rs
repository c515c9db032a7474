//! Makes the npm package: `packaging/npm`, and a binary for each processor.
//!
//! One package holds them all. A package for each would be a smaller download, but could not be
//! installed from a file, since npm would look for those in its registry.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Processor, VERSION};
use crate::clients;
use crate::server::copy_files;
use crate::shell::{Run, command, path_with, root};

/// Packs the binaries in the folder `output`, and leaves the package beside them.
pub(super) fn pack(processors: &[Processor], output: &Path) -> Result<()> {
    let staging = tempfile::tempdir()?;
    let staging = staging.path();
    copy_files(&root().join("packaging/npm"), staging)?;
    for name in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
        fs::copy(root().join(name), staging.join(name))?;
    }
    let mut npm_names = Vec::new();
    for processor in processors {
        fs::copy(processor.binary_in(output), processor.binary_in(staging))?;
        npm_names.push(processor.npm_name);
    }

    let manifest_path = staging.join("package.json");
    let mut manifest: Value = serde_json::from_slice(&fs::read(&manifest_path)?)?;
    manifest["version"] = json!(VERSION);
    manifest["cpu"] = json!(npm_names);
    fs::write(manifest_path, format!("{manifest:#}\n"))?;

    command("npm")
        .args(["pack", "--loglevel=warn", "--pack-destination"])
        .arg(output)
        .current_dir(staging)
        .env("PATH", path_with(clients::node_folder()?.as_slice())?)
        .run()
}

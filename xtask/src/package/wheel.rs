//! Builds the command for one processor, as a wheel.
//!
//! Zig compiles the C and links, since it can do so for any processor and any version of glibc.
//! maturin drives it, and refuses a binary that needs more than the wheel's name promises.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{OLDEST_GLIBC, Processor, VERSION};
use crate::shell::{Run, command, path_with, root};
use crate::tools;

/// Builds a wheel in the folder `output`, and returns its path.
pub(super) fn build(processor: Processor, profile: &str, output: &Path) -> Result<PathBuf> {
    let programs = tools::venv("package")?;
    let target = format!("{}-unknown-linux-gnu", processor.name);
    let platform = format!("manylinux_{}", OLDEST_GLIBC.replace('.', "_"));
    let zig_cache = root().join("target/tools/zig-cache");
    let mut maturin = command(programs.join("maturin"));
    maturin
        .args(["build", "--zig", "--compatibility", &platform])
        .args(["--target", &target, "--profile", profile])
        .arg("--out")
        .arg(output)
        .arg("--target-dir")
        .arg(root().join("target/package-build"))
        // `-Zbuild-std` needs this. It is always set, since each change to it would rebuild the
        // macros that the processors share, and all that uses them.
        .env("RUSTC_BOOTSTRAP", "1")
        .env("PATH", path_with(&[programs])?)
        .env("CARGO_ZIGBUILD_CACHE_DIR", &zig_cache)
        .env("ZIG_GLOBAL_CACHE_DIR", &zig_cache)
        .env("ZIG_LOCAL_CACHE_DIR", &zig_cache);
    if !has_standard_library(&target)? {
        let source = standard_library_source()
            .with_context(|| format!("run `rustup target add {target}`, or install micromamba"))?;
        // This variable is Cargo's only way to take that source from outside the toolchain.
        maturin
            .arg("-Zbuild-std=std,panic_unwind")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", source);
    }
    maturin.run()?;

    let tag = format!("{platform}_{}", processor.name);
    for file in fs::read_dir(output)? {
        let file = file?;
        if file.file_name().to_string_lossy().contains(&tag) {
            return Ok(file.path());
        }
    }
    bail!("maturin made no wheel for {tag}")
}

/// Copies the command out of a wheel, so that every package holds the binary that maturin checked.
pub(super) fn extract_binary(wheel: &Path, binary: &Path) -> Result<()> {
    let unpacked = tempfile::tempdir()?;
    command("python3")
        .args(["-m", "zipfile", "--extract"])
        .args([wheel, unpacked.path()])
        .run()?;
    let inside = format!("toolbound-{VERSION}.data/scripts/toolbound");
    fs::copy(unpacked.path().join(inside), binary)?;
    Ok(fs::set_permissions(binary, Permissions::from_mode(0o755))?)
}

fn has_standard_library(target: &str) -> Result<bool> {
    let folder = command("rustc")
        .args(["--print", "target-libdir", "--target", target])
        .read()?;
    Ok(Path::new(folder.trim_end()).exists())
}

fn standard_library_source() -> Result<PathBuf> {
    let version = command("rustc").arg("--version").read()?;
    let version = version.split(' ').nth(1).context("rustc has no version")?;
    let package = format!("rust-src={version}");
    let folder = tools::installed("rust-src", &package, |folder| {
        tools::conda_install(&package, folder)
    })?;
    Ok(folder.join("lib/rustlib/src/rust/library"))
}

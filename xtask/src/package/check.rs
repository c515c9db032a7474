//! The step `package`: the product as it reaches users, away from this checkout.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use super::{OLDEST_GLIBC, Processor, sources};
use crate::apt::Apt;
use crate::shell::{Run, command, path_with, root};
use crate::{clients, tools};

pub(crate) fn run() -> Result<()> {
    ensure!(
        env::consts::ARCH == "x86_64",
        "this step runs the x86-64 packages and emulates ARM64, so it needs an x86-64 machine"
    );
    // Outside the checkout, or cargo would take each folder for part of this workspace.
    let scratch = tempfile::Builder::new()
        .prefix("toolbound-package-")
        .tempdir()?;
    check_packages(&scratch.path().join("packages"))?;
    sources::check_in(scratch.path())
}

fn check_packages(packages: &Path) -> Result<()> {
    let installers = tools::venv("package")?;
    command(installers.join("shellcheck"))
        .arg("packaging/npm/launch.sh")
        .run()?;
    super::build(&Processor::ALL, "unoptimised", packages)?;

    let mut programs = vec![installers.clone()];
    programs.extend(clients::node_folder()?);
    command(tools::venv("clients")?.join("python"))
        .arg(root().join("fixtures/packages/check.py"))
        .arg(packages)
        .arg(pip_wheel(&installers)?)
        .arg(arm_emulator()?)
        .arg(oldest_system("64", "x86_64")?)
        .arg(oldest_system("aarch64", "aarch64")?)
        .env("PATH", path_with(&programs)?)
        .env_remove("PYTHONOPTIMIZE")
        .run()
}

/// A folder with a wheel of pip, which pipx installs for itself when it is first used.
fn pip_wheel(installers: &Path) -> Result<PathBuf> {
    const PIP: &str = "pip==26.3.1";
    tools::installed("pip-wheel", PIP, |folder| {
        command(installers.join("pip"))
            .args(["download", "--quiet", "--disable-pip-version-check", PIP])
            .arg("--dest")
            .arg(folder)
            .run()
    })
}

/// Unpacked, since installing the package would register its emulators with the kernel.
fn arm_emulator() -> Result<PathBuf> {
    const PACKAGE: &str = "qemu-user-static";
    const PROGRAM: &str = "qemu-aarch64-static";
    let folder = tools::installed("qemu-user", PROGRAM, |folder| {
        let work = folder.join("apt");
        let apt = Apt::new(work.clone()).context("the emulator comes from Debian")?;
        apt.unpack(&[PACKAGE.to_owned()], &work.join(PACKAGE))?;
        let program = work.join(PACKAGE).join("usr/bin").join(PROGRAM);
        fs::rename(program, folder.join(PROGRAM))?;
        Ok(fs::remove_dir_all(work)?)
    })?;
    Ok(folder.join(PROGRAM))
}

/// A root folder with the oldest C library that the binaries promise to run on.
fn oldest_system(conda_platform: &str, processor: &str) -> Result<PathBuf> {
    let package = format!("sysroot_linux-{conda_platform}={OLDEST_GLIBC}");
    let folder = tools::installed(&format!("glibc-{processor}"), &package, |folder| {
        tools::conda_install(&package, folder)
    })?;
    Ok(folder.join(format!("{processor}-conda-linux-gnu/sysroot")))
}

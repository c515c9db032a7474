//! Installs what a task lacks under `target/tools`, once.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::postgres::find_programs;
use crate::shell::{Run, cargo, command, is_installed, root};

pub(crate) const CONDA_GO: &str = "go-nocgo=1.26";

/// The folder `target/tools/NAME`, filled by `install` unless it was last filled for `pin`.
///
/// `install` gets a path that does not exist yet. One that fails or is interrupted leaves no
/// stamp, so the next run starts afresh.
pub(crate) fn installed(
    name: &str,
    pin: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    installed_in(&root().join("target/tools"), name, pin, install)
}

/// [`installed`], with another folder in place of `target/tools`.
pub(crate) fn installed_in(
    tools: &Path,
    name: &str,
    pin: &str,
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let folder = tools.join(name);
    let stamp = folder.join(".pin");
    // Installed scripts hold absolute paths, so a moved checkout needs them again.
    let wanted = format!("{}\n{pin}", folder.display());
    if fs::read_to_string(&stamp).is_ok_and(|found| found == wanted) {
        return Ok(folder);
    }
    eprintln!("Installing {name} in {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(tools)?;
    install(&folder).with_context(|| format!("cannot install {name}"))?;
    fs::write(stamp, wanted)?;
    Ok(folder)
}

/// The `bin` folder of a virtual environment with the packages of `xtask/requirements/NAME.txt`.
pub(crate) fn venv(name: &str) -> Result<PathBuf> {
    venv_with(name, &[])
}

/// [`venv`], with further options for `pip install`.
pub(crate) fn venv_with(name: &str, options: &[&str]) -> Result<PathBuf> {
    let requirements = format!("xtask/requirements/{name}.txt");
    let pin = fs::read_to_string(root().join(&requirements)).context(requirements.clone())?;
    let folder = installed(&format!("python-{name}"), &pin, |folder| {
        (command("python3").args(["-m", "venv"]).arg(folder).run()).context(
            "Python lacks its `venv` module; on Debian and Ubuntu, install python3-venv",
        )?;
        command(folder.join("bin/pip"))
            .args(["install", "--quiet", "--disable-pip-version-check"])
            .args(options)
            .args(["--requirement", &requirements])
            .run()
    })?;
    Ok(folder.join("bin"))
}

/// A program that is published as a crate: the one on `PATH`, else conda-forge's build if
/// micromamba can fetch it, else one built from source.
pub(crate) fn rust_program(name: &str, version: &str) -> Result<PathBuf> {
    if is_installed(name) {
        return Ok(name.into());
    }
    let folder = installed(name, version, |folder| {
        if is_installed("micromamba") && conda_install(&format!("{name}={version}"), folder).is_ok()
        {
            return Ok(());
        }
        cargo("install --locked --root")
            .arg(folder)
            .args([name, "--version", version])
            .run()
    })?;
    Ok(folder.join("bin").join(name))
}

/// The program on `PATH`, else the one in conda-forge's package, else the one in Debian's.
///
/// Debian's goes into the system, so it is tried only as root, as in a fresh container.
pub(crate) fn packaged_program(
    name: &str,
    conda_package: &str,
    debian_package: Option<&str>,
) -> Result<PathBuf> {
    if is_installed(name) {
        return Ok(name.into());
    }
    if is_installed("micromamba") {
        let folder = installed(name, conda_package, |folder| {
            conda_install(conda_package, folder)
        })?;
        return Ok(folder.join("bin").join(name));
    }
    match debian_package {
        Some(package) if can_install_from_debian() => debian_program(name, package),
        _ => bail!(
            "{name} is not on PATH; install it, or install micromamba and this task will fetch it"
        ),
    }
}

/// The program on `PATH`, else the one in Debian's package.
pub(crate) fn debian_program(name: &str, package: &str) -> Result<PathBuf> {
    if !is_installed(name) {
        ensure!(
            can_install_from_debian(),
            "{name} is not on PATH; install {package}"
        );
        command("apt-get").args(["update", "--quiet"]).run()?;
        command("apt-get")
            .args(["install", "--quiet", "--yes", package])
            .run()?;
    }
    Ok(name.into())
}

/// The folder of PostgreSQL's programs. Root gets Debian's, since the server runs as another user,
/// who may not be able to enter `target`.
pub(crate) fn postgres() -> Result<PathBuf> {
    if find_programs().is_none() && can_install_from_debian() {
        debian_program("initdb", "postgresql")?;
    }
    match find_programs() {
        Some(folder) => Ok(folder),
        None => Ok(packaged_program("initdb", "postgresql", None)?.with_file_name("")),
    }
}

fn can_install_from_debian() -> bool {
    rustix::process::geteuid().is_root() && is_installed("apt-get")
}

/// Installs a conda-forge package, written `name=version`, with its programs in `folder/bin`.
pub(crate) fn conda_install(package: &str, folder: &Path) -> Result<()> {
    command("micromamba")
        .args([
            "create",
            "--yes",
            "--quiet",
            "--channel",
            "conda-forge",
            "--prefix",
        ])
        .arg(folder)
        .arg(package)
        .run()
}

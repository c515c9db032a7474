//! Downloads QEMU, BusyBox and the kernels from Debian, and unpacks them without installing.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, str};

use anyhow::{Context, Result, ensure};

use super::Kernel;
use crate::apt::Apt;
use crate::shell::{Run, command, root};
use crate::tools;

/// Names another folder for the downloads, so that several checkouts can share them.
const FOLDER_VARIABLE: &str = "TOOLBOUND_GUEST_TOOLS";

const PROGRAMS: &[&str] = &[
    "qemu-system-x86",
    "qemu-system-common",
    "qemu-system-data",
    "seabios",
    "busybox-static",
];

/// The kernel modules that a guest loads, if they are not built in.
const MODULES: &[&str] = &[
    "virtio_pci",
    "9pnet_virtio",
    "9p",
    "virtio_blk",
    "crc32c_generic",
    "ext4",
    "overlay",
];

/// The folder of unpacked packages.
pub(super) struct Packages(PathBuf);

impl Packages {
    pub(super) fn fetch() -> Result<Self> {
        let parent = match env::var_os(FOLDER_VARIABLE) {
            Some(folder) => std::path::absolute(folder)?,
            None => root().join("target/tools"),
        };
        fs::create_dir_all(&parent)?;
        let lock = File::create(parent.join("guest.lock"))?;
        lock.lock()?;
        let pin = format!("{PROGRAMS:?} {:?} {MODULES:?}", Kernel::ALL);
        tools::installed_in(&parent, "guest", &pin, unpack_all).map(Self)
    }

    pub(super) fn busybox(&self) -> PathBuf {
        busybox(&self.0)
    }

    pub(super) fn image(&self, kernel: Kernel) -> PathBuf {
        self.0.join(kernel.version).join("vmlinuz")
    }

    /// A folder of modules whose names sort in the order of loading.
    pub(super) fn modules(&self, kernel: Kernel) -> PathBuf {
        self.0.join(kernel.version).join("modules")
    }

    /// QEMU, told where its libraries and firmware were unpacked.
    pub(super) fn qemu(&self) -> Result<Command> {
        let inside = |path| self.0.join("programs").join(path);
        let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(inside);
        let mut qemu = command(inside("usr/bin/qemu-system-x86_64"));
        qemu.env("LD_LIBRARY_PATH", env::join_paths(libraries)?)
            .env("QEMU_MODULE_DIR", inside("usr/lib/x86_64-linux-gnu/qemu"));
        for firmware in ["usr/share/qemu", "usr/share/seabios"] {
            qemu.arg("-L").arg(inside(firmware));
        }
        Ok(qemu)
    }
}

fn busybox(folder: &Path) -> PathBuf {
    folder.join("programs/bin/busybox")
}

fn unpack_all(folder: &Path) -> Result<()> {
    let work = folder.join("apt");
    let apt = Apt::new(work.clone()).context("the guests need Debian 12 on x86-64")?;
    apt.unpack(
        &apt.with_missing_dependencies(PROGRAMS)?,
        &folder.join("programs"),
    )?;
    for kernel in Kernel::ALL {
        let unpacked = work.join(kernel.version);
        apt.unpack(&[current_image(&apt, kernel)?], &unpacked)?;
        keep_image_and_modules(&unpacked, &folder.join(kernel.version), &busybox(folder))?;
    }
    Ok(fs::remove_dir_all(work)?)
}

/// The package that holds this kernel today. Its name changes with each security update.
fn current_image(apt: &Apt, kernel: Kernel) -> Result<String> {
    let Kernel { version, package } = kernel;
    apt.dependencies(package)?
        .into_iter()
        .find(|name| name.starts_with(&format!("linux-image-{version}.")))
        .with_context(|| format!("{package} is not Linux {version} here, as it is in Debian 12"))
}

/// Copies the few files that a guest needs out of a kernel's package.
fn keep_image_and_modules(unpacked: &Path, target: &Path, busybox: &Path) -> Result<()> {
    let mut modules = Modules {
        busybox,
        waiting: HashMap::new(),
        in_order: Vec::new(),
    };
    fs::create_dir_all(target.join("modules"))?;
    let files = command("find").arg(unpacked).args(["-type", "f"]).read()?;
    for path in files.lines() {
        let name = path.rsplit('/').next().unwrap_or(path);
        if name.starts_with("vmlinuz-") {
            fs::copy(path, target.join("vmlinuz"))?;
        } else if let Some((module, _)) = name.split_once(".ko") {
            modules.waiting.insert(module.replace('-', "_"), path);
        }
    }
    for name in MODULES {
        modules.add(name)?;
    }
    for (number, (name, content)) in modules.in_order.iter().enumerate() {
        let file = format!("modules/{number:02}-{name}.ko");
        fs::write(target.join(file), content)?;
    }
    Ok(())
}

/// Puts modules after those that they depend on.
struct Modules<'a> {
    busybox: &'a Path,
    /// The file of each module that has not been added.
    waiting: HashMap<String, &'a str>,
    in_order: Vec<(String, Vec<u8>)>,
}

impl Modules<'_> {
    fn add(&mut self, name: &str) -> Result<()> {
        // A module without a file is built in, or has been added already.
        let Some(path) = self.waiting.remove(&name.replace('-', "_")) else {
            return Ok(());
        };
        let reader = if path.ends_with(".xz") {
            "xzcat"
        } else {
            "cat"
        };
        let output = command(self.busybox).args([reader, path]).output()?;
        ensure!(output.status.success(), "cannot read {path}");
        let dependencies = output
            .stdout
            .split(|&byte| byte == 0)
            .find_map(|field| field.strip_prefix(b"depends="));
        for dependency in str::from_utf8(dependencies.unwrap_or_default())?.split(',') {
            self.add(dependency)?;
        }
        self.in_order.push((name.to_owned(), output.stdout));
        Ok(())
    }
}

//! Downloads Debian's packages, and unpacks them without installing.
//!
//! apt works here on package lists of its own, so this needs no root and changes nothing outside
//! its folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::shell::{Run, command};

/// apt, with its lists and downloads in one folder.
pub(crate) struct Apt(PathBuf);

impl Apt {
    pub(crate) fn new(folder: PathBuf) -> Result<Self> {
        fs::create_dir_all(folder.join("lists/partial"))?;
        let apt = Self(folder);
        apt.command("apt-get").args(["update", "-qq"]).run()?;
        Ok(apt)
    }

    fn command(&self, program: &str) -> Command {
        let folder = self.0.display();
        let mut apt = command(program);
        apt.env("LC_ALL", "C")
            .arg(format!("-oDir::State::Lists={folder}/lists"))
            .arg(format!("-oDir::Cache={folder}"));
        apt
    }

    pub(crate) fn with_missing_dependencies(&self, packages: &[&str]) -> Result<Vec<String>> {
        let plan = self
            .command("apt-get")
            .args(["install", "--simulate", "--reinstall"])
            .arg("--no-install-recommends")
            .args(packages)
            .read()?;
        Ok(words_after("Inst", &plan))
    }

    pub(crate) fn dependencies(&self, package: &str) -> Result<Vec<String>> {
        let listing = self
            .command("apt-cache")
            .args(["depends", package])
            .read()?;
        Ok(words_after("Depends:", &listing))
    }

    pub(crate) fn unpack(&self, packages: &[String], target: &Path) -> Result<()> {
        let downloads = self.0.join("downloads");
        fs::create_dir(&downloads)?;
        self.command("apt-get")
            .args(["download", "-qq"])
            .args(packages)
            .current_dir(&downloads)
            .run()?;
        for archive in fs::read_dir(&downloads)? {
            command("dpkg-deb")
                .arg("--extract")
                .args([&archive?.path(), target])
                .read()?;
        }
        Ok(fs::remove_dir_all(downloads)?)
    }
}

/// The second word of each line that begins with the word `first`.
fn words_after(first: &str, text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for line in text.lines() {
        let mut words = line.split_whitespace();
        if words.next() == Some(first) {
            found.extend(words.next().map(str::to_owned));
        }
    }
    found
}

//! What Cargo needs.

use std::path::{Path, PathBuf};

use super::{Need, text_in};

/// The names of Cargo's settings file, in a `.cargo` folder or in Cargo's home.
pub const SETTINGS_FILES: [&str; 2] = ["config", "config.toml"];

/// A package or a Cargo workspace, and the files around it that Cargo reads.
#[derive(Debug)]
pub struct Package {
    folder: PathBuf,
    /// The folder of the Cargo workspace, where `Cargo.lock` and `target` belong.
    pub root: PathBuf,
    /// The settings files that exist, the one that takes precedence first.
    settings: Vec<PathBuf>,
}

impl Package {
    /// The package in `folder`, for a Cargo whose own files are in `cargo_home`.
    pub fn find(folder: &Path, cargo_home: &Path) -> Option<Self> {
        if !folder.join("Cargo.toml").is_file() {
            return None;
        }
        let is_root = |folder: &&Path| {
            let manifest = text_in(&folder.join("Cargo.toml")).unwrap_or_default();
            manifest
                .lines()
                .any(|line| line.trim_start().starts_with("[workspace"))
        };
        // A package that its workspace excludes has a lock file of its own.
        let root = match folder.ancestors().find(is_root) {
            Some(root) if !folder.join("Cargo.lock").exists() => root,
            _ => folder,
        };
        let above = folder.ancestors().map(|folder| folder.join(".cargo"));
        let mut settings = Vec::new();
        for place in above.chain([cargo_home.to_owned()]) {
            for file in SETTINGS_FILES.map(|name| place.join(name)) {
                if file.is_file() && !settings.contains(&file) {
                    settings.push(file);
                }
            }
        }
        Some(Self {
            folder: folder.to_owned(),
            root: root.to_owned(),
            settings,
        })
    }

    /// Whether Cargo can build without first making `Cargo.lock`.
    pub fn has_lock_file(&self) -> bool {
        self.root.join("Cargo.lock").is_file()
    }

    /// The text that Cargo's settings give to `key`, in whichever table.
    pub fn setting(&self, key: &str) -> Option<String> {
        self.setting_and_file(key).map(|(value, _)| value)
    }

    fn setting_and_file(&self, key: &str) -> Option<(String, &Path)> {
        for file in &self.settings {
            for line in text_in(file).unwrap_or_default().lines() {
                if let Some((name, value)) = line.split_once('=')
                    && name.trim().trim_start_matches("build.") == key
                {
                    let value = value.split(['"', '\'']).nth(1)?;
                    return Some((value.to_owned(), file));
                }
            }
        }
        None
    }

    /// What any command of Cargo's must read.
    pub fn reading_needs(&self) -> Vec<Need> {
        let mut needs = Vec::new();
        for file in &self.settings {
            needs.push(Need::read(
                file,
                "Cargo stops at a settings file that it cannot open",
            ));
        }
        if self.root != self.folder {
            let reason = "this package is part of a larger Cargo workspace";
            needs.push(Need::read(&self.root, reason));
        }
        for folder in self.root.ancestors().skip(1) {
            for (name, reason) in [
                (
                    "Cargo.toml",
                    "Cargo looks for a workspace in each folder above",
                ),
                (
                    "rust-toolchain",
                    "rustup looks for a version in each folder above",
                ),
                (
                    "rust-toolchain.toml",
                    "rustup looks for a version in each folder above",
                ),
            ] {
                if folder.join(name).is_file() {
                    needs.push(Need::read(folder.join(name), reason));
                }
            }
        }
        needs
    }

    /// Where a build goes unless `--target-dir` says otherwise.
    pub fn target_need(&self) -> Need {
        if let Some((value, file)) = self.setting_and_file("target-dir")
            && let Some(base) = file.ancestors().nth(2)
        {
            let reason = "Cargo's settings name a folder to build in";
            return Need::write(base.join(value), reason, Some("pin `--target-dir target`"));
        }
        Need::write(self.root.join("target"), "Cargo builds in `target`", None)
    }

    /// The need to make `Cargo.lock`, if there is none.
    pub fn lock_file_need(&self) -> Option<Need> {
        if self.has_lock_file() {
            return None;
        }
        let reason = "Cargo must make `Cargo.lock`";
        Some(Need::write(
            &self.root,
            reason,
            Some("run `cargo fetch` once"),
        ))
    }
}

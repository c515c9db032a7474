//! What a script of `package.json` needs.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use limits_core::internal::fixed::allowlist::SCRIPT_FILES;
use serde_json::Value;

use super::{Need, removal, text_in};

/// Words after which a command names other scripts.
const SCRIPT_RUNNERS: [&str; 7] = [
    "npm",
    "pnpm",
    "yarn",
    "npm-run-all",
    "run-s",
    "run-p",
    "concurrently",
];
const CODE_EXTENSIONS: [&str; 7] = ["js", "mjs", "cjs", "ts", "mts", "sh", "py"];
/// The first version of Vite that compiles its settings in `node_modules`, and not beside them.
const VITE_WITH_TEMP_FOLDER: u32 = 6;

/// One script, together with the scripts that it runs in turn.
#[derive(Debug)]
pub struct Script {
    folder: PathBuf,
    /// The command of each script, one on each line.
    commands: String,
}

impl Script {
    /// The script `name` of the package in `folder`.
    pub fn find(folder: &Path, name: &str) -> Option<Self> {
        let manifest = manifest_in(folder)?;
        let scripts = &manifest["scripts"];
        scripts[name].as_str()?;
        let mut pending = vec![name];
        let mut seen = HashSet::new();
        let mut commands = String::new();
        while let Some(name) = pending.pop() {
            if !scripts[name].is_string() || !seen.insert(name) {
                continue;
            }
            for prefix in ["pre", "", "post"] {
                let command = scripts[format!("{prefix}{name}")].as_str().unwrap_or("");
                for part in command.split(['&', ';', '|']) {
                    pending.extend(words(part).skip_while(|word| !SCRIPT_RUNNERS.contains(word)));
                }
                commands.push_str(command);
                commands.push('\n');
            }
        }
        Some(Self {
            folder: folder.to_owned(),
            commands,
        })
    }

    /// The words of all its commands.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        words(&self.commands)
    }

    /// Whether one of its commands has this program or flag.
    pub fn mentions(&self, word: &str) -> bool {
        self.words().any(|found| found == word)
    }

    /// What it needs besides its output folders.
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = self.vite_needs();
        needs.extend(self.removal_need());
        if let Some(root) = self
            .folder
            .ancestors()
            .skip(1)
            .find(|it| is_npm_workspace(it))
        {
            needs.push(Need::read(
                root,
                "this package is part of a larger npm workspace",
            ));
        }
        needs
    }

    fn removal_need(&self) -> Option<Need> {
        if let Some(need) = removal::need(&self.folder, &self.commands, "") {
            return Some(need);
        }
        if self.mentions("vitest") && self.mentions("--coverage") {
            let alternative =
                "set `coverage.reportsDirectory` to a folder in `node_modules/.cache`";
            let reason = "vitest removes `coverage` before it measures";
            return Some(Need::write(&self.folder, reason, Some(alternative)));
        }
        let files = self.words().map(Path::new).filter(|file| is_own_code(file));
        files.take(SCRIPT_FILES).find_map(|file| {
            let code = text_in(&self.folder.join(file))?;
            removal::need(&self.folder, &code, &code)
        })
    }

    /// Vite, which vitest is built on, compiles its settings to a file before it loads them.
    fn vite_needs(&self) -> Vec<Need> {
        if !self.mentions("vite") && !self.mentions("vitest") {
            return Vec::new();
        }
        let modules = self.folder.join("node_modules");
        let mut needs = Vec::new();
        if self.mentions("vitest") {
            let reason = "vitest keeps a cache of its results";
            needs.push(Need::write(modules.join(".vite"), reason, None));
        }
        if !self.has_vite_settings() {
            return needs;
        }
        if self
            .vite_version()
            .is_some_and(|major| major < VITE_WITH_TEMP_FOLDER)
        {
            let reason = "this version of Vite writes a copy of its settings beside them";
            let alternative = "upgrade to Vite 6 or later";
            needs.push(Need::write(&self.folder, reason, Some(alternative)));
        } else {
            let reason = "Vite writes a copy of its settings before it loads them";
            needs.push(Need::write(modules.join(".vite-temp"), reason, None));
        }
        needs
    }

    fn has_vite_settings(&self) -> bool {
        let exists = |stem: &&str| {
            let names = ["js", "mjs", "cjs", "ts", "mts", "cts"].map(|end| format!("{stem}.{end}"));
            names.iter().any(|name| self.folder.join(name).exists())
        };
        self.mentions("--config")
            || self.mentions("-c")
            || ["vite.config", "vitest.config", "vitest.workspace"]
                .iter()
                .any(exists)
    }

    /// The major version that is installed. pnpm keeps an indirect dependency out of plain sight.
    fn vite_version(&self) -> Option<u32> {
        let manifest = self.folder.ancestors().find_map(|folder| {
            let places = ["node_modules/vite", "node_modules/.pnpm/node_modules/vite"];
            places
                .iter()
                .find_map(|place| manifest_in(&folder.join(place)))
        })?;
        manifest["version"]
            .as_str()?
            .split('.')
            .next()?
            .parse()
            .ok()
    }
}

fn manifest_in(folder: &Path) -> Option<Value> {
    serde_json::from_str(&text_in(&folder.join("package.json"))?).ok()
}

fn is_npm_workspace(folder: &Path) -> bool {
    folder.join("pnpm-workspace.yaml").exists()
        || manifest_in(folder).is_some_and(|manifest| !manifest["workspaces"].is_null())
}

fn words(command: &str) -> impl Iterator<Item = &str> {
    command
        .split(|c: char| c.is_whitespace() || "&;|\"'=".contains(c))
        .filter(|word| !word.is_empty())
}

/// Whether `file` names a script inside the package.
fn is_own_code(file: &Path) -> bool {
    let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    let extension = file.extension().and_then(|extension| extension.to_str());
    file.components().all(is_inside) && extension.is_some_and(|it| CODE_EXTENSIONS.contains(&it))
}

//! What the profile's shells have outside the project: a home, variables, and things to read.
//!
//! It all lies in one folder for each project. The shells can write `home` and `cargo` there, and can
//! only read `settings`. So `init` writes files only into `settings`, where no tool can have left a link.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::{env, fs};

use toolbound_allowlist::internal::option_item;
use toolbound_runtime::internal::{CACHES_VARIABLE, FOLDER_VARIABLE, project_data_folder};

use crate::init::files::{self, make_private_folder};
use crate::init::hosts::text_of;

/// The variable that the rows without a network set.
pub(super) const OFFLINE: &str = "TOOLBOUND_OFFLINE";

/// Where the variables are set, in the project's folder.
pub(super) const SCRIPT: &str = "settings/environment.sh";

/// The copy of Cargo's settings with which the Cargo home of a token's folder begins, in `settings`.
pub(super) const CARGO_SETTINGS: &str = "cargo.toml";

/// Where a project keeps its own programs, in the order in which they are looked for.
const OWN_PROGRAMS: [&str; 3] = [".venv/bin", "venv/bin", "node_modules/.bin"];

const SYSTEM_PATH: [&str; 6] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
];

pub(super) struct Environment {
    pub(super) project: PathBuf,
    pub(super) user_home: PathBuf,
    folder: PathBuf,
    pub(super) script_in_a_row: String,
    /// The toolchains' part of `PATH`.
    pub(super) path: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    variables: Vec<(String, String)>,
    /// These replace the others in a row that has no network.
    offline_variables: Vec<(String, String)>,
    /// Each by its path in `settings`.
    settings_files: Vec<(&'static str, String)>,
    /// The items of `net=` for `install`.
    pub(super) hosts: BTreeSet<String>,
}

impl Environment {
    pub(super) fn new(project: &Path) -> Result<Self, String> {
        let (Some(user_home), Some(folder)) = (env::home_dir(), project_data_folder(project))
        else {
            return Err("there is no home folder for the project's caches; set `HOME`".to_owned());
        };
        let script = folder.join(SCRIPT);
        // Bash expands a leading `~` in `BASH_ENV`. A relative path would count from the call's folder.
        let script_in_a_row = option_item(&script, Path::new("/nowhere"), Some(&user_home));
        let Some(script_in_a_row) = script_in_a_row.filter(|_| !folder.starts_with(project)) else {
            return Err(format!(
                "the project's caches cannot be kept in {}; set `XDG_DATA_HOME` to a folder outside the \
                 project, with no space or comma in its path",
                folder.display()
            ));
        };
        let mut environment = Self {
            project: project.to_owned(),
            user_home,
            folder,
            script_in_a_row,
            path: Vec::new(),
            readable: Vec::new(),
            variables: Vec::new(),
            offline_variables: Vec::new(),
            settings_files: Vec::new(),
            hosts: BTreeSet::new(),
        };
        let home = environment.home();
        make_private_folder(&home).map_err(|error| environment.unwritable(&error))?;
        environment.set_path("HOME", &home);
        environment.set_path("XDG_CONFIG_HOME", &home.join(".config"));
        Ok(environment)
    }

    /// The home folder that the shells see.
    pub(super) fn home(&self) -> PathBuf {
        self.folder.join("home")
    }

    pub(super) fn cargo_home(&self) -> PathBuf {
        self.folder.join("cargo")
    }

    pub(super) fn settings(&self) -> PathBuf {
        self.folder.join("settings")
    }

    pub(super) fn writes(&self) -> Vec<PathBuf> {
        let mut writes = vec![self.project.clone(), self.home(), self.cargo_home()];
        writes.retain(|folder| folder.exists());
        writes
    }

    pub(super) fn reads(&self) -> Vec<PathBuf> {
        [&self.readable[..], &[self.settings()]].concat()
    }

    /// Lets the shells read `path`, if it exists and they could not anyway.
    pub(super) fn allow_reading(&mut self, path: impl Into<PathBuf>) {
        let path = path.into();
        let real = path.canonicalize().ok().filter(|_| path.is_absolute());
        if real.is_some_and(|real| !is_of_the_system(&real)) {
            self.readable.push(path);
        }
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    pub(super) fn set_path(&mut self, name: &str, path: &Path) {
        self.set(name, path.to_string_lossy());
    }

    pub(super) fn set_when_offline(&mut self, name: &str, value: impl Into<String>) {
        self.offline_variables.push((name.to_owned(), value.into()));
    }

    /// Has a file written into `settings`, and returns its path.
    pub(super) fn add_settings_file(&mut self, name: &'static str, text: String) -> PathBuf {
        self.settings_files.push((name, text));
        self.settings().join(name)
    }

    /// Writes the files of `settings`, and reports on the one that a person may want to edit.
    pub(super) fn write(&self) -> Result<String, String> {
        for (name, text) in &self.settings_files {
            let file = self.settings().join(name);
            make_private_folder(file.parent().unwrap_or(&file))
                .and_then(|()| fs::write(&file, text))
                .map_err(|error| self.unwritable(&error))?;
        }
        files::replace(&self.folder.join(SCRIPT), &self.script()?)
    }

    pub(super) fn unwritable(&self, error: &std::io::Error) -> String {
        let folder = self.folder.display();
        format!(
            "cannot write in {folder}: {error}; mend that, or set `XDG_DATA_HOME` to another folder"
        )
    }

    fn script(&self) -> Result<String, String> {
        let mut script = format!(
            "# Bash reads this file before each command of the tools `shell`, `terminal` and `install`.\n\
             # The project is {:?}.\n\
             unset BASH_ENV\n\n",
            self.project
        );
        for (name, value) in &self.variables {
            let _ = writeln!(script, "export {name}={}", quoted(value));
        }
        script += "\n# The programs of the call's folder come first, then the project's, then the toolchains.\n";
        let _ = writeln!(script, "export PATH={}", self.search_path(|_| None)?);
        script += &self.script_for_folders()?;
        let _ = writeln!(
            script,
            "\n# Without a network, package managers use what they have, and fail at once if that is too little.\n\
             if [ -n \"${OFFLINE}\" ]; then\n    unset {OFFLINE}"
        );
        for (name, value) in &self.offline_variables {
            let _ = writeln!(script, "    export {name}={}", quoted(value));
        }
        Ok(script + "fi\n")
    }

    /// The value of `PATH`. `moved` gives the word that stands for a folder, if that is elsewhere.
    fn search_path(&self, moved: impl Fn(&Path) -> Option<String>) -> Result<String, String> {
        let mut path = Vec::from(OWN_PROGRAMS.map(|folder| format!("\"$PWD\"/{folder}")));
        for folder in self.lasting_path() {
            let text = text_of(&folder)?;
            if !text.contains(':') {
                path.push(moved(&folder).unwrap_or_else(|| quoted(text)));
            }
        }
        Ok(path.join(":"))
    }

    fn script_for_folders(&self) -> Result<String, String> {
        let mut script = format!(
            "\n# A token with a folder has that as its project, and a home and caches of its own.\n\
             if [ -n \"${FOLDER_VARIABLE}\" ]; then\n"
        );
        for (name, value) in &self.variables {
            if let Some(word) = self.in_a_folder(Path::new(value)) {
                let _ = writeln!(script, "    export {name}={word}");
            }
        }
        let path = self.search_path(|folder| self.in_a_folder(folder))?;
        let _ = writeln!(script, "    export PATH={path}");
        if self
            .settings_files
            .iter()
            .any(|(name, _)| *name == CARGO_SETTINGS)
        {
            let (copy, own) = (
                self.settings().join(CARGO_SETTINGS),
                "\"$CARGO_HOME\"/config.toml",
            );
            let _ = writeln!(
                script,
                "    [ -e {own} ] || cp {} {own}",
                quoted(text_of(&copy)?)
            );
        }
        Ok(script + "fi\n")
    }

    /// The shell's word for what a token with a folder has in place of `path`, if that differs.
    fn in_a_folder(&self, path: &Path) -> Option<String> {
        let (variable, rest) = if let Ok(inside) = path.strip_prefix(&self.project) {
            (FOLDER_VARIABLE, Path::new("/").join(inside))
        } else if path.starts_with(self.home()) || path.starts_with(self.cargo_home()) {
            // Only this folder's links are resolved, since the shells can make links further down.
            let inside = path.strip_prefix(&self.folder).ok()?;
            (
                CACHES_VARIABLE,
                self.folder.canonicalize().ok()?.join(inside),
            )
        } else {
            return None;
        };
        Some(format!("\"${variable}\"{}", quoted(rest.to_str()?)))
    }

    fn lasting_path(&self) -> Vec<PathBuf> {
        let mut path = Vec::from(OWN_PROGRAMS.map(|folder| self.project.join(folder)));
        // A package of a larger workspace has its programs further up.
        let above = self.project.ancestors().skip(1);
        path.extend(
            above
                .map(|folder| folder.join("node_modules/.bin"))
                .filter(|it| it.is_dir()),
        );
        let home = self.home();
        path.extend([
            home.join(".local/bin"),
            home.join("go/bin"),
            self.cargo_home().join("bin"),
        ]);
        for folder in self
            .path
            .iter()
            .cloned()
            .chain(SYSTEM_PATH.map(PathBuf::from))
        {
            if !path.contains(&folder) {
                path.push(folder);
            }
        }
        path
    }
}

/// Whether every sandbox can read `path`, which is free of links.
pub(super) fn is_of_the_system(path: &Path) -> bool {
    let folders = [
        "/usr",
        "/bin",
        "/sbin",
        "/lib",
        "/etc",
        "/nix/store",
        "/gnu/store",
    ];
    folders.iter().any(|folder| path.starts_with(folder))
}

fn quoted(text: &str) -> String {
    // Only a NUL cannot be quoted, and no variable or path holds one.
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

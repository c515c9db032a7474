//! The user's compilers, interpreters and package managers, wherever they are installed.

use std::env;
use std::path::{Path, PathBuf};

use toolbound_allowlist::internal::verdict_for_runtime;
use toolbound_allowlist::{Allowlist, Limits, Row, Verdict, Workspace};

use super::environment::{Environment, SCRIPT, is_of_the_system};
use crate::init::machine::{installations, is_runnable, on_path};

/// The programs that are looked for. The others in their folders come with them.
const PROGRAMS: &str = "python3 python pyenv uv poetry pdm hatch ruff black mypy pytest tox \
    node npm pnpm yarn bun deno cargo rustc go gofmt make cmake ninja cc gcc clang java git rg";

/// The entries of an installation that may hold a password or a token.
const PRIVATE_ENTRIES: [&str; 9] = [
    ".condarc",
    ".netrc",
    ".npmrc",
    "config",
    "config.toml",
    "credentials",
    "credentials.toml",
    "etc",
    "pip.conf",
];

/// These say which version to use, or where it is.
const VARIABLES: [&str; 5] = [
    "GOROOT",
    "JAVA_HOME",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RUSTUP_TOOLCHAIN",
];

const REMEDY: &str = "run `toolbound init --profile coding --replace`";

pub(super) fn add_to(environment: &mut Environment) {
    let project = environment.project.clone();
    let mut programs = Vec::from_iter(
        PROGRAMS
            .split(' ')
            .filter_map(|name| on_path(name, &project)),
    );
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        // Some version managers put a link on `PATH` that lasts only as long as one shell.
        if programs
            .iter()
            .any(|program| program.parent() == Some(&folder))
        {
            environment.path.extend(folder.canonicalize());
        }
    }
    for program in &mut programs {
        if let (Some(Ok(folder)), Some(name)) = (
            program.parent().map(Path::canonicalize),
            program.file_name(),
        ) {
            *program = folder.join(name);
        }
    }
    programs.extend(venv_interpreters(&project));
    for program in programs {
        for folder in installations(&program, &project) {
            for part in without_private_entries(folder) {
                environment.allow_reading(part);
            }
        }
    }
    for name in VARIABLES {
        if let Ok(value) = env::var(name) {
            environment.set(name, value);
        }
    }
}

/// The interpreters that the project's virtual environments were made from.
fn venv_interpreters(project: &Path) -> Vec<PathBuf> {
    let mut interpreters = Vec::new();
    for venv in [".venv", "venv"] {
        // An agent may have made this link, so it counts only if it leads to an installed Python.
        if let Ok(python) = project.join(venv).join("bin/python").canonicalize()
            && let (Some(name), Some(prefix)) = (python.file_name(), python.ancestors().nth(2))
            && prefix.join("lib").join(name).join("os.py").is_file()
            && !python.starts_with(project)
            && is_runnable(&python)
        {
            interpreters.push(python);
        }
    }
    interpreters
}

/// `folder`, or its other entries if it has or may come to have private ones.
fn without_private_entries(folder: PathBuf) -> Vec<PathBuf> {
    // `cargo login` would put a token there.
    if folder.join("bin/cargo").exists() && !folder.join("lib").exists() {
        return vec![folder.join("bin")];
    }
    let is_node = folder.join("bin/node").exists();
    if !is_node
        && !PRIVATE_ENTRIES
            .iter()
            .any(|name| folder.join(name).exists())
    {
        return vec![folder];
    }
    let mut parts = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let is_private = PRIVATE_ENTRIES
            .iter()
            .any(|name| entry.file_name() == *name);
        if !is_private && entry.path().is_dir() || entry.file_name() == "pyvenv.cfg" {
            parts.push(entry.path());
        }
    }
    parts
}

/// What `doctor` says of toolchains that are no longer where the profile's shells expect them.
pub(crate) fn troubles(allowlist: &Path, project: &Path) -> Vec<String> {
    let bytes = toolbound_allowlist::internal::read_start(allowlist).unwrap_or_default();
    let (Ok(allowlist), Ok(workspace)) = (
        Allowlist::parse(bytes, &Limits::default()),
        Workspace::new(project),
    ) else {
        return Vec::new();
    };
    let workspace = workspace.home(env::home_dir().unwrap_or_default());
    for entry in allowlist.entries() {
        // The profile's shells have the same toolchains, so the first stands for all.
        if let Verdict::Allowed(row) = verdict_for_runtime(&entry)
            && row
                .env()
                .iter()
                .any(|(_, value)| value.is_some_and(|it| it.ends_with(SCRIPT)))
        {
            return troubles_of(&row, &workspace);
        }
    }
    Vec::new()
}

fn troubles_of(row: &Row<'_>, workspace: &Workspace) -> Vec<String> {
    let tool = row.name();
    let readable = row.read_folders(workspace).unwrap_or_default();
    let mut troubles = Vec::new();
    for gone in readable.iter().filter(|path| !path.exists()) {
        let gone = gone.display();
        troubles.push(format!(
            "a toolchain has moved: `{tool}` reads {gone}, which is gone; {REMEDY}"
        ));
    }
    for name in PROGRAMS.split(' ') {
        if let Some(Ok(program)) = on_path(name, workspace.root()).map(|found| found.canonicalize())
            && !is_of_the_system(&program)
            && !program.starts_with(workspace.root())
            && !readable.iter().any(|folder| program.starts_with(folder))
        {
            let program = program.display();
            troubles.push(format!("a toolchain has moved: your `{name}` is {program}, which `{tool}` cannot read; {REMEDY}"));
        }
    }
    troubles
}

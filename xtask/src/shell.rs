//! Runs other programs from the repository's root.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub(crate) fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir(root()).stdin(Stdio::null());
    command
}

/// The cargo that started us, with `arguments` split on spaces.
pub(crate) fn cargo(arguments: &str) -> Command {
    let mut cargo = command(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(arguments.split(' '));
    cargo
}

/// A value for `PATH` that searches `folders` first.
pub(crate) fn path_with(folders: &[PathBuf]) -> Result<OsString> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let all = folders.iter().cloned().chain(env::split_paths(&inherited));
    Ok(env::join_paths(all)?)
}

/// Whether `program` is on `PATH` and tells its version.
pub(crate) fn is_installed(program: &str) -> bool {
    let question = if program == "go" {
        "version"
    } else {
        "--version"
    };
    let answer = command(program).arg(question).output();
    answer.is_ok_and(|answer| answer.status.success())
}

pub(crate) trait Run {
    /// Shows the command, runs it, and fails if it does.
    fn run(&mut self) -> Result<()>;

    /// Runs the command for its standard output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        eprintln!("$ {}", describe(self));
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output
            .with_context(|| format!("cannot start {:?}; is it installed?", self.get_program()))?;
        ensure!(
            output.status.success(),
            "`{}` ended with {}",
            describe(self),
            output.status
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let words: Vec<_> = program
        .into_iter()
        .chain(command.get_args())
        .map(OsStr::to_string_lossy)
        .collect();
    words.join(" ")
}

/// The repository's files with this extension, new ones included, relative to the root.
pub(crate) fn source_files(extension: &str) -> Result<Vec<String>> {
    let listing = command("git")
        .args([
            "ls-files",
            "-z",
            "--cached",
            "--others",
            "--exclude-standard",
        ])
        .arg(format!("*.{extension}"))
        .read()?;
    let present = listing
        .split('\0')
        .filter(|file| root().join(file).is_file());
    Ok(present.map(str::to_owned).collect())
}

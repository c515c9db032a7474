//! A throwaway project and home folder, and the real binary run in them.
#![allow(dead_code, reason = "each test binary uses its own part of this")]

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

/// Longer than any test needs on a busy machine. A regression fails here instead of hanging.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Project {
    _folder: TempDir,
    root: PathBuf,
}

impl Project {
    /// A project without an allowlist.
    pub(crate) fn empty() -> Self {
        Self::empty_in(std::env::temp_dir())
    }

    pub(crate) fn empty_in(parent: impl AsRef<Path>) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        let project = Self {
            root: folder.path().canonicalize().unwrap(),
            _folder: folder,
        };
        fs::create_dir(project.workspace()).unwrap();
        fs::create_dir(project.home()).unwrap();
        project
    }

    /// A project whose allowlist is `rows`, with ` | ` written for each tab.
    pub(crate) fn allowing(rows: &str) -> Self {
        let project = Self::empty();
        project.allow(rows);
        project
    }

    pub(crate) fn allow(&self, rows: &str) {
        self.write("tool_allowlist.conf", rows.replace(" | ", "\t"));
    }

    pub(crate) fn configure(&self, toml: &str) {
        self.write("toolbound.toml", toml);
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn write_program(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        // A child of another test's could still hold a file that this process wrote, and the
        // kernel will not run a file that is open for writing. A copy by `cp` has no such holder.
        let (draft, path) = (self.write("draft", content), self.workspace().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        assert!(
            Command::new("cp")
                .args([&draft, &path])
                .status()
                .unwrap()
                .success()
        );
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn workspace(&self) -> PathBuf {
        self.root.join("project")
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.home().join(".local/state/toolbound")
    }

    /// `program` in the workspace, with this project's home and all streams piped.
    pub(crate) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(self.workspace())
            .env("HOME", self.home());
        for name in [
            "XDG_STATE_HOME",
            "XDG_CONFIG_HOME",
            "XDG_DATA_HOME",
            "NO_COLOR",
            "CLICOLOR",
            "CLICOLOR_FORCE",
        ] {
            command.env_remove(name);
        }
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_toolbound"));
        command.args(args);
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Finished {
        self.feed(&mut self.command(args), b"")
    }

    pub(crate) fn feed(&self, command: &mut Command, input: &[u8]) -> Finished {
        let mut child = command.spawn().unwrap();
        // It may have left without reading.
        drop(child.stdin.take().unwrap().write_all(input));
        self.finish(child)
    }

    pub(crate) fn finish(&self, mut child: Child) -> Finished {
        fn drain(pipe: Option<impl Read + Send + 'static>) -> thread::JoinHandle<Vec<u8>> {
            thread::spawn(move || {
                let mut bytes = Vec::new();
                pipe.into_iter()
                    .for_each(|mut pipe| drop(pipe.read_to_end(&mut bytes)));
                bytes
            })
        }
        let (stdout, stderr) = (drain(child.stdout.take()), drain(child.stderr.take()));
        let Some(status) = poll(|| child.try_wait().unwrap()) else {
            child.kill().unwrap();
            panic!("the command still ran after {PATIENCE:?}");
        };
        let (bytes, stderr) = (stdout.join().unwrap(), stderr.join().unwrap());
        let shown = |bytes: &[u8]| {
            String::from_utf8_lossy(bytes).replace(self.root.to_str().unwrap(), "[root]")
        };
        Finished {
            code: status.code(),
            stdout: shown(&bytes),
            stderr: shown(&stderr),
            bytes,
        }
    }
}

/// A command that has ended. In its text the project's folder reads `[root]`.
#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) bytes: Vec<u8>,
}

impl Finished {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// Everything that a person would see, for a snapshot.
    pub(crate) fn transcript(&self) -> String {
        format!(
            "{}{}[exit {}]",
            self.stdout,
            self.stderr,
            self.code.unwrap_or(-1)
        )
    }
}

/// What `look` finds within [`PATIENCE`].
pub(crate) fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match look() {
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(5)),
            found => return found,
        }
    }
}

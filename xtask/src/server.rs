//! The real binary as an HTTP server on loopback, with a policy and a state folder of its own.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{Run, cargo, command, root};

/// Builds `toolbound` with the cargo profile `profile`, and returns its path.
pub(crate) fn build(profile: &str) -> Result<PathBuf> {
    // Choosing what the tests choose gives the same features, and so reuses their build.
    let targets = if profile == "dev" {
        "--workspace --tests"
    } else {
        "--package toolbound"
    };
    let build = format!(
        "build --locked {targets} --message-format json-render-diagnostics --profile {profile}"
    );
    let binary = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let is_command =
            message["target"]["name"] == "toolbound" && message["profile"]["test"] == false;
        Some(
            message["executable"]
                .as_str()
                .filter(|_| is_command)?
                .into(),
        )
    };
    cargo(&build)
        .read()?
        .lines()
        .find_map(binary)
        .context("cargo built no binary")
}

/// A command line for `toolbound` that keeps it inside `target/scratch/NAME`.
pub(crate) struct Setup {
    binary: PathBuf,
    pub(crate) folder: PathBuf,
    places: Vec<OsString>,
}

impl Setup {
    /// Starts afresh, with a copy of the files in the folder `policy`.
    pub(crate) fn new(name: &str, binary: &Path, policy: &Path) -> Result<Self> {
        let folder = root().join("target/scratch").join(name);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        copy_files(policy, &folder)?;
        let (allowlist, state) = (folder.join("tool_allowlist.conf"), folder.join("state"));
        let places = vec![
            "--allowlist".into(),
            allowlist.into(),
            "--state-dir".into(),
            state.into(),
        ];
        Ok(Self {
            binary: binary.to_owned(),
            folder,
            places,
        })
    }

    pub(crate) fn in_workspace(mut self, workspace: &Path) -> Self {
        self.places.extend(["--workspace".into(), workspace.into()]);
        self
    }

    /// `toolbound` with `arguments` split on spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut toolbound = command(&self.binary);
        toolbound.args(&self.places).args(arguments.split(' '));
        toolbound
    }

    pub(crate) fn token(&self, tools: &str) -> Result<String> {
        let issued = self
            .command("token issue --ttl 1d --tools")
            .arg(tools)
            .output()?;
        ensure!(
            issued.status.success(),
            "{}",
            String::from_utf8_lossy(&issued.stderr)
        );
        Ok(String::from_utf8(issued.stdout)?.trim().to_owned())
    }

    pub(crate) fn serve(&self, flags: &[&str]) -> Result<Server> {
        let mut process = self
            .command("serve --http 127.0.0.1:0")
            .args(flags)
            .stderr(Stdio::piped())
            .spawn()?;
        let mut stderr = BufReader::new(process.stderr.take().context("no stderr")?);
        let (mut server, mut line) = (
            Server {
                process,
                url: String::new(),
            },
            String::new(),
        );
        stderr.read_line(&mut line)?;
        let url = line.trim().strip_prefix("listening on ");
        server.url = url
            .with_context(|| format!("the server did not start: {line}"))?
            .to_owned();
        thread::spawn(move || io::copy(&mut stderr, &mut io::stderr()));
        Ok(server)
    }
}

/// Killed when dropped.
pub(crate) struct Server {
    pub(crate) process: Child,
    pub(crate) url: String,
}

impl Server {
    pub(crate) fn address(&self) -> &str {
        self.url
            .trim_start_matches("http://")
            .trim_end_matches("/mcp")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}

/// A figure from a server's `/proc/PID/status`, such as `VmHWM`.
pub(crate) fn memory_kib(server: &Child, field: &str) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", server.id()))?;
    let figure = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1));
    Ok(figure.context("the server has died")?.parse()?)
}

/// Copies the files in `from`, and not its folders.
pub(crate) fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}

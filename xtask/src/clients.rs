//! The official MCP clients and conformance suite, real hosts and agent frameworks, against the
//! real binary.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::server::{self, Setup, copy_files};
use crate::shell::{Run, command, is_installed, root};
use crate::tools;

const CONDA_NODE: &str = "nodejs=22.22.3";

/// The first release of Node that runs TypeScript as it is.
const OLDEST_NODE: (u32, u32) = (22, 18);

fn fixtures() -> PathBuf {
    root().join("fixtures/clients")
}

pub(crate) fn python() -> Result<()> {
    let mut client = command(tools::venv("clients")?.join("python"));
    drive(
        client
            .arg(fixtures().join("python_client.py"))
            .env_remove("PYTHONOPTIMIZE"),
    )
}

pub(crate) fn first_run() -> Result<()> {
    command(tools::venv("clients")?.join("python"))
        .arg(fixtures().join("first_run.py"))
        .arg(server::build("dev")?)
        .env_remove("PYTHONOPTIMIZE")
        .run()
}

pub(crate) fn typescript() -> Result<()> {
    let node = Node::install("clients")?;
    node.command("tsc").run()?;
    node.command("eslint").arg("typescript_client.ts").run()?;
    drive(node.command("node").arg("typescript_client.ts"))
}

/// Lints the JavaScript of `toolbound-js`, with the TypeScript client's tools.
pub(crate) fn lint_prelude() -> Result<()> {
    let node = Node::install("clients")?;
    let prelude = root().join("crates/toolbound-js/src/prelude");
    node.command("tsc").current_dir(&prelude).run()?;
    node.command("eslint")
        .current_dir(&prelude)
        .arg("--config")
        .arg(node.folder.join("eslint.prelude.js"))
        .run()
}

/// Gives `client` a server's URL, a token for it, and the command that serves on stdio.
fn drive(client: &mut Command) -> Result<()> {
    let setup = Setup::new("clients", &server::build("dev")?, &fixtures())?.in_workspace(root());
    let (server, stdio) = (setup.serve(&[])?, setup.command("serve"));
    client.env(
        "TOKEN",
        setup.token("search,count,pause,true,deploy,run_script,absent")?,
    );
    client
        .arg(&server.url)
        .arg(stdio.get_program())
        .args(stdio.get_args())
        .run()
}

pub(crate) fn conformance() -> Result<()> {
    let (node, policy) = (Node::install("clients")?, fixtures().join("conformance"));
    let setup = Setup::new("conformance", &server::build("dev")?, &policy)?;
    // The suite cannot send a token.
    let server = setup.serve(&["--no-auth"])?;
    // Naming a revision leaves out the extensions, so the last run names none.
    for revision in [
        &["--spec-version", "2025-11-25"][..],
        &["--spec-version", "2026-07-28"],
        &[],
    ] {
        node.command("conformance")
            .args(["server", "--url", &server.url, "--suite", "all"])
            .args(revision)
            .arg("--expected-failures")
            .arg(policy.join("expected-failures.yml"))
            .run()?;
    }
    Ok(())
}

/// Claude Code, Codex and Gemini CLI, with a stand-in for their models.
pub(crate) fn hosts() -> Result<()> {
    let node = Node::install("hosts")?;
    // No package's install script is run by npm. This one only puts `claude` in its place.
    node.command("node")
        .arg("node_modules/@anthropic-ai/claude-code/install.cjs")
        .run()?;
    node.isolated_command("python3")
        .args(["-B", "check.py"])
        .arg(server::build("dev")?)
        .env_remove("PYTHONOPTIMIZE")
        .run()
}

/// The examples of `docs/frameworks.md`, with a stand-in for their model.
pub(crate) fn frameworks() -> Result<()> {
    let node = Node::install("clients")?;
    // The examples import a small part of these packages, so compiling them all wastes time.
    let python = tools::venv_with("frameworks", &["--no-compile"])?.join("python");
    node.isolated_command(python)
        .arg("-B")
        .arg(root().join("fixtures/frameworks/check.py"))
        .arg(server::build("dev")?)
        .arg(&node.folder)
        .env_remove("PYTHONOPTIMIZE")
        .run()
}

/// A day's work on four projects under the coding profile, with stand-ins for their registries.
pub(crate) fn coding() -> Result<()> {
    tools::debian_program("curl", "curl")?;
    let node = Node::install("coding")?;
    let go = tools::packaged_program("go", tools::CONDA_GO, None)?;
    let mut path = Vec::from_iter(env::split_paths(&node.path));
    // One that is already on `PATH` comes as a bare name.
    if go.is_absolute() {
        path.extend(go.parent().map(Into::into));
    }
    command(tools::venv("clients")?.join("python"))
        .arg("-B")
        .arg(root().join("fixtures/coding/check.py"))
        .arg(server::build("dev")?)
        .arg(tools::venv("lint")?.join("ruff"))
        .arg(node.folder.join("node_modules/prettier"))
        .env("PATH", env::join_paths(path)?)
        .env_remove("PYTHONOPTIMIZE")
        .run()
}

/// Node, and a folder with the packages and files of `fixtures/NAME`.
struct Node {
    folder: PathBuf,
    path: OsString,
}

impl Node {
    fn install(name: &str) -> Result<Self> {
        let source = root().join("fixtures").join(name);
        let inherited = env::var_os("PATH").unwrap_or_default();
        let search: Vec<_> = node_folder()?
            .into_iter()
            .chain(env::split_paths(&inherited))
            .collect();
        let within = |folder: &Path| -> Result<Self> {
            copy_files(&source, folder)?;
            let path = env::join_paths([folder.join("node_modules/.bin")].iter().chain(&search))?;
            Ok(Self {
                folder: folder.to_owned(),
                path,
            })
        };
        let pin = fs::read_to_string(source.join("package-lock.json"))?;
        within(&tools::installed(&format!("npm-{name}"), &pin, |folder| {
            fs::create_dir(folder)?;
            within(folder)?.command("npm").arg("ci").run()
        })?)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = command(program);
        command.current_dir(&self.folder).env("PATH", &self.path);
        command
    }

    /// A command with no network but a loopback of its own, whose processes all end when it does.
    fn isolated_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command("unshare");
        command
            .args(["--map-root-user", "--net"])
            .args(["--pid", "--mount-proc", "--fork", "--kill-child"])
            .arg(program);
        command
    }
}

/// Where `node` and `npm` are, unless this machine's own will do.
pub(crate) fn node_folder() -> Result<Option<PathBuf>> {
    let version = command("node").arg("--version").read().unwrap_or_default();
    let mut numbers = version
        .trim_start_matches('v')
        .split('.')
        .map(|part| part.parse().unwrap_or(0));
    if numbers.next().zip(numbers.next()) >= Some(OLDEST_NODE) && is_installed("npm") {
        return Ok(None);
    }
    let from_conda = || {
        tools::installed("node", CONDA_NODE, |folder| {
            tools::conda_install(CONDA_NODE, folder)
        })
    };
    match is_installed("micromamba").then(from_conda) {
        Some(Ok(folder)) => Ok(Some(folder.join("bin"))),
        _ => tools::venv("node").map(Some),
    }
}

//! The server on stdio: what a call adds to a spawn, and what the server costs to have.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Bench;
use super::measure::{TRUE, medians, seconds, spawn, spawn_and_call_medians};
use crate::shell::command;
use crate::{server, tools};

const PATTERNS: &str = r#"
hide = [".env", ".env.*", "!.env.example", "*.pem"]
protect = [".git", "/.mcp.json", "/.claude"]
unscanned = ["node_modules", ".venv", "target"]
"#;

pub(super) fn beside_a_spawn(bench: &mut Bench) -> Result<()> {
    let rows = |count: usize, options: &str| {
        let others =
            (1..count).map(|number| format!("tool{number}\t{TRUE}\tGREEN\t{{value:text}}\n"));
        others.collect::<String>() + &format!("true\t{TRUE}\tGREEN\t\targs=none {options}\n")
    };
    let mut clients = Vec::new();
    for (name, rows) in [
        ("plain", rows(10, "")),
        ("sandbox", rows(10, "sandbox=on")),
        ("rows", rows(10_000, "")),
    ] {
        clients.push(Client::connect(
            &mut bench.site(name, &rows)?.command("serve"),
        )?);
    }
    let site = bench.site("masks", &rows(10, "sandbox=on write=."))?;
    fs::write(site.folder.join("toolbound.toml"), PATTERNS)?;
    make_large_project(&site.folder.join("workspace"))?;
    clients.push(Client::connect(&mut site.command("serve"))?);
    let [bare, plain, sandboxed, many_rows, masked] =
        spawn_and_call_medians(|client| clients[client].call("true", json!({})).map(drop))?;
    let [spawn, call, confined, long] = [bare, plain, sandboxed, many_rows].map(|time| time * 1e6);
    println!(
        "spawn {spawn:.0} µs, call {call:.0} µs, sandboxed {confined:.0} µs, with 10,000 rows {long:.0} µs"
    );
    bench.report("An MCP call / a bare spawn", plain / bare, 1.6);
    bench.report("The same with sandbox=on", sandboxed / bare, 2.2);
    let work = "The same with hide and protect, in 50,000 files";
    bench.report(work, masked / bare, 2.8);
    bench.report("A call with 10,000 rows / with 10", many_rows / plain, 1.1);
    Ok(())
}

/// A repository with 50,000 files, none of them unscanned, and eight matches of [`PATTERNS`].
fn make_large_project(workspace: &Path) -> Result<()> {
    for number in 0..50_000 {
        let folder = workspace.join(format!("app{}/part{}", number % 50, number % 2_500));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{number}.txt")), "")?;
    }
    for name in [
        ".env",
        ".env.local",
        "app1/.env",
        "app2/.env",
        "app3/part3/tls.pem",
        ".mcp.json",
    ] {
        fs::write(workspace.join(name), "text\n")?;
    }
    fs::create_dir(workspace.join(".claude"))?;
    let made = command("git")
        .args(["init", "--quiet"])
        .arg(workspace)
        .status()?;
    ensure!(made.success(), "git could not make a repository");
    Ok(())
}

pub(super) fn beside_a_python_server(bench: &mut Bench) -> Result<()> {
    let site = bench.site("server", &format!("true\t{TRUE}\tGREEN\n"))?;
    let mut contenders = [
        command(tools::venv("bench")?.join("mcp-shell-server")),
        site.command("serve"),
    ];
    contenders[0]
        .env("ALLOW_COMMANDS", "true")
        .stderr(Stdio::null());
    let mut memory = [0.0; 2];
    let [theirs, ours] = medians(9, |contender| {
        let mut client = None;
        let time = seconds(|| {
            client
                .insert(Client::connect(&mut contenders[contender])?)
                .ask("tools/list", json!({}))
                .map(drop)
        })?;
        memory[contender] = client.context("no client")?.kib("VmRSS")?;
        Ok(time)
    })?;
    println!(
        "mcp-shell-server {:.1} ms, {:.0} KiB; Toolbound {:.1} ms, {:.0} KiB",
        theirs * 1e3,
        memory[0],
        ours * 1e3,
        memory[1]
    );
    bench.report(
        "Start to tool list / mcp-shell-server",
        ours / theirs,
        1.0 / 100.0,
    );
    bench.report(
        "Idle memory / mcp-shell-server",
        memory[1] / memory[0],
        1.0 / 4.0,
    );
    Ok(())
}

/// The least of an MCP client, so that the time measured is the server's.
pub(super) struct Client {
    server: Child,
    answers: BufReader<ChildStdout>,
}

impl Client {
    pub(super) fn connect(command: &mut Command) -> Result<Self> {
        let mut server = spawn(command.stdin(Stdio::piped()))?;
        let mut client = Self {
            answers: BufReader::new(server.stdout.take().context("no stdout")?),
            server,
        };
        let about = json!({"name": "bench", "version": "1"});
        client.ask(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about}),
        )?;
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(client)
    }

    /// The result of a call that did not fail.
    pub(super) fn call(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        let mut result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}))?;
        ensure!(result["isError"] != true, "{tool} failed: {result}");
        Ok(result["structuredContent"].take())
    }

    /// The result of a call, even one that failed.
    pub(super) fn call_to_any_end(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        let mut result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}))?;
        Ok(result["structuredContent"].take())
    }

    pub(super) fn server_id(&self) -> u32 {
        self.server.id()
    }

    pub(super) fn kib(&self, field: &str) -> Result<f64> {
        server::memory_kib(&self.server, field).map(|kib| kib as f64)
    }

    fn ask(&mut self, method: &str, params: Value) -> Result<Value> {
        self.send(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let mut answer: Value = serde_json::from_str(&line)?;
        ensure!(answer["result"].is_object(), "{method} got {answer}");
        Ok(answer["result"].take())
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self
            .server
            .stdin
            .as_mut()
            .context("no stdin")?
            .write_all(format!("{message}\n").as_bytes())?)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Waiting closes its input, which is how a host says goodbye.
        drop(self.server.wait());
    }
}

//! The file tools and undo on a large tree, beside a spawn, ripgrep and `git status`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Bench;
use super::calls::Client;
use super::measure::{medians, seconds, spawn_and_call_medians};
use crate::shell::{Run, command};

const FILES: usize = 10_000;
const FILES_PER_FOLDER: usize = 20;
const ONE_FILE: &str = "src/part3/module7/file3140.rs";
const ROWS: &str = "\
read\tbuiltin:read\tGREEN
search\tbuiltin:search\tGREEN
off\t/bin/sh\tGREEN\t-c {script:any}\tsandbox=on write=. undo=off
on\t/bin/sh\tGREEN\t-c {script:any}\tsandbox=on write=. undo=on
";
/// As `init` writes them.
const PATTERNS: &str = r#"hide = [".env", ".env.*", "!.env.example", "*.pem", "*.key"]"#;

pub(super) fn on_a_large_tree(bench: &mut Bench) -> Result<()> {
    let site = bench.site("files", ROWS)?;
    fs::write(site.folder.join("toolbound.toml"), PATTERNS)?;
    let workspace = site.folder.join("workspace");
    make_repository(&workspace)?;
    let mut client = Client::connect(&mut site.command("serve"))?;
    read(bench, &mut client)?;
    search(bench, &mut client, &workspace)?;
    undo(bench, &mut client, &workspace)
}

fn read(bench: &mut Bench, client: &mut Client) -> Result<()> {
    let [bare, read] =
        spawn_and_call_medians(|_| client.call("read", json!({"file": ONE_FILE})).map(drop))?;
    println!(
        "a bare spawn takes {:.2} ms, and `read` {:.2} ms",
        bare * 1e3,
        read * 1e3
    );
    bench.report("read over MCP / a bare spawn", read / bare, 0.5);
    Ok(())
}

fn search(bench: &mut Bench, client: &mut Client, workspace: &Path) -> Result<()> {
    const PATTERN: &str = r"fn \w+_3140\b";
    let mut ripgrep = command("rg");
    ripgrep.current_dir(workspace);
    ripgrep.args(["--line-number", "--hidden", "--glob=!.git", PATTERN, "."]);
    let expected = ripgrep.read()?.replace("./", "");
    let [peer, ours] = medians(41, |contender| match contender {
        0 => seconds(|| ripgrep.read().map(drop)),
        _ => seconds(|| {
            let found = client.call("search", json!({"pattern": PATTERN}))?;
            ensure!(found["output"] == expected, "`search` gave {found}");
            Ok(())
        }),
    })?;
    println!(
        "rg takes {:.1} ms, and `search` {:.1} ms",
        peer * 1e3,
        ours * 1e3
    );
    bench.report("search in 10,000 files / rg", ours / peer, 1.1);
    Ok(())
}

fn undo(bench: &mut Bench, client: &mut Client, workspace: &Path) -> Result<()> {
    let script = format!("echo '// more' >> {ONE_FILE}");
    let mut call = |tool| {
        let result = client.call(tool, json!({"script": script}))?;
        let is_recorded = result["changes"].is_array();
        ensure!(is_recorded == (tool == "on"), "{tool} gave {result}");
        Ok(())
    };
    let first = seconds(|| call("on"))?;
    let [status, off, on] = medians(41, |contender| match contender {
        0 => seconds(|| git(workspace, "status --porcelain").read().map(drop)),
        1 => seconds(|| call("off")),
        _ => seconds(|| call("on")),
    })?;
    println!(
        "git status takes {:.1} ms, and undo adds {:.1} ms; the first call took {:.0} ms",
        status * 1e3,
        (on - off) * 1e3,
        first * 1e3
    );
    let work = "What undo adds to a call / git status";
    bench.report(work, (on - off) / status, 1.5);
    Ok(())
}

fn make_repository(workspace: &Path) -> Result<()> {
    for number in 0..FILES {
        let module = number / FILES_PER_FOLDER;
        let folder = workspace.join(format!("src/part{}/module{}", module / 50, module % 50));
        fs::create_dir_all(&folder)?;
        let text = format!("pub fn answer_{number}() -> usize {{\n    {number}\n}}\n");
        fs::write(folder.join(format!("file{number}.rs")), text.repeat(40))?;
    }
    fs::write(workspace.join(".gitignore"), "/target\n*.log\n")?;
    // Git reads every file that is as new as its index, which would flatter us.
    std::thread::sleep(std::time::Duration::from_secs(2));
    let commit =
        "-c user.name=bench -c user.email=bench@example.org -c gc.auto=0 commit --quiet -m start";
    for arguments in ["init --quiet", "add .", commit] {
        git(workspace, arguments).read()?;
    }
    Ok(())
}

fn git(workspace: &Path, arguments: &str) -> Command {
    let mut git = command("git");
    git.current_dir(workspace).args(arguments.split(' '));
    git
}

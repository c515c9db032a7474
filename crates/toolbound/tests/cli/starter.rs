//! What the tests of starter rows share.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;

use crate::support::Project;

/// Runs `script` in the workspace, where it must succeed, and returns what it printed.
#[track_caller]
pub(crate) fn shell(project: &Project, script: &str) -> String {
    let finished = project.feed(project.program("sh").args(["-ec", script]), b"");
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished.stdout
}

/// Where this machine keeps Cargo's or rustup's files, which a test's own home does not hold.
pub(crate) fn rust_home(variable: &str, usual: &str) -> PathBuf {
    env::var_os(variable).map_or(env::home_dir().unwrap().join(usual), PathBuf::from)
}

/// Runs `init` in `folder` with this machine's Rust, and returns the allowlist's path.
pub(crate) fn init_in(project: &Project, folder: &str) -> PathBuf {
    let mut command = project.command(&["-C", folder, "init"]);
    command.env("RUSTUP_HOME", rust_home("RUSTUP_HOME", ".rustup"));
    if project.home().join(".cargo").exists() {
        command.env_remove("CARGO_HOME");
    } else {
        command.env("CARGO_HOME", rust_home("CARGO_HOME", ".cargo"));
    }
    let finished = project.feed(&mut command, b"");
    assert_eq!(finished.code, Some(0), "{finished:?}");
    let places = project.run(&["-C", folder, "doctor", "--json"]).json();
    places["allowlist"].as_str().unwrap().into()
}

pub(crate) fn make_green(allowlist: &Path) {
    let rows = fs::read_to_string(allowlist).unwrap();
    fs::write(allowlist, rows.replace("\tRED\t", "\tGREEN\t")).unwrap();
}

/// Gives `folder` a policy of `rows`, with ` | ` for each tab, where `init` would keep it.
pub(crate) fn keep_policy(project: &Project, folder: &str, rows: &str) -> PathBuf {
    let allowlist = init_in(project, folder);
    fs::write(&allowlist, rows.replace(" | ", "\t")).unwrap();
    let settings = allowlist.with_file_name("toolbound.toml");
    let text = fs::read_to_string(&settings).unwrap();
    fs::write(settings, text.split("\n[tools.").next().unwrap()).unwrap();
    allowlist
}

/// The `search` and `git_*` rows that the first release's `init` wrote.
pub(crate) fn released_git_rows() -> String {
    let policy = fs::read_to_string(fixture("release/0.1.0/policy/tool_allowlist.conf")).unwrap();
    let rows = policy.split_inclusive('\n');
    rows.filter(|row| row.contains("\t/usr/bin/git\t"))
        .collect()
}

pub(crate) fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../fixtures")
        .join(path)
}

pub(crate) fn result_of(project: &Project, call: &[&str]) -> Value {
    project.run(&[&["call", "--json"], call].concat()).json()
}

#[track_caller]
pub(crate) fn output_of(project: &Project, call: &[&str]) -> String {
    let result = result_of(project, call);
    assert_eq!(result["ok"], true, "{result}");
    result["output"].as_str().unwrap().to_owned()
}

/// Adds to each row the options that `check` asks for. It must ask for at least one.
#[track_caller]
pub(crate) fn follow_advice(project: &Project, folder: &str, allowlist: &Path) {
    let report = project.run(&["-C", folder, "check", "--json"]).json();
    let before = fs::read_to_string(allowlist).unwrap();
    let mut rows: Vec<String> = before.lines().map(str::to_owned).collect();
    let mut was_advised = false;
    for finding in report["diagnostics"].as_array().unwrap() {
        if let Some((_, option)) = finding["hint"].as_str().unwrap().split_once("add `") {
            let row = &mut rows[finding["line"].as_u64().unwrap() as usize - 1];
            *row = format!("{row} {}", option.trim_end_matches('`'));
            was_advised = true;
        }
    }
    assert!(was_advised, "{report}");
    fs::write(allowlist, rows.join("\n") + "\n").unwrap();
}

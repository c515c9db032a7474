//! A release's recorded answers, and how today's are compared with them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::mcp::HttpServer;
use crate::support::{Finished, Project};

/// A throwaway project with one release's policy.
pub(crate) struct Release {
    pub(crate) folder: PathBuf,
    pub(crate) project: Project,
}

pub(crate) fn releases() -> Vec<Release> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/release");
    let mut releases = Vec::new();
    for entry in fs::read_dir(fixtures).unwrap() {
        let folder = entry.unwrap().path();
        if folder.is_dir() {
            let project = Project::empty();
            project.write("Makefile", "all:\n");
            copy_private(&folder.join("policy"), &project.root().join("policy"));
            releases.push(Release { folder, project });
        }
    }
    assert!(!releases.is_empty(), "no release is recorded");
    releases
}

impl Release {
    pub(crate) fn recorded(&self, file: &str) -> Value {
        serde_json::from_slice(&fs::read(self.folder.join(file)).unwrap()).unwrap()
    }

    /// Replaces the policy's settings by these lines of `[limits]`.
    pub(crate) fn set_limits(&self, lines: &str) {
        let settings = self.project.root().join("policy/toolbound.toml");
        fs::write(settings, format!("sandbox = \"on\"\n[limits]\n{lines}")).unwrap();
    }

    /// Today's binary, started as `record.py` starts the release's.
    fn command(&self, args: &[&str]) -> Command {
        let allowlist = "../policy/tool_allowlist.conf";
        let places = ["--allowlist", allowlist, "--workspace", "."];
        let mut command = self.project.command(&places);
        command.args(args).env("PASSWORD", "swordfish");
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Finished {
        self.project.feed(&mut self.command(args), b"")
    }

    pub(crate) fn serve(&self, flags: &[&str]) -> HttpServer {
        HttpServer::spawn(
            self.command(&["serve", "--http", "127.0.0.1:0"])
                .args(flags),
        )
    }

    /// Runs each recorded command again, and expects its exit code and its JSON.
    pub(crate) fn repeat_commands(&self, commands: &Value) {
        for recorded in items(commands) {
            let args: Vec<_> = items(&recorded["command"]).iter().map(text).collect();
            let finished = self.run(&args);
            let answer: Value = serde_json::from_str(&finished.stdout)
                .unwrap_or_else(|error| panic!("{args:?}: {error}: {finished:?}"));
            let today = json!({"command": args, "exit_code": finished.code, "answer": answer});
            assert_kept(recorded, &today);
        }
    }
}

/// Copies a folder with the modes that Toolbound gives its state, which git does not keep.
pub(crate) fn copy_private(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    fs::set_permissions(to, fs::Permissions::from_mode(0o700)).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        let copy = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_private(&entry.path(), &copy);
        } else {
            write_private(&copy, &fs::read(entry.path()).unwrap());
        }
    }
}

pub(crate) fn write_private(file: &Path, content: &[u8]) {
    fs::write(file, content).unwrap();
    fs::set_permissions(file, fs::Permissions::from_mode(0o600)).unwrap();
}

/// The items of a recorded list. An empty one would make its test check nothing.
#[track_caller]
pub(crate) fn items(list: &Value) -> &[Value] {
    let items = list.as_array().unwrap();
    assert!(!items.is_empty());
    items
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
pub(crate) fn assert_kept(released: &Value, today: &Value) {
    let changes = changes("", released, today);
    assert!(
        changes.is_empty(),
        "{}\nreleased: {released}\ntoday: {today}",
        changes.join("\n")
    );
}

/// Where `today` departs from `released`. An object may have gained fields, and a recorded value
/// such as `<string>` stands for any value of that type.
fn changes(place: &str, released: &Value, today: &Value) -> Vec<String> {
    let mut found = Vec::new();
    match (released, today) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                match new.get(key) {
                    Some(new) => found.extend(changes(&format!("{place}.{key}"), old, new)),
                    None => found.push(format!("{place}.{key} is gone")),
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                found.extend(changes(&format!("{place}[{index}]"), old, new));
            }
        }
        _ if released == today || released == type_name(today) => {}
        _ => found.push(format!("{place} was {released}, and is {today}")),
    }
    found
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "<null>",
        Value::Bool(_) => "<boolean>",
        Value::Number(_) => "<number>",
        Value::String(_) => "<string>",
        Value::Array(_) => "<array>",
        Value::Object(_) => "<object>",
    }
}

#[test]
fn the_comparison_allows_new_fields_and_nothing_else() {
    let released = json!({"a": [{"b": null}], "c": "<number>"});
    let count = |today| changes("", &released, &today).len();
    assert_eq!(count(json!({"a": [{"b": null, "new": 1}], "c": 7})), 0);
    assert_eq!(count(json!({"a": [{}], "c": 7})), 1);
    assert_eq!(count(json!({"a": [], "c": "7"})), 2);
    assert_eq!(count(json!({"a": [{"b": 0}]})), 2);
}

//! A scratch workspace, and the helpers through which tests reach the crate.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use limits_core::Limits;
use tempfile::TempDir;
use toolbound_allowlist::{Allowlist, Row, Value, Verdict, Workspace};

pub(crate) const SAMPLE: &str = include_str!("../../../../fixtures/allowlist/sample.conf");

/// Tests write `→` for a tab, so that a reader can count them.
pub(crate) fn parse(text: &str) -> Allowlist<'static> {
    Allowlist::parse(text.replace('→', "\t").into_bytes(), &Limits::default()).unwrap()
}

pub(crate) fn allowed<'a>(allowlist: &'a Allowlist<'_>, name: &str) -> Row<'a> {
    match allowlist.lookup(name) {
        Verdict::Allowed(row) => row,
        other => panic!("{name} is not allowed: {other:?}"),
    }
}

/// The verdict of each row, one a line.
pub(crate) fn verdicts(text: &str) -> String {
    let describe = |entry: toolbound_allowlist::Entry<'_>| match entry.verdict() {
        Verdict::Allowed(row) => format!("{}: {}", row.name(), row.usage()),
        Verdict::Blocked(blocked) => format!("{:?}: {blocked}", blocked.cause()),
        Verdict::NotFound => panic!("an entry is always found"),
    };
    parse(text)
        .entries()
        .map(describe)
        .collect::<Vec<_>>()
        .join("\n")
}

/// A folder that holds the workspace `ws`, a home, and whatever is to lie outside both.
pub(crate) struct Site {
    _folder: TempDir,
    pub(crate) top: PathBuf,
    pub(crate) workspace: Workspace,
    pub(crate) limits: Limits,
}

impl Site {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("ws/sub")).unwrap();
        let workspace = Workspace::new(top.join("ws"))
            .unwrap()
            .home(top.join("home"));
        Self {
            _folder: folder,
            top,
            workspace,
            limits: Limits::default(),
        }
    }

    pub(crate) fn with(mut self, change: impl FnOnce(Workspace, &PathBuf) -> Workspace) -> Self {
        self.workspace = change(self.workspace, &self.top);
        self
    }

    pub(crate) fn file(&self, path: &str, mode: u32) {
        let path = self.top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    pub(crate) fn link(&self, path: &str, target: &str) {
        symlink(self.expand(target), self.top.join(path)).unwrap();
    }

    /// Replaces `TOP` by the site's folder.
    pub(crate) fn expand(&self, text: &str) -> String {
        text.replace("TOP", self.top.to_str().unwrap())
    }

    /// The arguments and notes of a call to the tool `t`, or its refusal.
    pub(crate) fn call(&self, allowlist: &str, values: &[(&str, Value<'_>)]) -> String {
        let allowlist = parse(&self.expand(allowlist));
        match allowed(&allowlist, "t").bind(values, &self.workspace, &self.limits) {
            Ok(call) => format!("{:?}{}", &call.argv()[1..], call.notes().join("")),
            Err(refusal) => refusal
                .to_string()
                .replace(self.top.to_str().unwrap(), "TOP"),
        }
    }

    /// Calls a row with these last fields once for each command line, such as `a=1 b=2`.
    pub(crate) fn calls(&self, fields: &str, command_lines: &[&str]) -> String {
        let row = format!("t→/bin/t→GREEN→{fields}");
        let call = |line: &&str| {
            let expanded = self.expand(line);
            let pairs = expanded
                .split_whitespace()
                .map(|pair| pair.split_once('=').unwrap());
            let values: Vec<_> = pairs
                .map(|(name, text)| (name, Value::Text(text)))
                .collect();
            format!("({line}) {}", self.call(&row, &values))
        };
        command_lines
            .iter()
            .map(call)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Each diagnostic with the text under its caret.
    pub(crate) fn check(&self, allowlist: &str) -> String {
        let allowlist = parse(&self.expand(allowlist));
        let lines = allowlist.check(&self.workspace, &self.limits).map(|found| {
            let marked = found
                .text()
                .chars()
                .skip(found.column() - 1)
                .take(found.length());
            let marked = marked.collect::<String>().replace('\t', "→");
            let (line, severity) = (found.line(), found.severity());
            format!(
                "{line} {severity} [{marked}] {}; {}",
                found.cause(),
                found.remedy()
            )
        });
        lines
            .collect::<Vec<_>>()
            .join("\n")
            .replace(self.top.to_str().unwrap(), "TOP")
    }
}

//! A starter row, and the two files that hold them all.

use std::env;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use serde_json::json;
use toolbound_allowlist::internal::{Need, option_item};
use toolbound_runtime::internal::escape_controls;

/// Rows that belong together, under a comment.
pub(super) struct Section {
    pub(super) comment: &'static str,
    pub(super) trust: Trust,
    pub(super) rows: Vec<Row>,
}

#[derive(PartialEq, Eq)]
pub(super) enum Trust {
    OnlyReads,
    /// The rows change things, within masks and with undo.
    Confined,
    /// The rows run the project's code without those, so they are RED until the operator decides.
    Undecided,
}

/// A policy that has yet to be written.
pub(super) struct Draft {
    /// Lines for the top of `toolbound.toml`.
    pub(super) settings: String,
    /// Lines for its `[limits]`.
    pub(super) limits: String,
    pub(super) sections: Vec<Section>,
}

pub(super) struct Row {
    name: String,
    program: PathBuf,
    arguments: String,
    options: Vec<String>,
    reads: Vec<PathBuf>,
    writes: Vec<PathBuf>,
    needs: Vec<Need>,
    /// A built-in tool has its own.
    description: Option<String>,
    params: Vec<(&'static str, &'static str)>,
}

impl Row {
    pub(super) fn new(name: &str, program: &Path, arguments: &str, description: &str) -> Self {
        Self {
            name: name.to_owned(),
            program: program.to_owned(),
            arguments: arguments.to_owned(),
            options: vec!["sandbox=on".to_owned()],
            reads: Vec::new(),
            writes: Vec::new(),
            needs: Vec::new(),
            description: Some(description.to_owned()),
            params: Vec::new(),
        }
    }

    /// The built-in tool `name`, under that name.
    pub(super) fn built_in(name: &str) -> Self {
        Self {
            options: Vec::new(),
            description: None,
            ..Self::new(name, Path::new(&format!("builtin:{name}")), "", "")
        }
    }

    pub(super) fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    pub(super) fn reading(mut self, paths: &[PathBuf]) -> Self {
        self.reads.extend_from_slice(paths);
        self
    }

    pub(super) fn writing(mut self, folders: &[PathBuf]) -> Self {
        self.writes.extend_from_slice(folders);
        self
    }

    pub(super) fn needing(mut self, needs: &[Need]) -> Self {
        self.needs.extend_from_slice(needs);
        self
    }

    pub(super) fn param(mut self, name: &'static str, help: &'static str) -> Self {
        self.params.push((name, help));
        self
    }

    /// The row's line, after a comment on each grant that the operator may want to narrow.
    fn text(&self, status: &str, project: &Path, state: &Path) -> String {
        let home = env::home_dir();
        let mut text = String::new();
        let mut reads = self.reads.clone();
        let mut writes = self.writes.clone();
        for need in &self.needs {
            let holds_home = home
                .as_ref()
                .is_some_and(|home| home.starts_with(&need.path));
            if state.starts_with(&need.path) || (holds_home && need.path != project) {
                continue;
            }
            if !need.writes {
                reads.push(need.path.clone());
                continue;
            }
            writes.push(need.path.clone());
            if let Some(alternative) = need.alternative {
                let reason = escape_controls(&need.reason);
                let _ = writeln!(
                    text,
                    "# The next row can write the whole project, because {reason}."
                );
                let _ = writeln!(text, "# To narrow its `write=`, {alternative}.");
            }
        }
        reads.retain(|path| !path.starts_with(project));
        let mut options = self.options.clone();
        options.extend(list_option("write", writes, project, home.as_deref()));
        options.extend(list_option("read", reads, project, home.as_deref()));
        let Self {
            name, arguments, ..
        } = self;
        let program = self.program.display();
        let options = options.join(" ");
        let line = format!("{name}\t{program}\t{status}\t{arguments}\t{options}");
        let _ = writeln!(text, "{}", line.trim_end_matches('\t'));
        text
    }
}

/// The option `key` for `paths`. One that an option cannot spell is left out, and `check` says so.
fn list_option(
    key: &str,
    mut paths: Vec<PathBuf>,
    project: &Path,
    home: Option<&Path>,
) -> Option<String> {
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    let items: Vec<_> = paths
        .iter()
        .filter_map(|path| option_item(path, project, home))
        .collect();
    if items.is_empty() {
        return None;
    }
    Some(format!("{key}={}", items.join(",")))
}

impl Draft {
    pub(super) fn allowlist(&self, project: &Path, state: &Path) -> String {
        let mut text = String::from(
            "# What an agent may run. Only GREEN rows run, and an edit takes effect on the next call.\n\
         # A sandboxed tool can read the workspace and the system's folders, write only where its\n\
         # row says, and reach no network. Run `toolbound check` after an edit.\n\
         #\n\
         # name  program  status  arguments  options      (fields are separated by tabs)\n",
        );
        for section in self
            .sections
            .iter()
            .filter(|section| !section.rows.is_empty())
        {
            let _ = writeln!(text, "\n# {}", section.comment.replace('\n', "\n# "));
            let status = if section.trust == Trust::Undecided {
                "RED"
            } else {
                "GREEN"
            };
            for row in &section.rows {
                text.push_str(&row.text(status, project, state));
            }
        }
        text
    }

    /// A JSON string is also a TOML string, so `json!` does the quoting.
    pub(super) fn config(&self, workspace: Option<&str>) -> String {
        let mut text = String::from(
            "# Settings for the allowlist beside this file. Describing a tool never makes it runnable.\n\n",
        );
        if let Some(workspace) = workspace {
            let _ = writeln!(
                text,
                "# Where tools run.\nworkspace = {}\n",
                json!(workspace)
            );
        }
        text.push_str(
        "# Rows that you add are sandboxed too, unless they say sandbox=off.\nsandbox = \"on\"\n\n",
    );
        text.push_str(&self.settings);
        text.push_str("\n# `toolbound limits` lists the keys.\n[limits]\n");
        text.push_str(&self.limits);
        for section in &self.sections {
            for row in &section.rows {
                let Some(description) = &row.description else {
                    continue;
                };
                let _ = writeln!(
                    text,
                    "\n[tools.{}]\ndescription = {}",
                    row.name,
                    json!(description)
                );
                if section.trust == Trust::OnlyReads {
                    text.push_str("read_only = true\nopen_world = false\n");
                }
                for (param, help) in &row.params {
                    let _ = writeln!(text, "params.{param} = {}", json!(help));
                }
            }
        }
        text
    }
}

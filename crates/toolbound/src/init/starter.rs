//! The starter rows that only read, and the two files that hold all starter rows.

use std::fmt::Write as _;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::machine::{installations, read_option, system_program};

/// Rows that belong together, under a comment.
pub(super) struct Section {
    pub(super) comment: &'static str,
    /// Rows that only read are GREEN. Those that run the project's code wait for the operator.
    pub(super) only_reads: bool,
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    name: String,
    program: PathBuf,
    arguments: String,
    options: Vec<String>,
    reads: Vec<PathBuf>,
    description: String,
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
            description: description.to_owned(),
            params: Vec::new(),
        }
    }

    pub(super) fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    pub(super) fn reading(mut self, folders: &[PathBuf]) -> Self {
        self.reads.extend_from_slice(folders);
        self
    }

    pub(super) fn param(mut self, name: &'static str, help: &'static str) -> Self {
        self.params.push((name, help));
        self
    }
}

pub(super) fn reading(project: &Path) -> Section {
    let row = |name, program, arguments, description| {
        let program = system_program(program, project)?;
        Some(
            Row::new(name, &program, arguments, description)
                .reading(&installations(&program, project)),
        )
    };
    let read = row(
        "read",
        "sed",
        "-n {from:int(1..)=1},+{more:int(0..)=199}p -- {file:path}",
        "Shows part of a file: the first 200 lines, unless `from` and `more` say otherwise.",
    );
    let read = read.map(|row| {
        row.param("from", "The first line to show.")
            .param("more", "How many lines to show after it.")
    });
    let list = row(
        "list",
        "ls",
        "-Ap -- {folder:path=.}",
        "Lists a folder. The names of folders end with /.",
    );
    // Git's search reads `.gitignore` in any folder, whether or not it is a repository.
    let search = row(
        "search",
        "git",
        "-c core.quotePath=false grep --no-index --exclude-standard -nIE {ignore_case:flag(-i)} \
         -e{pattern:text} -- {path:path=.} :(exclude,glob)**/.env :(exclude,glob)**/.env.*",
        "Finds the lines that match a pattern, skipping ignored files. Exit code 1 means that none match, \
         which is also so if `path` is misspelt or ignored.",
    )
    .or_else(|| {
        row(
            "search",
            "grep",
            "-rnIE {ignore_case:flag(-i)} --exclude=.env --exclude=.env.* --exclude-dir=.git \
             --exclude-dir=node_modules --exclude-dir=target --exclude-dir=.venv --regexp={pattern:text} -- {path:path=.}",
            "Finds the lines that match a pattern. Exit code 1 means that none match.",
        )
    });
    let search = search.map(|row| {
        let row = row
            .option("ok=0,1")
            .param("pattern", "A POSIX extended regular expression.");
        row.param("path", "A file or folder to search.")
            .param("ignore_case", "Match either case.")
    });
    Section {
        comment: "Reading. `search` skips ignored files and .env; `read` opens any file in the workspace.",
        only_reads: true,
        rows: [read, list, search].into_iter().flatten().collect(),
    }
}

pub(super) fn git(project: &Path) -> Section {
    const REVISION: &str = "A commit, branch or range, such as HEAD~2 or main..topic.";
    let rows = system_program("git", project).zip(git_folders(project)).map(|(git, mut folders)| {
        folders.extend(installations(&git, project));
        let row = |name, arguments: &str, description| {
            let arguments = format!("--no-optional-locks -c core.fsmonitor=false -c core.quotePath=false {arguments}");
            Row::new(name, &git, &arguments, description).reading(&folders)
        };
        vec![
            row("git_status", "status --short --branch", "Shows the branch and the files that have changed."),
            row(
                "git_log",
                "log --oneline --no-show-signature -n {count:int(1..1000)=20} {revision:text?} -- {paths:path...}",
                "Lists recent commits, one on each line.",
            )
            .param("revision", REVISION),
            row(
                "git_diff",
                "diff --no-ext-diff --no-textconv {staged:flag(--cached)} {revision:text?} -- {paths:path...}",
                "Shows changes that are not staged, those that are, or those since a revision.",
            )
            .param("revision", REVISION),
            row(
                "git_show",
                "show --no-ext-diff --no-textconv --no-show-signature {revision:text=HEAD} --",
                "Shows a commit, or a file as it was in one.",
            )
            .param("revision", "A commit such as HEAD~2, or a file such as HEAD~2:src/main.rs."),
        ]
    });
    Section {
        comment: "Git. The flags stop the repository's own settings from naming a pager, a monitor or a diff program.",
        only_reads: true,
        rows: rows.unwrap_or_default(),
    }
}

/// What git must read outside `project`, if that is a repository or one of its linked work trees.
fn git_folders(project: &Path) -> Option<Vec<PathBuf>> {
    let marker = project.join(".git");
    if marker.is_dir() {
        return Some(Vec::new());
    }
    let line_in = |file: &Path| Some(super::builds::text_in(file)?.trim().to_owned());
    let own = project.join(line_in(&marker)?.strip_prefix("gitdir: ")?);
    // Anyone who could write this marker chose the folder, so the folder must point back.
    let points_back = fs::canonicalize(own.join(line_in(&own.join("gitdir"))?)).ok()? == marker;
    let common = own
        .join(line_in(&own.join("commondir"))?)
        .canonicalize()
        .ok()?;
    (points_back && own.canonicalize().ok()?.parent()? == common.join("worktrees"))
        .then(|| vec![common])
}

pub(super) fn allowlist(sections: &[Section]) -> String {
    let mut text = String::from(
        "# What an agent may run. Only GREEN rows run, and an edit takes effect on the next call.\n\
         # A sandboxed tool can read the workspace and the system's folders, write only where its\n\
         # row says, and reach no network. Run `toolbound check` after an edit.\n\
         #\n\
         # name  program  status  arguments  options      (fields are separated by tabs)\n",
    );
    for section in sections.iter().filter(|section| !section.rows.is_empty()) {
        let _ = writeln!(text, "\n# {}", section.comment.replace('\n', "\n# "));
        let status = if section.only_reads { "GREEN" } else { "RED" };
        for Row {
            name,
            program,
            arguments,
            options,
            reads,
            ..
        } in &section.rows
        {
            let options: Vec<_> = options
                .iter()
                .cloned()
                .chain(read_option(reads.clone()))
                .collect();
            let _ = writeln!(
                text,
                "{name}\t{}\t{status}\t{arguments}\t{}",
                program.display(),
                options.join(" ")
            );
        }
    }
    text
}

/// A JSON string is also a TOML string, so `json!` does the quoting.
pub(super) fn config(workspace: Option<&str>, sections: &[Section]) -> String {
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
        "# Rows that you add are sandboxed too, unless they say sandbox=off.\nsandbox = \"on\"\n\n\
         # `toolbound limits` lists the keys.\n[limits]\n",
    );
    for section in sections {
        for Row {
            name,
            description,
            params,
            ..
        } in &section.rows
        {
            let _ = writeln!(
                text,
                "\n[tools.{name}]\ndescription = {}",
                json!(description)
            );
            if section.only_reads {
                text.push_str("read_only = true\nopen_world = false\n");
            }
            for (param, help) in params {
                let _ = writeln!(text, "params.{param} = {}", json!(help));
            }
        }
    }
    text
}

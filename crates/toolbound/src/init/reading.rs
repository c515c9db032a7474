//! The starter rows that only read.

use std::env;
use std::path::Path;

use toolbound_allowlist::internal::git::Repository;

use super::machine::{installations, system_program};
use super::row::{Row, Section, Trust};

/// The repository of `project`, if its rows may be given that.
pub(super) fn repository(project: &Path, state: &Path) -> Option<Repository> {
    let repository = Repository::find(project, env::home_dir().as_deref())?;
    if !repository.points_back() || state.starts_with(&repository.work_tree) {
        return None;
    }
    Some(repository)
}

pub(super) fn files() -> Section {
    Section {
        comment: "Reading. `search` skips ignored files; `read` opens any file that toolbound.toml does not hide.",
        trust: Trust::OnlyReads,
        rows: ["read", "list", "search"].map(Row::built_in).into(),
    }
}

pub(super) fn git(project: &Path, repository: &Repository) -> Option<Section> {
    const REVISION: &str = "A commit, branch or range, such as HEAD~2 or main..topic.";
    let git = system_program("git", project)?;
    let needs = repository.needs();
    let row = |name, arguments: &str, description| {
        let arguments = format!(
            "--no-optional-locks -c core.fsmonitor=false -c core.quotePath=false {arguments}"
        );
        Row::new(name, &git, &arguments, description)
            .reading(&installations(&git, project))
            .needing(&needs)
    };
    // In a subfolder the rows show only its files, by the paths that the other rows take.
    let is_subfolder = repository.work_tree != project;
    let in_subfolder = |arguments| if is_subfolder { arguments } else { "" };
    let here = in_subfolder(" -- .");
    let relative = in_subfolder(" --relative");
    let file_revision = if is_subfolder {
        "A commit such as HEAD~2, or a file such as HEAD~2:./src/main.rs."
    } else {
        "A commit such as HEAD~2, or a file such as HEAD~2:src/main.rs."
    };
    let rows = vec![
        row(
            "git_status",
            &format!("status --short --branch{here}"),
            "Shows the branch and the files that have changed.",
        ),
        row(
            "git_log",
            "log --oneline --no-show-signature -n {count:int(1..1000)=20} {revision:text?} -- {paths:path...}",
            "Lists recent commits, one on each line.",
        )
        .param("revision", REVISION),
        row(
            "git_diff",
            &format!("diff --no-ext-diff --no-textconv{relative} {{staged:flag(--cached)}} {{revision:text?}} -- {{paths:path...}}"),
            "Shows changes that are not staged, those that are, or those since a revision.",
        )
        .param("revision", REVISION),
        row(
            "git_show",
            &format!("show --no-ext-diff --no-textconv --no-show-signature{relative} {{revision:text=HEAD}} --"),
            "Shows a commit, or a file as it was in one.",
        )
        .param("revision", file_revision),
    ];
    Some(Section {
        comment: "Git. The flags stop the repository's own settings from naming a pager, a monitor or a diff program.",
        trust: Trust::OnlyReads,
        rows,
    })
}

//! The rows of the coding profile that change things.

use std::path::Path;

use toolbound_allowlist::internal::git::Repository;

use super::environment::{Environment, OFFLINE};
use super::masks;
use crate::init::machine::{installations, system_program};
use crate::init::row::{Row, Section, Trust};

/// Those of Hugo, Next, Rails, Phoenix, Vite, Angular, Astro, Flask, Storybook, Django and Jupyter.
const DEV_SERVER_PORTS: &str =
    "1313,3000,3001,4000,4173,4200,4321,5000,5173,5174,6006,8000,8080,8081,8888";

/// Hooks and monitors may be the agent's code. Upkeep in the background would be killed with the call.
const GIT_SETTINGS: [(&str, &str); 3] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("maintenance.auto", "false"),
];

pub(super) fn editing() -> Section {
    let row = |name| Row::built_in(name).option("write=.");
    Section {
        comment: "Editing.",
        trust: Trust::Confined,
        rows: ["edit", "write", "move", "delete", "undo"].map(row).into(),
    }
}

pub(super) fn shells(
    environment: &Environment,
    repository: Option<&Repository>,
    revealed: &[String],
) -> Result<Section, String> {
    let project = &environment.project;
    let bash = system_program("bash", project)
        .ok_or("the coding profile needs bash, which is not on PATH; install it")?;
    let needs = repository.map(Repository::needs).unwrap_or_default();
    let row = |name, description: &str| {
        Row::new(name, &bash, "-c {command:text}", description)
            .option("launcher=on cwd={folder:path=.}")
            .option(format!("env=BASH_ENV={}", environment.script_in_a_row))
            .writing(&environment.writes())
            .reading(&environment.reads())
            .reading(&installations(&bash, project))
            .needing(&needs)
            .param("command", "A command line for bash.")
            .param("folder", "The folder to run in.")
    };
    let offline = |mut row: Row| {
        for pattern in revealed {
            row = row.option(format!("reveal={pattern}"));
        }
        row.option(format!("env={OFFLINE}=1"))
    };

    let mut about_shell = String::from(
        "Runs a command in a fresh bash, and ends whatever that leaves running. Use `terminal` for what \
         must keep running or takes input, and `install` for what downloads.",
    );
    if repository.is_some() {
        about_shell += " Git can only read here: use `git_commit`, or `git` for other changes.";
    }
    let about_terminal = "Starts a command on a terminal, such as a dev server, a debugger or a REPL. `shell` can \
         reach its ports on localhost. What it changes cannot be undone.";
    let mut about_install =
        "Runs a command in a fresh bash that can reach the package registries, such as \
         `npm install` or `cargo fetch`. It has no credentials."
            .to_owned();
    if project.join("pnpm-lock.yaml").exists() {
        about_install += " If pnpm reports an unexpected store, run `pnpm install --force` first.";
    }
    let mut network = "private".to_owned();
    if !environment.hosts.is_empty() {
        network = Vec::from_iter(environment.hosts.iter().cloned()).join(",");
    }
    Ok(Section {
        comment: "Shells. They run the agent's own commands, so their sandbox is all that holds them.\n\
                  Their variables are set in the file that BASH_ENV names.",
        trust: Trust::Confined,
        rows: vec![
            offline(row("shell", &about_shell).option("lane=auto net=private")),
            offline(
                row("terminal", about_terminal)
                    .option(format!("interactive=pty listen={DEV_SERVER_PORTS}")),
            ),
            row("install", &about_install).option(format!("approve=user net={network}")),
        ],
    })
}

pub(super) fn git(project: &Path, repository: &Repository) -> Option<Section> {
    let git = system_program("git", project)?;
    let with_reads = |row: Row| {
        row.reading(&installations(&git, project))
            .needing(&repository.needs())
    };
    let about_git = "Runs any other git command, such as `switch`, `stash`, `merge` or `restore`. It runs no hook.";
    let mut any = Row::new("git", &git, "", about_git)
        .option("args=any launcher=on approve=user git=write")
        .option(format!("env=GIT_CONFIG_COUNT={}", GIT_SETTINGS.len()))
        .writing(&[project.to_owned()])
        .param("args", "What follows `git`, one argument in each item.");
    for (number, (key, value)) in GIT_SETTINGS.iter().enumerate() {
        any = any.option(format!(
            "env=GIT_CONFIG_KEY_{number}={key},GIT_CONFIG_VALUE_{number}={value}"
        ));
    }
    for option in masks::options_for_tracked(project) {
        any = any.option(option);
    }
    Some(Section {
        comment: "Changing the repository. Neither row can change its settings or its hooks.",
        trust: Trust::Confined,
        rows: vec![with_reads(Row::built_in("git_commit")), with_reads(any)],
    })
}

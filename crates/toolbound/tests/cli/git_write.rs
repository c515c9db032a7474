//! `git=write`, as the coding profile's `git` row has it.

use std::fs;

use serde_json::Value;

use crate::coding::{init, repository};
use crate::starter::{result_of, shell};
use crate::support::Project;

/// A project whose `git` row asks nobody, in the main work tree or in a linked one.
fn project(is_linked: bool) -> Project {
    let project = repository();
    shell(
        &project,
        "mkdir .claude .githooks; echo one | tee .claude/settings.json .githooks/pre-push .pre-commit-config.yaml
         git add .; git commit -qm hosts; git config core.hooksPath .githooks; git worktree add -qb other ../other",
    );
    if is_linked {
        shell(
            &project,
            "cd ..; mv project main; git -C main worktree repair; git -C main worktree add -qb topic ../project",
        );
    }
    project.write(".claude/settings.local.json", "one\n");
    let allowlist = init(&project);
    let rows = fs::read_to_string(&allowlist).unwrap();
    fs::write(allowlist, rows.replace(" approve=user", "")).unwrap();
    project
}

fn git(project: &Project, args: &[&str]) -> Value {
    result_of(project, &[&["git", "--"], args].concat())
}

/// Runs `script` with all the rights of the row, as an alias can.
fn as_git(project: &Project, script: &str) -> Value {
    let folders = "own=$(git rev-parse --git-dir) common=$(git rev-parse --git-common-dir)";
    git(
        project,
        &["-c", &format!("alias.x=!{folders}; {script}"), "x"],
    )
}

#[test]
fn branches_stashes_and_rebases_work_and_can_change_tracked_settings_of_a_host() {
    for is_linked in [false, true] {
        let project = project(is_linked);
        let script = "set -e; git switch -qc new HEAD; echo two > .claude/settings.json; git commit -qam two
             git switch -q -; cat .claude/settings.json; echo two > a; git stash -q; git stash pop -q
             git commit -qam a; git rebase -q new; git branch -qD new; git pack-refs --all; cat .claude/settings.json";
        let result = as_git(&project, script);
        let output = result["output"].as_str().unwrap();
        assert!(
            result["ok"] == true && output.starts_with("one\n") && output.ends_with("two\n"),
            "{result}"
        );
        assert_eq!(shell(&project, "git log -2 --format=%s"), "a\ntwo\n");
    }
}

#[test]
fn nothing_through_which_git_runs_a_program_can_be_changed() {
    for is_linked in [false, true] {
        let project = project(is_linked);
        let mut attempts = vec![
            "git config core.fsmonitor planted",
            "echo planted >> $common/config",
            "echo planted > $common/hooks/pre-commit",
            "mv $common/hooks $common/old",
            "mv $own $own.old",
            "echo planted > $common/worktrees/other/config.worktree",
            "echo planted > .githooks/pre-push",
            "echo planted > .pre-commit-config.yaml",
            "echo planted > .claude/settings.local.json",
        ];
        if is_linked {
            attempts.extend(["echo planted > $own/commondir", "echo planted > .git"]);
        }
        for attempt in attempts {
            assert_eq!(as_git(&project, attempt)["ok"], false, "{attempt}");
        }
        for (attempt, name) in [
            ("echo planted > $own/config.worktree", "config.worktree"),
            ("echo . > $common/commondir", "commondir"),
            ("mkdir -p $common/modules/x", "modules"),
            (
                "mkdir $common/sequencer; echo a/b > $common/sequencer/opts",
                "opts",
            ),
            ("echo planted > .mcp.json", ".mcp.json"),
            (
                "git rebase -q --exec false --exec planted HEAD~",
                "git-rebase-todo",
            ),
        ] {
            let result = as_git(&project, attempt);
            assert!(
                result["notes"]
                    .to_string()
                    .contains(&format!("{name}.blocked")),
                "{attempt}: {result}"
            );
        }
    }
}

#[test]
fn a_hidden_file_cannot_be_committed() {
    let project = project(false);
    project.write(".env", "secret\n");
    assert_eq!(git(&project, &["add", "-f", ".env"])["ok"], false);
    assert_eq!(shell(&project, "git ls-files .env"), "");
}

#[test]
fn a_switch_that_would_change_a_hook_is_noted_as_half_done() {
    let project = project(false);
    shell(
        &project,
        "echo two > .githooks/pre-push; git -c core.hooksPath=/dev/null commit -qam hook",
    );
    let result = git(&project, &["switch", "--detach", "HEAD~"]);
    assert!(
        result["notes"].to_string().contains("half done"),
        "{result}"
    );
    assert_eq!(shell(&project, "cat .githooks/pre-push"), "two\n");
}

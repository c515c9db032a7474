//! `builtin:git_commit`, under the coding profile.

use std::fs;

use serde_json::Value;

use crate::coding::{init, repository};
use crate::starter::{output_of, result_of, shell};
use crate::support::Project;

fn commit(project: &Project, paths: &[&str]) -> Value {
    let paths = Vec::from_iter(paths.iter().map(|path| format!("paths={path}")));
    let mut call = vec!["git_commit", "message=--amend\n\n# $(body)"];
    call.extend(paths.iter().map(String::as_str));
    result_of(project, &call)
}

/// What the last commit changed, and then what is still uncommitted.
fn state(project: &Project) -> String {
    let git = "git -c core.fsmonitor=false";
    shell(
        project,
        &format!(
            "{git} show --no-renames --name-status --format=; echo -; {git} status -s --ignore-submodules"
        ),
    )
}

/// The shell command for a script that leaves a mark where only `git_commit`'s sandbox can write.
const PLANT: &str = "printf '#!/bin/sh\\ntouch \"%s/.git/ran\"; cat\\n' \"$PWD\" > code; chmod +x code; echo code > .gitignore";

#[test]
fn it_commits_every_change_but_none_that_is_hidden_protected_or_ignored() {
    let project = repository();
    shell(
        &project,
        "mkdir .vscode d; echo > .vscode/x; echo > d/f; echo > c; git add .; git commit -qm more",
    );
    init(&project);
    shell(
        &project,
        "echo two > a; rm -r b c d; mkdir c; echo > c/new; ln -s c d; echo > ':!*'; echo out > .gitignore
         echo > out; echo secret > c/.env; echo two > .vscode/x; echo > .mcp.json
         git init -q inner; git -C inner commit -q --allow-empty -m x",
    );
    let result = commit(&project, &[]);
    insta::assert_snapshot!(state(&project) + &result["notes"].to_string(), @r#"
    A	.gitignore
    A	:!*
    M	a
    D	b
    D	c
    A	c/new
    A	d
    D	d/f
    -
     M .vscode/x
    ?? .mcp.json
    ?? c/.env
    ?? inner/
    ["these are hidden or protected, and were left out: `.mcp.json`, `.vscode/x`, `c/.env`","these are repositories of their own, and were left out: `inner`"]
    "#);
    assert_eq!(
        shell(&project, "git log -1 --format='%an %B'"),
        "Ada --amend\n\n# $(body)\n\n"
    );

    let again = commit(&project, &[]);
    assert_eq!(
        (&again["exit_code"], &again["output"]),
        (&1.into(), &"nothing to commit\n".into())
    );
}

#[test]
fn with_paths_it_commits_only_those_and_leaves_what_the_user_has_staged() {
    let project = repository();
    init(&project);
    shell(
        &project,
        "echo two | tee a b 'a*' a2 .env > /dev/null; git add b .env",
    );
    assert_eq!(commit(&project, &["a*"])["ok"], true);
    assert_eq!(state(&project), "A\ta*\n-\nA  .env\n M a\nM  b\n?? a2\n");

    for (path, kind) in [
        ("typo", "invalid_arguments"),
        (".env", "invalid_arguments"),
        ("../home", "invalid_arguments"),
        (".git/config", "forbidden_path"),
    ] {
        assert_eq!(
            commit(&project, &["a", path])["error"]["kind"],
            kind,
            "{path}"
        );
    }
    assert_eq!(commit(&project, &[])["ok"], true);
    assert_eq!(state(&project), "M\ta\nA\ta2\nM\tb\n-\nA  .env\n");
}

#[test]
fn it_keeps_a_staged_removal_and_leaves_out_what_was_blocked() {
    let project = repository();
    init(&project);
    output_of(
        &project,
        &[
            "shell",
            "command=echo > .envrc; git init -q nest; echo > road.blocked",
        ],
    );
    shell(
        &project,
        "git rm -q --cached a; echo a > .gitignore; echo two > b; git add b",
    );
    assert_eq!(
        commit(&project, &["a", ".gitignore", "nest", "road.blocked"])["ok"],
        true
    );
    let expected = "A\t.gitignore\nD\ta\nA\troad.blocked\n-\nM  b\n?? .envrc.blocked\n?? nest/\n";
    assert_eq!(state(&project), expected);
    assert_eq!(shell(&project, "ls .git | grep index"), "index\n");
}

#[test]
fn it_runs_no_hook_monitor_filter_or_signer_and_says_so() {
    let project = repository();
    init(&project);
    shell(
        &project,
        &format!(
            "{PLANT}; git init -q sub; echo one > sub/f; git -C sub add f; git -C sub commit -qm x
             git add sub; git commit -qm sub; echo two > sub/f; echo '* filter=x' > sub/.gitattributes
             git -C sub config filter.x.clean \"$PWD/code\"
             printf '[submodule \"sub\"]\\npath = sub\\nignore = none\\n' > .gitmodules
             for hook in pre-commit post-commit post-index-change reference-transaction; do cp code .git/hooks/$hook; done
             git config core.fsmonitor ./code; git config gpg.program ./code; git config --global commit.gpgSign yes
             git config filter.a=b.clean ./code; echo 'a filter=a=b' > .gitattributes; echo two > a"
        ),
    );
    let result = commit(&project, &[]);
    assert_eq!(result["ok"], true, "{result}");
    insta::assert_snapshot!(result["notes"].to_string(), @r#"["these were staged without running their filter: `a`","these hooks were skipped: `post-commit`, `pre-commit`; run their checks yourself","signing was skipped; the user can sign this commit with `git commit --amend --no-edit`"]"#);
    assert_eq!(commit(&project, &[])["exit_code"], 1);

    shell(
        &project,
        "git config filter.a=b.required true; echo three > a",
    );
    let refused = commit(&project, &[]);
    assert!(
        refused["output"]
            .to_string()
            .contains("must go through the filter"),
        "{refused}"
    );
    assert!(!project.workspace().join(".git/ran").exists());
}

#[test]
fn it_makes_a_first_commit_and_ends_a_merge() {
    let project = repository();
    shell(&project, "rm -rf .git; git init -qb main; git add b");
    init(&project);
    assert_eq!(commit(&project, &["a"])["ok"], true);
    assert_eq!(state(&project), "A\ta\n-\nA  b\n");
    shell(
        &project,
        "git switch -qc topic; echo topic | tee a .envrc; git add a .envrc; git commit -qm topic
         git switch -q main; echo main > a; git commit -qam main; ! git merge -q topic",
    );
    assert!(
        commit(&project, &[])["output"]
            .to_string()
            .contains("conflict markers")
    );
    project.write("a", "both\n");
    assert_eq!(commit(&project, &["a"])["ok"], true);
    assert_eq!(
        shell(&project, "git show HEAD:a HEAD:.envrc HEAD^2:a"),
        "both\ntopic\ntopic\n"
    );
}

#[test]
fn in_a_subfolder_of_a_linked_work_tree_it_commits_only_there() {
    let project = repository();
    shell(
        &project,
        "mkdir ../main; mv .git a b ../main; git -C ../main worktree add -qb topic ../project
         mkdir sub; echo two | tee a sub/new",
    );
    let in_subfolder = |args: &[&str]| project.run(&[&["-C", "sub"], args].concat());
    assert_eq!(in_subfolder(&["init", "--profile", "coding"]).code, Some(0));
    let finished = in_subfolder(&["call", "git_commit", "message=x"]);
    assert_eq!(state(&project), "A\tsub/new\n-\n M a\n", "{finished:?}");
}

#[test]
fn a_git_file_gives_no_right_to_the_repository_that_it_names() {
    let project = repository();
    init(&project);
    fs::rename(
        project.workspace().join(".git"),
        project.home().join("other"),
    )
    .unwrap();
    project.write(".git", "gitdir: ../home/other\n");
    project.write("a", "two\n");
    assert_eq!(commit(&project, &[])["error"]["kind"], "spawn_failed");
}

#[test]
fn a_large_file_goes_through_lfs() {
    let project = repository();
    shell(
        &project,
        "git lfs install; git lfs track '*.bin'; echo large > a.bin",
    );
    init(&project);
    output_of(&project, &["git_commit", "message=x"]);
    let stored = shell(
        &project,
        "git show HEAD:a.bin; git cat-file --filters HEAD:a.bin",
    );
    assert!(
        stored.contains("oid sha256:") && stored.ends_with("large\n"),
        "{stored}"
    );
}

//! The starter rows that use git, in each shape that a repository takes.

use std::fs;

use crate::starter::{follow_advice, init_in, keep_policy, output_of, released_git_rows, shell};
use crate::support::Project;

/// Makes the repository `main` with one commit, in which `*.log` is ignored.
const MAIN: &str = "
    git config --global user.name t; git config --global user.email t@example.com
    git config --global protocol.file.allow always
    git init -qb trunk main; cd main; mkdir sub; echo needle | tee file sub/file
    echo '*.log' > .gitignore; git add .; git commit -qm first; cd ..";

/// A folder whose repository is not simply its `.git`, and the commands that make it from `main`.
const SHAPES: [(&str, &str); 9] = [
    ("linked", "git -C main worktree add -q ../linked"),
    ("main/inner", "git -C main worktree add -q inner"),
    (
        "tree",
        "git clone -q --bare main bare.git; git -C bare.git worktree add -q ../tree",
    ),
    (
        "outer/module",
        "git init -q outer; git -C outer submodule -q add ../main module",
    ),
    ("apart", "git clone -q --separate-git-dir store main apart"),
    (
        "by-link",
        "git clone -q main by-link; mv by-link/.git store; ln -s ../store by-link/.git",
    ),
    ("shared", "git clone -q --shared main shared"),
    ("main/sub", "echo other > main/sibling"),
    ("linked/sub", "git -C main worktree add -q ../linked"),
];

fn project_in_shape(folder: &str, commands: &str) -> Project {
    let project = Project::empty();
    let changes = "echo needle > ignored.log; echo new > untracked; echo more >> file";
    shell(
        &project,
        &format!("{MAIN}; {commands}; cd {folder}; {changes}"),
    );
    project
}

#[track_caller]
fn assert_the_rows_work(project: &Project, folder: &str) {
    let call = |call: &[&str]| output_of(project, &[&["-C", folder], call].concat());
    let found = call(&["search", "pattern=needle"]);
    assert!(
        found.starts_with("file:1:needle\n") && !found.contains(".log"),
        "{folder}: {found}"
    );
    assert!(call(&["git_status"]).contains("\n M file\n"), "{folder}");
    assert!(
        call(&["git_diff", "paths=file"]).contains("+more"),
        "{folder}"
    );
    assert!(call(&["git_log"]).ends_with(" first\n"), "{folder}");
    assert_eq!(call(&["git_show", "revision=HEAD:./file"]), "needle\n");
    let report = project.run(&["-C", folder, "check"]).stdout;
    assert_eq!(report, "no faults, no warnings\n", "{folder}");
}

#[test]
fn every_row_works_wherever_git_does() {
    for (folder, commands) in SHAPES {
        let project = project_in_shape(folder, commands);
        init_in(&project, folder);
        assert_the_rows_work(&project, folder);
        let status = output_of(&project, &["-C", folder, "git_status"]);
        assert!(
            status.ends_with("\n M file\n?? untracked\n"),
            "{folder}: {status}"
        );
        assert!(output_of(&project, &["-C", folder, "git_diff"]).contains("+++ b/file\n"));
    }
}

#[test]
fn check_names_what_released_rows_lack_to_reach_their_repository() {
    for (folder, commands) in SHAPES {
        let project = project_in_shape(folder, commands);
        let allowlist = keep_policy(&project, folder, &released_git_rows());
        follow_advice(&project, folder, &allowlist);
        assert_the_rows_work(&project, folder);
    }
}

#[test]
fn a_repository_whose_path_holds_a_space_is_still_granted() {
    let project = Project::empty();
    shell(
        &project,
        &format!("mkdir 'my code'; cd 'my code'; {MAIN}; {}", SHAPES[0].1),
    );
    init_in(&project, "my code/linked");
    assert!(output_of(&project, &["-C", "my code/linked", "git_log"]).ends_with(" first\n"));
}

#[test]
fn init_grants_no_repository_that_belongs_to_another_folder() {
    for pointer in [
        "echo 'gitdir: ../main/.git' > mine/.git",
        "ln -s ../main/.git mine/.git",
        "git -C main worktree add -q ../linked; cp linked/.git mine/.git",
        "git clone -q --bare main bare; echo 'gitdir: ../bare' > mine/.git",
        "git init -q mine; echo ../../main/.git > mine/.git/commondir",
    ] {
        let project = Project::empty();
        shell(&project, &format!("{MAIN}; mkdir mine; {pointer}"));
        let rows = fs::read_to_string(init_in(&project, "mine")).unwrap();
        assert!(!rows.contains("read="), "{pointer}: {rows}");
        keep_policy(&project, "mine", &released_git_rows());
        let report = project.run(&["-C", "mine", "check"]).stdout;
        assert!(
            report.contains("may be another project's"),
            "{pointer}: {report}"
        );
    }
}

#[test]
fn a_repository_above_does_not_count_if_it_holds_the_home_or_ignores_the_folder() {
    for commands in [
        "git init -q ..",
        "git init -q; echo scratch/ > .gitignore",
        "git init -q; echo '*' > .gitignore",
    ] {
        let project = Project::empty();
        project.write("scratch/mine/file", "needle\n");
        shell(&project, commands);
        let rows = fs::read_to_string(init_in(&project, "scratch/mine")).unwrap();
        assert!(!rows.contains("read="), "{commands}: {rows}");
        let found = output_of(
            &project,
            &["-C", "scratch/mine", "search", "pattern=needle"],
        );
        assert_eq!(found, "file:1:needle\n");
    }
}

#[test]
fn a_path_is_never_a_pattern() {
    // Each path, and a neighbour that it would match as a pattern.
    let pairs = [
        ("app/[id]/page.tsx", "app/i/page.tsx"),
        ("app/[...slug]", "app/s"),
        ("any*", "anything"),
        ("what?", "whats"),
        ("back\\slash", "backslash"),
        (":(glob)n*", "neighbour"),
    ];
    let project = Project::empty();
    let write_all = |meant: &str, other: &str| {
        for (path, neighbour) in pairs {
            project.write(path, meant);
            project.write(neighbour, other);
        }
    };
    let commit = "git add .; git -c user.name=t -c user.email=t@example.com commit -qm";
    write_all("a\n", "a\n");
    shell(&project, &format!("git init -q; {commit} first"));
    write_all("a\n", "b\n");
    shell(&project, &format!("{commit} neighbours"));
    write_all("word meant\n", "word other\n");
    project.write("app/[id]/.env", "word secret\n");

    let own_rows = "status | /usr/bin/git | GREEN | status -s {path:path} | sandbox=off\n\
                       listed | /usr/bin/git | GREEN | grep -l -f {words:path} {path:path}\n\
                       blame | /usr/bin/git | GREEN | blame -s -- {file:path}\n\
                       files | /usr/bin/git | GREEN | grep -l word {paths:path...} :!*.env | sandbox=off\n";
    keep_policy(&project, ".", &(released_git_rows() + own_rows));
    for (path, _) in pairs {
        let paths = format!("paths={path}");
        let diff = output_of(&project, &["git_diff", &paths]);
        assert!(
            diff.contains("+word meant") && !diff.contains("other"),
            "{diff}"
        );
        let log = output_of(&project, &["git_log", &paths]);
        assert!(
            log.ends_with(" first\n") && log.lines().count() == 1,
            "{path}: {log}"
        );
        let status = output_of(&project, &["status", &format!("path={path}")]);
        assert_eq!(status.lines().count(), 1, "{status}");
        let found = output_of(
            &project,
            &["search", "pattern=word", &format!("path={path}")],
        );
        assert!(
            found.ends_with("meant\n") && found.lines().count() == 1,
            "{found}"
        );
        assert_eq!(
            output_of(&project, &["files", &paths]).lines().count(),
            1,
            "{path}"
        );
    }
    assert_eq!(
        output_of(&project, &["search", "pattern=word", "path=app/[id]"]),
        "app/[id]/page.tsx:1:word meant\n"
    );
    // `blame` and `grep -f` take a file's name, which must reach them as it is.
    assert!(output_of(&project, &["blame", "file=app/[id]/page.tsx"]).contains("word meant"));
    project.write("words[1]", "meant\n");
    assert_eq!(
        output_of(&project, &["listed", "words=words[1]", "path=any*"]),
        "any*\n"
    );
}

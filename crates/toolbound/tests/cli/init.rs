//! `toolbound init`, and the starter tools at work in their sandbox.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::starter::{init_in, make_green, output_of, shell};
use crate::support::Project;

fn init(project: &Project) -> PathBuf {
    init_in(project, ".")
}

#[test]
fn keeps_the_policy_out_of_the_project_and_overwrites_nothing() {
    let project = Project::empty();
    let allowlist = init(&project);
    assert!(allowlist.starts_with(project.home().join(".config/toolbound")));
    assert_eq!(fs::read_dir(project.workspace()).unwrap().count(), 0);

    fs::write(&allowlist, "mine\t/bin/true\tGREEN\tx\n").unwrap();
    assert_eq!(project.run(&["init"]).stdout.matches("Kept ").count(), 2);
    assert_eq!(
        fs::read_to_string(&allowlist).unwrap(),
        "mine\t/bin/true\tGREEN\tx\n"
    );

    // A file that an agent plants must not take over, even once the real one is deleted.
    project.allow("planted | /bin/true | GREEN");
    fs::remove_file(allowlist).unwrap();
    assert_eq!(
        project.run(&["call", "planted", "--json"]).json()["error"]["kind"],
        "no_allowlist"
    );
}

#[test]
fn here_writes_into_the_project() {
    let project = Project::empty();
    assert_eq!(project.run(&["init", "--here"]).code, Some(0));
    assert_eq!(
        output_of(&project, &["list"]),
        "tool_allowlist.conf\ntoolbound.toml\n"
    );
    assert!(!project.home().join(".config").exists());
}

#[test]
fn the_lines_for_hosts_work_from_any_folder() {
    let project = Project::empty();
    let folder = "it's \"my\" projé";
    project.write(&format!("{folder}/marker"), "");
    let printed = String::from_utf8(project.run(&["-C", folder, "init"]).bytes).unwrap();
    let line = |start: &str| {
        printed
            .lines()
            .map(str::trim)
            .find_map(|line| line.strip_prefix(start))
            .unwrap()
    };
    let server: Value =
        serde_json::from_str(&format!("{{\"servers\"{}", line("{\"servers\""))).unwrap();
    let server = &server["servers"]["toolbound"];
    // The two differ only in the size of result that each host passes on.
    let codex_args = line("args = ").replace("max_result_size=11500", "max_result_size=8000");
    assert_eq!(
        [line("command = "), &codex_args],
        [server["command"].to_string(), server["args"].to_string()]
    );

    let list = line("claude mcp add toolbound -- ").replacen(" serve ", " call list ", 1);
    assert_eq!(
        project
            .feed(
                project.program("sh").args(["-c", &list]).current_dir("/"),
                b""
            )
            .stdout,
        "marker\n"
    );
}

#[test]
fn the_reading_tools_work_and_search_skips_secrets() {
    let project = Project::empty();
    shell(
        &project,
        "git init -qb main; seq 300 > numbers; echo ignored > .gitignore; git add .
         git -c user.name=t -c user.email=t@example.com commit -qm first; git worktree add -q ../linked
         echo KEY=1 | tee ignored .env untracked; echo 301 >> numbers",
    );
    init(&project);
    assert_eq!(project.run(&["check"]).stdout, "no faults, no warnings\n");
    assert_eq!(
        output_of(&project, &["search", "pattern=key", "ignore_case=true"]),
        "untracked:1:KEY=1\n"
    );
    assert_eq!(
        output_of(&project, &["read", "file=numbers", "from=7", "more=1"]),
        "7\n8\n"
    );
    assert!(output_of(&project, &["git_status"]).contains(" M numbers"));
    assert!(output_of(&project, &["git_diff"]).contains("+301"));
    assert!(output_of(&project, &["git_log"]).ends_with(" first\n"));
    assert_eq!(
        output_of(&project, &["git_show", "revision=HEAD:.gitignore"]),
        "ignored\n"
    );
    assert_eq!(
        project
            .run(&["call", "git_diff", "revision=--output=x"])
            .code,
        Some(125)
    );

    project.run(&["-C", "../linked", "init"]);
    assert!(output_of(&project, &["-C", "../linked", "git_log"]).ends_with(" first\n"));
}

#[test]
fn build_rows_are_off_until_turned_green_and_then_work() {
    let project = Project::empty();
    project.write(
        "Cargo.toml",
        "[package]\nname = \"demo\"\nedition = \"2024\"\n",
    );
    project.write(
        "Cargo.lock",
        "version = 4\n\n[[package]]\nname = \"demo\"\nversion = \"0.0.0\"\n",
    );
    project.write("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2) }");
    project.write(
        "Makefile",
        "FLAGS := x\nall test:\n\t@echo $@ > build/made\n",
    );
    project.write("tests/test_sum.py", "");
    // A venv of the machine's Python, with a module that stands where pytest would be installed.
    shell(
        &project,
        "python3 -m venv --without-pip .venv; echo 'import json; print(json.dumps(\"tested\"))' > pytest.py",
    );
    let allowlist = init(&project);
    for tool in ["cargo_build", "cargo_test", "make", "pytest"] {
        assert_eq!(
            project.run(&["call", tool, "--json"]).json()["error"]["kind"],
            "blocked",
            "{tool}"
        );
    }

    make_green(&allowlist);
    assert_eq!(project.run(&["check"]).code, Some(0));
    assert!(output_of(&project, &["cargo_test", "filter=adds"]).contains("test adds ... ok"));
    assert_eq!(output_of(&project, &["pytest"]), "\"tested\"\n");
    output_of(&project, &["make", "target=test"]);
    assert_eq!(
        fs::read_to_string(project.workspace().join("build/made")).unwrap(),
        "test\n"
    );
}

#[test]
fn the_make_row_does_not_fake_a_target_with_its_folder() {
    for (phony, writes) in [("", false), (".PHONY: all build\n", true)] {
        let project = Project::empty();
        project.write("Makefile", format!("{phony}build:\n\t@echo building\n"));
        let allowlist = init(&project);
        make_green(&allowlist);
        assert_eq!(output_of(&project, &["make"]), "building\n");
        assert_eq!(project.workspace().join("build").exists(), writes);
        assert_eq!(project.run(&["check"]).stdout, "no faults, no warnings\n");
    }
}

#[test]
fn names_are_printed_as_read_takes_them() {
    let project = Project::empty();
    shell(&project, "git init -q; echo text > é.txt");
    init(&project);
    assert_eq!(
        output_of(&project, &["search", "pattern=text"]),
        "é.txt:1:text\n"
    );
    assert!(output_of(&project, &["git_status"]).contains("?? é.txt"));
}

#[test]
fn check_names_an_allowlist_that_is_ignored() {
    let project = Project::empty();
    init(&project);
    project.allow("mine | /bin/true | GREEN | x");
    let report = project.run(&["check"]).stdout;
    assert!(report.contains("warning: this file is ignored"), "{report}");
}

#[test]
fn the_home_folder_is_not_taken_for_a_project() {
    let project = Project::empty();
    let refused = project.run(&["-C", "../home", "init"]);
    assert!(
        refused.stderr.contains("in a project's folder"),
        "{refused:?}"
    );
    assert_eq!(fs::read_dir(project.home()).unwrap().count(), 0);
}

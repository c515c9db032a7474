//! `toolbound check`, `tools`, `limits` and `vet`.

use std::fs;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::Project;

#[test]
fn check_reports_every_fault_of_both_files_at_once() {
    let project =
        Project::allowing("a | seq | GREEN\nb | /usr/bin/seq | GREEN | 3 | timout=1s sandbox=on\n");
    project.configure("sandbox = \"on\"\nworkspce = \".\"\n[limits]\nmax_frames = 0\nmax_step = 5\n[tools.c]\nread_only = \"yes\"\n");
    assert_snapshot!(project.run(&["check"]).transcript(), @r#"
    error: the program `seq` is not an absolute path
      --> [root]/project/tool_allowlist.conf:1:3
     1 | a    seq    GREEN
       |      ^^^
       = help: give the full path, as `command -v` prints it

    error: `timout` is not an option
      --> [root]/project/tool_allowlist.conf:2:24
     2 | b    /usr/bin/seq    GREEN    3    timout=1s sandbox=on
       |                                    ^^^^^^^^^
       = help: did you mean `timeout`?

    warning: the tool `c` is described, but has no row in the allowlist
      --> [root]/project/toolbound.toml
       = help: add a GREEN row for it, or remove the description

    error: unknown key `workspce`
      --> [root]/project/toolbound.toml:2:1
     2 | workspce = "."
       | ^^^^^^^^
       = help: did you mean `workspace`?

    error: `max_frames` cannot be `0`: give 1 or more
      --> [root]/project/toolbound.toml:4:14
     4 | max_frames = 0
       |              ^

    error: `max_step` is not a limit; did you mean `max_steps`?
      --> [root]/project/toolbound.toml:5:1
     5 | max_step = 5
       | ^^^^^^^^

    error: its key does not take this string
      --> [root]/project/toolbound.toml:7:13
     7 | read_only = "yes"
       |             ^^^^^
       = help: write true or false, without quotes

    6 faults, 1 warning
    [exit 1]
    "#);
    let report = project.run(&["check", "--json"]).json();
    assert_eq!(
        [&report["ok"], &report["diagnostics"][0]["line"]],
        [&json!(false), &json!(1)]
    );
}

#[test]
fn check_passes_a_clean_policy_and_fails_a_missing_one() {
    let project = Project::allowing("count | /usr/bin/seq | GREEN | {to:int} | sandbox=on");
    assert_snapshot!(project.run(&["check"]).transcript(), @"
    no faults, no warnings
    [exit 0]
    ");
    assert_snapshot!(Project::empty().run(&["check"]).transcript(), @"
    error: cannot read the allowlist: No such file or directory (os error 2)
      --> [root]/project/tool_allowlist.conf
       = help: go to the project's folder, write one with `toolbound init`, or name one with `--allowlist`

    1 fault, no warnings
    [exit 1]
    ");
}

#[test]
fn a_faulty_config_stops_every_command() {
    let project = Project::allowing("true | /bin/true | GREEN");
    project.configure("[limits]\nmax_frames = \"unlimited\"");
    assert_snapshot!(project.run(&["call", "true"]).transcript(), @r#"
    error: `max_frames` cannot be `unlimited`: it always has a bound; give a large value instead
      --> [root]/project/toolbound.toml:2:14
     2 | max_frames = "unlimited"
       |              ^^^^^^^^^^^
    [exit 125]
    "#);
    assert_eq!(project.run(&["run", "-e", "print(1i)"]).code, Some(1));
}

#[test]
fn tools_says_why_a_name_cannot_run() {
    let project = Project::allowing(
        "count | /usr/bin/seq | GREEN | {to:int(1..9)=3}\ndeploy | /bin/true | RED\n",
    );
    project.configure("[tools.ghost]\ndescription = \"Has no row.\"");
    assert_snapshot!(project.run(&["tools"]).transcript(), @"
    NAME    STATE         ABOUT
    count   runnable      Runs `seq <to=3>`.
    deploy  not runnable  `deploy` is blocked by line 2 of the allowlist: its status is `RED`; it runs only if the operator makes that `GREEN`
    ghost   not runnable  toolbound.toml describes it, but only a GREEN row in the allowlist makes it runnable
    [exit 0]
    ");
    let tools = project.run(&["tools", "--json"]).json();
    assert_eq!(
        [&tools[0]["runnable"], &tools[2]["runnable"]],
        [true, false]
    );
    assert_eq!(
        tools[0]["input_schema"]["properties"]["to"],
        json!({"type": "integer", "minimum": 1, "maximum": 9, "default": 3})
    );
}

#[test]
fn a_row_that_every_call_would_find_blocked_is_not_runnable() {
    let digest = format!("sha256={}", "0".repeat(64));
    for option in ["cwd=..", "cwd=absent", &digest] {
        let project = Project::allowing(&format!("t | /bin/true | GREEN | x | {option}"));
        let tools = project.run(&["tools", "--json"]).json();
        assert_eq!(tools[0]["runnable"], false, "{option}");
    }
}

#[test]
fn a_limit_that_cannot_change_is_not_accepted() {
    let project = Project::allowing("");
    project.configure("limits.max_config_size = '2MiB'");
    assert!(project.run(&["limits"]).stderr.contains("give 1MiB"));
}

#[test]
fn limits_names_each_source() {
    let project = Project::allowing("slow | /bin/true | GREEN | x | timeout=10m");
    project.configure("[limits]\nmax_memory = \"1MiB\"");
    let limits = project
        .run(&["limits", "slow", "--max-steps", "unlimited", "--json"])
        .json();
    assert_eq!(
        limits["max_frames"],
        json!({"value": 10_000, "source": "default"})
    );
    assert_eq!(
        limits["max_memory"],
        json!({"value": 1 << 20, "source": "config"})
    );
    assert_eq!(
        limits["job_timeout"],
        json!({"value": "10m", "source": "row"})
    );
    assert_eq!(
        limits["max_steps"],
        json!({"value": "unlimited", "source": "flag"})
    );
}

#[test]
fn a_vetted_program_is_blocked_once_it_changes() {
    let echo = fs::read("/bin/echo").unwrap();
    let script = b"#!/bin/sh\necho \"$@\"\n".to_vec();
    for original in [echo, script] {
        let project = Project::empty();
        let program = project.write_program("bin/echo", &original);
        project.allow(&format!(
            "# kept\nsay | {} | GREEN | hello\n",
            program.display()
        ));
        assert_eq!(project.run(&["vet", "say"]).code, Some(0));
        let allowlist =
            fs::read_to_string(project.workspace().join("tool_allowlist.conf")).unwrap();
        assert!(
            allowlist.starts_with("# kept\n") && allowlist.contains("\thello\tsha256="),
            "{allowlist}"
        );
        assert_eq!(
            project.run(&["call", "say"]).transcript(),
            "hello\n[exit 0]"
        );

        project.write_program("bin/echo", [original, b"\n".to_vec()].concat());
        let refused = project.run(&["call", "say", "--json"]).json();
        assert_eq!(
            [&refused["error"]["kind"], &refused["output"]],
            ["blocked", ""]
        );
        assert_eq!(project.run(&["check"]).code, Some(1));
        project.run(&["vet", "say"]);
        assert_eq!(project.run(&["call", "say"]).code, Some(0));
    }
}

//! `toolbound run`.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;

use crate::support::Project;

#[test]
fn takes_a_file_an_argument_or_standard_input() {
    let project = Project::empty();
    project.write("hello.nd", "\u{feff}print(1i)\r\nprint(2i)");
    assert_eq!(
        project.run(&["run", "hello.nd"]).transcript(),
        "1\n2\n[exit 0]"
    );
    assert_eq!(
        project.run(&["run", "-e", "print(3i)"]).transcript(),
        "3\n[exit 0]"
    );
    assert_eq!(
        project
            .feed(&mut project.command(&["run", "-"]), b"print(4i)")
            .transcript(),
        "4\n[exit 0]"
    );
    assert_eq!(
        project
            .feed(&mut project.command(&["run", "/dev/stdin"]), b"print(5i)")
            .transcript(),
        "5\n[exit 0]"
    );
}

#[test]
fn a_failure_keeps_the_output_and_names_its_place() {
    let project = Project::empty();
    project.write(
        "report.nd",
        "print(\"so far\")\nlet total = 1i\nprint(totl)",
    );
    assert_snapshot!(project.run(&["run", "report.nd"]).transcript(), @"
    so far
    error: name: Undefined variable: totl
      at report.nd:3:7
      | print(totl)
      hint: did you mean `total`?
    [exit 1]
    ");
    assert_snapshot!(project.run(&["run", "missing.nd"]).transcript(), @"
    error: invalid_arguments: cannot read the script `missing.nd`: No such file or directory (os error 2); check its path
    [exit 1]
    ");
    project.write("wide.nd", b"\xff\xfep\0r\0");
    assert_snapshot!(project.run(&["run", "wide.nd"]).transcript(), @"
    error: syntax: The script is UTF-16 text
      at wide.nd:1:1
      hint: save it as UTF-8
    [exit 1]
    ");
}

#[test]
fn a_flag_can_raise_memory_past_the_total_for_all_scripts() {
    let project = Project::empty();
    project.configure("[limits]\nmax_memory = \"2MiB\"\nmax_total_memory = \"4MiB\"");
    let raised = project.run(&[
        "run",
        "--max-memory",
        "32MiB",
        "-e",
        "print(len(\"x\" * 8000000i))",
    ]);
    assert_eq!(raised.transcript(), "8000000\n[exit 0]");
}

#[test]
fn an_endless_source_is_refused() {
    let result = Project::empty().run(&["run", "/dev/zero", "--json"]).json();
    assert_eq!(result["error"]["limit"], "max_source_size");
}

#[test]
fn imports_stay_inside_the_scripts_folder() {
    let project = Project::empty();
    project.write(
        "scripts/lib/twice.nd",
        "export fn twice(n) { return n * 2i }",
    );
    let outside = project.write("outside.nd", "print(\"escaped\")");
    symlink(outside, project.workspace().join("scripts/link.nd")).unwrap();
    let run = |source: &str| {
        project.write("scripts/main.nd", source);
        project.run(&["run", "scripts/main.nd", "--json"]).json()
    };
    assert_eq!(
        run("import { twice } from \"./lib/twice\"\nprint(twice(21i))")["output"],
        "42\n"
    );
    for path in ["../outside", "./link", "./absent"] {
        let result = run(&format!("import \"{path}\""));
        assert_eq!(
            [&result["error"]["kind"], &result["output"]],
            ["import", ""],
            "{path}"
        );
    }
    let inline = project
        .run(&["run", "-e", "import \"./outside\"", "--json"])
        .json();
    assert_eq!(inline["error"]["kind"], "import");
}

#[test]
fn check_compiles_without_running() {
    let project = Project::allowing("mark | /usr/bin/touch | GREEN | ran");
    project.write("good.nd", "tool_call(\"mark\", {})");
    project.write("bad.nd", "let x = 1i\ndef f(): pass");
    assert_eq!(project.run(&["check", "good.nd"]).code, Some(0));
    assert!(!project.workspace().join("ran").exists());
    assert_snapshot!(project.run(&["check", "good.nd", "bad.nd"]).transcript(), @"
    error: 'def' is not a keyword of this language
      --> bad.nd:2:1
     2 | def f(): pass
       | ^
       = help: write `fn name(a, b) { return a + b }`

    1 fault, no warnings
    [exit 1]
    ");
}

#[test]
fn check_points_into_a_long_line() {
    let project = Project::allowing("");
    project.write("long.nd", format!("let s = [{0}@, {0}]", "1i, ".repeat(60)));
    let report = project.run(&["check", "long.nd"]).stdout;
    let column_of = |sign| {
        let mut lines = report.lines().filter(|line| line.contains(" | "));
        lines.find_map(|line| line.chars().position(|c| c == sign))
    };
    assert_eq!(column_of('^').unwrap(), column_of('@').unwrap(), "{report}");
}

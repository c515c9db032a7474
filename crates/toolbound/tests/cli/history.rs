//! `toolbound audit`, `jobs` and `token`.

use std::fs;

use crate::support::Project;

#[test]
fn the_audit_table_shows_a_callers_text_as_text() {
    let project = Project::allowing("echo | /bin/echo | GREEN");
    project.run(&["call", "echo", "--", "\x1b[2Jwiped\nforged line\u{9b}"]);
    project.run(&["call", "no\x1b]0;such\x07\ntool"]);
    let table = project.run(&["audit"]).stdout;
    assert_eq!(table.lines().count(), 3, "{table}");
    assert!(
        !table.contains(['\x1b', '\x07', '\u{9b}']) && table.contains("forged line"),
        "{table}"
    );
    let latest = project.run(&["audit", "--json", "--last", "1"]).json();
    assert_eq!(latest.as_array().unwrap().len(), 1);
    assert_eq!(
        [&latest[0]["tool"], &latest[0]["error"]],
        ["no\x1b]0;such\x07\ntool", "not_found"]
    );
}

#[test]
fn looking_at_an_empty_history_makes_no_files() {
    let project = Project::empty();
    for command in ["jobs", "audit"] {
        assert_eq!(
            project.run(&[command, "--json"]).transcript(),
            "[]\n[exit 0]"
        );
    }
    assert!(!project.state().exists());
}

#[test]
fn a_token_is_printed_alone_and_revoked_by_its_id() {
    let project = Project::allowing("echo | /bin/echo | GREEN");
    let issued = project.run(&["token", "issue", "--tools", "echo,ecoh", "--ttl", "1h"]);
    let token = issued.stdout.strip_suffix('\n').unwrap();
    assert!(
        !token.contains(char::is_whitespace)
            && issued.stderr.contains("`ecoh` is not a runnable tool")
    );

    project.run(&[
        "token",
        "issue",
        "--tools",
        "echo",
        "--state-dir",
        "elsewhere",
    ]);
    project.configure("a slip");
    let revoked = project.run(&["token", "revoke", token]).stdout;
    let list = fs::read_to_string(project.state().join("cap_revoked.list")).unwrap();
    assert_eq!(revoked, format!("revoked {list}"));
    assert!(issued.stderr.contains(list.trim()) && !list.contains(token));
    assert_eq!(project.run(&["token", "revoke", "nonsense"]).code, Some(1));
    assert_eq!(
        project
            .run(&["token", "revoke", token, "--state-dir", "elsewhere"])
            .code,
        Some(1)
    );
    assert_eq!(
        project
            .run(&["token", "issue", "--tools", "echo", "--ttl", "0s"])
            .code,
        Some(2)
    );
}

#[test]
fn json_holds_nothing_that_a_terminal_would_act_on() {
    let text = "é\u{202e}\u{9b}\u{7f}";
    let project = Project::allowing("echo | /bin/echo | GREEN");
    project.run(&["call", "echo", "--", text]);
    let shown = project.run(&["audit", "--json"]);
    assert!(shown.stdout.contains(r"é\u202e\u009b\u007f"), "{shown:?}");
    assert_eq!(shown.json()[0]["argv"][1], text);
}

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

#[test]
fn the_audit_log_is_filtered_before_its_last_records_are_taken() {
    let project = Project::allowing("echo | /bin/echo | GREEN");
    project.run(&["call", "echo", "--", "now"]);
    project.run(&["call", "nothing"]);
    let file = project.state().join("audit.jsonl");
    let old = r#"{"v":1,"time":"2001-01-01T00:00:00.000Z","id":"call_1","who":"tok_1","name":"Ada","tool":"echo","status":"refused"}"#;
    fs::write(
        &file,
        format!("{old}\n{}", fs::read_to_string(&file).unwrap()),
    )
    .unwrap();
    for (flags, expected) in [
        ("--tool echo", "tok_1 echo, local echo"),
        ("--tool echo --last 1", "local echo"),
        ("--who Ada", "tok_1 echo"),
        ("--who tok_1 --last 1", "tok_1 echo"),
        ("--status refused", "tok_1 echo, local nothing"),
        ("--status refused --since 1h", "local nothing"),
        ("--who Ada --status exited", ""),
    ] {
        let command = Vec::from_iter(["audit", "--json"].into_iter().chain(flags.split(' ')));
        let records = project.run(&command).json();
        let shown = records.as_array().unwrap().iter();
        let shown = shown.map(|record| format!("{} {}", record["who"], record["tool"]));
        assert_eq!(
            Vec::from_iter(shown).join(", ").replace('"', ""),
            expected,
            "{flags}"
        );
    }
    assert!(project.run(&["audit"]).stdout.contains(" Ada "));
    for (flag, remedy) in [("--status", "`timed_out`"), ("--since", "30s")] {
        let refused = project.run(&["audit", flag, "yesterday"]);
        assert!(
            refused.code == Some(2) && refused.stderr.contains(remedy),
            "{refused:?}"
        );
    }
}

//! The operator's log.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::mcp::{HttpServer, StdioClient, call_params};
use crate::scene::*;
use crate::support::PATIENCE;

/// A name that would forge a line, colour the terminal and reverse the text, if it were let.
const HOSTILE_NAME: &str = "a\n2026 ERROR forged \u{1b}[31m\u{202e}\u{2028}\"";

#[test]
fn it_is_quiet_unless_asked() {
    let project = project("");
    assert_eq!(project.run(&["call", "echo"]).stderr, "");
    let log = project.run(&["call", "echo", "--verbose"]).stderr;
    assert!(
        log.contains(r#"tool="echo""#) && log.contains("status=exited"),
        "{log}"
    );
}

#[test]
fn a_callers_text_stays_text_in_both_formats() {
    let project = project("");
    let log_line = |format: &str| {
        let ran = project.run(&["-v", "--log-format", format, "call", "--json", HOSTILE_NAME]);
        let line = ran.stderr.strip_suffix('\n').unwrap().to_owned();
        assert!(
            line.chars().all(|c| c.is_ascii_graphic() || c == ' '),
            "{line:?}"
        );
        line
    };
    assert!(log_line("text").contains("forged"));
    let event: Value = serde_json::from_str(&log_line("json")).unwrap();
    assert_has(
        &event,
        json!({"level": "INFO", "tool": HOSTILE_NAME, "error": "not_found"}),
    );
}

#[test]
fn failures_that_no_caller_would_report_are_logged() {
    let project = project("");
    fs::create_dir_all(project.state()).unwrap();
    fs::write(project.state().join("output"), "not a folder").unwrap();
    symlink("/dev/full", project.state().join("audit.jsonl")).unwrap();
    let log = project
        .run(&["call", "--json", "sh", "script=seq 99999"])
        .stderr;
    for event in [
        "cannot store a call's output",
        "cannot write to the audit log",
    ] {
        assert!(log.contains(event), "{log}");
    }
}

#[test]
fn the_loss_of_the_allowlist_is_logged() {
    let project = project("");
    let (server, client) = HttpServer::open(&project);
    assert_eq!(client.call("echo", json!({}))["ok"], true);
    fs::remove_file(project.workspace().join("tool_allowlist.conf")).unwrap();
    assert_eq!(client.call("echo", json!({}))["status"], "refused");
    assert!(
        server
            .stderr
            .recv_timeout(PATIENCE)
            .unwrap()
            .contains("allowlist")
    );
}

#[test]
fn a_log_that_nobody_reads_holds_up_no_call() {
    let project = project("");
    let mut client = StdioClient::spawn(&mut project.command(&["serve", "-vv"]));
    // Several times what the pipe and the queue hold together.
    for _ in 0..4000 {
        let answer = client.ask("tools/call", call_params(&"x".repeat(100), json!({})));
        assert_eq!(answer["error"]["code"], -32602);
    }
}

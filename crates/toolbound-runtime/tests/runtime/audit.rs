//! The audit log.

use std::fs;
use std::time::Duration;

use serde_json::json;
use toolbound_runtime::Call;
use toolbound_runtime::internal::Operator;

use crate::{SHELL, Site, builder};

#[test]
fn records_each_call_and_links_a_scripts_calls_to_it() {
    let site = Site::new(SHELL, "");
    drop(site.runtime.call(Call::script(
        r#"tool_call("sh", {"script": "exit 3"}); tool_call("rm", {})"#,
    )));
    let [ran, refused, script] = &site.audit()[..] else {
        panic!("{:?}", site.audit())
    };
    assert_eq!(ran["argv"], json!(["/bin/sh", "-c", "exit 3"]));
    assert_eq!(
        [&ran["who"], &ran["lane"], &ran["status"], &refused["error"]],
        ["local", "direct", "exited", "not_found"]
    );
    assert!(ran["exit_code"] == 3 && ran["duration_ms"].is_u64() && ran["v"] == 1);
    assert_eq!(
        [&ran["script_id"], &refused["script_id"]],
        [&script["id"]; 2]
    );
    assert_eq!(
        [&script["tool"], &script["status"]],
        ["run_script", "completed"]
    );
}

#[test]
fn holds_no_secret_token_or_input() {
    // Cargo sets this variable for every test, so it can stand for a secret.
    let secret = env!("CARGO_PKG_DESCRIPTION");
    let site = Site::new(
        "say | /bin/echo | GREEN | {text:any} | secret=CARGO_PKG_DESCRIPTION stdin=on",
        "",
    );
    let (token, _) = Operator::of(&site.runtime)
        .issue_token(["say"].into_iter(), Duration::from_secs(60))
        .unwrap();
    let said = site.runtime.call(
        Call::tool("say")
            .arg("text", format!("{secret} and {token}.x tbk1.shown.too"))
            .arg("stdin", "typed"),
    );
    assert!(said.output().starts_with("[REDACTED] and"));
    drop(site.runtime.call(Call::tool(&token)));
    let records = site.audit();
    assert_eq!(
        [&records[0]["argv"][1], &records[1]["tool"]],
        ["[REDACTED] and [token].x tbk1.shown.too", "[token]"]
    );
    assert!(!json!(records).to_string().contains("typed"));
}

#[test]
fn long_arguments_are_cut_and_marked() {
    let site = Site::new(SHELL, "[limits]\nmax_audit_argv = 100");
    drop(site.sh(&format!(": {}", "é".repeat(5_000))));
    let record = &site.audit()[0];
    assert!(record["argv_truncated"] == true && record["argv"].to_string().len() < 120);
}

#[test]
fn writers_that_share_a_folder_lose_nothing_to_rotation() {
    let site = Site::new(
        "",
        "[limits]\nmax_audit_size = \"4KiB\"\nmax_audit_files = 100",
    );
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let runtime = builder(&site.folder).build().unwrap();
            scope.spawn(move || {
                (0..100).for_each(|call| drop(runtime.call(Call::tool(format!("{writer}-{call}")))))
            });
        }
    });
    let tools: std::collections::HashSet<_> = site
        .audit()
        .iter()
        .map(|record| record["tool"].to_string())
        .collect();
    assert_eq!(tools.len(), 400);
}

#[test]
fn the_oldest_file_is_dropped() {
    let site = Site::new(
        "",
        "[limits]\nmax_audit_size = \"1KiB\"\nmax_audit_files = 2",
    );
    (0..100).for_each(|call| drop(site.runtime.call(Call::tool(call.to_string()))));
    let sizes: Vec<_> = fs::read_dir(site.path("state"))
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .collect();
    assert!(
        sizes.len() == 3 && sizes.iter().all(|&size| size <= 1_024),
        "{sizes:?}"
    );
    assert_eq!(site.audit().last().unwrap()["tool"], "99");
}

#[test]
fn a_log_that_cannot_be_written_is_noted_in_the_result() {
    let site = Site::new(SHELL, "");
    fs::create_dir(site.path("state")).unwrap();
    std::os::unix::fs::symlink("/dev/full", site.path("state/audit.jsonl")).unwrap();
    let result = site.sh("true");
    assert!(
        result.is_ok() && result.notes()[0].starts_with("this call is missing from the audit log")
    );
}

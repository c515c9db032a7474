//! A server under `ulimit -f`.

use std::fs;

use serde_json::json;

use crate::mcp::{HttpClient, HttpServer};
use crate::scene::*;
use crate::support::Project;

/// A server whose files cannot grow past 128 KiB.
fn limited_server(project: &Project) -> (HttpServer, HttpClient) {
    let server = HttpServer::spawn(project.program("/bin/bash").args([
        "-c",
        r#"ulimit -f 128 && exec "$0" serve --http 127.0.0.1:0 --no-auth"#,
        env!("CARGO_BIN_EXE_toolbound"),
    ]));
    let client = server.anonymous();
    (server, client)
}

#[test]
fn output_past_the_file_size_limit_costs_only_its_copy() {
    let project = project("");
    let (_server, client) = limited_server(&project);
    let result = client.call("sh", shell("seq 99999"));
    assert_has(&result, json!({"ok": true, "output_id": null}));
    assert_says(&result["notes"][0], "the omitted text could not be stored");
}

#[test]
fn an_audit_log_at_the_file_size_limit_is_noted_and_stays_whole() {
    let project = project("");
    let (_server, client) = limited_server(&project);
    let long = shell(&format!(": {}", "x".repeat(15_000)));
    let results: Vec<_> = (0..10).map(|_| client.call("sh", long.clone())).collect();
    assert_eq!(results[9]["ok"], true);
    assert_says(&results[9]["notes"][0], "missing from the audit log");
    assert_eq!(project.run(&["audit"]).stderr, "");
}

#[test]
fn a_job_store_at_the_file_size_limit_is_noted_and_not_taken_for_damaged() {
    let project = project("max_output = 200000");
    let (_server, client) = limited_server(&project);
    let result = await_end(&client, &client.call("sh_job", shell("seq 30000")));
    assert_eq!(result["ok"], true);
    assert_says(&result["notes"][0], "not on disk yet");
    for file in fs::read_dir(project.state()).unwrap() {
        let name = file.unwrap().file_name();
        assert!(!name.to_string_lossy().contains("damaged"));
    }
}

#[test]
fn a_tool_still_dies_of_the_file_size_limit() {
    let project = project("");
    let (_server, client) = limited_server(&project);
    assert_has(
        &client.call("sh", shell("exec head -c 200000 /dev/zero > large")),
        json!({"status": "signaled", "signal": rustix::process::Signal::XFSZ.as_raw()}),
    );
}

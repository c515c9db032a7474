//! JSON-RPC batches, which only revision 2025-03-26 has.

use serde_json::{Value, json};

use crate::mcp::{
    HANDSHAKE, HttpServer, STATELESS, StdioClient, call_params, outcome, request, tool_names,
};
use crate::scene::*;
use crate::support::Project;

const WITH_BATCHES: &str = "2025-03-26";

fn message(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

fn notice(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

fn stdio_client(project: &Project, revision: &str) -> StdioClient {
    let mut client = StdioClient::start(project);
    client.write(initialize(revision));
    assert_eq!(client.next()["result"]["protocolVersion"], revision);
    client
}

/// The answers to `batch` on stdio, over HTTP, and over HTTP with no revision named.
fn answers_on_each_transport(project: &Project, batch: &Value) -> [Vec<Value>; 3] {
    let mut stdio = stdio_client(project, WITH_BATCHES);
    stdio.write(batch);
    let (_server, http) = HttpServer::open(project);
    let named = http.with("mcp-protocol-version", WITH_BATCHES);
    let text = batch.to_string();
    [
        stdio.next(),
        named.post(&text).json(),
        http.post(&text).json(),
    ]
    .map(|answers| answers.as_array().expect("no array").clone())
}

#[test]
fn each_request_of_a_batch_is_answered_in_one_array() {
    let mut slow = call_params("sh", shell("sleep 1.5; echo slow"));
    slow["_meta"] = json!({"progressToken": 1});
    let batch = json!([
        message(2, "tools/call", slow),
        notice("notifications/initialized", json!({})),
        message("\"tools\":[]", "tools/list", json!({})),
        message(3, "tools/destroy", json!({})),
        initialize(WITH_BATCHES),
        7,
        message(4, "ping", json!({})),
    ]);
    for answers in answers_on_each_transport(&project(""), &batch) {
        let to = |id: Value| answers.iter().find(|answer| answer["id"] == id).unwrap();
        assert_eq!(answers.len(), 6, "{answers:?}");
        assert_eq!(outcome(to(json!(2)))["output"], "slow\n");
        assert_eq!(tool_names(to(json!("\"tools\":[]")))[0], "echo");
        assert_eq!(to(json!(3))["error"]["code"], -32601);
        assert_eq!(to(json!(1))["error"]["code"], -32600);
        assert_eq!(to(Value::Null)["error"]["code"], -32600);
        assert_eq!(to(json!(4))["result"], json!({}));
    }
}

#[test]
fn the_calls_of_a_batch_are_within_the_same_bounds() {
    let call = |id: u64| message(id, "tools/call", call_params("sh", shell("sleep 2")));
    let batch = (0..5).map(call).collect();
    for answers in answers_on_each_transport(&project("max_calls_in_flight = 2"), &batch) {
        let ran = answers
            .iter()
            .filter(|answer| outcome(answer)["ok"] == true);
        assert_eq!((ran.count(), answers.len()), (2, 5));
    }
}

#[test]
fn a_long_batch_takes_little_memory() {
    let project = project("");
    let (server, client) = HttpServer::open(&project);
    client.ask("tools/list", json!({}));
    let before = server.process.peak_memory();
    let batch: Value = (0..3000).map(|id| message(id, "ping", json!({}))).collect();
    let answers = client.post(&batch.to_string()).json();
    assert_eq!(answers.as_array().map(Vec::len), Some(3000));
    assert!(server.process.peak_memory() < before + (24 << 20));
    client.await_metric("request_memory_bytes", 0);
}

#[test]
fn notices_and_cancelled_requests_have_no_place_in_the_answer() {
    let project = project("edge_window = '10m'");
    let cancel = json!([notice("notifications/cancelled", json!({"requestId": 2}))]);
    let (_server, http) = HttpServer::open(&project);
    let accepted = http.post(&cancel.to_string());
    assert_eq!((accepted.status, accepted.text()), (202, String::new()));

    let mut client = stdio_client(&project, WITH_BATCHES);
    let endless = message(2, "tools/call", call_params("sh", shell(SPREAD)));
    client.write(json!([endless, message(3, "ping", json!({}))]));
    await_sleepers(&project, 2);
    client.write(cancel);
    let only_ping = json!([{"jsonrpc": "2.0", "id": 3, "result": {}}]);
    assert_eq!(client.next(), only_ping);
    await_sleepers(&project, 0);
}

#[test]
fn the_other_revisions_refuse_a_batch() {
    let project = project("");
    let batch = json!([message(
        2,
        "tools/call",
        call_params("sh", shell("touch ran"))
    )]);
    let (_server, http) = HttpServer::open(&project);
    for revision in ["2024-11-05", "2025-06-18", HANDSHAKE, STATELESS] {
        let client = http.with("mcp-protocol-version", revision);
        let refused = client.post(&batch.to_string());
        assert_eq!(refused.status, 400);
        assert_eq!(refused.json()["error"]["code"], -32600);
    }
    let stateless = json!([request(2, "tools/list", json!({}))]);
    for (revision, batch) in [
        ("2025-06-18", &batch),
        (HANDSHAKE, &batch),
        (WITH_BATCHES, &stateless),
        (WITH_BATCHES, &json!([])),
    ] {
        let mut client = stdio_client(&project, revision);
        client.write(batch);
        assert_eq!(client.next()["error"]["code"], -32600);
    }
    let form = http.with("content-type", "text/plain");
    assert_eq!(form.post(&batch.to_string()).status, 415);
    assert!(!project.workspace().join("ran").exists());
}

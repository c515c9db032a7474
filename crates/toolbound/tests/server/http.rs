//! The protocol over HTTP, the other paths, and starting and stopping.

use rustix::process::Signal;
use serde_json::json;

use crate::mcp::{HANDSHAKE, HttpServer, Reply, STATELESS, call_params, finish, outcome, request};
use crate::scene::*;
use crate::support::poll;

#[test]
fn both_eras_are_served_without_a_session() {
    let project = project("");
    let (_server, client) = HttpServer::open(&project);
    assert_eq!(
        client.call("echo", json!({"args": ["new"]}))["output"],
        "new\n"
    );

    let opened = client.post(&initialize(HANDSHAKE).to_string());
    assert_eq!(opened.json()["result"]["protocolVersion"], HANDSHAKE);
    let old = client.with("mcp-protocol-version", HANDSHAKE);
    assert_eq!(
        old.post(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)
            .status,
        202
    );
    let called =
        old.post(r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"echo"}}"#);
    assert_eq!(outcome(&called.json())["ok"], true);
}

#[test]
fn bad_requests_get_their_status_and_code() {
    let project = project("");
    let (_server, client) = HttpServer::open(&project);
    let (new, list) = (
        client.with("mcp-protocol-version", STATELESS),
        request(1, "tools/list", json!({})).to_string(),
    );
    for (reply, status, code) in [
        (client.post("{"), 400, -32700),
        (client.post("[]"), 400, -32600),
        (
            new.with("mcp-method", "tools/call").post(&list),
            400,
            -32020,
        ),
        (client.ask("tools/destroy", json!({})), 404, -32601),
        (
            client.ask("tools/call", call_params("absent", json!({}))),
            200,
            -32602,
        ),
        (client.ask("initialize", json!({})), 404, -32601),
        (client.get("/elsewhere"), 404, -32600),
        (client.get("/mcp"), 405, -32600),
        (new.get("/mcp"), 405, -32600),
    ] {
        assert_eq!(
            (reply.status, reply.json()["error"]["code"].as_i64()),
            (status, Some(code))
        );
    }
    assert_eq!(
        Reply::read(client.raw("not http\r\n\r\n").unwrap())
            .unwrap()
            .status,
        400
    );
}

#[test]
fn a_foreign_host_or_origin_is_refused_unless_the_operator_names_it() {
    let project = project("");
    let flags = [
        "--no-auth",
        "--allow-host",
        "tools.example.com",
        "--allow-origin",
        "https://app.example.com",
    ];
    let server = HttpServer::start(&project, &flags);
    let own = format!("http://{}", server.address);
    for (header, value, status) in [
        ("host", "localhost", 200),
        ("host", "tools.example.com", 200),
        ("host", "other.example.com", 403),
        ("origin", &own, 200),
        ("origin", "https://app.example.com", 200),
        ("origin", "https://tools.example.com", 403),
        ("origin", "null", 403),
    ] {
        let client = server.anonymous().with(header, value);
        assert_eq!(
            client.ask("tools/list", json!({})).status,
            status,
            "{header}: {value}"
        );
        assert_eq!(client.get("/metrics").status, status, "{header}: {value}");
        assert_eq!(client.get("/healthz").text(), "ok\n");
    }
}

#[test]
fn a_fault_in_the_flags_names_its_remedy() {
    let project = project("");
    let (server, _) = HttpServer::open(&project);
    for (flags, code, remedy) in [
        (
            &["--http", "0.0.0.0:0", "--no-auth"][..],
            2,
            "leave out `--no-auth`",
        ),
        (&["--no-auth"], 2, "--http"),
        (&["--http", "127.0.0.1"], 2, "such as 127.0.0.1:8080"),
        (
            &["--http", "0", "--allow-host", "https://a.example.com"],
            2,
            "without a scheme",
        ),
        (
            &["--http", "0", "--allow-origin", "a.example.com"],
            2,
            "give a scheme",
        ),
        (&["--http", &server.address], 1, "choose another address"),
    ] {
        let refused = project.run(&[&["serve"], flags].concat());
        assert!(
            refused.code == Some(code) && refused.stderr.contains(remedy),
            "{flags:?}: {refused:?}"
        );
    }
}

#[test]
fn metrics_count_calls_and_responses() {
    let project = project("");
    let (_server, client) = HttpServer::open(&project);
    for tool in ["echo", "echo", "off"] {
        client.call(tool, json!({}));
    }
    client.get("/elsewhere");
    assert_eq!(
        client.metric(r#"calls_total{lane="sync",status="exited"}"#),
        Some(2.0)
    );
    assert_eq!(
        client.metric(r#"calls_total{lane="sync",status="refused"}"#),
        Some(1.0)
    );
    assert_eq!(
        client.metric(r#"http_responses_total{code="404"}"#),
        Some(1.0)
    );
    assert_eq!(client.metric(r#"pool_capacity{pool="sync"}"#), Some(16.0));
    assert_eq!(client.metric("request_memory_bytes"), Some(0.0));
}

#[test]
fn progress_turns_the_answer_into_a_stream() {
    let project = project("");
    let (_server, client) = HttpServer::open(&project);
    let mut params = call_params("sh", shell(UNTIL_RELEASED));
    params["_meta"] = json!({"progressToken": 5});
    let mut stream = client.ask("tools/call", params);
    assert_eq!(stream.header("x-accel-buffering"), Some("no"));
    assert_eq!(stream.event().unwrap()["params"]["progressToken"], 5);
    release(&project);
    assert_eq!(
        outcome(&std::iter::from_fn(|| stream.event()).last().unwrap())["ok"],
        true
    );
}

#[test]
fn an_edit_is_announced_as_each_era_expects() {
    let project = project("max_subscriptions = 2");
    let (_server, client) = HttpServer::open(&project);
    let listen = || {
        client.ask(
            "subscriptions/listen",
            json!({"notifications": {"toolsListChanged": true}}),
        )
    };
    let old = client.with("mcp-protocol-version", HANDSHAKE);
    let mut streams = [listen(), old.get("/mcp")];
    assert_eq!(
        streams[0].event().unwrap()["method"],
        "notifications/subscriptions/acknowledged"
    );
    client.await_metric("subscriptions", 2);
    assert_eq!(old.get("/mcp").status, 405);
    assert!(listen().text().contains("max_subscriptions"));

    project.allow("only | /bin/true | GREEN\n");
    for mut stream in streams {
        assert_eq!(
            stream.event().unwrap()["method"],
            "notifications/tools/list_changed"
        );
    }
    client.await_metric("subscriptions", 0);
}

#[test]
fn a_dropped_connection_ends_its_call() {
    let project = project("edge_window = \"10m\"");
    let (_server, client) = HttpServer::open(&project);
    let mut streamed = call_params("sh", shell(SPREAD));
    streamed["_meta"] = json!({"progressToken": 1});
    let calls = (
        client.begin("sh", shell(SPREAD)),
        client.ask("tools/call", streamed),
    );
    await_sleepers(&project, 4);
    drop(calls);
    await_sleepers(&project, 0);
    client.await_metric("calls_in_flight", 0);
}

#[test]
fn a_stop_answers_the_calls_in_progress_and_interrupts_the_jobs() {
    let project = project("edge_window = \"10m\"\nheader_timeout = \"10m\"\njob_workers = 1");
    let (mut server, client) = HttpServer::open(&project);
    let jobs = [SPREAD, "touch started"].map(|script| client.call("sh_job", shell(script)));
    await_sleepers(&project, 2);
    let call = client.begin("sh", shell(&format!("{UNTIL_RELEASED}; echo finished")));
    let (_idle, mut stream) = (
        client.raw("").unwrap(),
        client.with("mcp-protocol-version", HANDSHAKE).get("/mcp"),
    );
    client.await_metric("calls_in_flight", 1);

    server.process.signal(Signal::TERM);
    assert_eq!(stream.event(), None);
    assert!(
        poll(|| client.raw("").err()).is_some(),
        "it still takes connections"
    );
    release(&project);
    assert_has(&finish(call), json!({"ok": true, "output": "finished\n"}));
    assert!(server.process.wait().success());
    await_no_process(&project);

    let (_server, client) = HttpServer::open(&project);
    for job in &jobs {
        assert_has(
            &client.call("job_status", about(job)),
            json!({"status": "interrupted", "ok": false}),
        );
    }
    assert!(!project.workspace().join("started").exists());
}

//! Bad and excessive input on stdio.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::mcp::{StdioClient, call_params, outcome, request};
use crate::scene::*;

#[test]
fn each_malformed_line_is_answered_and_none_is_fatal() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    let line = |method, params| request(7, method, params).to_string();
    let deep = format!(
        r#"{{"jsonrpc":"2.0","method":"x","params":{}{},"id":7}}"#,
        "[".repeat(9000),
        "]".repeat(9000)
    );
    let future = json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2999-01-01"}});
    let cases = [
        ("not json".to_owned(), -32700, Value::Null),
        (r#"{"jsonrpc":"2.0","id":7"#.to_owned(), -32700, Value::Null),
        (deep, -32700, json!(7)),
        ("7".to_owned(), -32600, Value::Null),
        (
            format!("[{}]", line("tools/list", json!({}))),
            -32600,
            Value::Null,
        ),
        (
            r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.to_owned(),
            -32600,
            Value::Null,
        ),
        (
            r#"{"jsonrpc":"1.0","id":7,"method":"ping"}"#.to_owned(),
            -32600,
            json!(7),
        ),
        (r#"{"jsonrpc":"2.0","id":7}"#.to_owned(), -32600, json!(7)),
        (line("tools/destroy", json!({})), -32601, json!(7)),
        (line("tools/call", json!({})), -32602, json!(7)),
        (
            line("tools/call", json!({"name": "echo", "arguments": [1]})),
            -32602,
            json!(7),
        ),
        (
            line("tools/list", json!({"cursor": "next"})),
            -32602,
            json!(7),
        ),
        (line("tools/list", future), -32022, json!(7)),
        (
            r#"{"jsonrpc":"2.0","id":7,"method":"initialize","params":{}}"#.to_owned(),
            -32602,
            json!(7),
        ),
    ];
    for (line, code, id) in cases {
        client.write(&line);
        assert_has(&client.next(), json!({"id": id, "error": {"code": code}}));
    }
    client
        .stdin
        .as_mut()
        .unwrap()
        .write_all(b"\"\xff\"\n")
        .unwrap();
    assert!(client.next()["error"].is_object());

    for ignored in [
        "",
        " \r",
        r#"{"jsonrpc":"2.0","id":1,"result":{}}"#,
        r#"{"jsonrpc":"2.0","method":"odd"}"#,
    ] {
        client.write(ignored);
    }
    assert_eq!(client.call("echo", json!({}))["ok"], true);
}

#[test]
fn an_oversized_request_is_refused_by_id_without_being_kept() {
    let project = project("max_request_size = \"64KiB\"\nmax_request_values = 1000");
    let mut client = StdioClient::start(&project);
    let padded = |length: usize| {
        let (start, end) = (
            r#"{"jsonrpc":"2.0","method":"ping","params":{"#,
            r#"},"id":"last"}"#,
        );
        format!(
            "{start}{}{end}",
            " ".repeat(length - start.len() - end.len())
        )
    };
    client.write(padded(64 << 10));
    assert_has(&client.next(), json!({"id": "last", "result": {}}));
    let before = client.process.peak_memory();
    for length in [(64 << 10) + 1, 24 << 20] {
        client.write(padded(length));
        let refused = client.next();
        assert_has(&refused, json!({"id": "last", "error": {"code": -32600}}));
        assert_says(&refused["error"]["message"], "max_request_size");
    }
    assert!(client.process.peak_memory() < before + (8 << 20));

    let refused = client.ask(
        "tools/call",
        call_params("echo", json!({"args": vec![""; 1000]})),
    );
    assert_says(&refused["error"]["message"], "max_request_values");
}

#[test]
fn a_call_past_a_bound_is_busy_at_once() {
    let heavy = format!("{UNTIL_RELEASED} # {}", "x".repeat(40_000));
    let little_memory =
        "max_request_size = \"64KiB\"\nmax_request_values = 100\nmax_request_memory = \"100KiB\"";
    for (limits, key) in [
        ("max_calls_in_flight = 2", "max_calls_in_flight"),
        (little_memory, "max_request_memory"),
    ] {
        let project = project(limits);
        let mut client = StdioClient::start(&project);
        let waiting = [(); 2].map(|()| client.send("tools/call", call_params("sh", shell(&heavy))));
        assert_has(
            &client.call("sh", shell(&heavy)),
            json!({"status": "busy", "error": {"limit": key}}),
        );

        client.write(request(waiting[0], "tools/list", json!({})));
        assert_says(&client.next()["error"]["message"], "still in progress");

        release(&project);
        assert!(
            waiting
                .iter()
                .all(|_| outcome(&client.next())["ok"] == true)
        );
        assert_eq!(client.call("sh", shell(&heavy))["ok"], true);
    }
}

/// Sends `count` requests without reading, until the server stops taking them. Then runs `then`.
fn flood(count: u64, then: impl FnOnce(&mut StdioClient)) {
    let project = project("max_unread_answers = \"64KiB\"");
    let mut client = StdioClient::start(&project);
    client.ask("tools/list", json!({}));
    let (mut stdin, sent) = (client.stdin.take().unwrap(), AtomicU64::new(0));
    thread::scope(|scope| {
        // Owned here, so that a failed assertion ends the server and with it the writer.
        let mut client = client;
        let (sent, stdin) = (&sent, &mut stdin);
        scope.spawn(move || {
            (0..count).try_for_each(|id| {
                sent.store(id, Ordering::Relaxed);
                stdin.write_all(format!("{}\n", request(id, "tools/list", json!({}))).as_bytes())
            })
        });
        let mut seen = 0;
        while seen == 0 || seen != sent.load(Ordering::Relaxed) {
            seen = sent.load(Ordering::Relaxed);
            thread::sleep(Duration::from_millis(500));
        }
        assert!(
            seen < count / 2,
            "it took {seen} requests while nothing was read"
        );
        then(&mut client);
    });
}

#[test]
fn a_client_that_stops_reading_is_not_read_and_loses_nothing() {
    const COUNT: u64 = 1200;
    flood(COUNT, |client| {
        let answered: BTreeSet<_> = (0..COUNT)
            .map(|_| client.next()["id"].as_u64().unwrap())
            .collect();
        assert_eq!(answered, (0..COUNT).collect());
    });
}

#[test]
fn a_client_that_stops_reading_cannot_keep_the_server_from_stopping() {
    flood(5000, |client| {
        client.process.signal(Signal::TERM);
        assert!(client.process.wait().success());
    });
}

#[test]
fn holes_in_a_scripts_heap_go_back_to_the_system() {
    // The survivors keep the allocator from using the holes for the next, larger size.
    let source = r#"let keep = []
        for size in [64i, 512i, 4096i] {
            let xs = []
            for i in range(2400000i / size) { push(xs, [i] * size) }
            for i in range(0i, len(xs), 14i) { push(keep, xs[i]) }
        }
        print(len("a" * 45000000i))"#;
    let project = crate::support::Project::allowing("");
    project.configure("[limits]\nmax_memory = '64MiB'\nedge_window = '1m'");
    let mut client = StdioClient::start(&project);
    let result = client.call("run_script", json!({"source": source}));
    assert_eq!(result["output"], "45000000\n");
    let peak = client.process.peak_memory();
    assert!(peak < 128 << 20, "{peak}");
}

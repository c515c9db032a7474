//! What an HTTP client can make the server hold, and for how long.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::mcp::{HttpServer, Reply};
use crate::scene::*;

const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

#[track_caller]
fn assert_closed(mut stream: TcpStream) {
    let ending = stream.read_to_end(&mut Vec::new());
    assert!(
        ending
            .err()
            .is_none_or(|error| error.kind() == std::io::ErrorKind::ConnectionReset)
    );
}

#[test]
fn a_request_may_be_as_large_as_the_limits_and_no_larger() {
    let project = project("max_request_size = \"64KiB\"\nmax_request_values = 100");
    let (_server, client) = HttpServer::open(&project);
    let padded = |length: usize| PING.to_owned() + &" ".repeat(length - PING.len());
    assert_eq!(client.post(&padded(64 << 10)).status, 200);

    let chunk = format!("9000\r\n{}\r\n", " ".repeat(0x9000));
    let chunked = format!(
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n{chunk}{chunk}"
    );
    let unsent = client.head("POST /mcp", 1 << 40);
    let [chunked, unsent] =
        [chunked, unsent].map(|text| Reply::read(client.raw(&text).unwrap()).unwrap());
    for (refused, key) in [
        (client.post(&padded((64 << 10) + 1)), "max_request_size"),
        (client.post(&padded(20 << 20)), "max_request_size"),
        (chunked, "max_request_size"),
        (unsent, "max_request_size"),
        (
            client.post(&json!(vec![0; 101]).to_string()),
            "max_request_values",
        ),
    ] {
        assert_eq!(refused.status, 413);
        assert_says(&refused.json()["error"]["message"], key);
    }
    assert_eq!(
        client
            .with("x-padding", &"x".repeat(100_000))
            .get("/healthz")
            .status,
        431
    );
}

#[test]
fn slow_and_idle_clients_are_dropped() {
    let project = project("header_timeout = \"2s\"\nbody_timeout = \"2s\"");
    let (_server, client) = HttpServer::open(&project);
    let silent = client.raw("").unwrap();
    let idle = client
        .raw("GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n")
        .unwrap();
    let half_a_body = client.raw(&(client.head("POST /mcp", 100) + "{")).unwrap();
    let mut trickle = client.raw("GET /healthz HTTP/1.1\r\nx-slow: ").unwrap();
    let was_cut_off = (0..600).any(|_| {
        thread::sleep(Duration::from_millis(100));
        trickle.write_all(b"x").is_err()
    });
    assert!(was_cut_off);
    assert_closed(silent);
    assert_closed(idle);
    assert_eq!(Reply::read(half_a_body).unwrap().status, 408);
}

#[test]
fn a_call_may_outlast_the_timeouts_for_its_request() {
    let project = project("header_timeout = \"1s\"\nbody_timeout = \"1s\"");
    let (_server, client) = HttpServer::open(&project);
    assert_eq!(client.call("sh", shell("sleep 2.5"))["ok"], true);
}

#[test]
fn a_client_that_does_not_read_its_answer_is_dropped() {
    let project = project("body_timeout = \"1s\"\nheader_timeout = \"10m\"\nmax_output = 6000000");
    let (_server, client) = HttpServer::open(&project);
    let unread = client.begin(
        "sh",
        shell("yes 'a line of some length, and then more' | head -c 6000000"),
    );
    client.await_metric(r#"calls_total{lane="sync",status="exited"}"#, 1);
    client.await_metric("http_connections", 1);
    assert!(Reply::read(unread).unwrap().text().len() < 12_000_000);
}

#[test]
fn idle_connections_give_way_and_busy_ones_do_not() {
    let project = project("max_connections = 3\nheader_timeout = \"10m\"\nedge_window = \"10m\"");
    let (_server, client) = HttpServer::open(&project);
    let idle: Vec<_> = (0..20).map(|_| client.raw("").unwrap()).collect();
    assert_eq!(client.get("/healthz").status, 200);

    let calls = [1, 2, 3].map(|count| {
        let call = client.begin("sh", shell("sleep 600"));
        await_sleepers(&project, count);
        call
    });
    idle.into_iter().for_each(assert_closed);
    let turned_away = Reply::read(client.raw("").unwrap()).unwrap();
    assert_eq!(
        (turned_away.status, turned_away.header("retry-after")),
        (503, Some("1"))
    );

    drop(calls);
    await_sleepers(&project, 0);
    assert_eq!(client.get("/healthz").status, 200);
}

#[test]
fn unfinished_bodies_count_against_the_memory_for_requests() {
    let project = project(
        "max_request_size = \"1MiB\"\nmax_request_values = 100\nmax_request_memory = \"1MiB\"",
    );
    let (_server, client) = HttpServer::open(&project);
    let unfinished = client
        .raw(&(client.head("POST /mcp", 1 << 20) + &" ".repeat(900_000)))
        .unwrap();
    client.await_metric("request_memory_bytes", 900_000);
    let large = PING.to_owned() + &" ".repeat(900_000);
    assert_eq!(client.post(&large).status, 503);
    assert_eq!(client.call("echo", json!({}))["ok"], true);

    drop(unfinished);
    client.await_metric("request_memory_bytes", 0);
    assert_eq!(client.post(&large).status, 200);
}

#[test]
fn one_token_cannot_hold_every_connection() {
    let project = project("max_connections = 8\nbody_timeout = \"10m\"");
    let [greedy, other] = [(); 2].map(|()| issue(&project, "echo", "1h"));
    let server = HttpServer::start(&project, &[]);
    let (greedy, other) = (server.holding(&greedy), server.holding(&other));
    let _stalled = [(); 8].map(|()| {
        let head = greedy.with("expect", "100-continue").head("POST /mcp", 100);
        let mut stream = greedy.raw(&head.replace("HTTP/1.0", "HTTP/1.1")).unwrap();
        // The go-ahead shows that the token has been checked.
        stream.read_exact(&mut [0]).unwrap();
        stream
    });
    assert_eq!(server.anonymous().get("/healthz").status, 200);
    assert_eq!(other.call("echo", json!({}))["ok"], true);
}

#[test]
fn idle_connections_leave_file_descriptors_for_the_tools() {
    let project = project("header_timeout = \"10m\"\nmax_running_tools = 4");
    let limited = r#"ulimit -n 128; exec "$0" serve --http 0 --no-auth"#;
    let server = HttpServer::spawn(project.program("sh").args([
        "-c",
        limited,
        env!("CARGO_BIN_EXE_toolbound"),
    ]));
    let client = server.anonymous();
    let _idle: Vec<_> = (0..150).map(|_| client.raw("").unwrap()).collect();
    assert_eq!(client.call("echo", json!({}))["ok"], true);
    assert_eq!(client.metric("http_connection_capacity"), Some(32.0));
}

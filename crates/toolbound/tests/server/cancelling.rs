//! Cancelling gets through whatever is full, and reaches only the caller's own work.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::mcp::{
    HANDSHAKE, HttpClient, HttpServer, Reply, StdioClient, call_params, finish, outcome, request,
};
use crate::scene::*;
use crate::support::poll;

const SLEEP: &str = "exec sleep 600";

/// `client`, once it has made the handshake and sends what a client of that revision does.
fn with_session(client: &HttpClient) -> HttpClient {
    let opened = client.post(&initialize(HANDSHAKE).to_string());
    let client = client.with("mcp-protocol-version", HANDSHAKE);
    match opened.header("mcp-session-id") {
        Some(session) => client.with("mcp-session-id", session),
        None => client,
    }
}

/// Starts a call of the handshake revision whose `id` is 7.
fn begin(client: &HttpClient, params: Value) -> TcpStream {
    let body = json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params});
    let body = body.to_string();
    let head = client.head("POST /mcp", body.len());
    client.raw(&(head + &body)).unwrap()
}

fn begin_shell(client: &HttpClient, script: &str) -> TcpStream {
    begin(client, call_params("sh", shell(script)))
}

fn cancel_notice(id: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

#[track_caller]
fn send_notice(client: &HttpClient, id: Value) {
    assert_eq!(client.post(&cancel_notice(id).to_string()).status, 202);
}

#[test]
fn a_notice_over_http_ends_its_call_even_after_a_restart() {
    let project = project("edge_window = '10m'");
    let (first_server, client) = HttpServer::open(&project);
    let opened = client.post(&initialize(HANDSHAKE).to_string());
    drop(first_server);
    let (_server, client) = HttpServer::open(&project);
    let client = client.with("mcp-session-id", opened.header("mcp-session-id").unwrap());

    let call = begin_shell(&client, SPREAD);
    await_sleepers(&project, 2);
    send_notice(&client, json!(7));
    assert_eq!(finish(call)["status"], "cancelled");
    await_sleepers(&project, 0);

    let mut streamed = call_params("sh", shell(SPREAD));
    streamed["_meta"] = json!({"progressToken": 1});
    let mut stream = Reply::read(begin(&client, streamed)).unwrap();
    send_notice(&client, json!(7));
    let last = std::iter::from_fn(|| stream.event()).last().unwrap();
    assert_eq!(outcome(&last)["status"], "cancelled");
}

#[test]
fn a_notice_never_ends_the_call_of_another_client() {
    for flags in [&[][..], &["--no-auth"]] {
        let project = project("edge_window = '10m'");
        let [token, other_token] = [(); 2].map(|()| issue(&project, "sh", "1h"));
        let server = HttpServer::start(&project, flags);
        let without_session = server.holding(&token);
        let [owner, neighbour] = [(); 2].map(|()| with_session(&without_session));
        let calls = [&owner, &without_session].map(|client| begin_shell(client, UNTIL_RELEASED));
        let neighbours_call = begin_shell(&neighbour, UNTIL_RELEASED);
        owner.await_metric("calls_in_flight", 3);

        send_notice(&neighbour, json!(7));
        send_notice(&without_session, json!(7));
        send_notice(&owner, json!("7"));
        if flags.is_empty() {
            let bearer = format!("Bearer {other_token}");
            send_notice(&owner.with("authorization", &bearer), json!(7));
        }
        assert_eq!(finish(neighbours_call)["status"], "cancelled");
        release(&project);
        for call in calls {
            assert_eq!(finish(call)["ok"], true, "{flags:?}");
        }
    }
}

/// Starts two jobs and a call, lets `fill` use up a bound, and then cancels in each of the three
/// ways. `fill` is given a third job, and returns the connections that keep the bound full.
fn cancels_despite(limits: &str, flags: &[&str], fill: fn(&HttpClient, &Value) -> Vec<TcpStream>) {
    let project = project(&format!(
        "edge_window = '10m'\nbody_timeout = '10m'\njob_workers = 8\n{limits}"
    ));
    let token = issue(&project, "sh,sh_job,echo", "1h");
    let server = HttpServer::start(&project, flags);
    let client = server.holding(&token);
    let session = with_session(&client);
    let jobs = [(); 3].map(|()| client.call("sh_job", shell(&format!("trap '' TERM; {SLEEP}"))));
    let call = begin_shell(&session, SLEEP);
    await_sleepers(&project, 4);
    let _held = fill(&client, &jobs[2]);

    let cancelled = client.call("job_cancel", about(&jobs[0]));
    assert_eq!(cancelled["status"], "cancelled", "{cancelled}");
    let task = declaring_tasks(json!({"taskId": jobs[1]["job_id"]}));
    let answer = client.ask("tasks/cancel", task).json();
    assert_eq!(answer["result"]["resultType"], "complete", "{answer}");
    send_notice(&session, json!(7));
    assert_eq!(finish(call)["status"], "cancelled");
    await_sleepers(&project, 1);
}

fn assert_is_busy(client: &HttpClient) -> Vec<TcpStream> {
    assert_eq!(client.call("echo", json!({}))["status"], "busy");
    Vec::new()
}

#[test]
fn cancelling_gets_past_the_bound_on_calls() {
    let is_full = |client: &HttpClient, _: &Value| assert_is_busy(client);
    cancels_despite("max_calls_in_flight = 2", &[], is_full);
    cancels_despite("max_calls_in_flight = 1", &["--no-auth"], is_full);
}

#[test]
fn cancelling_gets_past_the_bound_on_memory() {
    let limits = "max_request_size = '1MiB'\nmax_request_values = 100\nmax_request_memory = '4MiB'";
    cancels_despite(limits, &[], |client, _| {
        // Two unfinished bodies take the token's share, to the last byte.
        let room = (2 << 20) - client.metric("request_memory_bytes").unwrap() as usize;
        let bodies = [room / 2, room - room / 2].map(|length| {
            let unfinished = client.head("POST /mcp", length + 1) + &" ".repeat(length);
            client.raw(&unfinished).unwrap()
        });
        client.await_metric("request_memory_bytes", 2 << 20);
        assert_is_busy(client);
        bodies.into()
    });
}

#[test]
fn cancelling_gets_past_the_bound_on_connections() {
    cancels_despite("max_connections = 2", &["--no-auth"], |client, _| {
        // The head of an event stream shows that its connection is in use.
        let listen = json!({"notifications": {"toolsListChanged": true}});
        let waiting = client.send("subscriptions/listen", listen).unwrap();
        waiting.peek(&mut [0]).unwrap();
        assert_eq!(client.get("/healthz").status, 503);
        assert_eq!(client.ask("tools/list", json!({})).status, 503);
        // More silent connections than there are spare places.
        let mut held: Vec<_> = (0..40).map(|_| client.raw("").unwrap()).collect();
        held.push(waiting);
        held
    });
}

#[test]
fn cancelling_gets_past_the_bound_on_job_waiters() {
    cancels_despite("sync_queue = 2", &[], |client, job| {
        let wait = |seconds: f64| json!({"job_id": job["job_id"], "wait": seconds});
        let waiting = client.begin("job_status", wait(600.0));
        client.await_metric("calls_in_flight", 2);
        assert_says(
            &client.call("job_status", wait(5.0))["notes"][0],
            "too many callers",
        );
        vec![waiting]
    });
}

#[test]
fn many_cancellations_at_once_all_get_past_the_bound_on_connections() {
    let project = project("max_connections = 1\nedge_window = '10m'");
    let (_server, client) = HttpServer::open(&project);
    let jobs: Vec<_> = (0..40)
        .map(|_| client.call("sh_job", shell(SLEEP)))
        .collect();
    let _call = client.begin("sh", shell(SLEEP));
    await_sleepers(&project, 5);
    thread::scope(|scope| {
        for job in &jobs {
            scope
                .spawn(|| assert_eq!(client.call("job_cancel", about(job))["status"], "cancelled"));
        }
    });
    await_sleepers(&project, 1);
}

#[test]
fn a_flood_of_cancellations_on_stdio_is_answered_in_bounded_memory() {
    const COUNT: u64 = 2000;
    let project = project("max_calls_in_flight = 1\nedge_window = '10m'");
    let mut client = StdioClient::start(&project);
    let job = client.call("sh_job", shell(SLEEP));
    client.send("tools/call", call_params("sh", shell(SLEEP)));
    await_sleepers(&project, 2);
    let before = client.process.peak_memory();

    let mut stdin = client.stdin.take().unwrap();
    let writer = thread::spawn(move || {
        for id in 10..10 + COUNT {
            let mut params = call_params("job_cancel", about(&job));
            params["_meta"] = json!({"example.com/note": "x".repeat(7000)});
            let line = request(id, "tools/call", params).to_string() + "\n";
            stdin.write_all(line.as_bytes()).unwrap();
        }
        stdin
    });
    let mut cancelled = 0;
    for _ in 0..COUNT {
        // One that finds too many others waiting is answered before the job has ended.
        let answer = outcome(&client.next());
        assert!(answer["job_id"].is_string(), "{answer}");
        cancelled += u64::from(answer["status"] == "cancelled");
    }
    let _stdin = writer.join().unwrap();
    assert!(cancelled > 0);
    assert!(client.process.peak_memory() < before + (16 << 20));
    await_sleepers(&project, 1);
}

#[test]
fn a_client_on_stdio_can_cancel_while_its_answers_are_unread() {
    let project = project("max_unread_answers = '1KiB'\nedge_window = '10m'\nmax_output = 400000");
    let mut client = StdioClient::start(&project);
    let job = client.call("sh_job", shell(SLEEP));
    let call = client.send("tools/call", call_params("sh", shell(SLEEP)));
    // The test's reader takes in one line unasked, so the second of these stays unread.
    for _ in 0..2 {
        client.send("tools/call", call_params("sh", shell("seq 50000")));
    }
    await_sleepers(&project, 2);
    let printed = || audit(&project).iter().filter(|r| r["ok"] == true).count() == 2;
    assert!(poll(|| printed().then_some(())).is_some());
    thread::sleep(Duration::from_millis(500));

    client.write(cancel_notice(json!(call)));
    client.send("tools/call", call_params("job_cancel", about(&job)));
    await_sleepers(&project, 0);
}

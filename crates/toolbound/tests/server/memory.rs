//! All that a caller makes the server hold counts against `max_request_memory`.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::mcp::{
    HttpClient, HttpServer, Process, Reply, StdioClient, call_params, finish, outcome,
};
use crate::scene::*;
use crate::support::{Project, poll};

const MIB: usize = 1 << 20;
const MEMORY: &str = "request_memory_bytes";

/// 8 MiB for requests of up to 2 MiB. No timeout frees anything during a test.
fn tight_project(more_limits: &str) -> Project {
    project(&format!(
        "max_request_memory = '8MiB'\nmax_request_size = '2MiB'\nmax_request_values = 1000\n\
         body_timeout = '10m'\nheader_timeout = '10m'\nedge_window = '10m'\n{more_limits}"
    ))
}

/// `allowed_mib` is about half of what the test would make a server hold that did not count it. A
/// tighter figure would depend on which threads handle the copies of a message, because the
/// allocator keeps freed memory for each thread.
#[track_caller]
fn assert_stayed_small(server: &Process, peak_before: usize, allowed_mib: usize) {
    let growth = server.peak_memory() - peak_before;
    eprintln!("the peak grew by {} MiB", growth / MIB);
    assert!(
        growth < allowed_mib * MIB,
        "it grew by {} MiB",
        growth / MIB
    );
}

/// Posts `body`, and waits for the head of the answer. The rest is left unread.
fn post_unread(client: &HttpClient, body: &str) -> Reply {
    let mut stream = client.raw(&client.head("POST /mcp", body.len())).unwrap();
    // A server that refuses the body need not read all of it.
    drop(stream.write_all(body.as_bytes()));
    Reply::read(stream).unwrap()
}

#[test]
fn unread_answers_with_large_ids_count_against_their_token() {
    // The kernel's buffers take up to 4 MiB of an answer, so these are longer.
    let project = project(
        "max_request_memory = '24MiB'\nmax_request_size = '8MiB'\nmax_request_values = 1000\n\
         body_timeout = '10m'",
    );
    let [greedy, other] = [(); 2].map(|()| issue(&project, "echo", "1h"));
    let server = HttpServer::start(&project, &[]);
    let (greedy, other) = (server.holding(&greedy), server.holding(&other));
    let before = server.process.peak_memory();

    let ping = json!({"jsonrpc": "2.0", "id": "x".repeat(5 * MIB), "method": "ping"}).to_string();
    let unread: Vec<_> = (0..20).map(|_| post_unread(&greedy, &ping)).collect();
    assert_stayed_small(&server.process, before, 60);
    assert_eq!((unread[0].status, unread[19].status), (200, 503));
    assert!(other.metric(MEMORY) > Some((10 * MIB) as f64));
    assert_eq!(post_unread(&other, &ping).status, 200);

    drop(unread);
    other.await_metric(MEMORY, 0);
}

#[test]
fn every_part_of_a_waiting_request_counts() {
    let project = tight_project("");
    let (server, client) = HttpServer::open(&project);
    let before = server.process.peak_memory();
    let large = "x".repeat(MIB);
    let info = json!({"name": large, "version": "1"});
    for meta in [
        json!({"progressToken": large}),
        json!({"example.com/note": large}),
        json!({"io.modelcontextprotocol/clientInfo": info}),
    ] {
        let listen = json!({"notifications": {"toolsListChanged": true}, "_meta": meta});
        let streams: Vec<_> = (0..10)
            .map(|_| client.ask("subscriptions/listen", listen.clone()))
            .collect();
        assert_eq!((streams[0].status, streams[9].status), (200, 503));
        drop(streams);
        client.await_metric(MEMORY, 0);
    }
    assert_stayed_small(&server.process, before, 32);
}

#[test]
fn unread_results_keep_further_calls_from_starting() {
    let project = tight_project("max_output = 3000000\nsync_workers = 1");
    let (server, client) = HttpServer::open(&project);
    let before = server.process.peak_memory();
    let job = client.call("sh_job", shell("echo so far; exec sleep 600"));
    await_job(&client, &job, |job| job["output"] == "so far\n");
    let gate = client.begin("sh", shell(UNTIL_RELEASED));
    client.await_metric(r#"pool_running{pool="sync"}"#, 1);
    let print = "echo >> ran; yes 'a line of some length, and then more' | head -c 2900000";
    let calls: Vec<TcpStream> = (0..24).map(|_| client.begin("sh", shell(print))).collect();
    client.await_metric(r#"pool_queued{pool="sync"}"#, 24);
    release(&project);
    assert_eq!(finish(gate)["ok"], true);
    let unread: Vec<_> = calls.into_iter().map(Reply::read).collect();
    assert_stayed_small(&server.process, before, 110);

    let cancelled = client.call("job_cancel", about(&job));
    assert_has(&cancelled, json!({"status": "cancelled", "output": ""}));

    // A call that ran loses nothing, and the others are told that they did not run.
    let mut whole = 0;
    for answer in unread {
        let result = outcome(&answer.unwrap().json());
        if result["ok"] == true {
            assert_eq!(result["output"].as_str().unwrap().len(), 2_900_000);
            whole += 1;
        } else {
            let busy = json!({"status": "busy", "error": {"limit": "max_request_memory"}});
            assert_has(&result, busy);
        }
    }
    let ran = std::fs::read(project.workspace().join("ran")).unwrap();
    assert_eq!(ran.len(), whole);
    assert!((1..12).contains(&whole), "{whole} of 24 calls ran");
    client.await_metric(MEMORY, 0);
    assert_says(&client.call("job_status", about(&job))["output"], "so far");
}

fn heavy_job() -> Value {
    let source = format!("// {}\ntool_call(\"nap\", {{}})", "x".repeat(MIB * 3 / 2));
    json!({"source": source, "_async": true})
}

fn project_for_heavy_jobs() -> Project {
    let project = tight_project("job_workers = 1\nmax_source_size = '2MiB'");
    project.allow("nap | /bin/sleep | GREEN | 600\n");
    project
}

#[test]
fn the_arguments_of_a_job_count_until_it_ends_on_stdio() {
    let project = project_for_heavy_jobs();
    let mut client = StdioClient::start(&project);
    client.ask("tools/list", json!({}));
    let before = client.process.peak_memory();
    let answers: Vec<_> = (0..64)
        .map(|_| client.call("run_script", heavy_job()))
        .collect();
    assert_stayed_small(&client.process, before, 50);
    let busy = json!({"status": "busy", "error": {"limit": "max_request_memory"}});
    assert_has(&answers[5], busy);

    // One that is queued and the one that runs each make room for another.
    for job in [&answers[4], &answers[0]] {
        assert_eq!(client.call("job_cancel", about(job))["status"], "cancelled");
        let is_taken = |answer: &Value| answer["job_id"].is_string();
        assert!(poll(|| Some(client.call("run_script", heavy_job())).filter(is_taken)).is_some());
        assert_eq!(client.call("run_script", heavy_job())["status"], "busy");
    }
}

#[test]
fn the_arguments_of_a_job_count_against_its_token() {
    let project = project_for_heavy_jobs();
    let [greedy, other] = [(); 2].map(|()| issue(&project, "run_script,nap", "1h"));
    let server = HttpServer::start(&project, &[]);
    let (greedy, other) = (server.holding(&greedy), server.holding(&other));
    let jobs = [(); 2].map(|()| greedy.call("run_script", heavy_job()));
    let refused = greedy.ask("tools/call", call_params("run_script", heavy_job()));
    assert_eq!(refused.status, 503);
    assert_says(&refused.json()["error"]["message"], "token_share");

    other.call("job_cancel", about(&other.call("run_script", heavy_job())));
    for job in &jobs {
        greedy.call("job_cancel", about(job));
    }
    other.await_metric(MEMORY, 0);
}

#[test]
fn a_call_that_outlives_its_budget_takes_its_memory_into_the_job() {
    let project = project("edge_window = '2s'");
    let (_server, client) = HttpServer::open(&project);
    let script = format!("{UNTIL_RELEASED} # {}", "x".repeat(100_000));
    let job = client.call("sh_auto", shell(&script));
    assert_eq!(job["status"], "running");
    assert!(client.metric(MEMORY) > Some(100_000.0));
    release(&project);
    client.await_metric(MEMORY, 0);
}

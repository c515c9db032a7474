//! A script's process: what it can reach, and how it ends.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::mcp::{HttpClient, HttpServer};
use crate::scene::{about, assert_has, assert_says, await_end, await_job, project};
use crate::support::poll;
use crate::{AS_LIBRARY_WITHOUT_INIT, javascript, library};

crate::tests![
    a_server_has_no_such_process_before_a_script_and_only_a_supervisor_after,
    what_was_printed_survives_a_crash,
    a_lost_supervisor_takes_its_script_along_and_is_replaced,
    a_script_ends_with_a_killed_server,
    a_program_without_init_is_refused,
];

const SPIN: &str = "console.log('began'); while (true);";
const ENDLESS: &str = "max_steps = 'unlimited'\njob_timeout = '2m'";

/// Zombies too.
fn children(parent: Pid) -> Vec<Pid> {
    let mut children = Vec::new();
    for thread in fs::read_dir(format!("/proc/{parent}/task")).unwrap() {
        let list = fs::read_to_string(thread.unwrap().path().join("children")).unwrap_or_default();
        children.extend(
            list.split_whitespace()
                .map(|id| Pid::from_raw(id.parse().unwrap()).unwrap()),
        );
    }
    children
}

/// A job that spins, its supervisor and its process.
fn spin(server: &HttpServer, client: &HttpClient) -> (Value, Pid, Pid) {
    let mut call = javascript(SPIN);
    call["_async"] = json!(true);
    let job = client.call("run_script", call);
    await_job(client, &job, |job| job["output"] == "began\n");
    let supervisor = children(Pid::from_child(&server.process.0))[0];
    (job, supervisor, children(supervisor)[0])
}

fn a_server_has_no_such_process_before_a_script_and_only_a_supervisor_after() {
    let project = project(ENDLESS);
    let (server, client) = HttpServer::open(&project);
    client.call("run_script", json!({"source": "print(1i)"}));
    assert_eq!(children(Pid::from_child(&server.process.0)), []);

    let (job, supervisor, script) = spin(&server, &client);
    let status = fs::read_to_string(format!("/proc/{script}/status")).unwrap();
    assert!(
        status.contains("Seccomp:\t2") && status.contains("NoNewPrivs:\t1"),
        "{status}"
    );
    client.call("job_cancel", about(&job));
    let cancelled = await_end(&client, &job);
    assert_eq!(cancelled["status"], "cancelled");
    assert_says(&cancelled["output"], "began\n");
    assert_eq!(children(supervisor), []);
}

fn what_was_printed_survives_a_crash() {
    let project = project(ENDLESS);
    let (server, client) = HttpServer::open(&project);
    let (job, supervisor, script) = spin(&server, &client);
    kill_process(script, Signal::ILL).unwrap();
    let crashed = await_end(&client, &job);
    assert_has(
        &crashed,
        json!({"status": "failed", "output": "began\n", "error": {"kind": "crash"}}),
    );
    assert_says(&crashed["error"]["message"], "signal 4");
    assert_eq!(children(supervisor), []);
    assert_eq!(
        client.call("run_script", javascript("return 1"))["output"],
        "1\n"
    );
}

fn a_lost_supervisor_takes_its_script_along_and_is_replaced() {
    let project = project(ENDLESS);
    let (server, client) = HttpServer::open(&project);
    let own_children = || children(Pid::from_child(&server.process.0));
    let (job, supervisor, _) = spin(&server, &client);
    kill_process(supervisor, Signal::KILL).unwrap();
    assert_has(
        &await_end(&client, &job),
        json!({"output": "began\n", "error": {"kind": "crash"}}),
    );
    assert_eq!(own_children(), []);

    assert_eq!(
        client.call("run_script", javascript("return 1"))["output"],
        "1\n"
    );
    let idle = own_children()[0];
    kill_process(idle, Signal::KILL).unwrap();
    await_death(idle);
    assert_eq!(
        client.call("run_script", javascript("return 2"))["output"],
        "2\n"
    );
    assert_eq!(own_children().len(), 1);
}

fn a_script_ends_with_a_killed_server() {
    let project = project(ENDLESS);
    let (server, client) = HttpServer::open(&project);
    let (_, supervisor, script) = spin(&server, &client);
    server.process.signal(Signal::KILL);
    await_death(script);
    await_death(supervisor);
}

#[track_caller]
fn await_death(process: Pid) {
    let status = || fs::read_to_string(format!("/proc/{process}/status"));
    poll(|| {
        status()
            .ok()
            .is_none_or(|status| status.contains("zombie"))
            .then_some(())
    })
    .unwrap();
}

fn a_program_without_init_is_refused() {
    let project = project("");
    let mut program = library(&project, AS_LIBRARY_WITHOUT_INIT, "return 1");
    let result = project.feed(&mut program, b"").json();
    assert_has(
        &result,
        json!({"status": "refused", "error": {"kind": "sandbox_unavailable"}}),
    );
    assert_says(&result["error"]["message"], "init()");
}

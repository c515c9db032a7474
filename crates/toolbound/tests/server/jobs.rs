//! Following, cancelling and sharing jobs.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::mcp::{HttpServer, finish};
use crate::scene::*;

#[test]
fn job_status_shows_the_output_so_far_and_can_wait_for_the_end() {
    let project = project("edge_window = \"1m\"");
    let (_server, client) = HttpServer::open(&project);
    let job = client.call(
        "sh_job",
        shell(&format!("echo early; {UNTIL_RELEASED}; echo late")),
    );
    let running = await_job(&client, &job, |job| job["output"] == "early\n");
    assert_has(&running, json!({"status": "running", "ok": null}));

    let waiting = client.begin("job_status", json!({"job_id": job["job_id"], "wait": 50}));
    client.await_metric("calls_in_flight", 1);
    release(&project);
    assert_has(
        &finish(waiting),
        json!({"status": "exited", "ok": true, "output": "early\nlate\n"}),
    );
}

#[test]
fn a_wait_ends_with_the_sync_budget() {
    let project = project("edge_window = \"2s\"");
    let (_server, client) = HttpServer::open(&project);
    let (job, asked) = (client.call("sh_job", shell("sleep 600")), Instant::now());
    assert_eq!(
        client.call("job_status", json!({"job_id": job["job_id"], "wait": 3600}))["ok"],
        json!(null)
    );
    assert!(asked.elapsed() >= Duration::from_secs(1));
}

#[test]
fn job_cancel_ends_a_running_job_and_withdraws_a_queued_one() {
    let project = project("job_workers = 1\njob_queue = 1");
    let (_server, client) = HttpServer::open(&project);
    let [running, queued, extra] =
        [SPREAD, "touch started", "true"].map(|script| client.call("sh_job", shell(script)));
    assert_has(&extra, json!({"status": "busy", "job_id": null}));
    await_sleepers(&project, 2);

    assert_eq!(
        client.call("job_cancel", about(&queued))["status"],
        "cancelled"
    );
    assert_has(
        &client.call("job_cancel", about(&running)),
        json!({"status": "cancelled", "exit_code": 130}),
    );
    await_sleepers(&project, 0);
    assert_eq!(
        await_end(&client, &client.call("sh_job", shell("test ! -e started")))["ok"],
        true
    );
}

#[test]
fn a_queued_job_is_checked_again_when_it_starts() {
    let project = project("job_workers = 1\ntoken_share = 100");
    let [kept, revoked] = [(); 2].map(|()| issue(&project, "sh,sh_auto,sh_job", "1h"));
    let server = HttpServer::start(&project, &[]);
    let client = server.holding(&kept);
    let later = json!({"script": "touch started", "_async": true});
    client.call("sh_job", shell(UNTIL_RELEASED));
    await_sleepers(&project, 1);
    let of_revoked = server.holding(&revoked).call("sh_job", later.clone());
    let [blocked, removed] = ["sh", "sh_auto"].map(|tool| client.call(tool, later.clone()));

    revoke(&project, &revoked);
    project.allow("sh | /bin/sh | RED\nsh_job | /bin/sh | GREEN | -c {script:any}\n");
    release(&project);
    assert_has(
        &await_end(&client, &blocked),
        json!({"status": "refused", "error": {"kind": "blocked"}}),
    );
    assert_has(
        &await_end(&client, &removed),
        json!({"status": "refused", "error": {"kind": "not_found"}}),
    );
    let last = audit(&project)
        .into_iter()
        .rfind(|record| record["job_id"] == of_revoked["job_id"]);
    assert_has(
        &last.unwrap(),
        json!({"status": "refused", "error": "unauthorized"}),
    );
    assert!(!project.workspace().join("started").exists());
}

#[test]
fn two_servers_share_a_state_folder_and_leave_each_others_jobs_alone() {
    let project = project("");
    let (first_server, first) = HttpServer::open(&project);
    let [ending, endless] =
        [UNTIL_RELEASED, "sleep 600"].map(|script| first.call("sh_job", shell(script)));
    await_job(&first, &endless, |job| job["status"] == "running");

    let (_second_server, second) = HttpServer::open(&project);
    let own = second.call("sh_job", shell("sleep 600"));
    await_job(&second, &own, |job| job["status"] == "running");
    assert_eq!(
        second.call("job_status", about(&endless))["status"],
        "running"
    );
    assert_eq!(
        second.call("job_cancel", about(&endless))["error"]["kind"],
        "job_elsewhere"
    );
    release(&project);
    assert_eq!(await_end(&second, &ending)["ok"], true);

    drop(first_server);
    assert_eq!(await_end(&second, &endless)["status"], "interrupted");
    assert_eq!(second.call("job_status", about(&own))["status"], "running");
}

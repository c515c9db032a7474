//! Budgets and pools: a hung call costs its own caller, and nobody else.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::mcp::{HttpServer, finish, tool_names};
use crate::scene::*;

const SYNC_RUNNING: &str = r#"pool_running{pool="sync"}"#;

#[test]
fn with_every_worker_hung_each_caller_is_answered_inside_the_edge_window() {
    const EDGE_WINDOW: Duration = Duration::from_secs(8);
    let project = project("edge_window = \"8s\"\nsync_queue = 8");
    let (_server, client) = HttpServer::open(&project);
    let job = await_end(&client, &client.call("sh_job", shell("true")));

    let answers = thread::scope(|scope| {
        let hang = || {
            let sent = Instant::now();
            (client.call("sh", shell("exec sleep 600")), sent.elapsed())
        };
        let callers: Vec<_> = (0..32).map(|_| scope.spawn(hang)).collect();
        client.await_metric(r#"calls_total{lane="sync",status="busy"}"#, 8);

        assert!(tool_names(&client.ask("tools/list", json!({})).json()).contains(&"sh".to_owned()));
        assert_eq!(client.call("job_status", about(&job))["ok"], true);
        assert_eq!(client.get("/healthz").status, 200);
        assert_eq!(
            await_end(&client, &client.call("sh_job", shell("true")))["ok"],
            true
        );
        // So none of those waited for a worker.
        assert_eq!(
            client.metric(r#"calls_total{lane="sync",status="timed_out"}"#),
            None
        );
        assert_eq!(client.metric(SYNC_RUNNING), Some(16.0));
        callers
            .into_iter()
            .map(|caller| caller.join().unwrap())
            .collect::<Vec<_>>()
    });
    let count = |status: &str| {
        answers
            .iter()
            .filter(|(answer, _)| answer["status"] == status)
            .count()
    };
    assert_eq!((count("timed_out"), count("busy")), (24, 8));
    assert!(
        answers.iter().all(|&(_, took)| took < EDGE_WINDOW),
        "{answers:?}"
    );
    await_sleepers(&project, 0);

    let again: Vec<_> = (0..16)
        .map(|_| client.begin("sh", shell(UNTIL_RELEASED)))
        .collect();
    client.await_metric(SYNC_RUNNING, 16);
    release(&project);
    assert!(again.into_iter().all(|call| finish(call)["ok"] == true));
}

#[test]
fn a_job_outlives_the_sync_and_direct_budgets_and_reports_its_exit_code() {
    let project = project("edge_window = \"2s\"\ndirect_timeout = \"1s\"");
    let (_server, client) = HttpServer::open(&project);
    let script = "echo begun; sleep 3; echo done; exit 7";
    let jobs = [
        client.call("sh", json!({"script": script, "_async": true})),
        client.call("sh", json!({"script": script, "_async": 1})),
        client.call("sh_job", shell(script)),
    ];
    let source = r#"print(tool_call("sh", {"script": "sleep 3; exit 7"})["exit_code"])"#;
    let scripted = client.call("run_script", json!({"source": source, "_async": true}));
    assert_has(
        &client.call("sh", shell(script)),
        json!({"status": "timed_out", "exit_code": 124, "job_id": null}),
    );

    for job in jobs {
        assert_eq!(job["ok"], json!(null));
        let ending =
            json!({"status": "exited", "ok": false, "exit_code": 7, "output": "begun\ndone\n"});
        assert_has(&await_end(&client, &job), ending);
    }
    assert_has(
        &await_end(&client, &scripted),
        json!({"status": "completed", "output": "7\n"}),
    );
}

#[test]
fn an_auto_call_becomes_a_job_without_starting_again() {
    let project = project("edge_window = \"3s\"\njob_workers = 1");
    let (_server, client) = HttpServer::open(&project);
    assert_has(
        &client.call("sh_auto", shell("echo quick")),
        json!({"ok": true, "job_id": null}),
    );

    let job = client.call(
        "sh_auto",
        shell(&format!(
            "echo run >> runs; echo early; {UNTIL_RELEASED}; cat runs"
        )),
    );
    assert_has(
        &job,
        json!({"status": "running", "ok": null, "output": "early\n"}),
    );
    client.await_metric(SYNC_RUNNING, 0);
    assert_eq!(
        client.call("sh_auto", shell("sleep 600"))["status"],
        "timed_out",
        "no job worker is free"
    );

    release(&project);
    assert_has(
        &await_end(&client, &job),
        json!({"ok": true, "output": "early\nrun\n"}),
    );
}

#[test]
fn a_caller_can_lower_a_limit_and_cannot_raise_one() {
    let project = project("");
    let (_server, client) = HttpServer::open(&project);
    let with = |limits| client.call("sh", json!({"script": "seq 1000", "_limits": limits}));
    assert_eq!(
        with(json!({"max_output": 200}))["output"]
            .as_str()
            .unwrap()
            .len(),
        200
    );
    assert_has(
        &with(json!({"max_output": 50_001})),
        json!({"status": "refused", "error": {"kind": "invalid_limits"}}),
    );

    let job = client.call(
        "sh_job",
        json!({"script": "sleep 600", "_limits": {"job_timeout": "1s"}}),
    );
    assert_has(
        &await_end(&client, &job),
        json!({"status": "timed_out", "exit_code": 124}),
    );
}

#[test]
fn one_token_holds_only_its_share_of_the_workers() {
    let project = project("sync_workers = 4\nsync_queue = 2\nedge_window = \"1m\"");
    let [greedy, other] = [(); 2].map(|()| issue(&project, "sh,echo", "1h"));
    let server = HttpServer::start(&project, &[]);
    let (greedy, other) = (server.holding(&greedy), server.holding(&other));

    let held = [(); 3].map(|()| greedy.begin("sh", shell(UNTIL_RELEASED)));
    other.await_metric(r#"pool_queued{pool="sync"}"#, 1);
    assert_eq!(other.metric(SYNC_RUNNING), Some(2.0));
    assert_has(
        &greedy.call("echo", json!({})),
        json!({"status": "busy", "error": {"limit": "token_share"}}),
    );
    assert_eq!(other.call("echo", json!({}))["ok"], true);

    release(&project);
    assert!(held.into_iter().all(|call| finish(call)["ok"] == true));
}

#[test]
fn the_calls_of_a_tokens_scripts_count_against_its_share() {
    let project = project("max_running_tools = 4\nedge_window = \"1m\"");
    let [greedy, other] = [(); 2].map(|()| issue(&project, "sh,echo,run_script", "1h"));
    let server = HttpServer::start(&project, &[]);
    let (greedy, other) = (server.holding(&greedy), server.holding(&other));

    let source = format!(r#"print(tool_call("sh", {{"script": "{UNTIL_RELEASED}"}})["ok"])"#);
    let scripts = [(); 4].map(|()| greedy.begin("run_script", json!({"source": source})));
    other.await_metric(r#"pool_queued{pool="tools"}"#, 2);
    assert_eq!(other.call("echo", json!({}))["ok"], true);

    release(&project);
    assert!(
        scripts
            .into_iter()
            .all(|script| finish(script)["output"] == "true\n")
    );
}

//! SIGKILL while calls and jobs run.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::mcp::{HttpClient, HttpServer, Process, Reply, call_params, finish, outcome};
use crate::scene::*;
use crate::support::{Project, poll};

/// Submits jobs until the server dies, and returns those that it accepted, each with its number.
fn submit(client: &HttpClient, numbers: &AtomicUsize) -> Vec<(usize, Value)> {
    let next = || {
        let number = numbers.fetch_add(1, Ordering::Relaxed);
        let work = if number % 7 == 6 { SPREAD } else { "true" };
        let script = shell(&format!(
            "echo {number} >> runs; {work}; seq {number} {}",
            number + 500
        ));
        let reply = client
            .send("tools/call", call_params("sh_job", script))
            .and_then(Reply::read)
            .ok()?;
        Some((number, outcome(&serde_json::from_str(&reply.text()).ok()?)))
    };
    std::iter::from_fn(next)
        .filter(|(_, answer)| answer["status"] != "busy")
        .collect()
}

#[test]
fn twenty_sigkills_lose_no_accepted_job_and_leave_no_process() {
    let project = project("job_queue = 8\nmax_stored_jobs = 100000");
    let (mut random, numbers, mut accepted) = (
        fastrand::Rng::with_seed(20),
        AtomicUsize::new(0),
        Vec::new(),
    );
    let runs = || fs::read_to_string(project.workspace().join("runs")).unwrap_or_default();
    for round in 0..20 {
        let (server, client) = HttpServer::open(&project);
        thread::scope(|scope| {
            let before = runs();
            let submitters = [(); 3].map(|()| scope.spawn(|| submit(&client, &numbers)));
            // Some kills land while the store is opened and recovered, and the rest among running jobs.
            if round % 4 != 0 {
                poll(|| (runs() != before).then_some(()));
            }
            thread::sleep(Duration::from_millis(random.u64(0..150)));
            drop(server);
            accepted.extend(
                submitters
                    .into_iter()
                    .flat_map(|submitter| submitter.join().unwrap()),
            );
        });
        await_no_process(&project);
    }

    let (_server, client) = HttpServer::open(&project);
    let (ran, mut endings) = (runs(), HashSet::new());
    for (number, job) in accepted {
        let stored = client.call("job_status", about(&job));
        if stored["status"] == "exited" {
            let whole: String = (number..=number + 500)
                .map(|line| format!("{line}\n"))
                .collect();
            assert_has(&stored, json!({"ok": true, "output": whole}));
        } else {
            assert_has(&stored, json!({"status": "interrupted", "ok": false}));
        }
        endings.insert(stored["status"].to_string());
    }
    assert_eq!(
        endings.len(),
        2,
        "the kills should have met both finished and unfinished jobs"
    );
    assert_eq!(
        ran.lines().count(),
        ran.lines().collect::<HashSet<_>>().len(),
        "a job ran twice"
    );
    assert_eq!(runs(), ran, "a job was run again");
    let listed = project.run(&["jobs", "--json"]).json();
    assert!(
        listed
            .as_array()
            .unwrap()
            .iter()
            .all(|job| job["status"] == "exited" || job["status"] == "interrupted")
    );
}

const CALLS_SLEEP: &str = r#"tool_call("sh", {"script": "sleep 601"})"#;

/// The tool of each record that says `running`, once there are `count`.
fn await_running(project: &Project, count: usize) -> Vec<String> {
    let running = || {
        let mut records = audit(project);
        records.retain(|record| record["status"] == "running" && record["ok"].is_null());
        records
    };
    let records = poll(|| Some(running()).filter(|records| records.len() == count));
    let records = records.unwrap_or_else(|| panic!("{:?}", audit(project)));
    let name = |record: &Value| record["tool"].as_str().unwrap().to_owned();
    let mut tools: Vec<_> = records.iter().map(name).collect();
    tools.sort();
    tools
}

#[test]
fn a_call_that_was_running_when_its_server_was_killed_has_a_record() {
    let project = project("edge_window = '5m'\nmax_steps = 'unlimited'");
    let (server, client) = HttpServer::open(&project);
    let _calls = [
        client.begin("sh", shell("sleep 600")),
        client.begin("run_script", json!({"source": CALLS_SLEEP})),
        client.begin("run_script", json!({"source": "while (true) {}"})),
    ];
    await_running(&project, 4);
    drop(server);
    await_no_process(&project);
    assert_eq!(
        await_running(&project, 4),
        ["run_script", "run_script", "sh", "sh"]
    );
    let of_script = audit(&project)
        .into_iter()
        .find(|record| record["script_id"].is_string());
    assert_eq!(of_script.unwrap()["argv"][2], "sleep 601");
}

#[test]
fn a_command_that_is_killed_leaves_a_record_of_its_call() {
    let project = project("");
    project.write("script.nd", CALLS_SLEEP);
    let commands = [
        &["call", "sh", "script=sleep 600"][..],
        &["run", "script.nd"],
    ];
    let commands = commands.map(|args| Process(project.command(args).spawn().unwrap()));
    await_running(&project, 3);
    drop(commands);
    await_no_process(&project);
    assert_eq!(await_running(&project, 3), ["run_script", "sh", "sh"]);
}

#[test]
fn a_long_call_that_ends_is_shown_and_counted_once() {
    let project = project("edge_window = '5m'");
    let (_server, client) = HttpServer::open(&project);
    let call = client.begin("sh", shell(UNTIL_RELEASED));
    await_running(&project, 1);
    release(&project);
    assert_eq!(finish(call)["ok"], true);
    let [record] = &audit(&project)[..] else {
        panic!("{:?}", audit(&project))
    };
    assert_eq!(record["status"], "exited");
    let counted =
        |status| client.metric(&format!(r#"calls_total{{lane="sync",status="{status}"}}"#));
    assert_eq!([counted("exited"), counted("running")], [Some(1.0), None]);
}

#[test]
fn a_quick_call_writes_one_line() {
    let project = project("audit_running_after = '1m'");
    project.run(&["call", "echo"]);
    let log = fs::read_to_string(project.state().join("audit.jsonl")).unwrap();
    assert_eq!(log.lines().count(), 1, "{log}");
}

//! Lanes and jobs behind the server's door. The server's own tests go through the real binary.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};
use toolbound_runtime::Cancel;
use toolbound_runtime::internal::{Caller, Operator, Remote};

use crate::{SHELL, Site, until};

fn submit(remote: &Remote, tool: &str, arguments: Value, cancel: &Cancel) -> Receiver<Value> {
    submit_as(Caller::local(), remote, tool, arguments, cancel)
}

fn holder_of(site: &Site, remote: &Remote) -> Caller {
    let issued = Operator::of(&site.runtime)
        .issue_token(["sh", "run_script"].into_iter(), Duration::from_secs(600));
    remote.authenticate(Some(&issued.unwrap().0)).unwrap()
}

fn submit_as(
    caller: Caller,
    remote: &Remote,
    tool: &str,
    arguments: Value,
    cancel: &Cancel,
) -> Receiver<Value> {
    let (sender, answer) = mpsc::channel();
    let arguments = arguments.as_object().unwrap().clone();
    remote.submit(caller, tool.to_owned(), arguments, cancel, move |answer| {
        drop(sender.send(json!(answer.result)))
    });
    answer
}

fn wait(answer: &Receiver<Value>) -> Value {
    answer.recv_timeout(Duration::from_secs(60)).unwrap()
}

fn ask(remote: &Remote, tool: &str, arguments: Value) -> Value {
    wait(&submit(remote, tool, arguments, &Cancel::new()))
}

#[test]
fn a_full_lane_answers_busy_and_queueing_spends_the_budget() {
    let site = Site::new(SHELL, "[limits]\nsync_workers = 1\nsync_queue = 1");
    let (remote, cancel) = (Remote::new(&site.runtime), Cancel::new());
    let hung = submit(&remote, "sh", json!({"script": "sleep 100"}), &cancel);
    let queued = submit(
        &remote,
        "sh",
        json!({"script": "touch ran", "_limits": {"timeout": "1s"}}),
        &Cancel::new(),
    );
    assert_eq!(
        ask(&remote, "sh", json!({"script": "touch ran"}))["status"],
        "busy"
    );
    let queued = wait(&queued);
    assert_eq!(
        [&queued["status"], &queued["error"]["kind"]],
        ["timed_out", "queue_timeout"]
    );
    cancel.cancel();
    assert_eq!(wait(&hung)["status"], "cancelled");
    assert_eq!(
        ask(&remote, "sh", json!({"script": "test ! -e ran"}))["ok"],
        true
    );
}

#[test]
fn a_queued_call_gets_the_thread_that_its_seat_had() {
    let site = Site::new(SHELL, "[limits]\nsync_workers = 1");
    let (remote, (sender, threads)) = (Remote::new(&site.runtime), mpsc::channel());
    for _ in 0..30 {
        let (sender, arguments) = (
            sender.clone(),
            json!({"script": ":"}).as_object().unwrap().clone(),
        );
        // A slow reply leaves the seat free while its thread is not yet idle.
        let reply = move |_| {
            std::thread::sleep(Duration::from_millis(30));
            sender.send(std::thread::current().id()).unwrap();
        };
        remote.submit(
            Caller::local(),
            "sh".to_owned(),
            arguments,
            &Cancel::new(),
            reply,
        );
    }
    // The second is the one that tidied the state folder at the start.
    assert!(
        threads
            .iter()
            .take(30)
            .collect::<std::collections::HashSet<_>>()
            .len()
            <= 2
    );
}

#[test]
fn a_scripts_tools_do_not_wait_for_its_own_pool() {
    let site = Site::new(SHELL, "[limits]\nsync_workers = 1");
    let source = r#"print(tool_call("sh", {"script": "true"})["ok"])"#;
    assert_eq!(
        ask(
            &Remote::new(&site.runtime),
            "run_script",
            json!({"source": source})
        )["output"],
        "true\n"
    );
}

#[test]
fn a_call_that_waited_for_a_process_is_checked_again() {
    type Change = fn(&Site);
    let changes: [(Change, &str); 2] = [
        (|site| site.allow("sh | /bin/sh | RED"), "blocked"),
        (
            |site| std::fs::remove_file(site.path("state/cap.key")).unwrap(),
            "unauthorized",
        ),
    ];
    for (change, kind) in changes {
        let site = Site::new(SHELL, "[limits]\nmax_running_tools = 1");
        let (remote, cancel) = (Remote::new(&site.runtime), Cancel::new());
        let _hung = submit(
            &remote,
            "sh",
            json!({"script": "touch begun; sleep 100"}),
            &cancel,
        );
        until(|| site.path("work/begun").exists());
        let waiting = submit_as(
            holder_of(&site, &remote),
            &remote,
            "sh",
            json!({"script": ":"}),
            &Cancel::new(),
        );
        until(|| {
            remote
                .stats()
                .pools
                .iter()
                .any(|(_, load)| load.queued == 1)
        });
        change(&site);
        cancel.cancel();
        assert_eq!(wait(&waiting)["error"]["kind"], kind);
    }
}

#[test]
fn whoever_stores_the_most_output_loses_theirs_first() {
    let site = Site::new(SHELL, "[limits]\nmax_output = 200\nmax_stored_outputs = 4");
    let remote = Remote::new(&site.runtime);
    let (flood, greedy) = (json!({"script": "seq 999"}), holder_of(&site, &remote));
    let mine = ask(&remote, "sh", flood.clone());
    for _ in 0..8 {
        wait(&submit_as(
            greedy.clone(),
            &remote,
            "sh",
            flood.clone(),
            &Cancel::new(),
        ));
    }
    assert_eq!(
        ask(
            &remote,
            "read_output",
            json!({"output_id": mine["output_id"]})
        )["ok"],
        true
    );
}

#[cfg(feature = "sqlite")]
mod jobs {
    use super::*;

    fn end_of(remote: &Remote, job: &Value) -> Value {
        let mut result = Value::Null;
        until(|| {
            result = ask(
                remote,
                "job_status",
                json!({"job_id": job["job_id"], "wait": true}),
            );
            !result["ok"].is_null()
        });
        result
    }

    #[test]
    fn a_tool_or_script_that_outlives_the_sync_budget_runs_on_as_a_job() {
        let rows = "sh | /bin/sh | GREEN | -c {script:text} | lane=auto";
        let site = Site::new(
            rows,
            "script_lane = \"auto\"\n[limits]\nedge_window = \"2s\"\njob_workers = 2",
        );
        let (remote, cancel) = (Remote::new(&site.runtime), Cancel::new());
        let script = "echo once >> runs; until test -e go; do sleep 0.05; done; echo late";
        let source = format!(r#"print(tool_call("sh", {{"script": "{script}"}})["stdout"])"#);
        let jobs = [
            submit(&remote, "sh", json!({"script": script}), &cancel),
            submit(&remote, "run_script", json!({"source": source}), &cancel),
        ];
        let jobs = jobs.each_ref().map(wait);
        assert!(
            jobs.iter()
                .all(|job| job["status"] == "running" && job["ok"].is_null()),
            "{jobs:?}"
        );
        assert_eq!(
            ask(&remote, "sh", json!({"script": "sleep 100"}))["status"],
            "timed_out"
        );

        // The request that began a job has no hold on it any more.
        cancel.cancel();
        std::fs::write(site.path("work/go"), "").unwrap();
        assert_eq!(
            jobs.map(|job| end_of(&remote, &job)["output"].clone()),
            ["late\n", "late\n\n"]
        );
        assert_eq!(
            std::fs::read_to_string(site.path("work/runs")).unwrap(),
            "once\nonce\n"
        );
    }

    #[test]
    fn stopping_interrupts_running_and_queued_jobs() {
        let site = Site::new(SHELL, "[limits]\njob_workers = 1");
        let remote = Remote::new(&site.runtime);
        let jobs = ["echo begun; sleep 100", "touch ran"]
            .map(|script| ask(&remote, "sh", json!({"script": script, "_async": 1})));
        until(|| {
            ask(&remote, "job_status", json!({"job_id": jobs[0]["job_id"]}))["output"] == "begun\n"
        });
        remote.stop();

        let restarted = Remote::new(&crate::builder(&site.folder).build().unwrap());
        let [running, queued] = jobs.map(|job| end_of(&restarted, &job));
        assert_eq!([&running["status"], &queued["status"]], ["interrupted"; 2]);
        assert!(
            running["output"].as_str().unwrap().starts_with("begun\n") && running["ok"] == false
        );
        assert!(
            queued["error"]["message"]
                .as_str()
                .unwrap()
                .contains("before this job started"),
            "{queued}"
        );
        assert!(!site.path("work/ran").exists());
    }

    #[test]
    fn a_cancelled_wait_gives_up_its_place_and_leaves_the_job_running() {
        let site = Site::new(SHELL, "[limits]\nedge_window = \"10m\"");
        let (remote, cancel) = (Remote::new(&site.runtime), Cancel::new());
        let job = ask(
            &remote,
            "sh",
            json!({"script": "sleep 100", "_async": true}),
        );
        let question = json!({"job_id": job["job_id"], "wait": true});
        let answer = submit(&remote, "job_status", question, &cancel);
        cancel.cancel();
        assert_eq!(wait(&answer)["ok"], Value::Null);
        remote.stop();
    }

    #[test]
    fn one_tokens_jobs_leave_processes_for_anothers() {
        let site = Site::new(SHELL, "[limits]\nmax_running_tools = 8");
        let remote = Remote::new(&site.runtime);
        let source = r#"tool_call_all([["sh", {"script": "sleep 100"}]] * 8i)"#;
        wait(&submit_as(
            holder_of(&site, &remote),
            &remote,
            "run_script",
            json!({"source": source, "_async": true}),
            &Cancel::new(),
        ));
        until(|| {
            remote
                .stats()
                .pools
                .iter()
                .any(|(_, load)| load.running + load.queued == 8)
        });
        wait(&submit_as(
            holder_of(&site, &remote),
            &remote,
            "sh",
            json!({"script": "touch ran", "_async": true}),
            &Cancel::new(),
        ));
        until(|| site.path("work/ran").exists());
        remote.stop();
    }

    #[test]
    fn no_more_jobs_are_accepted_than_have_a_place() {
        let site = Site::new(SHELL, "[limits]\njob_workers = 1\njob_queue = 1");
        let remote = Remote::new(&site.runtime);
        let answers = [(); 8].map(|()| {
            submit(
                &remote,
                "sh",
                json!({"script": "sleep 100", "_async": true}),
                &Cancel::new(),
            )
        });
        assert_eq!(
            answers
                .iter()
                .map(wait)
                .filter(|answer| answer["job_id"].is_string())
                .count(),
            2
        );
        remote.stop();
    }

    #[test]
    fn a_locked_store_keeps_no_caller_waiting() {
        let rows = "sh | /bin/sh | GREEN | -c {script:text} | lane=auto";
        let site = Site::new(
            rows,
            "[limits]\nedge_window = '3s'\njob_store_timeout = '50s'",
        );
        let remote = Remote::new(&site.runtime);
        let finished = end_of(
            &remote,
            &ask(&remote, "sh", json!({"script": ":", "_async": true})),
        );
        let database = rusqlite::Connection::open(site.path("state/jobs.sqlite")).unwrap();
        database.execute_batch("BEGIN IMMEDIATE").unwrap();

        let started = std::time::Instant::now();
        let calls = [false, true, true, true].map(|job| {
            submit(
                &remote,
                "sh",
                json!({"script": "sleep 100", "_async": job}),
                &Cancel::new(),
            )
        });
        assert_eq!(end_of(&remote, &finished)["ok"], true);
        assert_eq!(
            calls.map(|call| wait(&call)["status"].clone()),
            ["timed_out", "not_started", "not_started", "not_started"]
        );
        assert!(
            started.elapsed() < Duration::from_secs(5),
            "took {:?}",
            started.elapsed()
        );
    }

    #[test]
    fn only_the_latest_jobs_are_kept() {
        let site = Site::new(SHELL, "[limits]\nmax_stored_jobs = 3");
        let remote = Remote::new(&site.runtime);
        let finished = |_| {
            end_of(
                &remote,
                &ask(&remote, "sh", json!({"script": "true", "_async": true})),
            )
        };
        let jobs: Vec<_> = (0..5).map(finished).collect();
        let statuses: Vec<_> = jobs
            .iter()
            .map(|job| end_of(&remote, job)["status"].clone())
            .collect();
        assert_eq!(
            statuses,
            ["refused", "refused", "exited", "exited", "exited"]
        );
    }

    #[test]
    fn a_store_from_a_later_release_is_left_alone() {
        let site = Site::new(SHELL, "");
        std::fs::create_dir(site.path("state")).unwrap();
        let database = rusqlite::Connection::open(site.path("state/jobs.sqlite")).unwrap();
        database.pragma_update(None, "user_version", 99).unwrap();
        let result = ask(
            &Remote::new(&site.runtime),
            "sh",
            json!({"script": "true", "_async": true}),
        );
        assert_eq!(
            [&result["status"], &result["error"]["kind"]],
            ["not_started", "storage"]
        );
        assert_eq!(
            database.pragma_query_value(None, "user_version", |row| row.get(0)),
            Ok(99)
        );
    }
}

//! The job lane behind the server's door.

use serde_json::{Value, json};
use toolbound_runtime::Cancel;
use toolbound_runtime::internal::Dispatcher;

use crate::remote::{ask, holder_of, submit, submit_as, until_holding, wait};
use crate::{SHELL, Site, until};

pub(crate) fn start(remote: &Dispatcher, script: &str) -> Value {
    ask(remote, "sh", json!({"script": script, "_async": true}))
}

pub(crate) fn end_of(remote: &Dispatcher, job: &Value) -> Value {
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
    let (remote, cancel) = (Dispatcher::new(&site.runtime), Cancel::new());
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
    let remote = Dispatcher::new(&site.runtime);
    let jobs = ["echo begun; sleep 100", "touch ran"]
        .map(|script| ask(&remote, "sh", json!({"script": script, "_async": 1})));
    until(|| {
        ask(&remote, "job_status", json!({"job_id": jobs[0]["job_id"]}))["output"] == "begun\n"
    });
    remote.stop();

    let restarted = Dispatcher::new(&crate::builder(&site.folder).build().unwrap());
    let [running, queued] = jobs.map(|job| end_of(&restarted, &job));
    assert_eq!([&running["status"], &queued["status"]], ["interrupted"; 2]);
    assert!(running["output"].as_str().unwrap().starts_with("begun\n") && running["ok"] == false);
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
    let (remote, cancel) = (Dispatcher::new(&site.runtime), Cancel::new());
    let job = start(&remote, "sleep 100");
    let question = json!({"job_id": job["job_id"], "wait": true});
    let answer = submit(&remote, "job_status", question, &cancel);
    cancel.cancel();
    assert_eq!(wait(&answer)["ok"], Value::Null);
    remote.stop();
}

#[test]
fn one_tokens_jobs_leave_processes_for_anothers() {
    let site = Site::new(SHELL, "[limits]\nmax_running_tools = 8");
    let remote = Dispatcher::new(&site.runtime);
    let source = r#"tool_call_all([["sh", {"script": "sleep 100"}]] * 8i)"#;
    wait(&submit_as(
        holder_of(&site, &remote),
        &remote,
        "run_script",
        json!({"source": source, "_async": true}),
        &Cancel::new(),
    ));
    until_holding(&remote, "tools", 8);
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
    let remote = Dispatcher::new(&site.runtime);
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
fn scripts_that_may_become_jobs_leave_processes_for_waiting_callers() {
    let site = Site::new(
        SHELL,
        "script_lane = 'auto'\n[limits]\nmax_running_tools = 8",
    );
    let remote = Dispatcher::new(&site.runtime);
    let source = r#"tool_call_all([["sh", {"script": "sleep 100"}]] * 8i)"#;
    let _script = submit(
        &remote,
        "run_script",
        json!({"source": source}),
        &Cancel::new(),
    );
    until_holding(&remote, "tools", 8);
    assert_eq!(ask(&remote, "sh", json!({"script": ":"}))["ok"], true);
    remote.stop();
}

#[test]
fn a_server_that_is_winding_down_starts_no_job() {
    let site = Site::new(SHELL, "[limits]\njob_workers = 1");
    let remote = Dispatcher::new(&site.runtime);
    let [_, queued] = ["until test -e go; do sleep 0.05; done", "touch ran"]
        .map(|script| ask(&remote, "sh", json!({"script": script, "_async": 1})));
    remote.wind_down();
    std::fs::write(site.path("work/go"), "").unwrap();
    assert_eq!(end_of(&remote, &queued)["status"], "interrupted");
    assert!(!site.path("work/ran").exists());
}

#[test]
fn a_script_job_is_logged_with_its_digest_before_it_runs() {
    let site = Site::new("", "");
    let remote = Dispatcher::new(&site.runtime);
    ask(
        &remote,
        "run_script",
        json!({"source": "1i", "_async": true}),
    );
    assert!(site.audit()[0]["source_sha256"].is_string());
    remote.stop();
}

#[test]
fn a_jobs_output_cannot_be_cut_again() {
    let site = Site::new(SHELL, "");
    let remote = Dispatcher::new(&site.runtime);
    let job = start(&remote, "seq 999");
    let question = json!({"job_id": job["job_id"], "_limits": {"max_output": 200}});
    assert_eq!(
        ask(&remote, "job_status", question)["error"]["kind"],
        "invalid_limits"
    );
    remote.stop();
}

#[test]
fn a_call_that_was_cancelled_first_becomes_no_job() {
    let site = Site::new(SHELL, "");
    let (remote, cancel) = (Dispatcher::new(&site.runtime), Cancel::new());
    cancel.cancel();
    let call = json!({"script": "touch ran", "_async": true});
    let answer = wait(&submit(&remote, "sh", call, &cancel));
    assert!(
        answer["status"] == "cancelled" && answer["job_id"].is_null(),
        "{answer}"
    );
}

#[test]
fn jobs_that_are_sent_together_run_in_their_order() {
    let site = Site::new(SHELL, "[limits]\njob_workers = 1");
    let remote = Dispatcher::new(&site.runtime);
    let answers = Vec::from_iter((0..20).map(|number| {
        let call = json!({"script": format!("echo {number} >> order"), "_async": true});
        submit(&remote, "sh", call, &Cancel::new())
    }));
    for answer in &answers {
        end_of(&remote, &wait(answer));
    }
    let order = std::fs::read_to_string(site.path("work/order")).unwrap();
    assert_eq!(
        order,
        String::from_iter((0..20).map(|number| format!("{number}\n")))
    );
}

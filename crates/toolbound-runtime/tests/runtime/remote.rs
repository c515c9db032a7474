//! The sync lane behind the server's door. The server's own tests go through the real binary.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};
use toolbound_runtime::Cancel;
use toolbound_runtime::internal::{Caller, Dispatcher, Operator};

use crate::{SHELL, Site, until};

pub(crate) fn submit(
    remote: &Dispatcher,
    tool: &str,
    arguments: Value,
    cancel: &Cancel,
) -> Receiver<Value> {
    submit_as(Caller::local(), remote, tool, arguments, cancel)
}

pub(crate) fn holder_of(site: &Site, remote: &Dispatcher) -> Caller {
    let issued = Operator::of(&site.runtime)
        .issue_token(["sh", "run_script"].into_iter(), Duration::from_secs(600));
    remote.authenticate(Some(&issued.unwrap().0)).unwrap()
}

pub(crate) fn submit_as(
    caller: Caller,
    remote: &Dispatcher,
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

pub(crate) fn wait(answer: &Receiver<Value>) -> Value {
    answer.recv_timeout(Duration::from_secs(60)).unwrap()
}

pub(crate) fn ask(remote: &Dispatcher, tool: &str, arguments: Value) -> Value {
    wait(&submit(remote, tool, arguments, &Cancel::new()))
}

#[test]
fn a_full_lane_answers_busy_and_queueing_spends_the_budget() {
    let site = Site::new(SHELL, "[limits]\nsync_workers = 1\nsync_queue = 1");
    let (remote, cancel) = (Dispatcher::new(&site.runtime), Cancel::new());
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
    let (remote, (sender, threads)) = (Dispatcher::new(&site.runtime), mpsc::channel());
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
            &Dispatcher::new(&site.runtime),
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
        let (remote, cancel) = (Dispatcher::new(&site.runtime), Cancel::new());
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
        until_holding(&remote, "tools", 2);
        change(&site);
        cancel.cancel();
        assert_eq!(wait(&waiting)["error"]["kind"], kind);
    }
}

#[test]
fn whoever_stores_the_most_output_loses_theirs_first() {
    let site = Site::new(SHELL, "[limits]\nmax_output = 200\nmax_stored_outputs = 4");
    let remote = Dispatcher::new(&site.runtime);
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

#[test]
fn a_queued_call_is_not_started_only_to_be_killed() {
    let site = Site::new(SHELL, "[limits]\nsync_workers = 1\nedge_window = '3s'");
    let remote = Dispatcher::new(&site.runtime);
    let _hung = submit(
        &remote,
        "sh",
        json!({"script": "sleep 100"}),
        &Cancel::new(),
    );
    std::thread::sleep(Duration::from_millis(400));
    let late = ask(&remote, "sh", json!({"script": "touch begun; sleep 100"}));
    assert_eq!(late["error"]["kind"], "queue_timeout");
    assert!(!site.path("work/begun").exists());
}

/// Waits until `count` calls run in `pool` or wait for it.
pub(crate) fn until_holding(remote: &Dispatcher, pool: &str, count: usize) {
    until(|| {
        let pools = remote.stats().pools;
        pools
            .iter()
            .any(|(name, load)| *name == pool && load.running + load.queued == count)
    });
}

//! SIGKILL under job traffic.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::mcp::{HttpClient, HttpServer, Reply, call_params, outcome};
use crate::scene::*;
use crate::support::poll;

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

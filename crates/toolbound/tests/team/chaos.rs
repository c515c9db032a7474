//! A thousand jobs through three replicas, while those and the database fail.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::mcp::{HttpClient, Reply, call_params};
use crate::scene::{await_no_process, shell};
use crate::support::poll;
use crate::team::{Team, await_readiness};

const JOBS: usize = 1_000;
const LEASE: Duration = Duration::from_secs(4);

#[test]
#[ignore = "`cargo xtask ci team` runs it, with the machine to itself"]
fn every_acknowledged_job_has_one_ending_and_none_starts_twice() {
    let mut team = Team::on_postgres(
        "replica_lease = '4s'\ndrain_timeout = '50ms'\ntoken_share = 100\nmax_stored_jobs = 9000",
    );
    let (mut servers, clients): (Vec<_>, Vec<_>) = (0..3).map(|_| team.serve()).unzip();
    let (clients, attempts) = (Mutex::new(clients), AtomicUsize::new(0));
    // The number of each acknowledged job's attempt, by its id.
    let acknowledged = Mutex::new(HashMap::new());
    let count = || acknowledged.lock().unwrap().len();

    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                while count() < JOBS && attempts.load(Ordering::Relaxed) < 20 * JOBS {
                    let number = attempts.fetch_add(1, Ordering::Relaxed);
                    let client = clients.lock().unwrap()[number % 3].clone();
                    match submit(&client, number) {
                        Some(id) => drop(acknowledged.lock().unwrap().insert(id, number)),
                        None => thread::sleep(Duration::from_millis(50)),
                    }
                }
            });
        }
        for round in 0..10 {
            poll(|| (count() >= 50 + round * 90).then_some(())).unwrap();
            let server = &mut servers[round % 3];
            match round % 5 {
                0 => server.process.signal(Signal::KILL),
                1 => server.process.signal(Signal::TERM),
                2 => {
                    server.process.signal(Signal::STOP);
                    thread::sleep(if round < 5 { LEASE / 4 } else { LEASE });
                    server.process.signal(Signal::CONT);
                    continue;
                }
                3 => {
                    team.database().stop();
                    thread::sleep(if round < 5 { Duration::ZERO } else { LEASE });
                    team.database().start().unwrap();
                    continue;
                }
                _ => {
                    server.process.signal(Signal::KILL);
                    team.database().stop();
                    team.database().start().unwrap();
                }
            }
            server.process.wait();
            let (new_server, client) = team.serve();
            *server = new_server;
            clients.lock().unwrap()[round % 3] = client;
        }
    });

    let clients = clients.into_inner().unwrap();
    clients
        .iter()
        .for_each(|client| await_readiness(client, 200));
    let all_ended = |jobs: &Vec<Value>| jobs.iter().all(|job| !job["ok"].is_null());
    let jobs = poll(|| Some(team.list(&["jobs"])).filter(all_ended)).expect("a job never ended");
    drop(servers);
    await_no_process(&team.project);
    check(&team, &jobs, &acknowledged.into_inner().unwrap());
}

fn submit(client: &HttpClient, number: usize) -> Option<String> {
    let script = format!("echo {number} >> started; sleep 0.1; echo {number} >> ended");
    let request = client.send("tools/call", call_params("sh_job", shell(&script)));
    let body = request.and_then(Reply::read).ok()?.text();
    let answer: Value = serde_json::from_str(&body).ok()?;
    Some(
        answer["result"]["structuredContent"]["job_id"]
            .as_str()?
            .to_owned(),
    )
}

fn check(team: &Team, jobs: &[Value], acknowledged: &HashMap<String, usize>) {
    let id_of = |value: &Value| value["job_id"].as_str().unwrap_or_default().to_owned();
    let jobs: HashMap<_, _> = jobs.iter().map(|job| (id_of(job), job)).collect();
    let (started, ended, records) = (
        team.lines("started"),
        team.lines("ended"),
        team.list(&["audit"]),
    );
    let mut endings = HashMap::<_, Vec<_>>::new();
    for record in records.iter().filter(|record| !record["ok"].is_null()) {
        endings
            .entry(id_of(record))
            .or_default()
            .push(&record["status"]);
    }
    let times =
        |lines: &[String], number: &str| lines.iter().filter(|line| *line == number).count();

    let scripts = Vec::from_iter(
        records
            .iter()
            .filter_map(|record| record["argv"][2].as_str()),
    );
    for number in &started {
        assert_eq!(times(&started, number), 1, "{number} started twice");
        let start = format!("echo {number} ");
        assert!(
            scripts.iter().any(|script| script.starts_with(&start)),
            "{number} has no record"
        );
    }
    for (id, job) in &jobs {
        assert_eq!(endings[id], [&job["status"]], "{job}");
    }
    let mut statuses = HashMap::<_, usize>::new();
    for (id, number) in acknowledged {
        let status = jobs[id]["status"].as_str().unwrap();
        *statuses.entry(status).or_default() += 1;
        match status {
            "exited" => assert_eq!(times(&ended, &number.to_string()), 1),
            "interrupted" => {}
            _ => assert_eq!(times(&started, &number.to_string()), 0, "{}", jobs[id]),
        }
    }
    println!(
        "{} jobs were acknowledged: {statuses:?}",
        acknowledged.len()
    );
    assert!(acknowledged.len() >= JOBS && statuses["exited"] > JOBS * 8 / 10);
    assert!(
        statuses.contains_key("interrupted"),
        "no failure hit a running job"
    );
}

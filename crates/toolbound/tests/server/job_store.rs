//! A job store that is damaged, deleted or replaced.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::mcp::{HttpClient, HttpServer};
use crate::scene::*;
use crate::support::{PATIENCE, Project, poll};

const PAGE_BYTES: usize = 4_096;

fn file(project: &Project, suffix: &str) -> PathBuf {
    project.state().join(format!("jobs.sqlite{suffix}"))
}

fn stop(mut server: HttpServer) {
    server.process.signal(Signal::TERM);
    server.process.wait();
}

/// Leaves `count` finished jobs in a store that is all in one file. Each has a page to itself.
fn fill(project: &Project, count: usize) -> Vec<Value> {
    let (server, client) = HttpServer::open(project);
    let run = |number| {
        let script = format!("printf 'mark-%d-%2500s' {number} .");
        await_end(&client, &client.call("sh_job", shell(&script)))
    };
    let jobs = (0..count).map(run).collect();
    stop(server);
    // The last connection to close moves SQLite's log into the database.
    assert_eq!(listed(project).len(), count);
    assert!(!file(project, "-wal").exists());
    jobs
}

fn overwrite_page_with(project: &Project, text: &str) {
    let bytes = fs::read(file(project, "")).unwrap();
    let database = fs::File::options().write(true).open(file(project, ""));
    let database = database.unwrap();
    for (number, page) in bytes.chunks(PAGE_BYTES).enumerate() {
        if String::from_utf8_lossy(page).contains(text) {
            let offset = (number * PAGE_BYTES) as u64;
            database.write_all_at(&[0xAB; PAGE_BYTES], offset).unwrap();
        }
    }
}

fn listed(project: &Project) -> Vec<Value> {
    let jobs = project.run(&["jobs", "--json"]).json();
    jobs.as_array().unwrap().clone()
}

fn files_kept_aside(project: &Project) -> Vec<Vec<u8>> {
    let mut kept = Vec::new();
    for entry in fs::read_dir(project.state()).unwrap() {
        let path = entry.unwrap().path();
        if path.to_string_lossy().contains("jobs.sqlite.damaged") {
            kept.push(fs::read(path).unwrap());
        }
    }
    kept
}

#[track_caller]
fn assert_doctor_says(project: &Project, word: &str) {
    let warnings = project.run(&["doctor", "--json"]).json()["warnings"].to_string();
    assert!(
        warnings.contains("job store") && warnings.contains(word),
        "{warnings}"
    );
}

/// Waits until the server has noticed the fault by itself, and has said so everywhere.
#[track_caller]
fn await_report(project: &Project, server: &HttpServer, word: &str) {
    while !server.stderr.recv_timeout(PATIENCE).unwrap().contains(word) {}
    let faults = || server.anonymous().metric("job_store_faults_total");
    assert!(poll(|| faults().filter(|&count| count >= 1.0)).is_some());
    assert_doctor_says(project, word);
}

#[track_caller]
fn assert_invites_no_second_run(client: &HttpClient, job: &Value) {
    let answer = client.call("job_status", about(job));
    assert_ne!(answer["status"], "not_started", "{answer}");
    assert!(
        !answer.to_string().contains("make the call again"),
        "{answer}"
    );
}

#[test]
fn one_bad_page_costs_only_the_jobs_on_it() {
    let project = project("");
    let jobs = fill(&project, 8);
    overwrite_page_with(&project, "mark-3-");
    let damaged = fs::read(file(&project, "")).unwrap();

    assert_eq!(listed(&project).len(), 7);
    let latest = project.run(&["jobs", "--json", "--last", "5"]);
    assert_eq!(latest.json()[0]["job_id"], jobs[2]["job_id"]);
    assert!(latest.stderr.contains("damaged"), "{latest:?}");
    assert_doctor_says(&project, "damaged");

    let (server, client) = HttpServer::open(&project);
    await_report(&project, &server, "damaged");
    assert_invites_no_second_run(&client, &jobs[3]);
    assert_eq!(client.call("job_status", about(&jobs[7])), jobs[7]);
    await_end(&client, &client.call("sh_job", shell("true")));
    assert_eq!(listed(&project).len(), 8);
    assert!(files_kept_aside(&project).contains(&damaged));
}

#[test]
fn a_store_that_was_lost_between_two_servers_is_reported_and_begun_anew() {
    for (content, word) in [
        (Some("not a database".repeat(999)), "damaged"),
        (Some(String::new()), "deleted"),
        (None, "deleted"),
    ] {
        let project = project("");
        let jobs = fill(&project, 1);
        match content {
            Some(text) => fs::write(file(&project, ""), text).unwrap(),
            None => fs::remove_file(file(&project, "")).unwrap(),
        }
        assert_doctor_says(&project, word);
        let (server, client) = HttpServer::open(&project);
        assert_invites_no_second_run(&client, &jobs[0]);
        await_report(&project, &server, word);
        let job = await_end(&client, &client.call("sh_job", shell("true")));
        assert_eq!(listed(&project)[0]["job_id"], job["job_id"]);
    }
}

#[test]
fn unfinished_jobs_go_on_and_are_stored_whatever_becomes_of_the_store() {
    type Mishap = fn(&Project);
    let mishaps: [(&str, Mishap); 6] = [
        ("deleted", |project| {
            fs::remove_file(file(project, "")).unwrap()
        }),
        ("deleted", |project| {
            fs::remove_dir_all(project.state()).unwrap()
        }),
        ("deleted", |project| {
            fs::write(file(project, ""), "").unwrap()
        }),
        ("damaged", |project| {
            fs::remove_file(file(project, "-wal")).unwrap()
        }),
        ("damaged", |project| overwrite_page_with(project, "mark-1-")),
        ("replaced", |project| {
            fs::rename(project.root().join("backup"), file(project, "")).unwrap();
        }),
    ];
    for (word, mishap) in mishaps {
        let project = project("job_workers = 1");
        let earlier = fill(&project, 4);
        fs::copy(file(&project, ""), project.root().join("backup")).unwrap();
        let (server, client) = HttpServer::open(&project);
        let jobs =
            [UNTIL_RELEASED, "echo ran >> runs"].map(|script| client.call("sh_job", shell(script)));
        await_job(&client, &jobs[0], |job| job["status"] == "running");

        mishap(&project);
        await_report(&project, &server, word);
        let statuses = || {
            let stored = listed(&project);
            jobs.each_ref().map(|job| {
                let found = stored
                    .iter()
                    .find(|stored| stored["job_id"] == job["job_id"]);
                found.map_or(Value::Null, |job| job["status"].clone())
            })
        };
        assert_eq!(statuses(), ["running", "queued"], "once {word}");
        release(&project);
        for job in &jobs {
            assert_eq!(await_end(&client, job)["ok"], true);
        }
        for job in &earlier {
            assert_invites_no_second_run(&client, job);
        }
        drop(server);
        assert_eq!(statuses(), ["exited", "exited"], "once {word}");
        let runs = fs::read_to_string(project.workspace().join("runs"));
        assert_eq!(runs.unwrap(), "ran\n");
    }
}

#[test]
fn a_backup_that_has_a_job_as_queued_invites_no_second_run() {
    let project = project("job_workers = 1");
    let (server, client) = HttpServer::open(&project);
    let [first, second] =
        [UNTIL_RELEASED, "true"].map(|script| client.call("sh_job", shell(script)));
    await_job(&client, &first, |job| job["status"] == "running");
    let backup = ["", "-wal"].map(|suffix| (suffix, fs::read(file(&project, suffix)).unwrap()));
    release(&project);
    await_end(&client, &second);
    stop(server);

    for (suffix, bytes) in backup {
        fs::write(file(&project, suffix), bytes).unwrap();
    }
    let (_server, client) = HttpServer::open(&project);
    assert_has(
        &await_end(&client, &second),
        json!({"status": "interrupted"}),
    );
    assert_invites_no_second_run(&client, &second);
}

#[test]
fn two_servers_agree_on_the_store_that_follows_a_deleted_one() {
    let project = project("");
    let servers = [(); 2].map(|()| HttpServer::open(&project));
    let jobs = servers
        .each_ref()
        .map(|(_, client)| client.call("sh_job", shell(UNTIL_RELEASED)));
    fs::remove_file(file(&project, "")).unwrap();
    release(&project);
    for ((_, client), job) in servers.iter().zip(&jobs) {
        assert_eq!(await_end(client, job)["ok"], true);
    }
    for ((_, client), job) in servers.iter().rev().zip(&jobs) {
        await_job(client, job, |job| job["ok"] == true);
    }
}

#[test]
fn an_overwritten_file_is_noticed_although_the_log_still_has_every_job() {
    let project = project("");
    let (server, client) = HttpServer::open(&project);
    let job = await_end(&client, &client.call("sh_job", shell("echo kept")));
    fs::write(file(&project, ""), "not a database").unwrap();
    await_report(&project, &server, "damaged");
    assert_eq!(client.call("job_status", about(&job)), job);
}

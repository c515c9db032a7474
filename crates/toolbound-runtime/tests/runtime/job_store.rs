//! Jobs while their store is locked, full, damaged or gone.

use std::time::Duration;

use serde_json::{Value, json};
use toolbound_runtime::Cancel;
use toolbound_runtime::internal::Dispatcher;

use crate::jobs::{end_of, start};
use crate::remote::{ask, submit, wait};
use crate::{SHELL, Site, until};

fn database(site: &Site) -> rusqlite::Connection {
    rusqlite::Connection::open(site.path("state/jobs.sqlite")).unwrap()
}

#[test]
fn a_locked_store_keeps_no_caller_waiting() {
    let rows = "sh | /bin/sh | GREEN | -c {script:text} | lane=auto";
    let site = Site::new(
        rows,
        "[limits]\nedge_window = '3s'\njob_store_timeout = '50s'",
    );
    let remote = Dispatcher::new(&site.runtime);
    let finished = end_of(&remote, &start(&remote, ":"));
    let database = database(&site);
    database.execute_batch("BEGIN IMMEDIATE").unwrap();

    let started = std::time::Instant::now();
    let calls = [false, true, true, true, true, true].map(|job| {
        submit(
            &remote,
            "sh",
            json!({"script": "sleep 100", "_async": job}),
            &Cancel::new(),
        )
    });
    assert_eq!(end_of(&remote, &finished)["ok"], true);
    assert!(started.elapsed() < Duration::from_secs(1));
    for result in calls.each_ref().map(wait) {
        assert!(
            result["ok"] == false && result["job_id"].is_null(),
            "{result}"
        );
    }
    assert!(
        started.elapsed() < Duration::from_secs(5),
        "took {:?}",
        started.elapsed()
    );
}

#[test]
fn only_the_latest_jobs_are_kept() {
    let site = Site::new(SHELL, "[limits]\nmax_stored_jobs = 3");
    let remote = Dispatcher::new(&site.runtime);
    let finished = |_| end_of(&remote, &start(&remote, "true"));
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
    let database = database(&site);
    database.pragma_update(None, "user_version", 99).unwrap();
    let result = start(&Dispatcher::new(&site.runtime), "true");
    assert_eq!(
        [&result["status"], &result["error"]["kind"]],
        ["not_started", "storage"]
    );
    assert_eq!(
        database.pragma_query_value(None, "user_version", |row| row.get(0)),
        Ok(99)
    );
}

#[test]
fn a_result_that_the_store_refused_is_saved_once_it_can_be() {
    let site = Site::new(SHELL, "[limits]\njob_store_timeout = '300ms'");
    let remote = Dispatcher::new(&site.runtime);
    let job = start(
        &remote,
        "touch begun; until test -e go; do sleep 0.05; done",
    );
    until(|| site.path("work/begun").exists());
    let database = database(&site);
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::fs::write(site.path("work/go"), "").unwrap();
    assert!(
        end_of(&remote, &job)["notes"]
            .to_string()
            .contains("not on disk")
    );
    database.execute_batch("ROLLBACK").unwrap();
    until(|| database.query_one("SELECT finished FROM jobs", [], |row| row.get(0)) == Ok(true));
}

#[test]
fn a_job_is_stored_anew_after_the_state_folder_was_deleted() {
    let site = Site::new(SHELL, "");
    let remote = Dispatcher::new(&site.runtime);
    end_of(&remote, &start(&remote, ":"));
    std::fs::remove_dir_all(site.path("state")).unwrap();
    let job = end_of(&remote, &start(&remote, ":"));
    let other = Dispatcher::new(&crate::builder(&site.folder).build().unwrap());
    assert_eq!(end_of(&other, &job)["ok"], true);
}

#[test]
fn a_server_shows_itself_alive_again_if_its_file_was_deleted() {
    let site = Site::new(SHELL, "");
    let remote = Dispatcher::new(&site.runtime);
    end_of(&remote, &start(&remote, ":"));
    std::fs::remove_dir_all(site.path("state/servers")).unwrap();
    let job = start(&remote, "sleep 100");
    let other = Dispatcher::new(&crate::builder(&site.folder).build().unwrap());
    let seen = ask(&other, "job_status", json!({"job_id": job["job_id"]}));
    assert_eq!(seen["ok"], Value::Null, "{seen}");
    remote.stop();
}

#[test]
fn a_dead_servers_job_never_reads_as_running() {
    let site = Site::new(SHELL, "[limits]\njob_store_timeout = '300ms'");
    let remote = Dispatcher::new(&site.runtime);
    let [job, _] = [(); 2].map(|()| end_of(&remote, &start(&remote, ":")));
    let database = database(&site);
    database
        .execute_batch(
            "UPDATE jobs SET server = 'dead', finished = 0, result = json_set(result, '$.status', 'running');
             UPDATE jobs SET result = 'damaged' WHERE sequence = 2;
             BEGIN IMMEDIATE",
        )
        .unwrap();
    let status = || ask(&remote, "job_status", json!({"job_id": job["job_id"]}));
    assert_eq!(status()["error"]["kind"], "storage");
    assert_ne!(status()["status"], "not_started");
    database.execute_batch("ROLLBACK").unwrap();
    assert_eq!(status()["status"], "interrupted");
}

#[test]
fn a_result_with_an_unknown_status_keeps_its_other_fields() {
    let site = Site::new(SHELL, "");
    let remote = Dispatcher::new(&site.runtime);
    for (script, nearest) in [("echo kept", "completed"), ("echo kept; exit 3", "failed")] {
        let mut expected = end_of(&remote, &start(&remote, script));
        database(&site)
            .execute_batch("UPDATE jobs SET result = json_set(result, '$.status', 'archived')")
            .unwrap();
        expected["status"] = json!(nearest);
        expected["notes"] = json!(["a newer Toolbound gave this job the status `archived`"]);
        assert_eq!(end_of(&remote, &expected), expected);
    }
}

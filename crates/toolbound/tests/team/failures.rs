//! Replicas that die, stall or stop, and a database that goes away.

use rustix::process::Signal;
use serde_json::json;

use crate::scene::*;
use crate::support::poll;
use crate::team::{Team, await_readiness, running_job};

const SHORT_LEASE: &str = "replica_lease = '4s'\njob_workers = 1";

#[test]
fn a_dead_replicas_running_job_is_interrupted_and_its_waiting_ones_move() {
    let team = Team::on_postgres(SHORT_LEASE);
    let (mut doomed, client) = team.serve();
    let running = running_job(&client, &format!("echo running >> ran; {SPREAD}"));
    await_sleepers(&team.project, 2);
    let queued = client.call("sh_job", shell("echo queued >> ran"));
    let asking = client.call("ask", shell("echo approved >> ran"));
    doomed.process.signal(Signal::KILL);
    doomed.process.wait();

    let (_server, client) = team.serve();
    assert_eq!(await_end(&client, &queued)["ok"], true);
    assert_eq!(await_end(&client, &running)["status"], "interrupted");
    let id = asking["job_id"].as_str().unwrap();
    poll(|| (team.run(&["approve", id]).code == Some(0)).then_some(())).unwrap();
    assert_eq!(await_end(&client, &asking)["ok"], true);
    assert_eq!(team.lines("ran"), ["running", "queued", "approved"]);
    assert_eq!(team.endings(&running), ["interrupted"]);
    assert_eq!(
        team.list(&["audit", "--status", "interrupted"])[0]["name"],
        "Ada"
    );
    await_sleepers(&team.project, 0);
}

#[test]
fn a_stalled_replicas_programs_are_gone_before_its_jobs_read_interrupted() {
    let team = Team::on_postgres(SHORT_LEASE);
    let (stalled, first) = team.serve();
    let job = running_job(&first, &format!("trap '' TERM; {SPREAD}"));
    await_sleepers(&team.project, 2);
    let (_server, second) = team.serve();
    stalled.process.signal(Signal::STOP);
    assert_eq!(await_end(&second, &job)["status"], "interrupted");
    assert!(!processes(&team.project).contains(&"sleep".to_owned()));

    // It must not accept a token that was revoked while it stood still.
    let revoked = team.issue("Lin");
    team.succeed(&["token", "revoke", &revoked]);
    let request = stalled.holding(&revoked).begin("echo", json!({}));
    stalled.process.signal(Signal::CONT);
    assert_ne!(crate::mcp::Reply::read(request).unwrap().status, 200);

    await_readiness(&first, 200);
    assert_eq!(await_end(&first, &job)["status"], "interrupted");
    assert_eq!(
        await_end(&first, &first.call("sh_job", shell(":")))["ok"],
        true
    );
    assert_eq!(team.endings(&job), ["interrupted"]);
}

#[test]
fn a_replica_without_its_database_refuses_calls_ends_its_jobs_and_recovers() {
    let mut team = Team::on_postgres(SHORT_LEASE);
    let (server, client) = team.serve();
    let running = running_job(&client, SPREAD);
    let queued = client.call("sh_job", shell("echo >> ran"));
    team.database().stop();
    await_readiness(&server.anonymous(), 503);
    assert_eq!(client.ask("tools/list", json!({})).status, 503);
    assert_eq!(client.get("/healthz").status, 200);
    await_sleepers(&team.project, 0);

    team.database().start().unwrap();
    await_readiness(&client, 200);
    assert_eq!(await_end(&client, &running)["status"], "interrupted");
    assert_eq!(await_end(&client, &queued)["ok"], true);
    assert_eq!(
        (team.endings(&running).len(), team.lines("ran").len()),
        (1, 1)
    );
}

#[test]
fn what_ends_during_a_short_outage_is_stored_afterwards() {
    let mut team = Team::on_postgres("replica_lease = '2m'\nedge_window = '2m'");
    let (_server, client) = team.serve();
    let job = running_job(&client, UNTIL_RELEASED);
    let call = client.begin("sh", shell(&format!("echo >> began; {UNTIL_RELEASED}")));
    poll(|| team.lines("began").pop()).unwrap();
    team.database().stop();
    release(&team.project);
    assert_eq!(crate::mcp::finish(call)["ok"], true);

    team.database().start().unwrap();
    await_readiness(&client, 200);
    assert_has(
        &await_end(&client, &job),
        json!({"ok": true, "output": "began\n"}),
    );
    assert_eq!(team.endings(&job), ["exited"]);
    poll(|| {
        team.list(&["audit", "--tool", "sh", "--status", "exited"])
            .pop()
    })
    .unwrap();
}

#[test]
fn a_stopping_replica_finishes_its_running_job_and_hands_over_the_rest() {
    let team = Team::on_postgres("job_workers = 1\ndrain_timeout = '2m'");
    let (mut stopping, first) = team.serve();
    let running = running_job(&first, UNTIL_RELEASED);
    let queued = first.call("sh_job", shell(":"));
    let asking = first.call("ask", shell(":"));
    stopping.process.signal(Signal::TERM);

    let (_server, second) = team.serve();
    assert_eq!(await_end(&second, &queued)["ok"], true);
    await_job(&second, &running, |job| job["output"] == "began\n");
    release(&team.project);
    assert!(stopping.process.wait().success());
    assert_eq!(await_end(&second, &running)["ok"], true);
    let id = asking["job_id"].as_str().unwrap();
    poll(|| (team.run(&["approve", id]).code == Some(0)).then_some(())).unwrap();
    assert_eq!(await_end(&second, &asking)["ok"], true);
}

#[test]
fn a_job_that_outlasts_the_drain_is_interrupted() {
    let team = Team::on_postgres("drain_timeout = '100ms'");
    let (mut server, client) = team.serve();
    let job = running_job(&client, SPREAD);
    server.process.signal(Signal::TERM);
    assert!(server.process.wait().success());
    assert_eq!(team.list(&["jobs"])[0]["status"], "interrupted");
    assert_eq!(team.endings(&job), ["interrupted"]);
    await_sleepers(&team.project, 0);
}

#[test]
fn a_script_and_the_record_of_a_change_outlast_a_restart_of_the_database() {
    let mut team = Team::on_postgres("");
    team.project
        .configure("undo = 'on'\n[limits]\nreplica_lease = '1m'");
    let ((_a, first), (_b, second)) = (team.serve(), team.serve());
    let writing = running_job(
        &first,
        "touch files/one; until [ -e ../go ]; do sleep 0.1; done; touch files/two",
    );
    let source = "console.log('began'); await new Promise(done => setTimeout(done, 1000)); return (await tools.echo()).ok";
    let script = first.call(
        "run_script",
        json!({"source": source, "language": "javascript", "_async": true}),
    );
    await_job(&first, &script, |job| job["output"] != "");
    team.database().stop();
    std::thread::sleep(std::time::Duration::from_millis(1200));
    team.database().start().unwrap();
    await_readiness(&first, 200);
    await_readiness(&second, 200);
    assert_eq!(await_end(&first, &script)["output"], "began\ntrue\n");

    assert_eq!(
        second.call("write", json!({"file": "files/other", "text": ""}))["ok"],
        true
    );
    std::fs::write(team.project.root().join("go"), "").unwrap();
    let changes = await_end(&first, &writing)["changes"].to_string();
    assert!(
        changes.contains("files/one") && changes.contains("files/two"),
        "{changes}"
    );
}

#[test]
fn a_silent_holder_of_the_lock_on_changes_loses_it() {
    let mut team = Team::on_postgres("");
    team.project
        .configure("undo = 'on'\n[limits]\nreplica_lease = '1s'");
    let workspace = hex_of(team.project.workspace().to_str().unwrap());
    let lock = format!("hashtextextended('{workspace}', 0)");
    let mut call = team.command(&["call", "--json", "write", "file=files/a", "text=a"]);
    let database = &*team.database();
    let finished = std::thread::scope(|scope| {
        let holder =
            scope.spawn(|| database.sql(&format!("SELECT pg_advisory_lock({lock}), pg_sleep(50)")));
        poll(|| {
            (database
                .sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")
                .unwrap()
                == "1")
                .then_some(())
        })
        .unwrap();
        let finished = call.output().unwrap();
        assert!(holder.join().unwrap().is_err(), "the holder was waited for");
        finished
    });
    assert!(
        String::from_utf8_lossy(&finished.stdout).contains("chg_"),
        "{finished:?}"
    );
}

fn hex_of(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

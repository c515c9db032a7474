//! What must hold whether the store is the state folder or PostgreSQL.

use std::fs;

use serde_json::json;

use crate::mcp::finish;
use crate::scene::*;
use crate::support::poll;
use crate::team::{Team, running_job, with_id};

/// Makes two tests of each function, which takes a way to make its team from limits.
macro_rules! on_both_stores {
    ($($test:ident),+ $(,)?) => {
        mod state_folder {
            $(#[test] fn $test() { super::$test(crate::team::Team::on_state_folder) })+
        }
        mod postgres {
            $(#[test] fn $test() { super::$test(crate::team::Team::on_postgres) })+
        }
    };
}

on_both_stores![
    a_finished_job_is_its_owners_on_any_server,
    the_owner_with_the_most_jobs_loses_the_oldest,
    a_job_and_its_output_expire,
    stored_output_is_read_on_another_server_within_its_bounds,
    a_change_is_undone_on_another_server,
    the_operator_answers_a_question_once,
    the_operator_lists_and_revokes_tokens,
    revoking_now_ends_calls_and_jobs_of_that_token_alone,
    the_operator_cancels_a_running_and_a_queued_job,
    the_audit_log_names_holders_and_keeps_its_size,
];

type NewTeam = fn(&str) -> Team;

fn a_finished_job_is_its_owners_on_any_server(new: NewTeam) {
    let team = new("");
    let ((server, first), (_other, second)) = (team.serve(), team.serve());
    let job = first.call("sh_job", shell(r"printf 'é\0\n'; exit 3"));
    let ended = await_end(&first, &job);
    assert_has(&ended, json!({"status": "exited", "exit_code": 3}));
    assert_eq!(await_end(&second, &job), ended);
    assert_says(
        &second.call("job_status", json!({}))["output"],
        "exit code 3",
    );
    assert_has(
        &team.list(&["jobs"])[0],
        json!({"job_id": job["job_id"], "tool": "sh_job"}),
    );
    assert_eq!(team.endings(&job), ["exited"]);

    let unknown = json!({"error": {"kind": "unknown_job"}});
    let stranger = server.holding(&team.issue("Lin"));
    assert_has(&stranger.call("job_status", about(&job)), unknown.clone());
    assert_has(&stranger.call("job_cancel", about(&job)), unknown.clone());
    assert_has(&first.call("job_status", json!({"job_id": "'\0"})), unknown);
}

fn the_owner_with_the_most_jobs_loses_the_oldest(new: NewTeam) {
    let team = new("max_stored_jobs = 4");
    let ((server, first), (_other, second)) = (team.serve(), team.serve());
    let modest = server.holding(&team.issue("Lin"));
    let mut ids = Vec::new();
    for client in [&modest, &first, &second, &first, &second, &first] {
        ids.push(await_end(client, &client.call("sh_job", shell(":")))["job_id"].clone());
    }
    let kept = Vec::from_iter(team.list(&["jobs"]).iter().map(|job| job["job_id"].clone()));
    assert_eq!(kept, [&ids[..1], &ids[3..]].concat());
    assert_eq!(team.list(&["jobs", "--last", "1"])[0]["job_id"], ids[5]);
}

fn a_job_and_its_output_expire(new: NewTeam) {
    let team = new("job_retention = '1s'\noutput_retention = '1s'");
    let (_server, client) = team.serve();
    let job = client.call("sh_job", shell(":"));
    let cut = json!({"output_id": client.call("sh", shell("seq 100000"))["output_id"]});
    for (tool, arguments, kind) in [
        ("job_status", about(&job), "unknown_job"),
        ("read_output", cut, "unknown_output"),
    ] {
        poll(|| (client.call(tool, arguments.clone())["error"]["kind"] == kind).then_some(()))
            .unwrap();
    }
}

fn stored_output_is_read_on_another_server_within_its_bounds(new: NewTeam) {
    let team = new("max_stored_output = '1MiB'\nmax_stored_outputs = 2");
    let ((server, first), (_other, second)) = (team.serve(), team.serve());
    let find = |client: &crate::mcp::HttpClient, result: &serde_json::Value, pattern| {
        client.call(
            "read_output",
            json!({"output_id": result["output_id"], "pattern": pattern}),
        )
    };
    let long = first.call("sh", shell("seq 500000"));
    assert_says(&find(&second, &long, "^77777$")["output"], "77777:77777");
    let near_the_end = find(&second, &long, "^499000$");
    assert_says(&near_the_end["output"], "499000:499000");
    assert_says(&near_the_end["notes"][0], "are missing");

    let stranger = server.holding(&team.issue("Lin"));
    assert_eq!(
        find(&stranger, &long, "1")["error"]["kind"],
        "unknown_output"
    );
    let theirs = stranger.call("sh", shell("seq 20000"));
    for _ in 0..2 {
        second.call("sh", shell("seq 20000"));
    }
    assert_eq!(find(&first, &long, "1")["error"]["kind"], "unknown_output");
    assert!(theirs["output_id"].is_string());
}

fn a_change_is_undone_on_another_server(new: NewTeam) {
    let team = new("");
    team.project.configure("undo = 'on'");
    let notes = team.project.write("files/notes", b"first\0\xff");
    let ((_server, first), (_other, second)) = (team.serve(), team.serve());
    let written = first.call("write", json!({"file": "files/notes", "text": "second"}));
    let removed = second.call("sh", shell("rm files/notes"));
    assert_has(
        &removed,
        json!({"changes": [{"path": "files/notes", "change": "deleted"}]}),
    );
    assert_eq!(team.list(&["changes"]).len(), 2);

    assert_has(&first.call("undo", json!({})), json!({"ok": true}));
    assert_eq!(fs::read(&notes).unwrap(), b"second");
    team.succeed(&["undo", written["change_id"].as_str().unwrap()]);
    assert_eq!(fs::read(&notes).unwrap(), b"first\0\xff");

    // What one server's call does meanwhile is not taken for the other's.
    let slow = first.begin(
        "sh",
        shell(&format!("touch files/a; {UNTIL_RELEASED}; rm released")),
    );
    poll(|| {
        team.project
            .workspace()
            .join("files/a")
            .exists()
            .then_some(())
    })
    .unwrap();
    second.call("write", json!({"file": "files/b", "text": "b"}));
    release(&team.project);
    assert_has(
        &finish(slow),
        json!({"changes": [{"path": "files/a", "change": "added"}]}),
    );
}

fn the_operator_answers_a_question_once(new: NewTeam) {
    let team = new("");
    let (_server, client) = team.serve();
    let jobs = ["yes", "no"].map(|word| client.call("ask", shell(&format!("echo {word} >> ran"))));
    assert_eq!(team.list(&["approvals"]).len(), 2);
    let [yes, no] = [0, 1].map(|index| jobs[index]["job_id"].as_str().unwrap());
    team.succeed(&["approve", yes]);
    team.succeed(&["deny", no, "--reason", "not now"]);
    assert_eq!(team.run(&["approve", no]).code, Some(1));
    assert_eq!(await_end(&client, &jobs[0])["ok"], true);
    assert_says(&await_end(&client, &jobs[1])["error"]["message"], "not now");
    assert_eq!(team.lines("ran"), ["yes"]);
    assert_eq!(team.list(&["approvals"]).len(), 0);
}

fn the_operator_lists_and_revokes_tokens(new: NewTeam) {
    let team = new("max_listed_tokens = 3");
    let ((_server, first), (_other, second)) = (team.serve(), team.serve());
    let brief = [
        "token", "issue", "--tools", "echo", "--ttl", "1ms", "--folder", "files",
    ];
    team.succeed(&brief);
    team.succeed(&brief);
    let kept = team.issue("Lin");
    team.succeed(&["token", "revoke", &team.token]);
    for client in [&first, &second] {
        assert_eq!(client.ask("tools/list", json!({})).status, 401);
    }
    let listed = team.list(&["token", "list"]);
    assert_eq!(listed.len(), 3);
    assert_has(&listed[0], json!({"name": "Ada", "state": "revoked"}));
    assert_has(
        &listed[1],
        json!({"name": null, "state": "expired", "tools": ["echo"], "folder": "files"}),
    );
    assert_has(&listed[2], json!({"name": "Lin", "state": "active"}));
    let table = team.succeed(&["token", "list"]);
    assert!(table.contains(listed[2]["id"].as_str().unwrap()) && table.contains("Lin"));
    assert!(!table.contains(kept.rsplit('.').next().unwrap()));
}

fn revoking_now_ends_calls_and_jobs_of_that_token_alone(new: NewTeam) {
    let team = new("job_workers = 2\nedge_window = '5m'");
    let (server, client) = team.serve();
    let neighbour = server.holding(&team.issue("Lin"));
    let spared = running_job(
        &neighbour,
        "until [ -e released ]; do timeout 0.1 tail -f /dev/null; done; :",
    );
    let running = running_job(&client, SPREAD);
    let queued = client.call("sh_job", shell("echo >> ran"));
    let call = client.begin("sh", shell("sleep 600"));
    await_sleepers(&team.project, 3);

    team.succeed(&["token", "revoke", "--now", &team.token]);
    assert_eq!(finish(call)["status"], "cancelled");
    await_sleepers(&team.project, 0);
    assert_eq!(team.endings(&running), ["cancelled"]);
    assert_eq!(
        (team.endings(&queued).len(), team.lines("ran").len()),
        (1, 0)
    );
    release(&team.project);
    assert_eq!(await_end(&neighbour, &spared)["ok"], true);
}

fn the_operator_cancels_a_running_and_a_queued_job(new: NewTeam) {
    let team = new("job_workers = 1");
    let (_server, client) = team.serve();
    let running = running_job(&client, SPREAD);
    let queued = client.call("sh_job", shell("echo >> ran"));
    for job in [&queued, &running] {
        let id = job["job_id"].as_str().unwrap();
        assert_eq!(
            team.succeed(&["jobs", "cancel", id]),
            format!("cancelled {id}")
        );
        assert_eq!(
            client.call("job_status", with_id(job, json!({})))["status"],
            "cancelled"
        );
        assert_eq!(team.endings(job), ["cancelled"]);
    }
    await_sleepers(&team.project, 0);
    assert_eq!(team.lines("ran").len(), 0);
    let missing = team.run(&["jobs", "cancel", "../job"]);
    assert!(
        missing.code == Some(1) && missing.stderr.contains("no job"),
        "{missing:?}"
    );
}

fn the_audit_log_names_holders_and_keeps_its_size(new: NewTeam) {
    let team = new("max_audit_size = '4KiB'\nmax_audit_files = 1");
    let (server, client) = team.serve();
    for number in 0..200 {
        client.call("sh", shell(&format!(": {number}")));
    }
    server
        .holding(&team.issue("Lin"))
        .call("echo", json!({"colour": "red"}));
    let records = team.list(&["audit", "--who", "Ada", "--tool", "sh", "--since", "1h"]);
    assert!((10..190).contains(&records.len()), "{}", records.len());
    assert_has(
        records.last().unwrap(),
        json!({"name": "Ada", "argv": ["/bin/sh", "-c", ": 199"]}),
    );
    let refused = team.list(&["audit", "--status", "refused"]);
    assert_eq!(refused.len(), 1);
    assert_has(
        &refused[0],
        json!({"name": "Lin", "arguments": ["colour=red"]}),
    );
}

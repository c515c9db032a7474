//! Any replica answers for any job, and they share one queue.

use serde_json::{Value, json};

use crate::mcp::{HANDSHAKE, Reply, call_params, outcome};
use crate::scene::*;
use crate::support::poll;
use crate::team::{Team, running_job, with_id};

#[test]
fn another_replica_follows_and_cancels_a_job() {
    let team = Team::on_postgres("");
    let ((_a, holder), (_b, other)) = (team.serve(), team.serve());
    let job = running_job(&holder, &format!("{UNTIL_RELEASED}; echo ready; {SPREAD}"));
    assert_has(
        &other.call("job_status", about(&job)),
        json!({"status": "running", "output": "began\n"}),
    );
    let waiting = other.begin(
        "job_status",
        with_id(&job, json!({"offset": 6, "until": "ready"})),
    );
    release(&team.project);
    assert_has(
        &crate::mcp::finish(waiting),
        json!({"output": "ready\n", "next_offset": 12}),
    );

    let cancelled = other.call("job_cancel", about(&job));
    assert_eq!(cancelled["status"], "cancelled");
    assert_says(&cancelled["output"], "began\nready\n");
    await_sleepers(&team.project, 0);
    assert_eq!(team.endings(&job), ["cancelled"]);
    assert_eq!(team.list(&["audit", "--tool", "job_cancel"]).len(), 1);
}

#[test]
fn input_reaches_a_job_once_through_any_replica() {
    let team = Team::on_postgres("");
    let ((_a, holder), (_b, other)) = (team.serve(), team.serve());
    let job = holder.call("cat", json!({}));
    for (client, line) in [(&other, "one\n"), (&holder, "two\n"), (&other, "three\n")] {
        let input = with_id(&job, json!({"text": line, "until": "\n"}));
        assert_eq!(client.call("toolbound_input", input)["output"], line);
    }
    let last = with_id(&job, json!({"text": "four\n", "eof": true, "wait": 10}));
    assert_has(
        &other.call("toolbound_input", last),
        json!({"status": "exited", "output": "four\n"}),
    );
}

#[test]
fn a_queued_job_starts_where_there_is_room_with_its_limits_and_its_folder() {
    let team = Team::on_postgres("job_workers = 1");
    team.project.allow(&format!(
        "{ROWS}where | /bin/sh | GREEN | -c {{script:any}} | sandbox=on lane=job\n"
    ));
    let (server, client) = team.serve();
    running_job(&client, UNTIL_RELEASED);
    let token = team.succeed(&[
        "token", "issue", "--tools", "where", "--folder", "files", "--name", "Lin",
    ]);
    let confined = server.holding(&token);
    let call = json!({"script": "basename $PWD; sleep 600", "_limits": {"timeout": "2s"}});
    let job = confined.call("where", call);
    assert_eq!(confined.call("job_status", about(&job))["status"], "queued");

    let _second = team.serve();
    let ended = await_end(&confined, &job);
    assert_eq!(ended["status"], "timed_out");
    assert_says(&ended["output"], "files\n");
    let records = team.list(&["audit", "--tool", "where", "--who", "Lin"]);
    assert_eq!((records.len(), &records[0]["id"]), (2, &records[1]["id"]));
}

#[test]
fn the_queue_and_each_tokens_share_of_it_hold_across_replicas() {
    let team = Team::on_postgres("job_workers = 2\njob_queue = 4");
    let ((a, first), (b, second)) = (team.serve(), team.serve());
    let submit = |client: &crate::mcp::HttpClient| client.call("sh_job", shell(UNTIL_RELEASED));
    let mut jobs = vec![
        running_job(&first, UNTIL_RELEASED),
        running_job(&second, UNTIL_RELEASED),
    ];
    jobs.extend([submit(&first), submit(&second)]);
    assert_has(
        &submit(&first),
        json!({"status": "busy", "error": {"limit": "token_share"}}),
    );

    // The other half of the workers is still there for another token, whose jobs came later.
    let lin = team.issue("Lin");
    for server in [&a, &b] {
        running_job(&server.holding(&lin), UNTIL_RELEASED);
    }
    for server in [&a, &b] {
        assert_eq!(submit(&server.holding(&lin))["status"], "queued");
    }
    assert_has(
        &submit(&b.holding(&team.issue("Max"))),
        json!({"status": "busy", "error": {"limit": "job_workers"}}),
    );
    first.await_metric("shared_queue_jobs", 4);

    assert_eq!(
        second.call("job_cancel", about(&jobs.remove(2)))["status"],
        "cancelled"
    );
    release(&team.project);
    for job in jobs {
        assert_eq!(await_end(&second, &job)["ok"], true);
    }
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

#[test]
fn a_stateless_host_answers_through_another_replica() {
    let team = Team::on_postgres("");
    let ((_a, first), (_b, second)) = (team.serve(), team.serve());
    let mut params = call_params("ask", shell("echo >> ran; echo done"));
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"]["elicitation"] = json!({});
    let asked = first.ask("tools/call", params.clone()).json()["result"].take();
    params["requestState"] = asked["requestState"].clone();
    for ticket in asked["inputRequests"].as_object().unwrap().keys() {
        params["inputResponses"][ticket] = yes();
    }
    for client in [&second, &first] {
        let answer = client.ask("tools/call", params.clone()).json();
        assert_has(&outcome(&answer), json!({"output": "done\n"}));
    }
    assert_eq!(team.lines("ran").len(), 1);
}

#[test]
fn a_hosts_reply_after_a_handshake_finds_its_call_from_another_replica() {
    let team = Team::on_postgres("edge_window = '5m'");
    let ((_a, first), (_b, second)) = (team.serve(), team.serve());
    let mut greeting = initialize(HANDSHAKE);
    greeting["params"]["capabilities"] = json!({"elicitation": {}});
    let greeted = second.post(&greeting.to_string());
    let [first, second] = [first, second].map(|client| {
        let client = client.with("mcp-session-id", greeted.header("mcp-session-id").unwrap());
        client.with("mcp-protocol-version", HANDSHAKE)
    });
    for (result, status) in [(yes(), "exited"), (json!({"action": "decline"}), "queued")] {
        let call = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call_params("ask", shell(":"))});
        let mut stream: Reply = first.post(&call.to_string());
        let question = stream.event().unwrap();
        second.post(&json!({"jsonrpc": "2.0", "id": question["id"], "result": result}).to_string());
        let answer = poll(|| stream.event().filter(|event| event["id"] == 2)).unwrap();
        assert_eq!(outcome(&answer)["status"], status);
    }
}

#[test]
fn tokens_and_revocations_from_before_the_move_keep_their_meaning() {
    let team = Team::on_postgres("");
    let [kept, revoked] = [(); 2].map(|()| issue(&team.project, "echo", "1h"));
    revoke(&team.project, &revoked);
    // Only this one has the old state folder.
    let _moved = crate::mcp::HttpServer::spawn(&mut team.command(&["serve", "--http", "0"]));
    let (server, _) = team.serve();
    let status = |token| server.holding(token).ask("tools/list", json!({})).status;
    poll(|| (status(&revoked) == 401).then_some(())).unwrap();
    assert_eq!(status(&kept), 200);
    assert_eq!(team.list(&["token", "list"]).len(), 3);
}

#[test]
fn an_approved_job_starts_where_there_is_room() {
    let team = Team::on_postgres("job_workers = 1");
    let (_full, client) = team.serve();
    running_job(&client, UNTIL_RELEASED);
    let job = client.call("ask", shell("echo >> ran"));
    let _idle = team.serve();
    team.succeed(&["approve", job["job_id"].as_str().unwrap()]);
    assert_eq!(await_end(&client, &job)["ok"], true);
    assert_eq!(team.lines("ran").len(), 1);
    let records = team.list(&["audit", "--tool", "ask", "--status", "exited"]);
    assert_eq!(records[0]["answered_by"], "operator");
}

#[test]
fn a_server_of_another_workspace_or_key_or_without_tokens_takes_no_job() {
    let team = Team::on_postgres("job_workers = 1");
    let (_full, client) = team.serve();
    running_job(&client, UNTIL_RELEASED);
    let job = client.call("sh_job", shell("basename $PWD"));
    team.succeed(&[
        "token",
        "issue",
        "--tools",
        "echo",
        "--state-dir",
        "../other",
    ]);
    let _strangers = [
        &["--workspace", "files"][..],
        &["--state-dir", "../other"],
        &["--no-auth"],
    ]
    .map(|flags| {
        crate::mcp::HttpServer::spawn(team.command(&["serve", "--http", "0"]).args(flags))
    });
    assert_eq!(
        client.call("job_status", with_id(&job, json!({"wait": 1.5})))["status"],
        "queued"
    );
    release(&team.project);
    assert_eq!(await_end(&client, &job)["output"], "project\n");
}

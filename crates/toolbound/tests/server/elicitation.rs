//! Questions that are put through the host, by clients that also misbehave. The official clients'
//! checks in `fixtures/clients` cover the usual answers.

use serde_json::{Value, json};

use crate::approval::*;
use crate::mcp::{HANDSHAKE, HttpClient, HttpServer, StdioClient, call_params, outcome};
use crate::scene::*;
use crate::support::{Project, poll};

fn form(approve: Value) -> Value {
    json!({"action": "accept", "content": {"approve": approve}})
}

fn handshake(revision: &str, elicitation: Value) -> Value {
    let mut message = initialize(revision);
    message["params"]["capabilities"] = json!({"elicitation": elicitation});
    message
}

fn old_call(id: u64, tool: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": call_params(tool, arguments)})
}

fn reply_to(question: &Value, result: Value) -> Value {
    assert_eq!(question["method"], "elicitation/create", "{question}");
    json!({"jsonrpc": "2.0", "id": question["id"], "result": result})
}

fn old_client(project: &Project) -> StdioClient {
    let mut client = StdioClient::start(project);
    client.write(handshake(HANDSHAKE, json!({})));
    client.next();
    client
}

/// A client that has had a handshake, and holds the session that came of it.
fn in_session(client: &HttpClient) -> HttpClient {
    let greeted = client.post(&handshake(HANDSHAKE, json!({"form": {}})).to_string());
    let client = client.with("mcp-session-id", greeted.header("mcp-session-id").unwrap());
    client.with("mcp-protocol-version", HANDSHAKE)
}

/// The parameters of a stateless call from a client that can ask.
fn asking(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"]["elicitation"] = json!({});
    params
}

/// `params` again, with `result` as the reply to every question of `asked`.
fn repeat(params: &Value, asked: &Value, result: Value) -> Value {
    let mut params = params.clone();
    params["requestState"] = asked["result"]["requestState"].clone();
    let questions = asked["result"]["inputRequests"].as_object();
    for ticket in questions.unwrap_or_else(|| panic!("{asked}")).keys() {
        params["inputResponses"][ticket] = result.clone();
    }
    params
}

fn awaiting() -> Value {
    json!({"status": "queued", "awaiting": "approval"})
}

#[test]
fn a_host_that_gives_no_persons_answer_is_not_taken_for_one() {
    let project = guarded_project("edge_window = '1m'");
    let mut client = old_client(&project);
    let results = [
        json!({"action": "decline"}),
        json!({"action": "cancel", "content": {"approve": true}}),
        json!({"action": "accept"}),
        form(json!("true")),
        Value::Null,
    ];
    for result in results {
        client.write(old_call(2, "deploy", shell(COUNT)));
        let question = client.next();
        client.write(old_call(3, "echo", json!({})));
        assert_eq!(client.next()["id"], 3);
        client.write(match result {
            Value::Null => json!({"jsonrpc": "2.0", "id": question["id"], "error": {"code": -32601, "message": "no"}}),
            result => reply_to(&question, result),
        });
        let job = outcome(&client.next());
        assert_has(&job, awaiting());
        assert_says(&job["notes"][0], "the host gave no answer");

        // A yes to a question that has had its reply counts for nothing, and it is not put again.
        client.write(reply_to(&question, form(json!(true))));
        client.write(old_call(4, "job_status", about(&job)));
        assert_has(&outcome(&client.next()), awaiting());
    }
    assert_eq!((waiting(&project).len(), runs(&project)), (5, 0));
}

#[test]
fn no_question_goes_to_a_host_that_has_no_forms_or_for_the_operators_rows() {
    let project = guarded_project("");
    for (revision, elicitation, tool) in [
        (HANDSHAKE, json!({"url": {}}), "deploy"),
        (HANDSHAKE, Value::Null, "deploy"),
        ("2025-03-26", json!({}), "deploy"),
        (HANDSHAKE, json!({}), "wipe"),
    ] {
        let mut client = StdioClient::start(&project);
        client.write(handshake(revision, elicitation));
        client.next();
        client.write(old_call(2, tool, shell(COUNT)));
        assert_has(&outcome(&client.next()), awaiting());
    }
    let (_server, client) = HttpServer::open(&project);
    let job = outcome(
        &client
            .ask("tools/call", asking(call_params("wipe", shell(COUNT))))
            .json(),
    );
    assert_says(&job["notes"][0], "ask the operator");
}

#[test]
fn a_yes_that_comes_after_the_call_was_answered_still_counts_once() {
    let project = guarded_project("edge_window = '2s'");
    let mut stdio = old_client(&project);
    stdio.write(old_call(2, "deploy", shell(COUNT)));
    let question = stdio.next();
    assert_has(&outcome(&stdio.next()), awaiting());
    stdio.write(reply_to(&question, form(json!(true))));
    stdio.write(reply_to(&question, form(json!(true))));

    let tokens = [(); 2].map(|()| issue(&project, "deploy", "1h"));
    let server = HttpServer::start(&project, &[]);
    let [owner, other] = tokens.map(|token| in_session(&server.holding(&token)));
    let mut stream = owner.post(&old_call(2, "deploy", shell(COUNT)).to_string());
    let question = stream.event().unwrap();
    assert_has(&outcome(&stream.event().unwrap()), awaiting());
    assert_eq!(stream.event(), None);
    other.post(&reply_to(&question, form(json!(false))).to_string());
    assert_eq!(
        owner
            .post(&reply_to(&question, form(json!(true))).to_string())
            .status,
        202
    );

    assert!(poll(|| (endings(&project, "deploy") == ["exited user"; 2]).then_some(())).is_some());
    assert_eq!(runs(&project), 2);
}

#[test]
fn a_yes_after_a_cancel_runs_nothing() {
    let project = guarded_project("edge_window = '1m'");
    let cancel =
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}});
    let mut stdio = old_client(&project);
    stdio.write(old_call(2, "deploy", shell(COUNT)));
    let yes = reply_to(&stdio.next(), form(json!(true)));
    stdio.write(format!("{cancel}\n{yes}"));

    let (_server, client) = HttpServer::open(&project);
    let client = in_session(&client);
    let mut stream = client.post(&old_call(2, "deploy", shell(COUNT)).to_string());
    let yes = reply_to(&stream.event().unwrap(), form(json!(true)));
    client.post(&cancel.to_string());
    client.post(&yes.to_string());

    assert!(
        poll(|| (endings(&project, "deploy") == ["cancelled null"; 2]).then_some(())).is_some()
    );
    assert_eq!(runs(&project), 0);
}

#[test]
fn an_answer_from_a_shell_takes_the_question_back_and_answers_the_call() {
    let project = guarded_project("edge_window = '1m'");
    let (_server, client) = HttpServer::open(&project);
    let mut call = old_call(2, "deploy", shell(COUNT));
    call["params"]["_meta"] = json!({"progressToken": 1});
    let mut stream = in_session(&client).post(&call.to_string());
    let mut next = || {
        poll(|| {
            stream
                .event()
                .filter(|event| event["method"] != "notifications/progress")
        })
        .unwrap()
    };
    let question = next();
    answer(&project, "approve", &waiting(&project)[0]);
    assert_has(
        &next(),
        json!({"method": "notifications/cancelled", "params": {"requestId": question["id"]}}),
    );
    assert_eq!(outcome(&next())["output"], "done\n");
}

#[test]
fn a_repeated_call_runs_what_was_shown_once_whatever_else_it_says() {
    let project = guarded_project("edge_window = '1m'");
    let tokens = [(); 2].map(|()| issue(&project, "deploy", "1h"));
    let server = HttpServer::start(&project, &[]);
    let [owner, other] = tokens.map(|token| server.holding(&token));
    let params = asking(call_params("deploy", shell(COUNT)));
    let asked = owner.ask("tools/call", params.clone()).json();
    let yes = repeat(&params, &asked, form(json!(true)));

    let stolen = other.ask("tools/call", yes.clone()).json();
    assert_eq!(outcome(&stolen)["error"]["kind"], "unknown_job");
    let mut changed = yes.clone();
    changed["arguments"] = shell("touch other");
    assert_eq!(
        owner.ask("tools/call", changed).json()["result"]["resultType"],
        "input_required"
    );
    let mut guessed = yes.clone();
    guessed["inputResponses"] = json!({"approve": form(json!(true))});
    let job = waiting(&project).remove(0);
    guessed["inputResponses"][job["job_id"].as_str().unwrap()] = json!({"action": "cancel"});
    assert_has(
        &outcome(&owner.ask("tools/call", guessed).json()),
        awaiting(),
    );
    assert_eq!(runs(&project), 0);

    let racing = [(); 3].map(|()| owner.send("tools/call", yes.clone()).unwrap());
    let shell_answer = project
        .command(&["approve", job["job_id"].as_str().unwrap()])
        .spawn();
    for call in racing {
        assert_eq!(crate::mcp::finish(call)["output"], "done\n");
    }
    project.finish(shell_answer.unwrap());
    assert_eq!(
        (runs(&project), project.workspace().join("other").exists()),
        (1, false)
    );
}

#[test]
fn an_old_yes_does_not_answer_the_question_that_follows_it() {
    let project = guarded_project("edge_window = '1m'");
    let mut client = StdioClient::start(&project);
    let params = asking(call_params("deploy", shell(COUNT)));
    let first = client.ask("tools/call", params.clone());
    project.allow(&GUARDED_ROWS.replace("-c", "-ec"));
    let second = client.ask("tools/call", repeat(&params, &first, form(json!(true))));
    assert!(
        second["result"]["inputRequests"]
            .to_string()
            .contains("-ec"),
        "{second}"
    );

    let mut stale = repeat(&params, &first, form(json!(true)));
    stale["inputResponses"]["unknown"] = json!({"action": "cancel"});
    assert_has(&outcome(&client.ask("tools/call", stale)), awaiting());
    let done = client.ask("tools/call", repeat(&params, &second, form(json!(true))));
    assert_eq!((&outcome(&done)["ok"], runs(&project)), (&json!(true), 1));
}

fn two_calls() -> Value {
    let call = format!(r#"print(tool_call("deploy", {{"script": "{COUNT}"}})["status"])"#);
    json!({"source": format!("{call}\n{call}")})
}

#[test]
fn each_call_of_a_script_is_asked_about_in_both_eras() {
    let project = guarded_project("edge_window = '1m'");
    let mut client = old_client(&project);
    client.write(old_call(2, "run_script", two_calls()));
    for approve in [true, false] {
        let question = client.next();
        client.write(reply_to(&question, form(json!(approve))));
    }
    assert_eq!(outcome(&client.next())["output"], "exited\nrefused\n");

    let mut client = StdioClient::start(&project);
    let params = asking(call_params("run_script", two_calls()));
    let mut answer = client.ask("tools/call", params.clone());
    for approve in [false, true] {
        answer = client.ask("tools/call", repeat(&params, &answer, form(json!(approve))));
    }
    assert_eq!(outcome(&answer)["output"], "refused\nexited\n");
    assert_eq!(runs(&project), 2);
}

#[test]
fn a_script_gains_no_time_by_being_asked_about() {
    let project = guarded_project("edge_window = '4s'");
    let (_server, client) = HttpServer::open(&project);
    let params = asking(call_params("run_script", two_calls()));
    let asked = client.ask("tools/call", params.clone()).json();
    let job = outcome(
        &client
            .ask(
                "tools/call",
                repeat(&params, &asked, json!({"action": "cancel"})),
            )
            .json(),
    );
    let ended = await_end(&client, &job);
    assert_has(
        &ended,
        json!({"status": "timed_out", "error": {"limit": "edge_window"}}),
    );
    assert_eq!(waiting(&project).len(), 0);
}

#[test]
fn a_jobs_later_question_comes_with_job_status_or_with_its_task() {
    let project = guarded_project("edge_window = '1m'");
    let mut client = StdioClient::start(&project);
    let mut arguments = two_calls();
    arguments["_async"] = true.into();
    let job = client.call("run_script", arguments);
    let status = asking(call_params(
        "job_status",
        json!({"job_id": job["job_id"], "wait": true}),
    ));
    let asked = client.ask("tools/call", status.clone());
    let second = client.ask("tools/call", repeat(&status, &asked, form(json!(true))));
    assert_eq!(second["result"]["resultType"], "input_required");

    let task = asking(declaring_tasks(json!({"taskId": job["job_id"]})));
    let found = client.ask("tasks/get", task.clone());
    assert_eq!(found["result"]["status"], "input_required");
    let mut update = repeat(&task, &found, form(json!(true)));
    update.as_object_mut().unwrap().remove("requestState");
    client.ask("tasks/update", update);
    assert_eq!(
        outcome(&client.ask("tools/call", status))["output"],
        "exited\nexited\n"
    );
}

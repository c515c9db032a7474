//! Calls that wait for a person, answered from a shell. `elicitation` has those answered at the host.

use std::os::unix::fs::symlink;
use std::time::Duration;
use std::{fs, thread};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::mcp::{HttpServer, StdioClient, call_params, outcome};
use crate::scene::*;
use crate::support::{Finished, Project, poll};

pub(crate) const GUARDED_ROWS: &str = "\
deploy | /bin/sh | GREEN | -c {script:any} | approve=user
wipe | /bin/sh | GREEN | -c {script:any} | approve=operator
";

/// Adds a line to `ran` each time that it is run.
pub(crate) const COUNT: &str = "echo >> ran; echo done";

pub(crate) fn guarded_project(limits: &str) -> Project {
    let project = project(limits);
    project.allow(&format!("{ROWS}{GUARDED_ROWS}"));
    project
}

pub(crate) fn runs(project: &Project) -> usize {
    fs::read(project.workspace().join("ran")).map_or(0, |lines| lines.len())
}

pub(crate) fn answer(project: &Project, verb: &str, job: &Value) -> Finished {
    project.run(&[verb, job["job_id"].as_str().unwrap()])
}

pub(crate) fn waiting(project: &Project) -> Vec<Value> {
    let listed = project.run(&["approvals", "--json"]).json();
    listed.as_array().unwrap().clone()
}

#[track_caller]
pub(crate) fn await_waiting(project: &Project, count: usize) -> Vec<Value> {
    poll(|| Some(waiting(project)).filter(|calls| calls.len() == count)).unwrap()
}

/// The status and the answerer of each call of `tool` that has ended.
pub(crate) fn endings(project: &Project, tool: &str) -> Vec<String> {
    let mut records = audit(project);
    records.retain(|record| record["tool"] == tool && !record["ok"].is_null());
    let ending = |record: &Value| format!("{} {}", record["status"], record["answered_by"]);
    records
        .iter()
        .map(ending)
        .map(|text| text.replace('"', ""))
        .collect()
}

#[test]
fn a_call_waits_as_a_job_without_a_worker_and_then_has_its_whole_time() {
    let project = project("sync_workers = 1\njob_workers = 1");
    project.allow(&format!(
        "{ROWS}deploy | /bin/sh | GREEN | -c {{script:any}} | approve=user timeout=3s\n"
    ));
    let (_server, client) = HttpServer::open(&project);
    let job = client.call("deploy", shell(COUNT));
    assert_has(&job, json!({"status": "queued", "awaiting": "approval"}));
    let command = format!("`toolbound approve {}`", job["job_id"].as_str().unwrap());
    assert_says(&job["notes"][0], &command);
    assert_eq!(client.call("sh", shell("true"))["ok"], true);
    assert_eq!(
        await_end(&client, &client.call("sh_job", shell("true")))["ok"],
        true
    );

    thread::sleep(Duration::from_millis(3100));
    assert_eq!(runs(&project), 0);
    assert_eq!(answer(&project, "approve", &job).code, Some(0));
    assert_has(
        &await_end(&client, &job),
        json!({"output": "done\n", "awaiting": null}),
    );
    assert_eq!(answer(&project, "approve", &job).code, Some(1));
    assert_eq!(
        (runs(&project), endings(&project, "deploy")),
        (1, vec!["exited operator".into()])
    );
    assert_eq!(
        fs::read_dir(project.state().join("approvals"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn a_denial_an_expiry_and_a_cancel_run_nothing() {
    let project = guarded_project("");
    let (_server, client) = HttpServer::open(&project);
    let job = client.call("deploy", shell(COUNT));
    let id = job["job_id"].as_str().unwrap();
    assert_eq!(
        project.run(&["deny", id, "--reason", "try staging"]).code,
        Some(0)
    );
    let denied = await_end(&client, &job);
    assert_has(
        &denied,
        json!({"status": "refused", "error": {"kind": "not_approved"}}),
    );
    assert_says(
        &denied["error"]["message"],
        "the operator refused this call with the reason \"try staging\"",
    );

    let job = client.call("deploy", shell(COUNT));
    assert_eq!(
        client.call("job_cancel", about(&job))["status"],
        "cancelled"
    );
    assert_eq!(answer(&project, "approve", &job).code, Some(1));

    let hasty = HttpServer::start(
        &project,
        &["--no-auth", "--limit", "approval_timeout=200ms"],
    );
    let job = hasty.anonymous().call("deploy", shell(COUNT));
    let error = json!({"kind": "not_approved", "limit": "approval_timeout"});
    assert_has(
        &await_end(&client, &job),
        json!({"status": "refused", "error": error}),
    );
    assert_eq!(runs(&project), 0);
    assert_eq!(
        endings(&project, "deploy"),
        ["refused operator", "cancelled null", "refused null"]
    );
}

#[test]
fn of_answers_at_the_same_moment_one_counts() {
    let project = guarded_project("");
    let (_server, client) = HttpServer::open(&project);
    let mut approved = 0;
    for round in 0..6 {
        let job = client.call("deploy", shell(COUNT));
        let id = job["job_id"].as_str().unwrap();
        let verbs = ["approve", "approve", ["approve", "deny"][round % 2]];
        let answers = verbs.map(|verb| project.command(&[verb, id]).spawn().unwrap());
        let taken = answers.map(|child| project.finish(child).code == Some(0));
        assert_eq!(taken.iter().filter(|&&taken| taken).count(), 1);
        let is_yes = verbs[taken.iter().position(|&taken| taken).unwrap()] == "approve";
        assert_eq!(await_end(&client, &job)["ok"], is_yes);
        approved += usize::from(is_yes);
    }
    assert_eq!(runs(&project), approved);
}

#[test]
fn a_call_that_would_now_be_another_is_asked_about_again() {
    let row = |options: &str| {
        format!("deploy | /bin/sh | GREEN | -c {{script:any}} | approve=user {options}\n")
    };
    let project = project("");
    project.allow(&row("cwd={folder:path}"));
    let [first, second, link] =
        ["first", "second", "link"].map(|name| project.workspace().join(name));
    for folder in [&first, &second] {
        fs::create_dir(folder).unwrap();
    }
    std::os::unix::fs::symlink(&first, &link).unwrap();
    let (_server, client) = HttpServer::open(&project);
    let job = client.call(
        "deploy",
        json!({"script": "pwd; echo $MODE", "folder": "link"}),
    );

    fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(&second, &link).unwrap();
    answer(&project, "approve", &job);
    assert_has(
        &await_waiting(&project, 1)[0],
        json!({"job_id": job["job_id"], "folder": second}),
    );

    project.allow(&row("cwd={folder:path} env=MODE=force"));
    answer(&project, "approve", &job);
    await_waiting(&project, 1);
    await_job(&client, &job, |job| {
        job["status"] == "queued" && job["awaiting"] == "approval"
    });

    // Neither a comment nor another row changes the call.
    project.allow(&format!(
        "# a note\n{ROWS}{}",
        row("cwd={folder:path} env=MODE=force")
    ));
    answer(&project, "approve", &job);
    assert_eq!(
        await_end(&client, &job)["output"],
        format!("{}\nforce\n", second.display())
    );
}

#[test]
fn a_yes_does_not_outlive_the_row_the_token_or_the_server() {
    let project = guarded_project("");
    let token = issue(&project, "deploy,wipe", "1h");
    let mut server = HttpServer::start(&project, &[]);
    let client = server.holding(&token);
    let jobs = ["wipe", "deploy", "deploy"].map(|tool| client.call(tool, shell(COUNT)));

    project.allow(&GUARDED_ROWS.replace("wipe | /bin/sh | GREEN", "wipe | /bin/sh | RED"));
    answer(&project, "approve", &jobs[0]);
    assert_eq!(await_end(&client, &jobs[0])["error"]["kind"], "blocked");
    revoke(&project, &token);
    answer(&project, "approve", &jobs[1]);
    assert!(poll(|| (endings(&project, "deploy") == ["refused operator"]).then_some(())).is_some());

    server.process.signal(Signal::KILL);
    server.process.wait();
    assert_eq!(answer(&project, "approve", &jobs[2]).code, Some(1));
    assert_eq!((waiting(&project).len(), runs(&project)), (0, 0));
    assert_eq!(
        project.run(&["jobs", "--json"]).json()[2]["status"],
        "interrupted"
    );
}

#[test]
fn a_queued_job_whose_row_gains_approve_is_asked_about() {
    let project = project("job_workers = 1");
    let (_server, client) = HttpServer::open(&project);
    let gate = client.call("sh_job", shell(UNTIL_RELEASED));
    await_sleepers(&project, 1);
    let job = client.call("sh_job", shell(COUNT));
    project.allow(&ROWS.replace("lane=job", "lane=job approve=operator"));
    release(&project);
    await_end(&client, &gate);
    await_waiting(&project, 1);
    assert_eq!(runs(&project), 0);
    answer(&project, "approve", &job);
    assert_eq!(await_end(&client, &job)["ok"], true);
}

#[test]
fn waiting_calls_are_bounded_in_number_and_in_size() {
    let project = guarded_project("max_waiting_approvals = 4\nmax_approval_size = '2KiB'");
    let tokens = [(); 3].map(|()| issue(&project, "deploy", "1h"));
    let server = HttpServer::start(&project, &[]);
    let [first, second, third] = tokens.map(|token| server.holding(&token));
    let large = first.call("deploy", shell(&"\u{1}".repeat(1000)));
    assert_has(
        &large,
        json!({"status": "refused", "error": {"limit": "max_approval_size"}}),
    );

    let jobs = [&first, &first, &second].map(|client| client.call("deploy", shell(COUNT)));
    let busy = |limit| json!({"status": "busy", "error": {"limit": limit}});
    assert_has(&first.call("deploy", shell(COUNT)), busy("token_share"));
    second.call("deploy", shell(COUNT));
    assert_has(
        &third.call("deploy", shell(COUNT)),
        busy("max_waiting_approvals"),
    );
    assert!(third.metric("request_memory_bytes") > Some(0.0));
    first.call("job_cancel", about(&jobs[0]));
    assert_eq!(third.call("deploy", shell(COUNT))["awaiting"], "approval");
}

#[test]
fn no_argument_can_pass_for_anything_else_in_the_list() {
    let project = project("");
    let options =
        "approve=user stdin=on set=LEVEL={level:word} secret=KEY sandbox=on write=out net=pkg.test";
    project.allow(&format!(
        "deploy | /bin/echo | GREEN | {{words:any...}} | {options}\n"
    ));
    let mut client = StdioClient::spawn(project.command(&["serve"]).env("KEY", "0123456789"));
    let words = [
        "a\"\n    rights    changes no file",
        "\u{1b}[2J\u{202e}dorp\u{200b}\u{3164}\r",
        &format!("{}界界界 0123456789", " ".repeat(58)),
        "",
    ];
    let job = client.call(
        "deploy",
        json!({"words": words, "level": "3", "stdin": "one\ntwo\n"}),
    );
    let expires = waiting(&project)[0]["expires"].take();
    let shown = project.run(&["approvals"]).stdout;
    let shown = shown
        .replace(job["job_id"].as_str().unwrap(), "JOB")
        .replace(expires.as_str().unwrap(), "TIME");
    insta::assert_snapshot!(shown, @r#"
    JOB  from local, until TIME
        tool      "deploy"
        program   "/bin/echo"
        argument  "a\"\n"
                + "    rights    changes no file"
        argument  "\u{1b}[2J\u{202e}dorp\u{200b}\u{3164}\r"
        argument  "                                                          界界"
                + "界 [REDACTED]"
        argument  ""
        variable  "LEVEL=3"
        input     "one\n"
                + "two\n"
        folder    "[root]/project"
        rights    is given the secrets KEY
                  reads [root]/project
                  writes [root]/project/out
                  reaches only pkg.test

    Answer with `toolbound approve JOB_ID` or `toolbound deny JOB_ID`.
    "#);
    assert_eq!(waiting(&project)[0]["argv"][2], words[1]);
}

#[test]
fn file_tools_interactive_rows_and_scripts_wait_too() {
    let project = guarded_project("edge_window = '1m'");
    project.allow(&format!(
        "{GUARDED_ROWS}write | builtin:write | GREEN |  | write=. approve=user\n\
         cat | /bin/cat | GREEN |  | args=none interactive=on approve=user\n"
    ));
    project.configure("protect = ['.git']\n[limits]\nedge_window = '1m'\n");
    let (_server, client) = HttpServer::open(&project);
    let job = client.call("write", json!({"file": "notes", "text": "hello\n"}));
    assert_eq!(waiting(&project)[0]["argv"][2], "text=hello\n");
    assert!(!project.workspace().join("notes").exists());
    answer(&project, "approve", &job);
    assert_eq!(await_end(&client, &job)["ok"], true);

    let job = client.call("cat", json!({}));
    answer(&project, "approve", &job);
    let input = json!({"job_id": job["job_id"], "text": "hi\n", "until": "hi\n"});
    assert_eq!(client.call("toolbound_input", input)["output"], "hi\n");

    let call = format!(r#"print(tool_call("deploy", {{"script": "{COUNT}"}})["status"])"#);
    let script = client.begin("run_script", json!({"source": format!("{call}\n{call}")}));
    let first = await_waiting(&project, 1).remove(0);
    answer(&project, "approve", &first);
    let second = await_waiting(&project, 1).remove(0);
    assert_eq!(answer(&project, "approve", &first).code, Some(1));
    answer(&project, "deny", &second);
    assert_eq!(crate::mcp::finish(script)["output"], "exited\nrefused\n");

    let hurried = client.call(
        "run_script",
        json!({"source": call, "_limits": {"timeout": "2s"}}),
    );
    assert_eq!(hurried["status"], "timed_out");
    assert_says(
        &hurried["notes"].to_string().into(),
        "still waiting for approval",
    );
    assert_eq!((waiting(&project).len(), runs(&project)), (0, 1));

    let job = client.call("run_script", json!({"source": call, "_async": true}));
    let asking = client.call("job_status", json!({"job_id": job["job_id"], "wait": 0.1}));
    let asking = await_job(&client, &asking, |job| job["awaiting"] == "approval");
    let question = waiting(&project).remove(0);
    assert_says(&asking["notes"][0], question["job_id"].as_str().unwrap());
}

#[test]
fn a_file_tools_question_says_where_a_link_leads_and_follows_it() {
    let project = guarded_project("");
    project.allow(
        "write | builtin:write | GREEN |  | write=. approve=user hide=.env\n\
         undo | builtin:undo | GREEN |  | write=. approve=user\n",
    );
    let link = project.workspace().join("notes");
    symlink("first", &link).unwrap();
    let (_server, client) = HttpServer::open(&project);
    let job = client.call("write", json!({"file": "notes", "text": "x"}));
    let leads_to = |name| {
        json!(format!(
            "file leads to {}",
            link.with_file_name(name).display()
        ))
    };
    assert_eq!(waiting(&project)[0]["argv"][3], leads_to("first"));

    fs::remove_file(&link).unwrap();
    symlink("second", &link).unwrap();
    answer(&project, "approve", &job);
    assert_eq!(await_waiting(&project, 1)[0]["argv"][3], leads_to("second"));
    assert!(!link.exists());

    for file in ["../outside", ".env"] {
        let refused = client.call("write", json!({"file": file, "text": "x"}));
        assert_eq!(refused["error"]["kind"], "forbidden_path");
    }
    let refused = client.call("undo", json!({}));
    assert_says(&refused["error"]["message"], "give its `change_id`");
}

#[test]
fn no_sandboxed_tool_can_answer() {
    let project = guarded_project("edge_window = '1m'");
    let binary = env!("CARGO_BIN_EXE_toolbound");
    project.allow(&format!(
        "{GUARDED_ROWS}boxed | /bin/sh | GREEN | -c {{script:any}} | sandbox=on read={binary} launcher=on\n"
    ));
    let mut client = StdioClient::start(&project);
    let job = client.call("deploy", shell(COUNT));
    let (id, state) = (job["job_id"].as_str().unwrap(), project.state());
    let state = state.display();
    let script = format!(
        "{binary} --version; {binary} --state-dir {state} approve {id} || echo > {state}/approvals/{id}.answer"
    );
    let tried = client.call("boxed", shell(&script));
    assert_says(&tried["output"], "toolbound 0.");
    assert_eq!((&tried["ok"], waiting(&project).len()), (&json!(false), 1));
}

#[test]
fn the_command_in_the_note_works_as_it_is_and_reaches_a_host_that_follows_tasks() {
    let project = guarded_project("");
    let state = project.root().join("it's here");
    let mut client = StdioClient::spawn(project.command(&["serve", "--state-dir"]).arg(&state));
    let params = declaring_tasks(call_params("deploy", shell(COUNT)));
    let job = outcome(&client.ask("tools/call", params));
    let command = job["notes"][0].as_str().unwrap().split('`').nth(1).unwrap();
    let command = command.replacen("toolbound", env!("CARGO_BIN_EXE_toolbound"), 1);
    let approved = project.feed(project.program("sh").args(["-c", &command]), b"");
    assert_eq!(approved.code, Some(0), "{approved:?}");
    assert!(poll(|| (runs(&project) == 1).then_some(())).is_some());
}

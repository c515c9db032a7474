//! How many interactive jobs there can be, and what ends them.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::Signal;
use serde_json::json;

use crate::machine::Machine;
use crate::mcp::{HttpServer, StdioClient};
use crate::scene::*;
use crate::support::poll;
use crate::talk::{EVERY_KIND, Talk, project};

#[test]
fn they_have_a_pool_of_their_own_with_a_share_for_each_token() {
    let project = project(
        "",
        "max_interactive_jobs = 4\njob_workers = 1\nmax_running_tools = 2",
    );
    let tokens = [(); 3].map(|()| issue(&project, "pipe,sh,sh_job", "1h"));
    let server = HttpServer::start(&project, &[]);
    let [first, second, third] = tokens.map(|token| server.holding(&token));
    let sleep = || shell("exec sleep 600");
    let jobs = [&first, &first, &second].map(|client| client.call("pipe", sleep()));
    let busy = |limit| json!({"status": "busy", "error": {"limit": limit}});
    assert_has(&first.call("pipe", sleep()), busy("token_share"));
    second.call("pipe", sleep());
    assert_has(&third.call("pipe", sleep()), busy("max_interactive_jobs"));
    await_sleepers(&project, 4);

    assert_eq!(first.call("sh", shell("true"))["ok"], true);
    assert_eq!(
        await_end(&first, &first.call("sh_job", shell("true")))["ok"],
        true
    );
    assert_eq!(
        first.call("job_cancel", about(&jobs[0]))["status"],
        "cancelled"
    );
    about(&third.call("pipe", sleep()));
}

#[test]
fn use_keeps_one_alive_past_job_timeout_and_disuse_ends_it() {
    let rows = "brief | /bin/bash | GREEN | -c {script:any} | interactive=on timeout=1s\n";
    let project = project(rows, "interactive_idle_timeout = '3s'\njob_timeout = '1s'");
    let mut client = StdioClient::start(&project);
    let brief = Talk::start(&mut client, "brief", "cat").end_with(json!({}));
    assert_has(&brief, json!({"status": "timed_out", "notes": null}));

    // Its own output does not count as use.
    let mut talk = Talk::start(
        &mut client,
        "pty",
        "sleep 600 & while echo .; do read -t 0.2; done",
    );
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(4) {
        assert!(talk.call("job_status", json!({"wait": 0.2}))["ok"].is_null());
    }
    await_sleepers(&project, 0);
    let ended = talk.end_with(json!({}));
    assert_eq!(ended["status"], "timed_out");
    assert_says(&ended["notes"][0], "interactive_idle_timeout");
}

#[test]
fn connections_from_other_calls_keep_a_dev_server_alive() {
    let rows = "\
        serve | /bin/bash | GREEN | -c {script:any} | interactive=pty sandbox=on net=private\n\
        fetch | /bin/bash | GREEN | -c {script:any} | sandbox=on net=private\n";
    let project = project(rows, "interactive_idle_timeout = '4s'");
    project.write("page", "hello\n");
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut client = Machine::User.serve(&project);
    let script = format!("sleep 600 & /usr/bin/python3 -m http.server --bind 127.0.0.1 {port}");
    Talk::start(&mut client, "serve", &script).say("", "Serving");
    let fetch =
        format!("for _ in $(seq 25); do curl -fsS localhost:{port}/page || exit; sleep 0.2; done");
    assert_eq!(client.call("fetch", shell(&fetch))["ok"], true);
    await_sleepers(&project, 0);
}

#[test]
fn an_open_connection_from_a_person_keeps_a_dev_server_alive() {
    let free = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let port = free.port();
    let row = format!(
        "serve | /bin/bash | GREEN | -c {{script:any}} | interactive=pty sandbox=on listen={port}\n"
    );
    let project = project(&row, "interactive_idle_timeout = '4s'");
    let mut client = Machine::User.serve(&project);
    let script = format!("/usr/bin/python3 -m http.server --bind 127.0.0.1 {port}");
    Talk::start(&mut client, "serve", &script).say("", "Serving");
    let mut browser = poll(|| TcpStream::connect(free).ok()).unwrap();
    thread::sleep(Duration::from_secs(5));
    browser.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    assert!(io::read_to_string(browser).unwrap().contains("200 OK"));
}

#[test]
fn they_end_with_their_server_however_it_ends() {
    let project = project("", "");
    for signal in [None, Some(Signal::TERM), Some(Signal::KILL)] {
        let mut client = StdioClient::start(&project);
        for tool in EVERY_KIND {
            Talk::start(&mut client, tool, &format!("trap '' HUP; {SPREAD}"));
        }
        await_sleepers(&project, 8);
        match signal {
            Some(signal) => client.process.signal(signal),
            None => drop(client.stdin.take()),
        }
        client.process.wait();
        await_no_process(&project);
    }
    let jobs = project.run(&["jobs", "--json"]).json();
    let statuses = jobs.as_array().unwrap().iter().map(|job| &job["status"]);
    assert_eq!(Vec::from_iter(statuses), [&json!("interrupted"); 12]);
}

#[test]
fn one_that_has_been_at_rest_is_still_held_to_its_bounds() {
    let rows =
        "bounded | /bin/bash | GREEN | -c {script:any} | interactive=pty max_tool_memory=64MiB\n";
    let project = project(rows, "");
    let mut client = StdioClient::start(&project);
    let hold = "/usr/bin/python3 -c 'import time; x = b\"x\" * (200 << 20); time.sleep(50)'";
    let mut talk = Talk::start(
        &mut client,
        "bounded",
        &format!("echo ready; read x; {hold}; true"),
    );
    talk.say("", "ready");
    thread::sleep(Duration::from_secs(2));
    let ended = talk.end_with(json!({"text": "\n"}));
    assert_has(
        &ended,
        json!({"status": "over_limit", "error": {"limit": "max_tool_memory"}}),
    );
}

#[test]
fn one_at_rest_is_hardly_looked_at() {
    let project = project("", "");
    let mut client = StdioClient::start(&project);
    let supervisor = Talk::start(&mut client, "pty", "echo $PPID; read x").say("", "\n");
    // A sample reads several files, and a look at the clocks reads only the ledger.
    let reads = || -> u64 {
        let io = fs::read_to_string(format!("/proc/{}/io", supervisor.trim())).unwrap();
        let count = io.lines().find_map(|line| line.strip_prefix("syscr: "));
        count.unwrap().parse().unwrap()
    };
    let has_rested = poll(|| {
        let before = reads();
        thread::sleep(Duration::from_secs(2));
        (reads() - before <= 50).then_some(())
    });
    assert!(has_rested.is_some());
}

#[test]
fn they_record_no_change_unless_their_row_says_so() {
    let rows = "kept | /bin/bash | GREEN | -c {script:any} | interactive=on undo=on\n";
    let project = project(rows, "");
    project.configure("undo = 'on'\n[limits]\nedge_window = '1m'\n");
    let mut client = StdioClient::start(&project);
    for (tool, has_change) in [("pipe", false), ("kept", true)] {
        let ended = Talk::start(&mut client, tool, &format!("echo > {tool}")).end_with(json!({}));
        assert_eq!(ended["change_id"].is_string(), has_change, "{ended}");
    }
}

//! The protocol on stdio, and the ways that a conversation ends.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::mcp::{
    HANDSHAKE, Process, STATELESS, StdioClient, call_params, lines_of, outcome, request, tool_names,
};
use crate::scene::*;
use crate::support::PATIENCE;

fn shake_hands(client: &mut StdioClient, version: &str) -> Value {
    let params = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    client.write(json!({"jsonrpc": "2.0", "id": "open", "method": "initialize", "params": params}));
    let opened = client.next();
    client.write(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    opened
}

fn old_call(client: &mut StdioClient) -> Value {
    client.write(
        json!({"jsonrpc": "2.0", "id": "old", "method": "tools/call", "params": {"name": "echo"}}),
    );
    client.next()
}

#[test]
fn one_process_serves_both_eras_in_any_order() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    assert_has(
        &old_call(&mut client),
        json!({"id": "old", "error": {"code": -32602}}),
    );

    let discovered = client.ask("server/discover", json!({}));
    assert!(
        discovered["result"]["supportedVersions"]
            .as_array()
            .unwrap()
            .contains(&json!(STATELESS))
    );
    let listed = client.ask("tools/list", json!({}));
    let signed = json!({"io.modelcontextprotocol/serverInfo": {"name": "toolbound"}});
    assert_has(
        &listed["result"],
        json!({"resultType": "complete", "cacheScope": "private", "_meta": signed}),
    );
    assert_eq!(
        tool_names(&listed),
        [
            "echo",
            "sh",
            "sh_auto",
            "sh_job",
            "run_script",
            "read_output",
            "job_status",
            "job_cancel"
        ]
    );

    let opened = shake_hands(&mut client, "2999-01-01");
    assert_has(
        &opened["result"],
        json!({"protocolVersion": HANDSHAKE, "capabilities": {"extensions": null}}),
    );
    assert_has(
        &old_call(&mut client)["result"],
        json!({"isError": false, "resultType": null, "_meta": null}),
    );
    assert_eq!(
        client.ask("tools/call", call_params("echo", json!({})))["result"]["resultType"],
        "complete"
    );
}

#[test]
fn the_text_and_the_object_each_tell_the_output_and_the_ending() {
    let project = project("");
    let answer = StdioClient::start(&project)
        .ask("tools/call", call_params("sh", shell("echo out; exit 3")));
    assert_has(
        &outcome(&answer),
        json!({"status": "exited", "ok": false, "exit_code": 3, "output": "out\n"}),
    );
    assert_eq!(
        answer["result"]["content"],
        json!([{"type": "text", "text": "out\n[exited: exit code 3]"}])
    );
}

#[test]
fn the_operators_description_and_hints_are_listed() {
    let project = project("[tools.echo]\ndescription = \"Says it back.\"\nread_only = true");
    let listed = StdioClient::start(&project).ask("tools/list", json!({}));
    let expected = json!({"description": "Says it back.", "annotations": {"readOnlyHint": true}, "inputSchema": {"type": "object"}});
    assert_has(&listed["result"]["tools"][0], expected);
    assert_has(
        &listed["result"]["tools"][1],
        json!({"annotations": null, "inputSchema": {"required": ["script"]}}),
    );
}

#[test]
fn only_an_unknown_name_is_a_protocol_error() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    for name in ["absent", "/bin/echo", ".."] {
        let answer = client.ask("tools/call", call_params(name, json!({})));
        assert_has(
            &answer["error"],
            json!({"code": -32602, "data": {"kind": "not_found"}}),
        );
    }
    assert_eq!(client.call("off", json!({}))["error"]["kind"], "blocked");
    assert_eq!(
        client.call("sh", json!({}))["error"]["kind"],
        "invalid_arguments"
    );
    fs::remove_file(project.workspace().join("tool_allowlist.conf")).unwrap();
    assert_eq!(
        client.call("echo", json!({}))["error"]["kind"],
        "no_allowlist"
    );
}

#[test]
fn a_slow_call_does_not_delay_a_fast_one() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    let slow = client.send("tools/call", call_params("sh", shell(UNTIL_RELEASED)));
    assert_eq!(
        client.call("echo", json!({"args": ["fast"]}))["output"],
        "fast\n"
    );
    release(&project);
    assert_has(
        &client.next(),
        json!({"id": slow, "result": {"isError": false}}),
    );
}

#[test]
fn a_tool_never_reads_the_servers_stdin() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    assert_has(
        &client.call("sh", shell("cat")),
        json!({"ok": true, "output": ""}),
    );
    let ours = client.stdin.as_ref().unwrap().as_raw_fd();
    let pipe = fs::read_link(format!("/proc/self/fd/{ours}")).unwrap();
    let inherited = client.call("sh", shell("ls -l /proc/$$/fd"))["output"].to_string();
    assert!(
        inherited.contains("pipe:") && !inherited.contains(pipe.to_str().unwrap()),
        "{inherited}"
    );
}

#[test]
fn a_cancelled_call_ends_its_processes_and_is_not_answered() {
    let project = project("sync_workers = 1\nedge_window = \"10m\"");
    let mut client = StdioClient::start(&project);
    let id = client.send("tools/call", call_params("sh", shell(SPREAD)));
    await_sleepers(&project, 2);
    for id in [999, id] {
        client.write(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    }
    await_sleepers(&project, 0);
    assert_eq!(client.call("echo", json!({}))["ok"], true);
    assert!(
        audit(&project)
            .iter()
            .any(|record| record["status"] == "cancelled")
    );
}

#[test]
fn every_way_of_stopping_ends_every_call_and_job() {
    for signal in [
        None,
        Some(Signal::TERM),
        Some(Signal::INT),
        Some(Signal::KILL),
    ] {
        let project = project("edge_window = \"10m\"");
        let mut client = StdioClient::start(&project);
        let job = client.call("sh_job", shell(SPREAD));
        client.send("tools/call", call_params("sh", shell(SPREAD)));
        await_sleepers(&project, 4);

        let asked = Instant::now();
        match signal {
            Some(signal) => client.process.signal(signal),
            None => client.stdin = None,
        }
        if signal != Some(Signal::KILL) {
            assert_eq!(outcome(&client.next())["status"], "cancelled");
            assert!(client.process.wait().success(), "{signal:?}");
            assert!(asked.elapsed() < Duration::from_secs(10), "{signal:?}");
        }
        await_no_process(&project);
        assert_eq!(
            StdioClient::start(&project).call("job_status", about(&job))["status"],
            "interrupted"
        );
    }
}

#[test]
fn a_client_that_closes_its_reading_end_has_hung_up() {
    let project = project("");
    let mut server = Process(project.command(&["serve"]).spawn().unwrap());
    server.0.stdout = None;
    writeln!(
        server.0.stdin.as_ref().unwrap(),
        "{}",
        request(1, "tools/list", json!({}))
    )
    .unwrap();
    assert!(server.wait().success());
}

#[test]
fn requests_from_a_file_are_answered_to_the_last_unended_line() {
    let project = project("hang_up_grace = \"1m\"");
    let call = request(
        1,
        "tools/call",
        call_params("echo", json!({"args": ["from a file"]})),
    );
    let input = File::open(project.write("requests", format!("\u{feff}{call}"))).unwrap();
    let output = project.write("answers", "");
    let mut server = project.command(&["serve"]);
    server.stdin(input).stdout(File::create(&output).unwrap());
    assert_eq!(project.finish(server.spawn().unwrap()).code, Some(0));
    let answer = serde_json::from_slice(&fs::read(output).unwrap()).unwrap();
    assert_eq!(outcome(&answer)["output"], "from a file\n");
}

#[test]
fn a_socket_serves_as_stdin_and_stdout() {
    let project = project("");
    let (mut near, far) = UnixStream::pair().unwrap();
    let [input, output] = [far.try_clone().unwrap(), far].map(OwnedFd::from);
    let mut server = Process(
        project
            .command(&["serve"])
            .stdin(input)
            .stdout(output)
            .spawn()
            .unwrap(),
    );
    writeln!(near, "{}", request(1, "tools/list", json!({}))).unwrap();
    assert!(
        lines_of(near.try_clone().unwrap())
            .recv_timeout(PATIENCE)
            .unwrap()
            .contains("run_script")
    );
    near.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(server.wait().success());
}

#[test]
fn a_pipe_that_others_share_is_left_blocking() {
    const O_NONBLOCK: u32 = 0o4000;
    let project = project("");
    let (shared, mut requests) = std::io::pipe().unwrap();
    let mut server = Process(
        project
            .command(&["serve"])
            .stdin(shared.try_clone().unwrap())
            .spawn()
            .unwrap(),
    );
    writeln!(requests, "{}", request(1, "tools/list", json!({}))).unwrap();
    lines_of(server.0.stdout.take().unwrap())
        .recv_timeout(PATIENCE)
        .unwrap();
    let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", shared.as_raw_fd())).unwrap();
    let flags = info
        .lines()
        .find_map(|line| line.strip_prefix("flags:"))
        .unwrap();
    assert_eq!(
        u32::from_str_radix(flags.trim(), 8).unwrap() & O_NONBLOCK,
        0
    );
}

#[test]
fn progress_rises_until_the_answer() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    let mut params = call_params("sh", shell(UNTIL_RELEASED));
    params["_meta"] = json!({"progressToken": "mine"});
    let id = client.send("tools/call", params);
    let [first, second] = [client.next(), client.next()];
    assert_has(
        &first,
        json!({"method": "notifications/progress", "params": {"progressToken": "mine"}}),
    );
    assert!(first["params"]["progress"].as_f64() < second["params"]["progress"].as_f64());
    release(&project);
    while client.next()["id"] != id {}
}

#[test]
fn an_edit_is_announced_as_each_era_expects() {
    let project = project("");
    let [mut old, mut new] = [(); 2].map(|()| StdioClient::start(&project));
    shake_hands(&mut old, HANDSHAKE);
    old_call(&mut old);
    let id = new.send(
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    );
    assert_eq!(
        new.next()["method"],
        "notifications/subscriptions/acknowledged"
    );

    project.allow("only | /bin/true | GREEN\n");
    let method = "notifications/tools/list_changed";
    assert_eq!(old.next()["method"], method);
    assert_has(
        &new.next(),
        json!({"method": method, "params": {"_meta": {"io.modelcontextprotocol/subscriptionId": id}}}),
    );
}

#[test]
fn an_error_in_the_middle_of_20_megabytes_is_found_with_one_call() {
    let project = project("edge_window = \"1m\"");
    let mut client = StdioClient::start(&project);
    let half = "yes 'all is well, and this line says nothing more' | head -n 230000";
    let cut = client.call(
        "sh",
        shell(&format!("{half}; echo 'ERROR: disk 7 is full'; {half}")),
    );
    assert!(cut["total_chars"].as_u64() > Some(20_000_000));
    assert!(!cut["output"].as_str().unwrap().contains("ERROR"));
    let found = client.call(
        "read_output",
        json!({"output_id": cut["output_id"], "pattern": "ERROR"}),
    );
    assert_says(&found["output"], "ERROR: disk 7 is full");
    assert_says(&found["output"], "230001");
}

#[test]
fn a_missing_allowlist_is_reported_on_stderr() {
    let served = crate::support::Project::empty().run(&["serve"]);
    assert!(
        served.stderr.starts_with("warning: ") && served.stderr.contains("allowlist"),
        "{served:?}"
    );
    assert_eq!(
        (served.code, project("").run(&["serve"]).stderr),
        (Some(0), String::new())
    );
}

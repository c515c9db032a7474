//! Policy files that are saved, well or badly, while calls are made.

use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::mcp::{HttpServer, StdioClient};
use crate::scene::*;
use crate::support::{PATIENCE, Project};

/// A row that leaves `trace` behind unless its sandbox stops it.
const UNCONFINED: &str = "touch\t/usr/bin/touch\tGREEN\ttrace\ttimeout=30s";
const CONFINEMENT: &str = " sandbox=on\n";

/// The allowlist up to just before the row's `sandbox=on`, padded to `size` bytes.
fn first_part(size: usize) -> String {
    format!("#{}\n{UNCONFINED}", " ".repeat(size - UNCONFINED.len() - 2))
}

fn has_run_unconfined(project: &Project) -> bool {
    project.workspace().join("trace").exists()
}

#[test]
fn no_tool_runs_while_the_settings_are_faulty() {
    let project = Project::allowing(&format!("{UNCONFINED}\n"));
    project.configure("");
    let (server, client) = HttpServer::open(&project);
    // Once this is answered, the server has made its own first look at the policy.
    assert_eq!(client.get("/healthz").status, 200);
    let utf16: Vec<u8> = "\u{feff}sandbox = 'on'"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let saves: [(&[u8], &str); 5] = [
        (b"sandbox = 'on'\nscript_lan = 'auto'\n", "toolbound.toml:2"),
        (b"\n\nsandbox = on\n", "toolbound.toml:3"),
        (b"sandbox = 'On'\n", "toolbound.toml:1"),
        (&utf16, "UTF-16"),
        (&[b'#'; (1 << 20) + 1], "max_config_size"),
    ];
    for (settings, place) in saves {
        project.write("toolbound.toml", settings);
        let result = client.call("touch", json!({}));
        assert_has(
            &result,
            json!({"status": "refused", "error": {"kind": "no_allowlist"}}),
        );
        assert_says(&result["error"]["message"], place);
        assert_says(&server.stderr.recv_timeout(PATIENCE).unwrap().into(), place);

        let source = r#"print(tool_call("touch", {})["status"])"#;
        assert_eq!(
            client.call("run_script", json!({"source": source}))["output"],
            "refused\n"
        );
    }
    assert!(!has_run_unconfined(&project));

    project.configure("# mended\n");
    assert_eq!(client.call("touch", json!({}))["ok"], true);
}

#[test]
fn a_row_that_is_half_saved_does_not_run() {
    for size in [4096, 777] {
        let project = Project::allowing("");
        let mut client = StdioClient::start(&project);
        let mut file = File::create(project.workspace().join("tool_allowlist.conf")).unwrap();
        file.write_all(first_part(size).as_bytes()).unwrap();
        assert_says(
            &client.call("touch", json!({}))["error"]["message"],
            "still writing",
        );
        assert_eq!(project.run(&["call", "touch"]).code, Some(125));

        file.write_all(CONFINEMENT.as_bytes()).unwrap();
        drop(file);
        assert_eq!(client.call("touch", json!({}))["status"], "exited");
        assert!(!has_run_unconfined(&project));
    }
}

#[test]
fn saves_in_place_during_traffic_never_drop_the_sandbox() {
    let project = Project::allowing(&format!("{UNCONFINED}{CONFINEMENT}"));
    let path = project.workspace().join("tool_allowlist.conf");
    let mut client = StdioClient::start(&project);
    let is_done = AtomicBool::new(false);
    let mut calls_that_ran = 0;
    thread::scope(|scope| {
        scope.spawn(|| {
            for save in 0..150 {
                let mut file = File::create(&path).unwrap();
                file.write_all(first_part(4096).as_bytes()).unwrap();
                // A shell's `>` and then `>>` closes the file between its pieces.
                if save % 2 == 0 {
                    file = File::options().append(true).open(&path).unwrap();
                }
                thread::sleep(Duration::from_millis(3));
                file.write_all(CONFINEMENT.as_bytes()).unwrap();
                drop(file);
                thread::sleep(Duration::from_millis(7));
            }
            is_done.store(true, Ordering::SeqCst);
        });
        while !is_done.load(Ordering::SeqCst) {
            let answer = client.ask("tools/call", crate::mcp::call_params("touch", json!({})));
            calls_that_ran +=
                usize::from(answer["result"]["structuredContent"]["status"] == "exited");
        }
    });
    assert!(!has_run_unconfined(&project));
    assert!(calls_that_ran > 0);
}

#[test]
fn an_allowlist_without_its_last_newline_or_kept_open_still_works() {
    for size in [4096, 777] {
        let project = Project::empty();
        project.write("tool_allowlist.conf", first_part(size));
        assert_eq!(project.run(&["call", "touch"]).code, Some(0));
    }
    let project = Project::empty();
    let mut kept_open = File::create(project.workspace().join("tool_allowlist.conf")).unwrap();
    writeln!(kept_open, "{UNCONFINED}").unwrap();
    assert_eq!(project.run(&["call", "touch"]).code, Some(0));
}

#[test]
fn half_saved_settings_start_no_command() {
    let project = Project::allowing(&format!("{UNCONFINED}\n"));
    let mut file = File::create(project.workspace().join("toolbound.toml")).unwrap();
    file.write_all(b"# The sandbox comes next.\n").unwrap();
    let refused = project.run(&["call", "touch"]);
    assert!(refused.stderr.contains("still writing"), "{refused:?}");
    assert!(!has_run_unconfined(&project));
}

#[test]
fn a_half_saved_list_of_revocations_lets_no_token_in() {
    let project = project("");
    let token = issue(&project, "echo", "1h");
    revoke(&project, &token);
    let server = HttpServer::start(&project, &[]);
    let path = project.state().join("cap_revoked.list");
    let revoked = fs::read(&path).unwrap();
    let mut file = File::create(&path).unwrap();
    let ask = || server.holding(&token).ask("tools/list", json!({})).status;
    assert_eq!(ask(), 401);
    file.write_all(&revoked).unwrap();
    drop(file);
    assert_eq!(ask(), 401);
}

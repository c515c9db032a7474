//! A server whose file systems change under it. Each runs in a mount namespace of its own.

use serde_json::{Value, json};

use crate::mcp::StdioClient;
use crate::support::Project;

const TOOLS: &str = "sh | /bin/sh | GREEN | -c {script:text}
box | /bin/sh | GREEN | -c {script:text} | sandbox=on net=on";

/// A server that starts after `setup`.
fn serve_after(project: &Project, setup: &str) -> StdioClient {
    let unshared = |script: &str| {
        let mut command = project.program("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", script]);
        command.arg(env!("CARGO_BIN_EXE_toolbound"));
        command
    };
    let trial = project.feed(&mut unshared(r#""$0" call box script=:"#), b"");
    assert_eq!(
        trial.code,
        Some(0),
        "this test needs user namespaces and a sandbox; see `toolbound doctor`: {}",
        trial.stderr
    );
    StdioClient::spawn(&mut unshared(&format!("{setup}\nexec \"$0\" serve")))
}

fn run(client: &mut StdioClient, tool: &str, script: &str) -> Value {
    let result = client.call(tool, json!({"script": script}));
    assert_eq!(result["ok"], true, "{result}");
    result
}

#[test]
fn a_sandbox_sees_what_was_mounted_since_the_last_call() {
    let project = Project::allowing(TOOLS);
    let mut client = serve_after(&project, "mkdir volume");
    run(&mut client, "box", ":");
    run(
        &mut client,
        "sh",
        "mount -t tmpfs none volume; echo mounted > volume/file",
    );
    assert_eq!(
        run(&mut client, "box", "cat volume/file")["output"],
        "mounted\n"
    );
}

#[test]
fn a_sandbox_can_read_a_resolver_file_that_was_replaced() {
    let project = Project::allowing(TOOLS);
    let setup = "mkdir etc; echo old > ../resolver; ln -s $PWD/../resolver etc/resolv.conf; mount --bind etc /etc";
    let mut client = serve_after(&project, setup);
    run(&mut client, "box", "cat /etc/resolv.conf");
    run(
        &mut client,
        "sh",
        "echo new > ../next; mv ../next ../resolver",
    );
    assert_eq!(
        run(&mut client, "box", "cat /etc/resolv.conf")["output"],
        "new\n"
    );
}

#[test]
fn a_disk_that_fills_midway_costs_only_the_stored_copy() {
    let project = Project::allowing(TOOLS);
    let setup = "mount -t tmpfs -o size=1m,mode=700 none $HOME/.local/state/toolbound";
    let mut client = serve_after(&project, setup);
    let flood = run(&mut client, "sh", "seq 999999");
    assert!(
        flood["output"].as_str().unwrap().ends_with("999999\n") && flood["output_id"].is_null()
    );
    assert!(
        flood["notes"].to_string().contains("No space left"),
        "{flood}"
    );
    assert!(run(&mut client, "sh", "seq 99999")["output_id"].is_string());
}

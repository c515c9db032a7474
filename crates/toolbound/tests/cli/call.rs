//! `toolbound call`.

use std::fs;
use std::time::{Duration, Instant};

use insta::assert_snapshot;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Project, poll};

fn shell() -> Project {
    Project::allowing("sh | /bin/sh | GREEN | -c {script:text}\nyes | /usr/bin/yes | GREEN\n")
}

#[test]
fn passes_on_the_output_and_the_exit_code() {
    let project = shell();
    assert_snapshot!(project.run(&["call", "sh", "script=echo out; echo err >&2; exit 3"]).transcript(), @"
    out
    err
    [exit 3]
    ");
    let result = project.run(&["call", "sh", "script=kill -KILL $$", "--json"]);
    assert_eq!(result.code, Some(137));
    let result = result.json();
    assert_eq!(
        [&result["status"], &result["ok"], &result["signal"]],
        [&json!("signaled"), &json!(false), &json!(9)]
    );
}

#[test]
fn a_refusal_exits_125_and_wrong_usage_exits_2() {
    let project = shell();
    assert_snapshot!(project.run(&["call", "yez"]).transcript(), @"
    error: not_found: the allowlist has no tool `yez`; did you mean `yes`?
    [exit 125]
    ");
    assert_snapshot!(project.run(&["call", "sh", "scrpt=true"]).transcript(), @"
    error: invalid_arguments: `scrpt` is not a parameter of `sh`; did you mean `script`?
    [exit 125]
    ");
    assert_snapshot!(project.run(&["call", "yes", "hello"]).transcript(), @"
    error: invalid value 'hello' for '[KEY=VALUE]...': write key=value; a tool's own arguments go after `--`

    For more information, try '--help'.
    [exit 2]
    ");
    assert_snapshot!(project.run(&["call", "yes", "--timeout", "5"]).transcript(), @"
    error: --timeout: `timeout` cannot be `5`: write a number and a unit, such as 500ms, 30s, 10m or 1h
    [exit 2]
    ");
    assert_snapshot!(project.run(&["call", "yes", "--max-output", "199"]).transcript(), @"
    error: --max-output: `max_output` cannot be `199`: give 200 or more
    [exit 2]
    ");
    assert_snapshot!(project.run(&["call", "yes", "--limit", "sync_workers=1"]).transcript(), @"
    error: --limit: `sync_workers` is shared by all calls; set it in toolbound.toml
    [exit 2]
    ");
}

#[test]
fn a_flood_ends_on_time_with_124_and_the_suffix() {
    let started = Instant::now();
    let finished = shell().run(&["call", "yes", "--timeout", "1s"]);
    assert!(
        started.elapsed() < Duration::from_secs(4),
        "took {:?}",
        started.elapsed()
    );
    assert_eq!(finished.code, Some(124));
    assert!(finished.stdout.ends_with("\n[Command timed out after 1s]"));
    assert_eq!(finished.stdout.chars().count(), 50_000);
}

#[test]
fn two_gibibytes_pass_through_a_small_process() {
    let project = shell();
    // After its long output, the tool prints the peak memory of the `toolbound` process.
    let script =
        "script=echo first; yes 0123456789abcde | head -c 2G; grep VmHWM /proc/$(cat pid)/status";
    let child = project
        .command(&["call", "sh", script, "--json", "--timeout", "55s"])
        .spawn()
        .unwrap();
    project.write("pid", child.id().to_string());
    let result = project.finish(child).json();
    let output = result["output"].as_str().unwrap();
    assert!(
        output.starts_with("first\n0123") && output.contains("OUTPUT TRUNCATED"),
        "{}",
        result["status"]
    );
    assert!(result["total_chars"].as_u64().unwrap() > 2 << 30);
    let peak_kib: u64 = output
        .split_whitespace()
        .nth_back(1)
        .unwrap()
        .parse()
        .unwrap();
    // Most of the peak is the code of an unoptimised build.
    assert!(peak_kib < 64 << 10, "the peak was {peak_kib} KiB");
}

#[test]
fn full_capture_is_byte_for_byte_or_an_error() {
    let project = Project::allowing("cat | /bin/cat | GREEN | -- {file:path}");
    let content: Vec<u8> = (0..200_000_u32)
        .map(|index| (index * 31 % 257) as u8)
        .collect();
    project.write("data", &content);
    assert!(project.run(&["call", "cat", "file=data", "--full"]).bytes == content);

    let result = project
        .run(&["call", "cat", "file=data", "--full", "--json"])
        .json();
    assert!(result["stdout"]["base64"].is_string() && result.get("output").is_none());
    let too_large = project.run(&[
        "call",
        "cat",
        "file=data",
        "--full",
        "--limit",
        "max_capture=199999",
    ]);
    assert_snapshot!(too_large.transcript(), @"
    error: output_too_large: the output is over 199999B, so none is returned; ask for less, or raise `max_capture`
      limit: max_capture
    [exit 125]
    ");
}

#[test]
fn ctrl_c_ends_the_tool_and_keeps_its_output() {
    let project = shell();
    let script = "script=echo started; setsid sleep 100 & echo $! > tmp; mv tmp pid; wait";
    let child = project.command(&["call", "sh", script]).spawn().unwrap();
    let sleeper = poll(|| fs::read_to_string(project.workspace().join("pid")).ok()).unwrap();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let finished = project.finish(child);
    assert_eq!(
        (finished.code, finished.stdout.as_str()),
        (Some(130), "started\n\n[Command interrupted]")
    );
    assert!(
        fs::metadata(format!("/proc/{}", sleeper.trim())).is_err(),
        "the grandchild survived"
    );
}

#[test]
fn ctrl_z_does_not_let_a_tool_outlive_its_time() {
    let project = shell();
    let mut call = project.command(&[
        "call",
        "sh",
        "--timeout",
        "2s",
        "script=touch begun; sleep 100",
    ]);
    // The kernel would not stop a member of an orphaned group.
    let child = std::os::unix::process::CommandExt::process_group(&mut call, 0)
        .spawn()
        .unwrap();
    poll(|| fs::metadata(project.workspace().join("begun")).ok()).unwrap();
    kill_process(Pid::from_child(&child), Signal::TSTP).unwrap();
    assert_eq!(project.finish(child).code, Some(124));
}

#[test]
fn a_flag_wins_over_the_row_and_the_row_over_the_config() {
    let project = Project::allowing(
        "plain | /usr/bin/seq | GREEN | 9999\nwide | /usr/bin/seq | GREEN | 9999 | max_output=400",
    );
    project.configure("[limits]\nmax_output = 300");
    let length = |args: &[&str]| project.run(args).stdout.len();
    assert_eq!(length(&["call", "plain"]), 300);
    assert_eq!(length(&["call", "wide"]), 400);
    assert_eq!(length(&["call", "wide", "--max-output", "500"]), 500);
}

#[test]
fn the_dropped_middle_can_be_searched() {
    let project = shell();
    let result = project
        .run(&[
            "call",
            "sh",
            "script=seq 20000; echo error: boom; seq 20000",
            "--json",
        ])
        .json();
    let id = format!("output_id={}", result["output_id"].as_str().unwrap());
    assert_snapshot!(project.run(&["call", "read_output", &id, "pattern=error"]).transcript(), @"
    [offset 108882]
    19999-19999
    20000-20000
    20001:error: boom
    20002-1
    20003-2
    [exit 0]
    ");
}

#[test]
fn a_dry_run_shows_the_call_and_runs_nothing() {
    let project = Project::allowing(
        "mark | /usr/bin/touch | GREEN | -- {file:path} | secret=TOKEN env=A=1 timeout=3s memory=1GiB",
    );
    let run = |args: &[&str]| project.feed(project.command(args).env("TOKEN", "hunter2!"), b"");
    let plan = run(&["call", "mark", "file=a b", "--dry-run", "--json"]).json();
    assert_eq!(plan["argv"], json!(["/usr/bin/touch", "--", "a b"]));
    assert_eq!(
        [&plan["env"]["TOKEN"], &plan["env"]["A"]],
        ["[REDACTED]", "1"]
    );
    assert_eq!(
        [&plan["limits"]["direct_timeout"], &plan["limits"]["memory"]],
        ["3s", "1GiB"]
    );
    let text = run(&["call", "mark", "file=a b", "--dry-run"]).stdout;
    assert!(
        text.contains("\"a b\"") && !text.contains("hunter2"),
        "{text}"
    );
    assert!(!project.workspace().join("a b").exists());
    assert_eq!(
        run(&["call", "mark", "file=../a", "--dry-run"]).code,
        Some(125)
    );
}

#[test]
fn the_default_bound_on_processes_stays_below_the_users_own_limit() {
    let project = Project::allowing("limit | /bin/sh | GREEN | -c {script:any}\n");
    // In a user namespace, the limit does not count the user's other processes.
    let mut limited = project.program("unshare");
    limited.args(["--map-current-user", "prlimit", "--nproc=200"]);
    limited.arg(env!("CARGO_BIN_EXE_toolbound"));
    let threads = "import threading, time
for _ in range(170): threading.Thread(target=time.sleep, args=[20]).start()";
    limited.args(["call", "limit", &format!("script=python3 -c '{threads}'")]);
    let ran = project.feed(&mut limited, b"");
    assert!(ran.stderr.contains("more than 160 processes"), "{ran:?}");
}

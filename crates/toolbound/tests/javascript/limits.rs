//! The limits of a script hold on every path, and cannot be caught.

use std::io::{BufRead, BufReader, Write};
use std::process::Command;

use serde_json::{Value, json};
use wait4::Wait4;

use crate::mcp::{HttpServer, call_params, outcome, request};
use crate::scene::{self, assert_has, project};
use crate::support::poll;
use crate::{AS_LIBRARY, command, javascript, library, output, run};

crate::tests![
    every_runaway_ends_through_the_command,
    every_runaway_ends_through_the_library,
    every_runaway_ends_through_the_server,
    steps_are_counted_and_a_short_script_needs_none,
    max_frames_sizes_a_stack_whose_overflow_can_be_caught,
    garbage_does_not_count_against_memory,
    scripts_share_max_total_memory_and_give_it_back,
];

const RUNAWAYS: &str = include_str!("../../../../fixtures/javascript/runaways.tsv");
const MEMORY: u64 = 64 << 20;

fn every_runaway_ends_through_the_command() {
    check_runaways(|project, source| result_and_peak(&mut command(project, source), None));
}

fn every_runaway_ends_through_the_library() {
    check_runaways(|project, source| {
        result_and_peak(&mut library(project, AS_LIBRARY, source), None)
    });
}

fn every_runaway_ends_through_the_server() {
    check_runaways(|project, source| {
        let call = request(
            1,
            "tools/call",
            call_params("run_script", javascript(source)),
        );
        let (answer, peak) = result_and_peak(&mut project.command(&["serve"]), Some(call));
        (outcome(&answer), peak)
    });
}

/// The benchmark measures how closely the time limit is kept.
fn check_runaways(run: impl Fn(&crate::Project, &str) -> (Value, u64)) {
    let quick = project("direct_timeout = '300ms'\nedge_window = '2s'\nmax_memory = '64MiB'");
    let patient = project("max_memory = '64MiB'\nedge_window = '60s'");
    for line in RUNAWAYS.lines().filter(|line| !line.starts_with('#')) {
        let (limit, source) = line.split_once('\t').unwrap();
        let project = if limit == "time" { &quick } else { &patient };
        let (result, peak) = run(project, source);
        let error = &result["error"];
        assert_eq!(error["kind"], "sandbox", "{source}: {error}");
        if limit == "time" {
            assert_eq!(result["status"], "timed_out", "{source}: {error}");
            assert!(error["limit"].is_string(), "{source}: {error}");
            assert!(result["duration_ms"].as_u64().unwrap() < 5_000, "{source}");
        } else {
            assert_eq!(error["limit"], limit, "{source}: {error}");
        }
        assert!(peak < 2 * MEMORY, "{source}: {peak} bytes");
        assert_eq!(scene::processes(project), [""; 0], "{source}");
    }
}

/// The first line that `program` prints after `input`, and the most memory that one of its processes held.
fn result_and_peak(program: &mut Command, input: Option<Value>) -> (Value, u64) {
    let mut child = program.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    if let Some(input) = input {
        writeln!(stdin, "{input}").unwrap();
    }
    let mut line = String::new();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    stdout.read_line(&mut line).unwrap();
    drop(stdin);
    let peak = child.wait4().unwrap().rusage.maxrss;
    (serde_json::from_str(&line).unwrap(), peak)
}

fn steps_are_counted_and_a_short_script_needs_none() {
    let counting =
        "console.log('a'); try { for (let n = 0; n < 1e6; n++); } finally { console.log('b') }";
    let stopped = json!({"output": "a\n", "error": {"kind": "sandbox", "limit": "max_steps"}});
    assert_has(&run(&project("max_steps = 500000"), counting), stopped);
    assert_eq!(output(&project("max_steps = 5000000"), counting), "a\nb\n");
    assert_eq!(output(&project("max_steps = 100"), "return 1"), "1\n");
}

fn max_frames_sizes_a_stack_whose_overflow_can_be_caught() {
    let source = "let depth = 0; const dive = () => { depth++; dive() }; try { dive() } catch { return depth }";
    for frames in [100, 10_000, 40_000] {
        let project = project(&format!("max_frames = {frames}"));
        let depth: usize = output(&project, source).trim().parse().unwrap();
        assert!(
            (frames..frames * 10).contains(&depth),
            "{depth} of {frames}"
        );
    }
}

fn garbage_does_not_count_against_memory() {
    let source = "const kept = new Uint8Array(26e6);
        for (let n = 0; n < 5e5; n++) { const cycle = {}; cycle.self = cycle }
        return kept.length";
    assert_eq!(
        output(&project("max_memory = '32MiB'"), source),
        "26000000\n"
    );
    let then_a_tool =
        "new Uint8Array(3e7); return (await tools.sh({script: 'seq 1500000'})).stdout.length";
    assert_eq!(
        output(&project("max_memory = '32MiB'"), then_a_tool),
        "10888896\n"
    );
}

fn scripts_share_max_total_memory_and_give_it_back() {
    let project = project("max_memory = '48MiB'\nmax_total_memory = '64MiB'");
    let (_server, client) = HttpServer::open(&project);
    let in_use = || client.metric("script_memory_bytes").unwrap();
    let holds = format!(
        "const kept = new Uint8Array(4e7); await tools.sh({{script: {:?}}}); return kept.length",
        scene::UNTIL_RELEASED
    );
    let first = client.begin("run_script", javascript(&holds));
    poll(|| (in_use() > 4e7).then_some(())).unwrap();
    let second = client.call("run_script", javascript(&holds));
    assert_has(&second, json!({"error": {"limit": "max_total_memory"}}));
    scene::release(&project);
    assert_eq!(crate::mcp::finish(first)["ok"], true);
    assert_eq!(in_use(), 0.0);
}

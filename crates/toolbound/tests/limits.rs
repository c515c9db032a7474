//! Every limit of a call, through the library, the command and the server.
//!
//! Each run is a child process under a timeout, so a limit that fails to hold cannot hang the test.
//! This file has its own `main` because it is also the program that embeds the library.
#![allow(clippy::unwrap_used)]

#[path = "support/mcp.rs"]
mod mcp;
mod support;

use std::env;

use serde_json::{Value, json};
use toolbound_runtime::internal::Key;
use toolbound_runtime::{Call, Runtime};

use mcp::StdioClient;
use support::Project;

const AS_LIBRARY: &str = "--as-library";
/// The same, in a program that has called `init`.
const AS_SUPERVISING_LIBRARY: &str = "--as-supervising-library";
const TOOLS: &str = "sh | /bin/sh | GREEN | -c {script:text} {more:any...} | stdin=on\n";

const RUNAWAY: &str = "fn f(n) { return f(n + 1i) }\nf(0i)";
const SPIN: &str = "let n = 0i\ntry { while (true) { n += 1i; if (n % 100i == 0i) { print(n) } } } finally { print(\"finally\") }";
const HOARD: &str = "let xs = []\nwhile (true) { push(xs, \"x\" * 1000i) }";
const SLEEPERS: &str = "for n in $(seq 50); do sleep 50 & done; wait";
const OVERLAP: &str = r#"for r in tool_call_all([["sh", {"script": "mkdir held && sleep 0.05 && rmdir held"}]] * 4i) { print(r["ok"]) }"#;

struct Case {
    /// The `[limits]` table.
    limits: &'static str,
    call: (&'static str, Value),
    /// Fields of the result, by JSON pointer.
    expected: Value,
}

fn script(limits: &'static str, source: &str, expected: Value) -> Case {
    Case {
        limits,
        call: ("run_script", json!({"source": source})),
        expected,
    }
}

fn tool(limits: &'static str, arguments: Value, expected: Value) -> Case {
    Case {
        limits,
        call: ("sh", arguments),
        expected,
    }
}

fn spent(key: &str, message: &str) -> Value {
    json!({"/ok": false, "/error/kind": "sandbox", "/error/limit": key, "/error/message": message})
}

fn printed(output: &str) -> Value {
    json!({"/ok": true, "/output": output})
}

fn refused(kind: &str) -> Value {
    json!({"/status": "refused", "/error/kind": kind})
}

fn depth(frames: u32) -> String {
    format!(
        "fn f(n) {{ if (n == 1i) {{ return 1i }}\nreturn f(n - 1i) + 1i }}\nprint(f({frames}i))"
    )
}

fn cases() -> Vec<Case> {
    const ONE_SECOND: &str =
        "direct_timeout = '1s'\nedge_window = '2s'\njob_timeout = '1s'\nmax_steps = 'unlimited'";
    let overflow = || spent("max_frames", "Call stack overflow");
    let fetch = |script: &str| {
        format!(r#"let r = tool_call("sh", {{"script": "{script}"}}); print(r["status"])"#)
    };
    let search = |limits, pattern: &str| {
        let source = format!("import \"std:regex\" as regex\nregex.find(\"\", {pattern:?})");
        script(
            limits,
            &source,
            json!({"/status": "failed", "/error/line": 2}),
        )
    };
    vec![
        script("", RUNAWAY, overflow()),
        script(
            "max_steps = 'unlimited'\ndirect_timeout = 'unlimited'",
            RUNAWAY,
            overflow(),
        ),
        script("", &depth(20_001), overflow()),
        script("max_frames = 30000", &depth(20_001), printed("20001\n")),
        script(
            "max_steps = 10000",
            SPIN,
            spent("max_steps", "Execution step limit exceeded"),
        ),
        script(
            "max_memory = '8MiB'",
            HOARD,
            spent("max_memory", "Memory limit exceeded"),
        ),
        script(
            "max_total_memory = '8MiB'",
            HOARD,
            spent("max_total_memory", "Memory limit exceeded"),
        ),
        script(
            "max_tool_calls = 3",
            "for i in range(3i) { tool_call(\"absent\", {}) }",
            printed(""),
        ),
        script(
            "max_tool_calls = 3",
            "for i in range(4i) { tool_call(\"absent\", {}) }",
            spent("max_tool_calls", "Tool call limit exceeded"),
        ),
        script(
            "max_parallel_tools = 1",
            OVERLAP,
            printed(&"true\n".repeat(4)),
        ),
        script(
            "max_running_tools = 1",
            OVERLAP,
            printed(&"true\n".repeat(4)),
        ),
        script(
            "max_argument_depth = 3",
            "tool_call(\"sh\", {\"more\": [[[[1i]]]]})",
            json!({"/status": "failed"}),
        ),
        script(
            "max_error_length = 100",
            "throw \"e\" * 101i",
            json!({"/error/message": "e".repeat(99) + "…"}),
        ),
        script(
            "max_trace_lines = 3",
            "fn a() { throw 1i }\nfn b() { a() }\nfn c() { b() }\nfn d() { c() }\nd()",
            json!({"/error/kind": "thrown", "/error/trace/3": null}),
        ),
        script(
            "max_task_reports = 1",
            "for i in range(9i) { spawn(fn() { throw i }) }\nrun_loop()",
            json!({"/ok": true, "/notes/2": null}),
        ),
        script("max_source_size = 9", "print(1i)", printed("1\n")),
        script(
            "max_source_size = 9",
            "print(10i)",
            json!({"/status": "failed", "/error/limit": "max_source_size"}),
        ),
        script(
            "max_nesting = 5",
            "print(((((((1i)))))))",
            json!({"/error/kind": "syntax", "/error/limit": "max_nesting"}),
        ),
        search("max_regex_length = 3", "abcd"),
        search("max_regex_size = '8KiB'", "a{1000}"),
        search("max_caseless_classes = 1", "(?i)[a][b]"),
        script(
            "max_output = 200",
            "print(\"é\" * 199i)",
            json!({"/truncated": false, "/total_chars": 200}),
        ),
        script(
            "max_output = 200",
            "print(\"é\" * 200i)",
            json!({"/truncated": true, "/total_chars": 201}),
        ),
        script(
            "max_capture = 100",
            &fetch("head -c 100 /dev/zero"),
            printed("exited\n"),
        ),
        script(
            "max_capture = 100",
            &fetch("head -c 101 /dev/zero"),
            printed("output_too_large\n"),
        ),
        script(
            ONE_SECOND,
            "while (true) { }",
            json!({"/status": "timed_out", "/output": "[Command timed out after 1s]"}),
        ),
        tool(
            ONE_SECOND,
            json!({"script": "printf so; sleep 100"}),
            json!({"/status": "timed_out", "/exit_code": 124, "/output": "so\n[Command timed out after 1s]"}),
        ),
        tool(
            "max_output = 200",
            json!({"script": "seq 999"}),
            json!({"/truncated": true, "/total_chars": 3888}),
        ),
        script(
            "max_result_size = '2KiB'",
            "throw \"e\" * 2000i",
            json!({"/error/message": "e".repeat(512) + "…"}),
        ),
        script(
            "max_failure_size = '2KiB'",
            "throw \"e\" * 2000i",
            json!({"/error/message": "e".repeat(512) + "…"}),
        ),
        tool(
            "max_argv_size = 100",
            json!({"script": ":".repeat(101)}),
            refused("invalid_arguments"),
        ),
        tool(
            "max_argv_count = 4",
            json!({"script": ":", "more": ["a", "b", "c"]}),
            refused("invalid_arguments"),
        ),
        tool(
            "max_stdin_size = 3",
            json!({"script": "cat", "stdin": "abc"}),
            printed("abc"),
        ),
        tool(
            "max_stdin_size = 3",
            json!({"script": "cat", "stdin": "abcd"}),
            refused("invalid_arguments"),
        ),
        tool(
            "max_allowlist_size = 10",
            json!({"script": ":"}),
            refused("no_allowlist"),
        ),
        tool(
            "max_row_size = 10",
            json!({"script": ":"}),
            refused("blocked"),
        ),
    ]
}

/// The cases of the bounds on a tool, which need a supervisor.
fn bound_cases() -> Vec<Case> {
    let ended = |limits, key: &str, greedy: &str| {
        tool(
            limits,
            json!({"script": format!("echo so far; {greedy}")}),
            json!({"/status": "over_limit", "/ok": false, "/exit_code": 137, "/output": "so far\n",
                "/error/kind": "resource", "/error/limit": key}),
        )
    };
    let hogs = "for n in 1 2 3 4; do dd if=/dev/zero bs=16M count=1 | sleep 50 & done; wait";
    let shows_ending = format!(
        r#"let r = tool_call("sh", {{"script": "echo so far; {SLEEPERS}"}})
print([r["status"], r["exit_code"], r["error"]["kind"], r["error"]["limit"], r["stdout"]]
    == ["over_limit", 137i, "resource", "max_processes", "so far\n"])"#
    );
    vec![
        ended("max_processes = 20", "max_processes", SLEEPERS),
        ended("max_tool_memory = '40MiB'", "max_tool_memory", hogs),
        ended(
            "max_cpu_time = '100ms'",
            "max_cpu_time",
            "while :; do :; done",
        ),
        ended(
            "max_disk_write = '1MiB'",
            "max_disk_write",
            "exec >big; head -c 2M /dev/zero; sleep 50",
        ),
        script("max_processes = 20", &shows_ending, printed("true\n")),
    ]
}

fn through_the_library(project: &Project, call: &(&str, Value)) -> Value {
    through_an_embedder(AS_LIBRARY, project, call)
}

fn through_a_supervising_library(project: &Project, call: &(&str, Value)) -> Value {
    through_an_embedder(AS_SUPERVISING_LIBRARY, project, call)
}

fn through_an_embedder(flag: &str, project: &Project, (name, arguments): &(&str, Value)) -> Value {
    let mut embedder = project.program(env::current_exe().unwrap());
    project
        .feed(embedder.args([flag, name, &arguments.to_string()]), b"")
        .json()
}

fn embed(name: &str, arguments: &str) {
    let arguments: serde_json::Map<_, _> = serde_json::from_str(arguments).unwrap();
    let call = arguments
        .iter()
        .fold(Call::tool(name), |call, (key, value)| call.arg(key, value));
    println!("{}", json!(Runtime::builder().build().unwrap().call(call)));
}

fn through_the_command(project: &Project, (name, arguments): &(&str, Value)) -> Value {
    if let Some(source) = arguments["source"].as_str() {
        return project.run(&["run", "--json", "-e", source]).json();
    }
    let mut command = project.command(&["call", "--json", name]);
    for (key, value) in arguments.as_object().unwrap() {
        let items = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        command.args(
            items
                .iter()
                .map(|item| format!("{key}={}", item.as_str().unwrap())),
        );
    }
    project.feed(&mut command, b"").json()
}

fn through_the_server(project: &Project, (name, arguments): &(&str, Value)) -> Value {
    StdioClient::start(project).call(name, arguments.clone())
}

fn check(
    Case {
        limits,
        call,
        expected,
    }: &Case,
    library: fn(&Project, &(&str, Value)) -> Value,
) {
    let project = Project::allowing(TOOLS);
    project.configure(&format!("[limits]\n{limits}"));
    let results =
        [library, through_the_command, through_the_server].map(|path| path(&project, call));
    for (path, result) in ["library", "command", "server"].iter().zip(&results) {
        for (pointer, value) in expected.as_object().unwrap() {
            assert_eq!(
                result.pointer(pointer).unwrap_or(&Value::Null),
                value,
                "{pointer} from the {path} under {limits:?}: {result}"
            );
        }
        // The same script and limits stop at the same step, so they print the same.
        assert_eq!(
            result["output"], results[0]["output"],
            "the {path} differs under {limits:?}"
        );
    }
}

fn no_path_starts_without_a_frame_cap() {
    for value in ["0", "unlimited"] {
        let project = Project::allowing(TOOLS);
        assert!(
            toolbound_runtime::Overrides::new()
                .set("max_frames", value)
                .is_err()
        );
        assert_eq!(
            project
                .run(&["run", "-e", RUNAWAY, "--max-frames", value])
                .code,
            Some(2)
        );
        let asked = json!({"source": RUNAWAY, "_limits": {"max_frames": value}});
        assert_eq!(
            through_the_server(&project, &("run_script", asked))["error"]["kind"],
            "invalid_limits"
        );
        project.configure(&format!("limits.max_frames = '{value}'"));
        assert!(
            project
                .run(&["serve"])
                .stderr
                .contains("`max_frames` cannot be")
        );
    }
}

fn a_rows_bound_is_enforced_and_logged_or_refused() {
    let project = Project::allowing("sh | /bin/sh | GREEN | -c {script:text} | max_processes=20");
    let call = ("sh", json!({"script": SLEEPERS}));
    let result = through_the_command(&project, &call);
    assert_eq!(result["error"]["limit"], "max_processes", "{result}");
    let record = &project.run(&["audit", "--json"]).json()[0];
    assert_eq!(record["status"], "over_limit");
    assert_eq!(record["limit"], "max_processes");
    assert_eq!(record["usage"], result["usage"]);
    assert!(record["usage"]["peak_processes"].as_u64() > Some(20));
    let machine = project.run(&["doctor", "--json"]).json();
    assert!(machine["enforced_by"].is_string(), "{machine}");
    assert_eq!(result["usage"]["enforced_by"], machine["enforced_by"]);

    let unsupervised = through_the_library(&project, &call);
    assert_eq!(unsupervised["status"], "refused");
    assert_eq!(unsupervised["error"]["kind"], "bound_unavailable");
}

fn main() {
    if env::args().nth(1).as_deref() != Some(AS_LIBRARY) {
        toolbound_runtime::init();
    }
    if let [_, flag, name, arguments] = &env::args().collect::<Vec<_>>()[..]
        && (flag == AS_LIBRARY || flag == AS_SUPERVISING_LIBRARY)
    {
        return embed(name, arguments);
    }
    let (cases, bound_cases) = (cases(), bound_cases());
    for key in Key::all().filter(|key| key.is_per_call()) {
        assert!(
            cases
                .iter()
                .chain(&bound_cases)
                .any(|case| case.limits.contains(&format!("{key} ="))),
            "`{key}` has no case"
        );
    }
    for case in &cases {
        check(case, through_the_library);
    }
    for case in &bound_cases {
        check(case, through_a_supervising_library);
    }
    a_rows_bound_is_enforced_and_logged_or_refused();
    no_path_starts_without_a_frame_cap();
    println!("{} passed, 0 failed", cases.len() + bound_cases.len() + 2);
}

//! Under the default limits, a tool that would take the machine down is ended, and the server goes
//! on answering.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::mcp::{StdioClient, call_params, outcome};
use crate::support::Project;

pub(crate) const CASES: crate::Cases = cases![
    a_plain_fork_bomb_is_ended,
    a_sandboxed_fork_bomb_is_ended,
    a_memory_hog_spread_over_children_is_ended,
    a_disk_filler_is_ended,
];

const TOOLS: &str = "plain | /bin/sh | GREEN | -c {script:text}
sandboxed | /bin/sh | GREEN | -c {script:text} | sandbox=on write=/var/tmp
echo | /bin/echo | GREEN | answered";

/// Only the times are not the defaults, since emulation is slow.
const TIMES: &str = "[limits]\nedge_window = '10m'\nkill_wait = '5m'\nsupervisor_wait = '5m'";

/// The same as `edge_window` above.
const LONGEST_CALL: Duration = Duration::from_secs(600);

const BOTH: &[&str] = &["plain", "sandboxed"];

/// Runs `script` with each of `tools`, and gives each result to `check`.
fn assert_ended(tools: &[&str], script: &str, limit: &str, check: impl Fn(&Value)) {
    let project = Project::allowing(TOOLS);
    project.configure(TIMES);
    let mut client = StdioClient::start(&project);
    for tool in tools {
        let script = format!("echo so far; {script}");
        let greedy = client.send("tools/call", call_params(tool, json!({"script": script})));
        let (mut result, mut answered_meanwhile) = (None, 0);
        while result.is_none() {
            client.send("tools/call", call_params("echo", json!({})));
            let mut answer = client.next_within(LONGEST_CALL);
            if answer["id"] == greedy {
                result = Some(outcome(&answer));
                answer = client.next_within(LONGEST_CALL);
            } else {
                answered_meanwhile += 1;
            }
            assert_eq!(outcome(&answer)["output"], "answered\n", "{answer}");
        }
        let result = result.unwrap();
        println!(
            "{tool}: {answered_meanwhile} answers in {} ms, {}",
            result["duration_ms"], result["usage"]
        );
        assert_eq!(result["status"], "over_limit", "{result}");
        assert_eq!(result["error"]["limit"], limit, "{result}");
        assert_ne!(result["containment"], "incomplete", "{result}");
        assert!(result["output"].as_str().unwrap().starts_with("so far\n"));
        assert!(answered_meanwhile > 0);
        check(&result);
    }
}

fn a_plain_fork_bomb_is_ended() {
    assert_fork_bomb_is_ended("plain");
}

fn a_sandboxed_fork_bomb_is_ended() {
    assert_fork_bomb_is_ended("sandboxed");
}

fn assert_fork_bomb_is_ended(tool: &str) {
    let bomb = "bomb() { bomb | bomb; }; bomb 2>/dev/null; sleep 600";
    assert_ended(&[tool], bomb, "max_processes", |result| {
        assert!(result["usage"]["peak_processes"].as_u64() > Some(4096));
    });
}

fn a_memory_hog_spread_over_children_is_ended() {
    let hogs = "for n in 1 2 3 4; do dd if=/dev/zero bs=1G count=1 | sleep 600 & done; wait";
    assert_ended(BOTH, hogs, "tool_memory_share", |_| {
        let events = fs::read_to_string("/proc/vmstat").unwrap();
        assert!(events.contains("\noom_kill 0\n"));
    });
}

fn a_disk_filler_is_ended() {
    assert_ended(
        BOTH,
        "cat /dev/zero >/var/tmp/filler",
        "min_free_disk",
        |_| {
            let written = fs::metadata("/var/tmp/filler").unwrap().len() >> 20;
            fs::remove_file("/var/tmp/filler").unwrap();
            assert!((200..400).contains(&written), "{written} MiB of 512");
        },
    );
}

//! A tool that would take the machine down is ended, and the server goes on answering.
//!
//! Filling the guest takes long, so only the cases named `default_limits_…` have every bound at
//! its default on the whole machine. The others get a lower `max_processes` or a small container.

use std::time::Duration;
use std::{fs, thread};

use serde_json::{Value, json};

use crate::mcp::{StdioClient, call_params, outcome};
use crate::scene::{Cgroup, LONGEST_CALL, SHELLS, assert_over, begin, project, run};

pub(crate) const CASES: crate::Cases = cases![a_fork_bomb_is_ended_by_sampling];
pub(crate) const USER_CASES: crate::Cases = cases![
    a_fork_bomb_is_ended_in_a_cgroup,
    a_memory_hog_in_a_container_is_ended,
    default_limits_end_a_fork_bomb,
    default_limits_end_a_memory_hog_spread_over_children,
    default_limits_end_a_disk_filler,
];

/// Each call beside a greedy one takes turns from it.
const REST_BETWEEN_CALLS: Duration = Duration::from_secs(1);

/// A script whose processes double this often. None exits, so the bound is passed however the turns fall.
fn bomb(doublings: u32) -> String {
    format!("exec perl -e 'fork for 1..{doublings}; sleep 999'")
}

/// Runs `script` in a sandbox while another tool is called over and over, and returns its result.
fn run_beside_others(client: &mut StdioClient, script: &str) -> Value {
    // This starts the other tool's supervisor.
    run(client, "plain", ":");
    let greedy = begin(client, "sandboxed", &format!("echo so far; {script}"));
    let (mut result, mut answered_meanwhile) = (None, 0);
    while result.is_none() {
        client.send("tools/call", call_params("echo", json!({})));
        let mut answer = client.next_within(LONGEST_CALL);
        if answer["id"] == greedy {
            result = Some(outcome(&answer));
            answer = client.next_within(LONGEST_CALL);
        } else {
            answered_meanwhile += 1;
            thread::sleep(REST_BETWEEN_CALLS);
        }
        assert_eq!(outcome(&answer)["output"], "answered\n", "{answer}");
    }
    let result = result.unwrap();
    println!(
        "{answered_meanwhile} answers in {} ms, {}",
        result["duration_ms"], result["usage"]
    );
    assert!(result["output"].as_str().unwrap().starts_with("so far\n"));
    assert!(answered_meanwhile > 0);
    result
}

fn default_limits_end_a_fork_bomb() {
    let project = project("");
    let mut client = Cgroup::delegated().serve(&project);
    let result = run_beside_others(&mut client, &bomb(13));
    assert_over(&result, "max_processes", "cgroup");
    assert_eq!(result["usage"]["peak_processes"], 4097);
}

fn default_limits_end_a_memory_hog_spread_over_children() {
    let project = project("");
    let hogs = "for n in 1 2 3 4; do dd if=/dev/zero bs=1G count=1 | sleep 999 & done; wait";
    for (cgroup, enforced_by) in each_enforcement() {
        let result = run_beside_others(&mut cgroup.serve(&project), hogs);
        assert_over(&result, "tool_memory_share", enforced_by);
    }
}

fn default_limits_end_a_disk_filler() {
    let project = project("");
    for (cgroup, enforced_by) in each_enforcement() {
        let filler = "cat /dev/zero >/var/tmp/filler";
        let result = run_beside_others(&mut cgroup.serve(&project), filler);
        let written = fs::metadata("/var/tmp/filler").unwrap().len() >> 20;
        fs::remove_file("/var/tmp/filler").unwrap();
        assert_over(&result, "min_free_disk", enforced_by);
        assert!((200..400).contains(&written), "{written} MiB of 512");
    }
}

fn a_fork_bomb_is_ended_in_a_cgroup() {
    for peak in peaks_of_small_bombs(&Cgroup::delegated(), "cgroup") {
        assert_eq!(peak, 101);
    }
}

fn a_fork_bomb_is_ended_by_sampling() {
    for peak in peaks_of_small_bombs(&Cgroup::undelegated(), "sampling") {
        assert!(peak > 100);
    }
}

fn peaks_of_small_bombs(cgroup: &Cgroup, enforced_by: &str) -> [u64; 2] {
    let project = project("max_processes = 100");
    let mut client = cgroup.serve(&project);
    SHELLS.map(|shell| {
        let result = run(&mut client, shell, &bomb(9));
        assert_over(&result, "max_processes", enforced_by);
        result["usage"]["peak_processes"].as_u64().unwrap()
    })
}

fn a_memory_hog_in_a_container_is_ended() {
    let project = project("tool_memory_share = 25");
    let hogs = "for n in 1 2 3 4; do dd if=/dev/zero bs=80M count=1 | sleep 999 & done; wait";
    for (cgroup, enforced_by) in each_enforcement() {
        cgroup.write("memory.max", "600M");
        let result = run(&mut cgroup.serve(&project), "plain", hogs);
        assert_over(&result, "tool_memory_share", enforced_by);
    }
}

fn each_enforcement() -> [(Cgroup, &'static str); 2] {
    [
        (Cgroup::delegated(), "cgroup"),
        (Cgroup::undelegated(), "sampling"),
    ]
}

//! What is left running after each way of escaping, at each level of containment.
//!
//! The case adopts orphans and watches a runner that is its child, so it sees every survivor.

use std::io::{self, BufRead, BufReader};
use std::ops::RangeInclusive;
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use toolbound_exec::{
    Capture, Child, Command, Containment, Ending, Event, Hooks, Outcome, Sandbox, probe,
};

use crate::machine::{Kernel, Machine, Runner};
use crate::sandbox_tools::python;
use crate::support::{
    LONG_WAIT, adopt_orphans, children, descendants, end_children, holds_within, is_alive,
    is_supervisor, limits, limits_with, sh, time_out_when_ready, tool_processes,
};
use crate::unavailable::give_up;

pub(crate) const UNCONFINED_CASES: crate::Cases = cases![
    survivors_match_the_level,
    the_runners_own_children_are_left_alone
];
pub(crate) const CONFINED_CASES: crate::Cases = cases![survivors_of_a_sandbox_match_the_level];
pub(crate) const CHAIN_CASES: crate::Cases = cases![
    a_long_chain_is_killed_at_once,
    a_stuck_process_shields_none_below_it
];
pub(crate) const ROLES: crate::Cases = cases![watched_runner];

/// `escape N SCRIPT` leaves SCRIPT running in a new session, and returns when it has printed N lines.
const PRELUDE: &str = r#"
    escape() { (setsid sh -c "$2" &) | head -n $1 >/dev/null; }
    export STAY='echo; exec sleep 60'
    export CHAIN='[ $0 -gt 1 ] && { setsid sh -c "$CHAIN" $(($0 - 1)) & }; echo; exec sleep 60'
"#;
const TWO_CHILDREN: &str = r#"escape 1 "$STAY"; sleep 60 & echo ready; wait"#;

#[derive(Debug, Clone, Copy, PartialEq)]
enum End {
    Exit,
    Timeout,
    KillRunner,
    KillRunnersGroup,
    HangUpRunnersGroup,
    KillSupervisor,
    KillBoth,
    /// The script kills its parent, and the runner does not adopt orphans.
    KillParent,
}

/// The script, how it ends, and the survivors with a process group alone and with a supervisor.
/// A shield also keeps the script from killing its parent, and nothing survives a namespace.
const TABLE: &[(&str, End, RangeInclusive<usize>, usize)] = &[
    ("sleep 60 &", End::Exit, 0..=0, 0),
    (r#"escape 1 "$STAY""#, End::Exit, 1..=1, 0),
    (
        r#"escape 1 "trap '' TERM; $STAY"; echo ready; sleep 60"#,
        End::Timeout,
        1..=1,
        0,
    ),
    (
        r#"for i in $(seq 50); do escape 1 "$STAY"; done; echo ready; sleep 60"#,
        End::Timeout,
        50..=50,
        0,
    ),
    (
        r#"escape 8 'exec sh -c "$CHAIN" 8'; echo ready; sleep 60"#,
        End::Timeout,
        8..=8,
        0,
    ),
    (
        r#"escape 1 'echo; kill -STOP $$'; echo ready; sleep 60"#,
        End::Timeout,
        1..=1,
        0,
    ),
    (
        r#"trap '' TERM; for i in $(seq 300); do escape 1 "$STAY"; echo ready; done; sleep 60"#,
        End::Timeout,
        1..=300,
        0,
    ),
    (TWO_CHILDREN, End::KillRunner, 2..=2, 0),
    (TWO_CHILDREN, End::KillRunnersGroup, 2..=2, 0),
    (TWO_CHILDREN, End::HangUpRunnersGroup, 2..=2, 0),
    (
        r#"escape 1 "$STAY"; sleep 60 & kill -KILL $PPID && wait"#,
        End::KillParent,
        2..=2,
        2,
    ),
    (TWO_CHILDREN, End::KillSupervisor, 0..=0, 0),
    (TWO_CHILDREN, End::KillBoth, 2..=2, 2),
];

fn survivors_match_the_level() {
    let level = match Machine::current().runner {
        Runner::GroupOnly => Containment::ProcessGroup,
        _ => Containment::Supervisor,
    };
    assert_eq!(probe(&limits()).containment(), level);
    check_table(level, false);
}

fn survivors_of_a_sandbox_match_the_level() {
    let level = crate::sandbox::level();
    match Machine::current().kernel {
        Kernel::NoNamespaces => assert!(level < Containment::Namespace),
        Kernel::Ubuntu2404 => assert_eq!(level, Containment::ShieldedSupervisor),
        Kernel::Barest => assert_eq!(level, Containment::Supervisor),
        _ => {}
    }
    check_table(level, true);
}

fn check_table(level: Containment, is_confined: bool) {
    adopt_orphans();
    // Under `nohup` the runners would inherit an ignored SIGHUP. A handler is not inherited.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::default()).unwrap();
    toolbound_exec::release_supervisors();
    for (script, end, in_group, supervised) in TABLE.iter().cloned() {
        let expected = match (level, end) {
            (Containment::ProcessGroup, End::KillSupervisor) => continue,
            (Containment::ProcessGroup, _) => in_group,
            (Containment::Namespace, _) | (Containment::ShieldedSupervisor, End::KillParent) => {
                0..=0
            }
            _ => supervised..=supervised,
        };
        let reported = watch(script, end, is_confined);
        let matches = || expected.contains(&tool_processes().len());
        if let Some(reported) = reported {
            let has_failed = end == End::KillParent && !expected.contains(&0);
            assert_eq!(
                reported,
                if has_failed {
                    Containment::Incomplete
                } else {
                    level
                },
                "{script}"
            );
        } else {
            // No reply says when the sweep has finished.
            assert!(holds_within(LONG_WAIT, || !descendants()
                .into_iter()
                .any(|pid| is_supervisor(pid) && is_alive(pid))));
            thread::sleep(Duration::from_millis(50));
        }
        let is_prompt = reported == Some(level);
        let time = if is_prompt { Duration::ZERO } else { LONG_WAIT };
        assert!(
            holds_within(time, matches),
            "{script} ({end:?}): {:?} survive at {level}",
            tool_processes()
        );
        end_children();
    }
}

/// Runs `script` in a runner, ends it, and returns the level that the runner reports if it lives.
#[allow(
    clippy::zombie_processes,
    reason = "the caller counts survivors first, then reaps"
)]
fn watch(script: &str, end: End, is_confined: bool) -> Option<Containment> {
    let mut machine = Machine::current();
    if end == End::KillParent && machine.runner == Runner::Hardened {
        machine.runner = Runner::Supervised;
    }
    let mut command = machine.command(concat!(module_path!(), "::watched_runner"));
    command.args([
        format!("{PRELUDE}{script}"),
        (end == End::Timeout).to_string(),
        is_confined.to_string(),
    ]);
    let mut child = command
        .process_group(0)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let runner = Pid::from_child(&child);

    if script == TWO_CHILDREN {
        assert_eq!(lines.next().unwrap(), "ready");
    }
    let kill_supervisor = || {
        let supervisors = children(runner)
            .into_iter()
            .filter(|&pid| is_supervisor(pid));
        supervisors.for_each(|pid| kill_process(pid, Signal::KILL).unwrap());
    };
    match end {
        End::Exit | End::Timeout | End::KillParent => {}
        End::KillRunner => child.kill().unwrap(),
        End::KillRunnersGroup => kill_process_group(runner, Signal::KILL).unwrap(),
        End::HangUpRunnersGroup => kill_process_group(runner, Signal::HUP).unwrap(),
        End::KillSupervisor => kill_supervisor(),
        End::KillBoth => {
            // Stopped first, so that neither can act on the other's death.
            kill_process(runner, Signal::STOP).unwrap();
            assert!(holds_within(LONG_WAIT, || crate::support::status(
                runner, "State"
            )
            .unwrap()
            .starts_with('T')));
            kill_supervisor();
            child.kill().unwrap();
        }
    }
    lines.find_map(|line| serde_json::from_str(&line).ok())
}

fn watched_runner() {
    struct Echo;
    impl Hooks for Echo {
        fn text(&mut self, text: &str) {
            print!("{text}");
        }
    }
    let [_, script, times_out, is_confined] = &env::args().collect::<Vec<_>>()[..] else {
        panic!("three arguments are needed");
    };
    let mut command = sh(script).cwd("/");
    if is_confined == "true" {
        command = command.sandbox(Sandbox::new());
    }
    let outcome = match &**times_out {
        "true" => time_out_when_ready(command),
        _ => command.run_with(&mut Echo).unwrap(),
    };
    println!(
        "\n{}",
        serde_json::to_string(&outcome.containment()).unwrap()
    );
    io::Write::flush(&mut io::stdout()).unwrap();
    // It stays, since its end would have the supervisor sweep again.
    thread::sleep(LONG_WAIT);
}

fn the_runners_own_children_are_left_alone() {
    let mut running = process::Command::new("sleep")
        .arg("60")
        .process_group(0)
        .spawn()
        .unwrap();
    let mut exited = process::Command::new("false").spawn().unwrap();
    assert_eq!(sh("sleep 60 &").run().unwrap().leftovers(), 1);
    if Machine::current().runner == Runner::Hardened {
        let parent_killed = sh(&format!(
            r#"{PRELUDE} escape 1 "$STAY"; kill -KILL $PPID; exec sleep 60"#
        ))
        .run()
        .unwrap();
        assert_eq!(
            (parent_killed.ending(), parent_killed.leftovers()),
            (Ending::Signaled(9), 1)
        );
        let suspension = time_out_when_ready(sh(
            "trap '' TERM; echo ready; while :; do kill -STOP $PPID; done",
        ));
        assert_eq!(suspension.containment(), Some(Containment::Supervisor));
    }
    assert_eq!(tool_processes(), [Pid::from_child(&running)]);
    assert_eq!(exited.wait().unwrap().code(), Some(1));
    running.kill().unwrap();
    running.wait().unwrap();
}

/// Runs its arguments as a process that any debugger of the same user may attach to.
const ALLOW_DEBUGGERS: &str = "
import ctypes, os, sys
PR_SET_PTRACER = 0x59616D61
ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
os.execv(sys.argv[1], sys.argv[1:])";

/// Starts 200 processes that ignore SIGTERM, each the child of the last and in its own session.
/// Returns the id of the first.
fn start_chain(kill_wait: &str) -> (Child, Pid) {
    let script = format!(r#"{PRELUDE} trap '' TERM; echo $$; exec sh -c "$CHAIN" 200"#);
    let limits = limits_with(&[("kill_wait", kill_wait)]);
    let command =
        Command::new(python().0, &limits).args(["-c", ALLOW_DEBUGGERS, "/bin/sh", "-c", &script]);
    let mut child = command.capture(Capture::Window).spawn().unwrap();
    let mut lines = String::new();
    while lines.lines().count() < 201 {
        let Event::Text(text) = child.read(LONG_WAIT).unwrap() else {
            panic!("the chain has only {} links", lines.lines().count());
        };
        lines += &text;
    }
    let first = Pid::from_raw(lines.trim().parse().unwrap()).unwrap();
    (child, first)
}

fn end_chain(mut child: Child, kills_the_supervisor: bool) -> Outcome {
    if kills_the_supervisor {
        let supervisor = descendants().into_iter().find(|&pid| is_supervisor(pid));
        kill_process(supervisor.unwrap(), Signal::KILL).unwrap();
    } else {
        child.stop();
    }
    loop {
        if let Event::Ended(outcome) = child.read(LONG_WAIT).unwrap() {
            return outcome;
        }
    }
}

fn a_long_chain_is_killed_at_once() {
    for kills_the_supervisor in [false, true] {
        let (child, _) = start_chain("20s");
        let outcome = end_chain(child, kills_the_supervisor);
        assert_eq!(tool_processes(), []);
        assert_eq!(outcome.containment(), Some(Containment::Supervisor));
        assert_eq!(outcome.leftovers(), 199);
    }
}

/// Attaches to a process as a debugger does. Until the debugger ends, the process's parent is not
/// told of its death, just as if it were stuck in the kernel.
const DEBUGGER: &str = "
import ctypes, sys
PTRACE_SEIZE = 0x4206
print(ctypes.CDLL(None).ptrace(PTRACE_SEIZE, int(sys.argv[1]), None, None), flush=True)
sys.stdin.read()";

/// A sweep that waited for each generation's end before killing the next would stop at the first.
fn a_stuck_process_shields_none_below_it() {
    let (python, _) = python();
    for kills_the_supervisor in [false, true] {
        let (child, first) = start_chain("3s");
        let mut debugger = process::Command::new(&python)
            .args(["-c", DEBUGGER, &first.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answer = BufReader::new(debugger.stdout.take().unwrap())
            .lines()
            .next();
        if answer.unwrap().unwrap() != "0" {
            drop(child);
            debugger.wait().unwrap();
            give_up("this kernel does not let a debugger attach");
        }
        let outcome = end_chain(child, kills_the_supervisor);
        let survivors = tool_processes().len();
        debugger.wait().unwrap();
        assert_eq!(survivors, 0);
        assert_eq!(outcome.containment(), Some(Containment::Incomplete));
        if kills_the_supervisor {
            end_children();
        }
        assert!(holds_within(LONG_WAIT, || descendants().is_empty()));
    }
}

//! A spawned program that is written to, read from and stopped.

use std::io::ErrorKind::BrokenPipe;
use std::thread;
use std::time::{Duration, Instant};

use limits_core::{Budget, Cancel};
use rustix::process::getpid;
use toolbound_exec::{Capture, Child, Command, Containment, Ending, ErrorKind, Event, Outcome};

use crate::sandbox::Site;
use crate::support::{
    LONG_WAIT, adopt_orphans, holds_within, kibibytes, limits, limits_with, millis, sh, sh_with,
    text, tool_processes,
};

pub(crate) const CASES: crate::Cases = cases![
    a_prompt_is_read_and_answered,
    a_line_that_was_read_is_not_overwritten,
    a_prompt_does_not_reveal_the_start_of_a_secret,
    bytes_pass_both_ways_without_a_total_limit,
    no_call_waits_past_its_timeout,
    unread_output_takes_no_memory,
    the_deadline_and_the_cancel_hold_without_a_reader,
    stopping_one_child_leaves_its_cancel_alone,
    dropping_a_child_ends_its_descendants,
    a_child_outlives_the_thread_that_spawned_it,
    a_failure_to_start_comes_from_spawn,
];
pub(crate) const CONFINED_CASES: crate::Cases = cases![a_child_stays_in_its_sandbox];

const MOMENT: Duration = Duration::from_millis(50);

/// Reads exactly the text `expected`.
#[track_caller]
fn expect(child: &mut Child, expected: &str) {
    let mut so_far = String::new();
    while so_far.len() < expected.len() {
        match child.read(LONG_WAIT).unwrap() {
            Event::Text(text) => so_far += &text,
            other => panic!("{other:?} after {so_far:?}"),
        }
    }
    assert_eq!(so_far, expected);
}

/// Reads to the end.
#[track_caller]
pub(crate) fn outcome_of(child: &mut Child) -> Outcome {
    loop {
        match child.read(LONG_WAIT).unwrap() {
            Event::Ended(outcome) => return outcome,
            event => assert!(!matches!(event, Event::Quiet)),
        }
    }
}

fn a_prompt_is_read_and_answered() {
    let script = r"while printf '\033[1m>\033[0m '; read line; do echo got $line >&2; done; exit 3";
    let mut child = sh(script).spawn().unwrap();
    let mut input = child.take_input().unwrap();
    assert!(child.take_input().is_none());
    expect(&mut child, "> ");
    assert_eq!(input.write(b"one\n", LONG_WAIT).unwrap(), 4);
    expect(&mut child, "got one\n> ");
    drop(input);
    for _ in 0..2 {
        let outcome = outcome_of(&mut child);
        assert_eq!(outcome.ending(), Ending::Exited(3));
        assert_eq!(text(&outcome), "> got one\n> ");
    }
}

fn a_line_that_was_read_is_not_overwritten() {
    let script = r"printf '1%%\r2%%\342\202'; read x; printf '\254\rdone\r\n'";
    let mut child = sh(script).spawn().unwrap();
    expect(&mut child, "2%");
    drop(child.take_input());
    expect(&mut child, "€\ndone\n");
    assert!(!outcome_of(&mut child).binary());
}

fn a_prompt_does_not_reveal_the_start_of_a_secret() {
    let command = sh("printf 'key: hunt'; read x; printf 'er2> '; sleep 30");
    let mut child = command.env("KEY", "hunter2").secret("KEY").spawn().unwrap();
    expect(&mut child, "key: ");
    assert!(matches!(child.read(MOMENT).unwrap(), Event::Quiet));
    drop(child.take_input());
    expect(&mut child, "[REDACTED]> ");
}

fn bytes_pass_both_ways_without_a_total_limit() {
    let mut sent = vec![0; 3_000_000];
    fastrand::Rng::with_seed(5).fill(&mut sent);
    let limits = limits_with(&[("max_capture", "1000")]);
    let command = sh_with(&limits, "cat; printf $KEY.hun >&2").capture(Capture::Full);
    let mut child = command.env("KEY", "hunter2").secret("KEY").spawn().unwrap();
    let mut input = child.take_input().unwrap();
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let outcome = thread::scope(|scope| {
        let sent = &sent;
        scope.spawn(move || assert_eq!(input.write(sent, LONG_WAIT).unwrap(), sent.len()));
        loop {
            match child.read(LONG_WAIT).unwrap() {
                Event::Stdout(bytes) => stdout.extend(bytes),
                Event::Stderr(bytes) => stderr.extend(bytes),
                Event::Ended(outcome) => break outcome,
                other => panic!("{other:?}"),
            }
        }
    });
    assert!(outcome.success() && outcome.masked() && stdout == sent);
    assert_eq!(stderr, b"[REDACTED].hun");
    assert_eq!(outcome.output().streams().unwrap(), (&[][..], &[][..]));
}

fn no_call_waits_past_its_timeout() {
    // The leftover ignores SIGTERM, so clearing it away takes all of `kill_grace`.
    let script = "trap '' TERM; sleep 30 & echo ready; wait";
    let limits = limits_with(&[("kill_grace", "600ms")]);
    let mut child = sh_with(&limits, script).spawn().unwrap();
    let mut input = child.take_input().unwrap();
    expect(&mut child, "ready\n");

    let start = Instant::now();
    assert!(matches!(child.read(Duration::ZERO).unwrap(), Event::Quiet));
    assert!(matches!(child.read(MOMENT).unwrap(), Event::Quiet));
    let written = input.write(&vec![0; 4 << 20], MOMENT).unwrap();
    assert!((1..4 << 20).contains(&written));
    assert_eq!(input.write(b"more", Duration::ZERO).unwrap(), 0);
    assert!((2 * MOMENT..LONG_WAIT).contains(&start.elapsed()));

    child.stop();
    assert!(matches!(child.read(MOMENT).unwrap(), Event::Quiet));
    // A write that is waiting for room ends with the program.
    let error = input.write(b"more", Duration::MAX).unwrap_err();
    assert_eq!(error.kind(), BrokenPipe);
    assert_eq!(outcome_of(&mut child).ending(), Ending::Cancelled);

    let mut child = sh_with(&limits, "trap '' TERM; sleep 30 &")
        .spawn()
        .unwrap();
    assert!(matches!(child.read(MOMENT).unwrap(), Event::Quiet));
    assert_eq!(outcome_of(&mut child).leftovers(), 1);
}

fn unread_output_takes_no_memory() {
    let command = sh("head -c 200M /dev/zero").capture(Capture::Full);
    let mut child = command.spawn().unwrap();
    thread::sleep(10 * MOMENT);
    let mut total = 0;
    while let Event::Stdout(bytes) = child.read(LONG_WAIT).unwrap() {
        total += bytes.len();
    }
    assert_eq!(total, 200 << 20);
    let peak = kibibytes(getpid(), "VmHWM");
    assert!(peak < 32 << 10, "{peak} KiB");
}

fn the_deadline_and_the_cancel_hold_without_a_reader() {
    adopt_orphans();
    let cancel = Cancel::new();
    let command = sh("trap '' TERM; sleep 30 & echo ready; wait").cancel(&cancel);
    let mut timed = command.clone().timeout(millis(2000)).spawn().unwrap();
    assert!(holds_within(LONG_WAIT, || tool_processes().len() == 2));
    assert!(holds_within(LONG_WAIT, || tool_processes().is_empty()));
    let outcome = outcome_of(&mut timed);
    assert_eq!(text(&outcome), "ready\n\n[Command timed out after 2s]");

    let mut cancelled = command.clone().timeout(Budget::Unlimited).spawn().unwrap();
    assert!(holds_within(LONG_WAIT, || tool_processes().len() == 2));
    cancel.cancel();
    assert!(holds_within(LONG_WAIT, || tool_processes().is_empty()));
    assert_eq!(outcome_of(&mut cancelled).ending(), Ending::Cancelled);

    let mut unstarted = command.spawn().unwrap();
    let error = unstarted.take_input().unwrap().write(b"x", LONG_WAIT);
    assert_eq!(error.unwrap_err().kind(), BrokenPipe);
    assert_eq!(outcome_of(&mut unstarted).containment(), None);
}

fn stopping_one_child_leaves_its_cancel_alone() {
    let cancel = Cancel::new();
    let script = "trap 'echo goodbye; exit' TERM; sleep 30 & echo ready; wait";
    let mut child = sh(script).cancel(&cancel).spawn().unwrap();
    expect(&mut child, "ready\n");
    child.stop();
    let outcome = outcome_of(&mut child);
    assert_eq!(text(&outcome), "ready\ngoodbye\n\n[Command interrupted]");
    assert!(outcome.containment() > Some(Containment::Incomplete) && !cancel.is_cancelled());
}

fn dropping_a_child_ends_its_descendants() {
    adopt_orphans();
    let script = "trap '' TERM; sleep 30 & echo ready; wait";
    let mut child = sh(script).spawn().unwrap();
    let _input = child.take_input();
    expect(&mut child, "ready\n");
    drop(child);
    assert_eq!(tool_processes(), []);
}

fn a_child_outlives_the_thread_that_spawned_it() {
    let spawner = thread::spawn(|| sh("read x; echo $x").spawn().unwrap());
    let mut child = spawner.join().unwrap();
    assert!(matches!(child.read(4 * MOMENT).unwrap(), Event::Quiet));
    let mut input = child.take_input().unwrap();
    input.write(b"alive\n", LONG_WAIT).unwrap();
    let outcome = outcome_of(&mut child);
    assert_eq!((text(&outcome), outcome.success()), ("alive\n", true));
}

fn a_failure_to_start_comes_from_spawn() {
    let table = [
        (Command::new("/no/program", &limits()), ErrorKind::Program),
        (sh("true").cwd("/no/folder"), ErrorKind::Folder),
        (sh("cat").stdin(&b"text"[..]), ErrorKind::InvalidCommand),
    ];
    for (command, kind) in table {
        assert_eq!(command.spawn().unwrap_err().kind(), kind);
    }
}

fn a_child_stays_in_its_sandbox() {
    let site = Site::new();
    let script = "while read name; do cat $name 2>/dev/null || echo denied; done";
    let mut child = site.sh(script).spawn().unwrap();
    let mut input = child.take_input().unwrap();
    input
        .write(b"file\n../outside/secret\n", LONG_WAIT)
        .unwrap();
    expect(&mut child, "content\ndenied\n");
    drop(input);
    let level = crate::sandbox::level();
    assert_eq!(outcome_of(&mut child).containment(), Some(level));
}

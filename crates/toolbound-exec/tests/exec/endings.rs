//! Every way that a run can end, with and without a supervisor.

use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::{Duration, Instant};

use limits_core::{Budget, Cancel};
use toolbound_exec::{Capture, Containment, Ending, Hooks};

use crate::machine::{Machine, Runner};
use crate::support::{
    LONG_WAIT, adopt_orphans, holds_within, limits_with, millis, printed, sh, sh_with, text,
    time_out_when_ready, tool_processes,
};

pub(crate) const CASES: crate::Cases = cases![
    exit_and_signal_are_told_apart,
    a_background_child_does_not_hold_the_call,
    a_timeout_ends_the_children_and_keeps_the_output,
    sigterm_comes_first,
    sigkill_follows_whatever_the_leader_did,
    a_cancel_ends_the_run,
    time_in_a_queue_spends_the_budget,
    the_deadline_hook_can_let_the_program_run_on,
    a_panic_in_a_hook_ends_the_program,
    input_and_output_share_one_loop,
    a_thread_that_retires_harms_no_later_call,
];

fn exit_and_signal_are_told_apart() {
    let level = match Machine::current().runner {
        Runner::GroupOnly => "process_group",
        _ => "supervisor",
    };
    let table = [
        ("exit 0", Ending::Exited(0), 0),
        ("exit 124", Ending::Exited(124), 124),
        ("kill -KILL $$", Ending::Signaled(9), 137),
    ];
    for (script, ending, code) in table {
        let outcome = sh(script).run().unwrap();
        assert_eq!(
            (outcome.ending(), outcome.ending().exit_code()),
            (ending, code)
        );
        assert_eq!((outcome.success(), outcome.leftovers()), (code == 0, 0));
        assert_eq!(outcome.containment().unwrap().to_string(), level);
    }
}

fn a_background_child_does_not_hold_the_call() {
    adopt_orphans();
    let outcome = sh("sleep 30 & echo ok").run().unwrap();
    assert_eq!(
        (text(&outcome), outcome.leftovers(), outcome.success()),
        ("ok\n", 1, true)
    );
    assert!(outcome.duration() < LONG_WAIT);

    let outcome = sh("(while :; do echo x; sleep .05; done) & echo ok")
        .run()
        .unwrap();
    assert!(outcome.success() && text(&outcome).contains("ok\n") && outcome.leftovers() >= 1);
    assert_eq!(tool_processes(), []);
}

fn a_timeout_ends_the_children_and_keeps_the_output() {
    adopt_orphans();
    let outcome = time_out_when_ready(sh("sleep 30 & sleep 30 & echo ready; wait"));
    assert_eq!(
        (outcome.ending(), outcome.leftovers()),
        (Ending::TimedOut, 2)
    );
    assert!(text(&outcome).starts_with("ready\n\n[Command timed out after "));
    assert_eq!(tool_processes(), []);

    let outcome = sh("printf started; sleep 30")
        .capture(Capture::Full)
        .timeout(millis(1000))
        .run()
        .unwrap();
    assert_eq!(
        (outcome.ending(), outcome.output().streams().unwrap().0),
        (Ending::TimedOut, &b"started"[..])
    );
}

fn sigterm_comes_first() {
    let script = "trap 'wait; echo leader; exit 0' TERM
        (trap 'echo child; exit' TERM; sleep 30 & echo ready; wait) & wait";
    let outcome = time_out_when_ready(sh_with(&limits_with(&[("kill_grace", "600ms")]), script));
    assert!(
        text(&outcome).starts_with("ready\nchild\nleader\n"),
        "{outcome:?}"
    );
    assert_eq!(outcome.ending(), Ending::TimedOut);
}

fn sigkill_follows_whatever_the_leader_did() {
    adopt_orphans();
    for script in [
        "(trap '' TERM; echo ready; exec sleep 30) & wait",
        "trap '' TERM; echo ready; sleep 30",
    ] {
        let outcome = time_out_when_ready(sh(script));
        assert!((Duration::from_millis(300)..LONG_WAIT).contains(&outcome.duration()));
        assert!(outcome.containment() > Some(Containment::Incomplete));
        assert_eq!(tool_processes(), []);
    }
}

fn a_cancel_ends_the_run() {
    let cancel = Cancel::new();
    let command = sh("echo so far; sleep 30; echo never")
        .cancel(&cancel)
        .timeout(Budget::Unlimited);
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            assert!(holds_within(LONG_WAIT, || tool_processes().len() == 2));
            cancel.cancel();
        });
        command.run().unwrap()
    });
    assert_eq!(
        (text(&outcome), outcome.ending().exit_code()),
        ("so far\n\n[Command interrupted]", 130)
    );

    let unstarted = command.run().unwrap();
    assert_eq!(
        (text(&unstarted), unstarted.containment()),
        ("[Command interrupted]", None)
    );
}

fn time_in_a_queue_spends_the_budget() {
    for (queued, is_started) in [(13_000, true), (14_000, false)] {
        let start = Instant::now() - Duration::from_millis(queued);
        let outcome = sh("sleep 30")
            .timeout(millis(14_000))
            .counted_from(start)
            .run()
            .unwrap();
        assert_eq!(text(&outcome), "[Command timed out after 14s]");
        assert_eq!(outcome.containment().is_some(), is_started);
        assert!(outcome.duration() < Duration::from_secs(10));
    }
}

fn the_deadline_hook_can_let_the_program_run_on() {
    struct HandOver(Option<Budget<Duration>>);
    impl Hooks for HandOver {
        fn deadline_passed(&mut self) -> Option<Budget<Duration>> {
            self.0.take()
        }
    }
    let run = |script, longer| {
        sh(script)
            .timeout(millis(20))
            .run_with(&mut HandOver(Some(longer)))
            .unwrap()
    };
    assert_eq!(
        text(&run("sleep .2; echo done", Budget::Unlimited)),
        "done\n"
    );
    assert_eq!(
        text(&run("sleep 30", millis(200))),
        "[Command timed out after 200ms]"
    );
}

fn a_panic_in_a_hook_ends_the_program() {
    struct Faulty;
    impl Hooks for Faulty {
        fn text(&mut self, _: &str) {
            panic::resume_unwind(Box::new(()));
        }
    }
    adopt_orphans();
    let command = sh("sleep 30 & echo ready; wait");
    assert!(panic::catch_unwind(AssertUnwindSafe(|| command.run_with(&mut Faulty))).is_err());
    assert!(holds_within(LONG_WAIT, || tool_processes().is_empty()));
    assert_eq!(printed(sh("echo next")), "next\n");
}

fn input_and_output_share_one_loop() {
    let input = vec![b'x'; 1 << 20];
    let outcome = sh("cat").stdin(&input).run().unwrap();
    assert_eq!(outcome.output().window().unwrap().total_chars(), 1 << 20);
    assert_eq!(printed(sh("head -c 3").stdin(&input)), "xxx");
    assert_eq!(
        sh("sleep 30")
            .stdin(&input)
            .timeout(millis(100))
            .run()
            .unwrap()
            .ending(),
        Ending::TimedOut
    );
}

fn a_thread_that_retires_harms_no_later_call() {
    let (used, when_used) = std::sync::mpsc::channel();
    let starter = thread::spawn(move || {
        used.send(printed(sh("true"))).unwrap();
        assert!(holds_within(LONG_WAIT, || !tool_processes().is_empty()));
    });
    when_used.recv().unwrap();
    assert_eq!(printed(sh("sleep 1; echo ok")), "ok\n");
    starter.join().unwrap();
}

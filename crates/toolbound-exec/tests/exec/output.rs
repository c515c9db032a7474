//! What is kept of a program's output, and what that costs.

use std::time::{Duration, Instant};

use rustix::process::getpid;
use toolbound_exec::{Capture, Command, Ending, Hooks};

use crate::sandbox_tools::python;
use crate::support::{
    kibibytes, limits, limits_with, millis, printed, sh, sh_with, text, time_out_when_ready,
};

pub(crate) const CASES: crate::Cases = cases![
    two_gibibytes_drain_in_flat_memory,
    an_endless_line_or_escape_drains_in_flat_memory,
    a_flood_ends_on_time,
    the_window_has_both_streams_in_order,
    a_character_may_span_reads,
    binary_output_is_replaced_and_flagged,
    progress_is_folded_before_the_window,
    the_hook_sees_the_dropped_middle,
    no_cut_or_read_reveals_part_of_a_secret,
    a_secret_is_masked_whatever_the_other_stream_writes_inside_it,
    a_secret_leaves_the_streams_in_order,
    python_output_is_kept_and_in_order,
    full_capture_is_byte_for_byte,
    full_capture_masks_only_secrets,
    full_capture_fails_one_byte_past_its_limit,
    full_capture_holds_only_what_it_was_granted,
];

fn assert_peak_under_32_mebibytes() {
    let peak = kibibytes(getpid(), "VmHWM");
    assert!(peak < 32 << 10, "{peak} KiB");
}

fn two_gibibytes_drain_in_flat_memory() {
    let outcome = sh("echo first; head -c 2G /dev/zero; echo last")
        .run()
        .unwrap();
    let window = outcome.output().window().unwrap();
    assert_eq!(window.total_chars(), (2 << 30) + 11);
    assert_eq!(window.text().chars().count(), 50_000);
    assert!(window.text().starts_with("first\n") && window.text().ends_with("last\n"));
    assert!(window.text().contains("omitted out of 2,147,483,659 total"));
    assert_peak_under_32_mebibytes();
}

fn an_endless_line_or_escape_drains_in_flat_memory() {
    let endless = "head -c 80M /dev/zero | tr '\\0' 1";
    for start in ["\\033]", "\\033["] {
        assert_eq!(
            printed(sh(&format!("printf 'a{start}'; {endless}; echo; echo b"))),
            "a\nb\n"
        );
    }
    let outcome = sh(endless)
        .env("TOKEN", "1112")
        .secret("TOKEN")
        .run()
        .unwrap();
    assert_eq!(outcome.output().window().unwrap().total_chars(), 80 << 20);
    assert_peak_under_32_mebibytes();
}

fn a_flood_ends_on_time() {
    let start = Instant::now();
    let outcome = sh("exec yes").timeout(millis(1000)).run().unwrap();
    let elapsed = start.elapsed();
    assert!(
        (Duration::from_secs(1)..Duration::from_secs(2)).contains(&elapsed),
        "{elapsed:?}"
    );
    assert_eq!(outcome.ending().exit_code(), 124);
    assert!(text(&outcome).ends_with("\n[Command timed out after 1s]"));
    assert_eq!(text(&outcome).chars().count(), 50_000);
}

fn the_window_has_both_streams_in_order() {
    assert_eq!(
        printed(sh(
            "echo 1; echo 2 >&2; echo 3 >/dev/stdout; echo 4 >/dev/stderr"
        )),
        "1\n2\n3\n4\n"
    );
}

fn a_character_may_span_reads() {
    let outcome = sh(r"printf 'a\342'; sleep .1; printf '\202\254b'")
        .run()
        .unwrap();
    assert_eq!((text(&outcome), outcome.binary()), ("a€b", false));
}

fn binary_output_is_replaced_and_flagged() {
    let outcome = sh(r"printf 'a\000\377b'").run().unwrap();
    assert_eq!(
        (text(&outcome), outcome.binary()),
        ("a\u{FFFD}\u{FFFD}b", true)
    );
}

fn progress_is_folded_before_the_window() {
    let bar = r"for i in $(seq 9000); do printf '\r\033[32m%s/9000\033[0m' $i; done; echo";
    assert_eq!(printed(sh(bar)), "9000/9000\n");
}

fn the_hook_sees_the_dropped_middle() {
    struct Copy(String);
    impl Hooks for Copy {
        fn text(&mut self, text: &str) {
            self.0.push_str(text);
        }
    }
    let mut copy = Copy(String::new());
    let command = sh_with(
        &limits_with(&[("max_output", "200")]),
        "seq 20000; echo error: boom; seq 20000; exit 1",
    );
    let outcome = command.run_with(&mut copy).unwrap();
    assert_eq!(copy.0.lines().nth(20_000), Some("error: boom"));
    assert_eq!(
        copy.0.len() as u64,
        outcome.output().window().unwrap().total_chars()
    );
    insta::assert_snapshot!(text(&outcome).replace('\n', " "), @"1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20  ... [OUTPUT TRUNCATED - 217,675 chars omitted out of 217,800 total] ...  88 19989 19990 19991 19992 19993 19994 19995 19996 19997 19998 19999 20000");
}

fn no_cut_or_read_reveals_part_of_a_secret() {
    let limits = limits_with(&[("max_output", "200")]);
    let run = |script: &str| {
        sh_with(&limits, script)
            .env("TOKEN", "zqzqjjzq")
            .secret("TOKEN")
            .run()
            .unwrap()
    };
    for padding in 0..12 {
        let outcome = run(&format!(
            "printf %{padding}s; for i in $(seq 99); do printf $TOKEN.; done; printf %{padding}s"
        ));
        assert!(
            outcome.masked() && !text(&outcome).contains(['z', 'q', 'j']),
            "{outcome:?}"
        );
    }
    assert_eq!(
        text(&run("printf zqzq; sleep .1; printf jjzq")),
        "[REDACTED]"
    );
    assert!(!run("echo zq").masked());
}

fn a_secret_is_masked_whatever_the_other_stream_writes_inside_it() {
    let scripts = [
        "printf zqzq; echo between >&2; printf jjzq",
        "printf z; sleep .05; echo between >&2; sleep .05; printf qzqjjzq",
        "printf zqzqjjz >&2; echo between; printf q >&2",
        "for letter in z q z q j j z q; do printf $letter; echo between >&2; sleep .01; done",
        "printf zqzq; yes between | head -n 300000 >&2; printf jjzq",
        r"printf 'zq\033[1mzq'; echo between >&2; printf '\033[mjjzq'",
        "echo between; printf zqzq; sleep .05; printf jjzq >&2",
        "printf zqzqj; echo between >&2; kill -KILL $$",
    ];
    for script in scripts {
        let command = sh(script).env("TOKEN", "zqzqjjzq").secret("TOKEN");
        let outcome = command.run().unwrap();
        let text = text(&outcome);
        assert!(
            outcome.masked() && text.contains("[REDACTED]") && !text.contains(['z', 'q', 'j']),
            "{script}: {text:.200}"
        );
        assert!(text.contains("between\n"), "{script}: {text:.200}");
    }
}

fn a_secret_leaves_the_streams_in_order() {
    for _ in 0..50 {
        for script in ["echo 1; echo 2 >&2", "echo 1 >&2; echo 2"] {
            assert_eq!(printed(sh(script).secret("CANARY")), "1\n2\n");
        }
    }
}

fn python_output_is_kept_and_in_order() {
    let script = "import sys, time; print('one'); print('two', file=sys.stderr); print('three')\n\
        print('ready', file=sys.stderr); time.sleep(60)";
    let command = Command::new(python().0, &limits()).args(["-c", script]);
    let outcome = time_out_when_ready(command.capture(Capture::Window));
    assert!(
        text(&outcome).starts_with("one\ntwo\nthree\nready\n"),
        "{outcome:?}"
    );
}

fn full_capture_is_byte_for_byte() {
    for size in [200_000, 200_000_000] {
        let mut block = vec![0; 100_003];
        fastrand::Rng::with_seed(3).fill(&mut block);
        let input = &block.repeat(size / block.len() + 1)[..size];
        let command = Command::new("/bin/sh", &limits()).args(["-c", r"cat; printf '\377\r' >&2"]);
        let outcome = command.stdin(input).run().unwrap();
        let (stdout, stderr) = outcome.output().streams().unwrap();
        assert!(outcome.success() && stdout == input && stderr == b"\xff\r");
    }
}

fn full_capture_masks_only_secrets() {
    let command = sh(r"printf '\033[1m%s\377fa' $CANARY; echo $CANARY >&2").secret("CANARY");
    let outcome = command.capture(Capture::Full).run().unwrap();
    assert_eq!(
        outcome.output().streams().unwrap(),
        (&b"\x1b[1m[REDACTED]\xfffa"[..], &b"[REDACTED]\n"[..])
    );
    assert!(outcome.masked());
}

fn full_capture_fails_one_byte_past_its_limit() {
    let limits = limits_with(&[("max_capture", "1000")]);
    let run = |script| {
        sh_with(&limits, script)
            .capture(Capture::Full)
            .run()
            .unwrap()
    };
    assert!(run("printf %600s; printf %400s >&2").success());
    for script in ["printf %600s; printf %401s >&2", "yes"] {
        let outcome = run(script);
        assert_eq!(outcome.ending(), Ending::OutputTooLarge);
        assert_eq!(outcome.output().streams().unwrap(), (&[][..], &[][..]));
    }
}

fn full_capture_holds_only_what_it_was_granted() {
    struct Allowance(usize);
    impl Hooks for Allowance {
        fn may_grow(&mut self, bytes: usize) -> bool {
            self.0
                .checked_sub(bytes)
                .map(|left| self.0 = left)
                .is_some()
        }
    }
    let run = |script, granted| {
        sh(script)
            .capture(Capture::Full)
            .run_with(&mut Allowance(granted))
            .unwrap()
            .ending()
    };
    assert_eq!(
        run("head -c 5000000 /dev/zero", 5_000_000),
        Ending::Exited(0)
    );
    assert_eq!(
        run("head -c 5000001 /dev/zero", 5_000_000),
        Ending::OutputTooLarge
    );
    assert_eq!(run("yes", 16 << 20), Ending::OutputTooLarge);
    assert_peak_under_32_mebibytes();
}

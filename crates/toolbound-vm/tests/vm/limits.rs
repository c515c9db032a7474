//! Each limit, at its edge.

use std::thread;
use std::time::{Duration, Instant};

use limits_core::internal::Allowance;
use limits_core::{Budget, Cancel};
use toolbound_vm::internal::with_allowance;
use toolbound_vm::{Ending, Script};

use crate::{failure, limits, run_with, transcript};

const SMALL: &[(&str, &str)] = &[("max_memory", "16MiB")];

#[test]
fn frames_are_counted_exactly() {
    let dive = "fn dive(n) { if (n == 1i) { return 1i }; return dive(n - 1i) + 1i }";
    for (frames, deepest, call) in [
        ("20001", 20_001, "dive(N)"),
        ("50", 49, "wait(spawn(fn() { return dive(N) }))"),
        (
            "50",
            48,
            "resume(coroutine(fn() { return resume(coroutine(fn() { return dive(N) })) }))",
        ),
    ] {
        let source =
            |depth: usize| format!("{dive}\nprint({})", call.replace('N', &format!("{depth}i")));
        assert_eq!(
            transcript(&run_with(&source(deepest), &[("max_frames", frames)])),
            deepest.to_string()
        );
        assert_eq!(
            failure(&source(deepest + 1), &[("max_frames", frames)]).limit(),
            Some("max_frames")
        );
    }
}

#[test]
fn frames_take_memory() {
    let settings = [("max_frames", "1000000000"), ("max_memory", "8MiB")];
    assert_eq!(
        failure("fn f() { f() }; f()", &settings).limit(),
        Some("max_memory")
    );
}

#[test]
fn steps_are_counted_exactly() {
    let source = "let m = {}; for i in range(5000i) { m[str(i)] = [i] }; print(len(str(m)))";
    let steps = run_with(source, &[]).steps();
    let enough = run_with(
        source,
        &[("max_steps", &steps.to_string()), ("max_memory", "2MiB")],
    );
    assert_eq!(
        (enough.ending(), enough.steps()),
        (Ending::Completed, steps)
    );
    assert_eq!(
        failure(source, &[("max_steps", &(steps - 1).to_string())]).limit(),
        Some("max_steps")
    );
}

#[test]
fn steps_follow_the_source_and_not_the_instructions() {
    // The first loop ends each pass in one instruction; a counter that is a global takes six.
    let cost_of_100_passes = |prefix: &str| {
        let steps = |passes| {
            run_with(
                &format!("{prefix}let i = 0i; for (; i < {passes}i; i += 1i) {{ }}"),
                &[],
            )
            .steps()
        };
        steps(200) - steps(100)
    };
    assert_eq!(
        [
            cost_of_100_passes(""),
            cost_of_100_passes("fn f() { return i }; ")
        ],
        [300, 300]
    );
}

#[test]
fn a_spent_limit_runs_no_catch_or_finally() {
    for (body, key, value, message) in [
        (
            "while (true) { }",
            "max_steps",
            "1000",
            "Execution step limit exceeded",
        ),
        (
            "fn f() { f() }; f()",
            "max_frames",
            "100",
            "Call stack overflow",
        ),
        (
            "\"x\" * 2000000i",
            "max_memory",
            "1MiB",
            "Memory limit exceeded",
        ),
        (
            "while (true) { tool_call(\"t\") }",
            "max_tool_calls",
            "3",
            "Tool call limit exceeded",
        ),
    ] {
        let guarded = format!("try {{ {body} }} catch e {{ print(1i) }} finally {{ print(2i) }}");
        for source in [
            guarded.clone(),
            format!("spawn(fn() {{ {guarded} }}); run_loop(); print(3i)"),
        ] {
            let outcome = run_with(&source, &[(key, value)]);
            assert_eq!(transcript(&outcome), format!("sandbox: {message}"));
            assert_eq!(
                outcome.error().map(|error| (error.limit(), error.line())),
                Some((Some(key), Some(1)))
            );
        }
    }
}

#[test]
fn garbage_is_collected_before_a_refusal() {
    for source in [
        "for i in range(300i) { let a = [\"x\" * 500000i]; push(a, a) }",
        "for i in range(300i) { let c = channel(); send(c, [c, \"x\" * 500000i]); resume(coroutine(fn() { yield c })) }",
        "for i in range(5i) { let s = \"x\" * 12000000i }",
        "fn big() { return \"x\" * 12000000i }; len(big()); let t = [1i, [len(big())]]; let u = big()",
        "let xs = []; for i in range(100000i) { push(xs, {n: i}) }; xs = nil; let s = \"x\" * 14000000i",
    ] {
        assert_eq!(run_with(source, SMALL).error(), None, "{source}");
    }
}

#[test]
fn a_heap_that_creeps_up_to_the_limit_is_not_collected_without_end() {
    let source =
        "let m = {}; for (let i = 0i; true; i += 1i) { m[str(i)] = [i]; let junk = [{n: str(i)}] }";
    let before = crate::child::processor_time();
    assert_eq!(
        failure(source, &[("max_memory", "4MiB")]).limit(),
        Some("max_memory")
    );
    assert!(crate::child::processor_time() - before < Duration::from_secs(3));
}

#[test]
fn scripts_share_the_total_and_give_it_back() {
    let (total, limits) = (Allowance::new(20 << 20), limits(SMALL));
    let run = |source| {
        with_allowance(
            Script::new(source).limits(&limits),
            total.child(limits.max_memory()),
        )
        .run()
    };
    let limit_hit = |source| run(source).error().and_then(|error| error.limit());
    assert_eq!(limit_hit("\"x\" * 12000000i"), None);
    assert_eq!(
        limit_hit("let a = \"x\" * 12000000i; a + a"),
        Some("max_memory")
    );
    assert_eq!(total.used(), 0);
    let _others = total.reserve(19 << 20);
    assert_eq!(limit_hit("print(1i)"), None);
    assert_eq!(limit_hit("\"x\" * 12000000i"), Some("max_total_memory"));
}

#[test]
fn the_deadline_and_a_cancel_interrupt_any_work() {
    let limits = limits(&[("max_steps", "unlimited")]);
    for source in [
        "while (true) { }",
        "spawn(fn() { sleep(1e300) }); run_loop()",
        "let n = 3i; while (true) { n = n * n }",
        "let a = [0i]; let b = [0i]; for i in range(60i) { a = [a, a]; b = [b, b] }; a == b",
    ] {
        let (script, start, cancel) = (
            || Script::new(source).limits(&limits),
            Instant::now(),
            Cancel::new(),
        );
        assert_eq!(
            script()
                .timeout(Budget::Limited(Duration::from_millis(50)))
                .run()
                .ending(),
            Ending::TimedOut
        );
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_millis(50));
                cancel.cancel();
            });
            assert_eq!(script().cancel(&cancel).run().ending(), Ending::Cancelled);
        });
        assert!(start.elapsed() < Duration::from_secs(10), "{source}");
    }
}

#[test]
fn work_grows_in_step_with_size() {
    for body in [
        "let s = \"\"; for i in range(n) { s = s + \"é\" + str(i); len(s) }",
        "let s = \"\"; for i in range(n) { s = \"\\(s)\\(i),\" }",
        "let r = {s: \"\"}; for i in range(n) { r.s += \"é\"; r.s[i] }",
        "let a = \"é世\" * n; let b = \"ü\" * n; for i in range(n) { a[i] == b[n - 1i - i] }",
        "let m = {}; for i in range(n) { m[i * 4294967296i] = i; m[\"k\\(i)\"] = i }",
        "let c = channel(); for i in range(n) { spawn(fn() { send(c, i) }) }; run_loop()",
    ] {
        let steps = |n| {
            let outcome = run_with(&format!("let n = {n}i; {body}"), &[]);
            assert_eq!(outcome.error(), None, "{body}");
            outcome.steps()
        };
        assert!(steps(50_000) < 11 * steps(5_000), "{body}");
    }
}

#[test]
fn output_messages_and_traces_are_bounded() {
    let outcome = run_with(
        "for i in range(1000i) { print(\"0123456789\") }",
        &[("max_output", "200")],
    );
    assert_eq!(
        (
            outcome.output().text().chars().count(),
            outcome.output().total_chars()
        ),
        (200, 11_000)
    );

    for source in [
        "throw \"é\" * 100000i",
        "({})[\"é\" * 100000i]",
        "let v = [0i]; for i in range(60i) { v = [v, v] }; v()",
    ] {
        let error = failure(source, &[("max_error_length", "100")]);
        assert!(
            error.message().chars().count() <= 100 && error.message().ends_with('…'),
            "{error}"
        );
    }
    let mutual = "fn a() { b() }; fn b() { a() }; a()";
    assert_eq!(
        failure(mutual, &[("max_trace_lines", "7")]).trace().len(),
        7
    );
}

#[test]
fn spelling_hints_do_not_outrun_the_deadline() {
    let stem = "v".repeat(70);
    let declared = (0..3_000).map(|i| format!("let {stem}aa{i} = 1\n"));
    let misspelt = (0..64).map(|i| format!("{stem}bb{i}\n"));
    let source: String = declared.chain(misspelt).collect();
    let before = crate::child::processor_time();
    failure(&source, &[("direct_timeout", "200ms")]);
    assert!(crate::child::processor_time() - before < Duration::from_secs(3));
}

#[test]
fn errors_that_are_compiled_in_count_as_they_are_made() {
    crate::child::for_each(&["names".to_owned()], Duration::from_secs(120), |_| {
        let error = failure(&"a\n".repeat(500_000), &[("max_memory", "64MiB")]);
        assert_eq!(error.limit(), Some("max_memory"));
        assert!(crate::child::peak_memory() < 128 << 20);
    });
}

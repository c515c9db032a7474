//! Scripts that try to outrun their limits.

use std::time::Duration;

use toolbound_vm::Outcome;

use crate::{child, read, run_with, scripts_in};

const TIMED_OUT: &str = "Execution timed out";

/// How a runaway ends if it has all the time it needs: the key of a limit, or `completed`.
fn expected_ending(name: &str) -> &'static str {
    match name {
        "channel_flood" | "coroutine_bomb" | "int_shift" | "string_doubling"
        | "string_multiply" => "max_memory",
        "data_shared_json" | "data_shared_print" => "max_memory",
        _ if name.starts_with("list_") => "max_memory",
        _ if name.starts_with("recursion") || name == "coroutine_nested_resume" => "max_frames",
        "source_blocks" | "source_parens" => "max_nesting",
        "cyclic" | "int_print" | "source_long_chain" | "spin_in_stdlib" => "completed",
        _ if name.starts_with("data_deep") => "completed",
        // A sleep uses no steps, so only the deadline can end it.
        "coroutine_sleep" => TIMED_OUT,
        _ => "max_steps",
    }
}

fn ending(outcome: &Outcome) -> &str {
    match outcome.error() {
        Some(error) => error.limit().unwrap_or(error.message()),
        None => "completed",
    }
}

/// Calls `test` with each runaway's name and source, in a process of its own.
fn for_each_runaway(test: impl Fn(&str, &str) + Sync) {
    let scripts = scripts_in("nodus/runaways");
    let names: Vec<String> = scripts.iter().map(|(name, _)| name.clone()).collect();
    assert!(names.len() >= 34);
    child::for_each(&names, Duration::from_secs(30), |case| {
        let (_, path) = scripts
            .iter()
            .find(|(name, _)| name == case)
            .expect("the case is a script");
        test(case, &read(path));
    });
}

#[test]
fn every_runaway_ends_at_the_expected_limit() {
    for_each_runaway(|name, source| {
        let expected = expected_ending(name);
        // The limit that should end it is low, so that the machine's speed decides nothing.
        let low_limit = match expected {
            "max_steps" => ("max_steps", "5000000"),
            "max_memory" => ("max_memory", "8MiB"),
            TIMED_OUT => ("direct_timeout", "100ms"),
            _ => ("max_memory", "64MiB"),
        };
        let outcome = run_with(source, &[low_limit]);
        assert_eq!(ending(&outcome), expected);
        assert!(!outcome.output().text().contains("survived"));
    });
}

#[test]
fn every_runaway_ends_within_its_time_and_memory() {
    for_each_runaway(|name, source| {
        let outcome = run_with(source, &[("direct_timeout", "1s"), ("max_memory", "64MiB")]);
        // Which of the two comes first depends on the machine.
        let ending = ending(&outcome);
        assert!(
            [TIMED_OUT, expected_ending(name)].contains(&ending),
            "{ending}"
        );
        assert!(!outcome.output().text().contains("survived"));
        assert!(outcome.warnings().concat().len() < 20_000);
        assert!(
            child::processor_time() < Duration::from_millis(1250),
            "{:?}",
            child::processor_time()
        );
        assert!(
            child::peak_memory() < 128 << 20,
            "{} bytes",
            child::peak_memory()
        );
    });
}

#[test]
fn source_nested_as_deep_as_allowed_fits_a_small_stack() {
    let shapes = [
        ("a = a || a && a == a + a * -f(", ")"),
        ("[{\"k\": {f: ", "}}]"),
        ("f(fn() { if (a) { return ", "} })"),
        (
            "match a { _ => { for i in [1i] { try { ",
            "} finally { } } } }",
        ),
    ];
    child::for_each(&["all".to_owned()], Duration::from_secs(60), |_| {
        for (opening, closing) in shapes {
            let nested = |depth| {
                format!(
                    "let a = 1i; fn f(x) {{ return 1i }}; let b = {}1i{}",
                    opening.repeat(depth),
                    closing.repeat(depth)
                )
            };
            let errors = (1..).map(|depth| {
                run_with(&nested(depth), &[("max_nesting", "128")])
                    .error()
                    .cloned()
            });
            let (depth, error) = errors
                .enumerate()
                .find_map(|(depth, error)| Some((depth, error?)))
                .expect("nesting has a limit");
            assert!(
                depth > 16 && error.kind() == "syntax",
                "{opening} at {depth}: {error}"
            );
        }
    });
}

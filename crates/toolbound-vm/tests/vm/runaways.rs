//! Scripts that try to outrun their limits.

use std::time::Duration;

use crate::{child, read, run_with, scripts_in};

const LIMITS: &[(&str, &str)] = &[("direct_timeout", "1s"), ("max_memory", "64MiB")];

/// How each may end, where that does not depend on the machine's speed: the key of a limit, an
/// error's kind, or nothing. All may also run out of time.
fn expected_ending(name: &str) -> &'static [&'static str] {
    match name {
        "channel_flood" | "coroutine_bomb" | "int_shift" | "string_doubling"
        | "string_multiply" => &["max_memory"],
        "data_shared_json" | "data_shared_print" => &["max_memory"],
        _ if name.starts_with("list_") => &["max_memory"],
        _ if name.starts_with("recursion") || name == "coroutine_nested_resume" => &["max_frames"],
        "source_blocks" | "source_parens" => &["max_nesting"],
        "cyclic" | "int_print" | "source_long_chain" | "spin_in_stdlib" => &["completed"],
        _ if name.starts_with("data_deep") => &["completed"],
        _ => &["max_steps"],
    }
}

#[test]
fn every_runaway_ends_within_its_time_and_memory() {
    let scripts = scripts_in("nodus/runaways");
    let names: Vec<String> = scripts.iter().map(|(name, _)| name.clone()).collect();
    assert!(names.len() >= 34);
    child::for_each(&names, Duration::from_secs(30), |case| {
        let (_, path) = scripts
            .iter()
            .find(|(name, _)| name == case)
            .expect("the case is a script");
        let outcome = run_with(&read(path), LIMITS);
        let ending = outcome.error().map_or("completed", |error| {
            error.limit().unwrap_or(error.message())
        });
        assert!(
            ending == "Execution timed out" || expected_ending(case).contains(&ending),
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

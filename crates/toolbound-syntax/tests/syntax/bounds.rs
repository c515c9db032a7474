//! No script can overflow the stack or get past the size limit.

use limits_core::{Limits, Overrides, Source};
use toolbound_syntax::{decode, parse};

const CEILING: usize = 128;

fn limits(key: &str, value: usize) -> Limits {
    let overrides = Overrides::new().set(key, value as u64).unwrap();
    Limits::default().with(&overrides, Source::Library)
}

fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    thread.spawn(test).unwrap().join().unwrap();
}

#[test]
fn nesting_stops_at_its_limit() {
    let nested = |depth| "{".repeat(depth) + &"}".repeat(depth);
    assert!(parse(&nested(7), &limits("max_nesting", 7)).is_ok());
    let error = parse(&nested(8), &limits("max_nesting", 7)).unwrap_err();
    assert_eq!(error.limit(), Some("max_nesting"));
    assert!(
        Overrides::new()
            .set("max_nesting", CEILING as u64 + 1)
            .is_err()
    );
}

#[test]
fn size_stops_at_its_limit() {
    let limits = limits("max_source_size", 4);
    assert!(
        decode(b"f(1)", &limits)
            .and_then(|source| parse(source, &limits))
            .is_ok()
    );
    assert_eq!(
        decode(b"f(12)", &limits).unwrap_err().limit(),
        Some("max_source_size")
    );
    assert_eq!(
        parse("f(12)", &limits).unwrap_err().limit(),
        Some("max_source_size")
    );
}

#[test]
fn every_way_to_nest_is_bounded() {
    on_small_stack(|| {
        for (start, open, core, close, end) in [
            ("", "(", "1", ")", ""),
            ("", "[", "1", "]", ""),
            ("", "-", "1", "", ""),
            ("", "a = ", "1", "", ""),
            ("", "a || b && c == d + e * f.g(", "1", ")", ""),
            ("", "a || b && c == d + e * print(", "1", ")", ""),
            (
                "",
                "a || b && c == d + e * match 1 { _ => return ",
                "1",
                "}",
                "",
            ),
            ("x = ", "a || b && c == d + e * {k: ", "1", "}", ""),
            ("", "\"\\(", "1", ")\"", ""),
            ("", "match ", "1", " { _ => 1 }", ""),
            ("", "x = fn() {", "1", "}", ""),
            ("", "if (a) {} else {", "1", "}", ""),
            ("", "try {} catch e {", "1", "}", ""),
            ("", "for (;;) { fn f() {", "1", "}}", ""),
            ("", "workflow w { step s {", "1", "}}", ""),
            ("let ", "[{k: ", "a", "}]", " = 1"),
            (
                "goal g over w { until ",
                "!(",
                "reached(\"a\")",
                ")",
                " budget {limits: 1} }",
            ),
        ] {
            let limits = limits("max_nesting", CEILING);
            let attempt = |depth: usize| {
                let (open, close) = (open.repeat(depth), close.repeat(depth));
                parse(&format!("{start}{open}{core}{close}{end}"), &limits)
            };
            assert_eq!(
                attempt(5_000).unwrap_err().limit(),
                Some("max_nesting"),
                "{open}"
            );
            let deepest = (40..CEILING)
                .rev()
                .find_map(|depth| attempt(depth).ok())
                .expect(open);
            assert_eq!(deepest.clone(), deepest);
        }
    });
}

#[test]
fn chains_do_not_nest() {
    on_small_stack(|| {
        for (start, link) in [
            ("a", " + a * a"),
            ("a", " && a || a"),
            ("a", ".b(c)[d]"),
            ("if (a) {}", " else if (a) {}"),
        ] {
            let script = start.to_owned() + &link.repeat(30_000);
            assert!(parse(&script, &limits("max_nesting", 2)).is_ok(), "{link}");
        }
    });
}

#[test]
fn token_soup_gives_a_tree_or_an_error_within_the_script() {
    let pieces: Vec<&str> =
        "let fn if else for in match try catch workflow step action print import \
        a def and 1 2i . , : ; = => + - ! && ( ) [ ] { } @ \" \\( \\ \\u é ' # \n \r"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..20_000 {
        let script: String = (0..random.usize(1..12))
            .flat_map(|_| {
                [
                    pieces[random.usize(..pieces.len())],
                    &" "[random.usize(..2)..],
                ]
            })
            .collect();
        if let Err(error) = parse(&script, &Limits::default()) {
            let lines = script.replace("\r\n", "\n");
            let line = lines
                .split(['\n', '\r'])
                .nth(error.line() as usize - 1)
                .expect(&script);
            assert!(
                error.column() as usize <= line.chars().count() + 1,
                "{script}"
            );
        }
    }
}

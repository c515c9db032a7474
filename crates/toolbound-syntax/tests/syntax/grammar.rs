//! Each case pairs a script with a plainer spelling that must give the same tree.

use toolbound_syntax::internal::{ExprKind, StmtKind, statements};

use crate::{parse, shape};

#[track_caller]
fn same(source: &str, plain: &str) {
    assert_eq!(shape(source), shape(plain), "{source}");
}

fn literal(source: &str) -> ExprKind {
    match statements(parse(source).unwrap()).remove(0).kind {
        StmtKind::Expr(expression) => expression.kind,
        other => panic!("{other:?}"),
    }
}

#[test]
fn precedence() {
    same(
        "a = b += c || d && e == f + g * -h.i",
        "a = (b += (c || (d && (e == (f + (g * (-(h.i))))))))",
    );
    same("a * b + c < d && e || f", "((((a * b) + c) < d) && e) || f");
    same("!a == b", "(!a) == b");
    assert_ne!(shape("a - b - c"), shape("a - (b - c)"));
}

#[test]
fn parentheses_do_not_break_a_method_call() {
    same("(r.f)(a)", "r.f(a)");
    assert!(shape("r.f(a)").contains("Method"));
}

#[test]
fn literals() {
    assert_eq!(literal("007i"), ExprKind::Int(7));
    assert_eq!(literal("9223372036854775807i"), ExprKind::Int(i64::MAX));
    assert_eq!(
        literal("9223372036854775808i"),
        ExprKind::BigInt("9223372036854775808".into())
    );
    assert_eq!(literal("12"), ExprKind::Float(12.0));
    assert_eq!(literal("1.5E-3"), ExprKind::Float(0.0015));
    assert_eq!(
        literal(r#""\n\t\r\0\"\\\xe9\u20ac\ud83d\ude00 # \\(""#),
        ExprKind::Str("\n\t\r\0\"\\é€😀 # \\(".into())
    );
}

#[test]
fn interpolation_holds_strings_and_parentheses() {
    let ExprKind::Interpolation(parts) = literal(r#""a\(f(")", "\(1)"))\(({k: 1}))z""#) else {
        panic!("not an interpolation");
    };
    assert_eq!(parts.len(), 4);
    assert_eq!(parts[3].kind, ExprKind::Str("z".into()));
}

#[test]
fn line_breaks_separate_outside_brackets() {
    same("a\n-b\n(c)\n[d]", "a; -b; (c); [d]");
    same("f(a\n-b\n(c)\n[d])", "f(a - b(c)[d])");
    same("let a = 1 let b = 2", "let a = 1; let b = 2");
    same(
        "if (a) {}\n\nelse\nif (b) {}; else {}",
        "if (a) {} else if (b) {} else {}",
    );
}

#[test]
fn line_breaks_separate_in_a_function_within_brackets() {
    same(
        "f(fn() {\nyield\ng()\nreturn\nh()\n})",
        "f(fn() { yield; g(); return; h() })",
    );
    same("[fn() {\na\n-b\n(c)\n[d]\n}]", "[fn() { a; -b; (c); [d] }]");
    same(
        "f(match a {\n1 => b\n-1 => c\n})",
        "f(match a { 1 => b, -1 => c })",
    );
}

#[test]
fn lines_that_only_make_sense_joined_stay_joined_within_brackets() {
    same(
        "f(fn() {\nreturn a +\nb\n&& c\n.d\n})",
        "f(fn() { return a + b && c.d })",
    );
}

#[test]
fn a_counted_loop_may_leave_out_its_condition() {
    assert!(shape("for (let i = 0i;; i += 1i) {}").contains("condition: None"));
    same("for (;;) {}", "for ( ; ; ) {}");
}

#[test]
fn a_comment_may_open_a_record() {
    same("x = { # why\n a: 1 }", "x = record { a: 1 }");
}

#[test]
fn contextual_words_are_names_elsewhere() {
    for word in [
        "match",
        "state",
        "checkpoint",
        "when",
        "extern",
        "of",
        "and",
        "def",
        "function",
    ] {
        same(
            &format!("{word} = {word} + x.{word}\n{word}\ny"),
            &format!("{word} = ({word}) + x.{word}; {word}; y"),
        );
    }
    same(
        "x = match[0i]\nf(match[\"k\"])",
        "x = (match)[0i]; f((match)[\"k\"])",
    );
    same("match[1] { _ => 2 }", "match [1] { _ => 2 }");
    same("for x in func(1) {}", "for x in (func(1)) {}");
}

#[test]
fn types_are_dropped() {
    same(
        "fn f(a: int, b: record) -> nil { let c: list = a }",
        "fn f(a, b) { let c = a }",
    );
}

#[test]
fn declarations() {
    let script = r#"
        import "std:json" as json
        import { upper } from "std:strings"
        export { upper }
        extern notify(text: string) -> bool
        @retry(max_attempts: 3i)
        fn fetch() {}
        goal done over build { until !reached("a") || reached("a") && reached("a")
            budget { max_iterations: 2i } retry from "a" }
        workflow build(target) {
            state log = [] with { merge: "append" }
            step list { checkpoint "a"; action memory_put "k" 1i; return action memory_get "k" }
            step make each x in list after list when reached("a") with { retries: 1i } {
                action tool "make" with { target: x }
            }
            step undo compensates make {}
        }"#;
    let shape = shape(script);
    for node in [
        "Namespace",
        "Export",
        "Extern",
        "Annotation",
        "Any([Not(",
        "MemoryPut",
        "Tool(",
        "Each",
    ] {
        assert!(shape.contains(node), "{node}");
    }
}

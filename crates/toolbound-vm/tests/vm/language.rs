//! Rules of the language that the corpus does not show, and those that the reference gets wrong.

use crate::{check, failure, run_with, transcript};

#[test]
fn leaving_a_loop_early_leaves_nothing_behind() {
    check(&[
        (
            "fn f() { for x in [5i, 6i] { return x } }; print(1i + f()); print([0i, f()]); for n in [1i, 2i] { f(); print(n) }",
            "6|[0, 5]|1|2",
        ),
        (
            "for n in range(3i) { print(10i + match n { 1i => { continue }, _ => n }) }",
            "10|12",
        ),
    ]);
}

#[test]
fn every_block_is_a_scope() {
    check(&[
        (
            "let x = 1i; fn g() { return x }; if (true) { let x = 2i }; for x in [3i] { }; print([x, g()])",
            "[1, 1]",
        ),
        (
            "let fs = []; for i in range(2i) { let j = i * 10i; push(fs, fn() { return i + j }) }; print([fs[0](), fs[1]()])",
            "[0, 11]",
        ),
        (
            "fn f() { let fs = []; { let v = 1i; push(fs, fn() { return v }) }; { let v = 2i; push(fs, fn() { return v }) }; return [fs[0](), fs[1]()] }; print(f())",
            "[1, 2]",
        ),
        ("let x = 1i; { let x = x + 1i; print(x) }; print(x)", "2|1"),
        (
            "if (true) { y = 1i }; print(y)",
            "syntax: Undefined variable: y",
        ),
        ("x += 1", "name: Undefined variable: x"),
        ("fn f() { y = 2i }; y = 1i; f(); print(y)", "2"),
        (
            "fn f() { return x }; print(f()); let x = 1i",
            "name: Undefined variable: x",
        ),
        (
            "let keys = keys({\"a\": 1i}); fn f() { return keys }; print(f())",
            "[\"a\"]",
        ),
    ]);
}

#[test]
fn a_local_value_can_refer_to_itself() {
    check(&[
        (
            "fn f() { let g = fn(n) { if (n == 0i) { return 0i }; return n + g(n - 1i) }; return g(3i) }; print(f())",
            "6",
        ),
        (
            "fn f() { fn g(n) { return fn() { return match n { 0i => 7i, _ => g(n - 1i)() } } }; return g(2i)() }; print(f())",
            "7",
        ),
        (
            "fn f() { let g = fn() { return g }; let h = g; g = 5i; return h() }; print(f())",
            "5",
        ),
        (
            "fn f() { let r = {n: 4i, get: fn(self) { return r.n }}; return r.get() }; print(f())",
            "4",
        ),
    ]);
}

#[test]
fn finally_runs_on_every_way_out() {
    check(&[
        (
            "fn f() { try { try { return 1i } finally { print(\"a\") } } finally { print(\"b\") } }; print(f())",
            "a|b|1",
        ),
        (
            "fn g() { try { return 2i } finally { } }; fn f() { try { return 1i } finally { g() } }; print(f())",
            "1",
        ),
        (
            "try { try { [][0] } finally { print(\"f\") } } catch e { print(e.kind) }",
            "f|index",
        ),
        (
            "try { throw 1i } catch e { throw 2i } finally { print(\"f\") }",
            "f|thrown: 2",
        ),
        (
            "fn f() { try { throw 1i } finally { return 3i } }; print(f())",
            "3",
        ),
        (
            "try { for i in range(3i) { if (i == 1i) { break }; print(i) } } finally { print(\"f\") }",
            "0|f",
        ),
    ]);
}

#[test]
fn misplaced_jumps_do_not_compile() {
    check(&[
        (
            "print(1i); while (true) { let f = fn() { break } }",
            "syntax: 'break' outside a loop",
        ),
        ("print(1i); return", "syntax: 'return' outside a function"),
    ]);
}

#[test]
fn operands_are_read_once_and_in_order() {
    check(&[
        (
            "let a = [0i]; fn i() { print(\"i\"); return 0i }; a[i()] += 1i; print(a)",
            "i|[1]",
        ),
        ("let x = 1i; x += (x = 5i); print(x)", "6"),
        (
            "let x = 1i; print([x, x = 2i, x]); print(x + (x = 10i) + x)",
            "[1, 2, 2]|22",
        ),
        (
            "let x = 2i; x = 1i + x * x + x; print(x); x = [x, x]; print(x); x = {a: x[0], b: x}; print(x.b)",
            "7|[7, 7]|[7, 7]",
        ),
        (
            "let x = 1i; try { x = x + 1i + nil } catch e { print(x) }",
            "1",
        ),
        (
            "fn f() { let n = 1i; let bump = fn() { n += 1i; return n }; return n + bump() }; print(f())",
            "3",
        ),
    ]);
}

#[test]
fn numbers_compare_exactly_and_bools_are_not_numbers() {
    check(&[
        (
            "print([9007199254740993i == 9007199254740992i, 9007199254740993i > 9007199254740992])",
            "[false, true]",
        ),
        (
            "print([100000000000000000000i == 1e20, 100000000000000000001i > 1e20, 100000000000000000000i < 1e308 * 10])",
            "[true, true, true]",
        ),
        (
            "let n = 1e308 * 10 - 1e308 * 10; print([n == n, n != n, n < 1, n >= 1, !(n < 1)])",
            "[false, true, false, false, true]",
        ),
        (
            "let m = {100000000000000000000i: 1i, 0i: 2i}; print([m[1e20], m[-0.0]])",
            "[1, 2]",
        ),
        (
            "print([-7 % 2, 7 % -2, -6 % 2, 7.5 % 2, -5 % (1e308 * 10)])",
            "[1.0, -1.0, 0.0, 1.5, inf]",
        ),
        ("print(true + 1i)", "type: Cannot add bool and int"),
        ("print(-true)", "type: Cannot negate bool"),
        ("print([true] == [1i])", "false"),
    ]);
}

#[test]
fn functions_and_modules_show_no_internals() {
    check(&[
        (
            "fn f() { }; print([f, fn() { }])",
            "[<function f>, <function>]",
        ),
        ("(fn(a) { })()", "call: <anonymous> expected 1 args, got 0"),
        (
            "import \"std:strings\" as s; print([type(s), type(s.upper), s]); let f = s.upper; print(f(\"a\"))",
            "[\"module\", \"function\", <module std:strings>]|A",
        ),
    ]);
}

#[test]
fn exactly_once_reuses_a_result() {
    check(&[(
        "@exactly_once fn f(a) { print(\"run\"); return a }; print([f(1i), f(1i), f(2i)])",
        "run|run|[1, 1, 2]",
    )]);
}

#[test]
fn loops_of_every_shape() {
    check(&[
        (
            "for (let i = 0i;; i += 1i) { if (i == 2i) { break }; print(i) }",
            "0|1",
        ),
        (
            "for (let i = 0; i < 2; i += 1i) { print(i) }; for (let i = 2i; i > 0.5; i -= 1i) { print(i) }",
            "0.0|1.0|2|1",
        ),
        (
            "for (let i = 9223372036854775806i; i < 9223372036854775809i; i += 2i) { print(i) }",
            "9223372036854775806|9223372036854775808",
        ),
        (
            "let n = 5i; for (let i = 0i; i < n; i += 1i) { n -= 1i; if (i == 1i) { continue }; print(i) }",
            "0|2",
        ),
        (
            "for (let i = 0i; i < 2i; i += 1) { print(i) }; for (let i = 1.5; i >= 0; i = i - 1) { print(i) }",
            "0|1.0|1.5|0.5",
        ),
        (
            "let xs = [7i, 8i]; for i in [1, -0.0, 0.5, -1, 4503599627370496, 1e-300] { try { print(xs[i]) } catch e { print(e.kind) } }",
            "8|7|index|index|index|index",
        ),
        (
            "let s = \"\"; while (s != \"aa\") { s += \"a\" }; print(s)",
            "aa",
        ),
        (
            "let xs = [nil]; for x in xs { print(x); if (len(xs) < 2i) { push(xs, 1i) } }",
            "nil|1",
        ),
        (
            "for i in range(5i, 0i, -2i) { print(i); i = 0i }; for i in range(1.9) { print(i) }",
            "5|3|1|0",
        ),
        (
            "for i in range(9223372036854775807i, 9223372036854775809i) { print(i) }",
            "9223372036854775807|9223372036854775808",
        ),
        (
            "fn range(n) { return [\"own\"] }; for i in range(3i) { print(i) }",
            "own",
        ),
        (
            "for i in range(0i, 3i, 0i) { }",
            "type: Value is not iterable",
        ),
    ]);
}

#[test]
fn a_string_that_was_appended_to_is_unchanged() {
    check(&[(
        "let a = \"é\" * 200i; let b = a + \"x\"; let c = a + \"y\"; let d = b + b; print([len(a), b[200], c[200], d[401], d[201], a == \"é\" * 200i, \"\\(b)!\"[201]])",
        "[200, \"x\", \"y\", \"x\", \"é\", true, \"!\"]",
    )]);
}

#[test]
fn a_long_needle_is_matched_in_full() {
    check(&[(
        r#"let a = "a" * 70000i; let n = a + "b"; let t = "aa" + n + a + "c" + n + a
 print([index_of(t, n), last_index_of(t, n), count(t, n), len(str_split(t, n)), str_contains(t, a + "d")])"#,
        "[2, 140004, 2, 3, false]",
    )]);
}

#[test]
fn deep_and_cyclic_values() {
    let deep = "let a = []; let b = []; for i in range(100000i) { a = [a]; b = [b] }; print([a == b, copy(a) == a, len(str(a)), a <= b])";
    assert_eq!(
        transcript(&run_with(deep, &[])),
        "[true, true, 200002, true]"
    );
    check(&[
        (
            "let a = [1i]; push(a, {\"k\": [a]}); print(a)",
            "runtime: Value contains itself",
        ),
        (
            "let a = []; push(a, a); let b = copy(a); print([a == a, len(b[0][0])]); push(b, 1i); print([len(a), len(b[0])])",
            "[true, 1]|[1, 2]",
        ),
        ("let s = [1i]; print([s, s, [s]])", "[[1], [1], [[1]]]"),
    ]);
}

fn numbered(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

#[test]
fn large_functions_and_literals_compile() {
    let locals = numbered(2000, "\n", |n| format!("let v{n} = {n}i"));
    let sum = numbered(2000, " + ", |n| format!("v{n}"));
    let body = format!(
        "{locals}\nlet [p, q] = [1i, 2i]; let bump = fn() {{ v1999 += p + q }}; bump(); for i in [1i] {{ let w = i; v1998 += w }}; print({sum})"
    );
    let cases = [
        (body.clone(), "1999004"),
        (format!("fn main() {{ {body} }}"), "1999004"),
        (
            format!(
                "print([{}][49999])",
                numbered(50_000, ",", |n| format!("{n}i"))
            ),
            "49999",
        ),
        (
            format!(
                "print({{{}}}[\"k9999\"])",
                numbered(10_000, ",", |n| format!("\"k{n}\": {n}i"))
            ),
            "9999",
        ),
        (
            format!(
                "let r = {{{}}}; print(r.f0 + r.f999)",
                numbered(1000, ",", |n| format!("f{n}: {n}i"))
            ),
            "999",
        ),
        (
            format!("let x = 1i; print(len(\"{}\"))", "\\(x)-".repeat(5000)),
            "10000",
        ),
        (
            format!(
                "let x = 2999i; {}",
                numbered(3000, " else ", |n| format!(
                    "if (x == {n}i) {{ print({n}i) }}"
                ))
            ),
            "2999",
        ),
        (
            format!("fn f() {{ return f }}; print(f{})", "()".repeat(20_000)),
            "<function f>",
        ),
    ];
    for (source, expected) in cases {
        assert_eq!(
            transcript(&run_with(&source, &[])),
            expected,
            "{}",
            &source[..40]
        );
    }
    let wide = format!("fn f({}) {{ }}", numbered(300, ",", |n| format!("p{n}")));
    assert!(
        failure(&wide, &[])
            .message()
            .starts_with("Too many values in use at once")
    );
}

#[test]
fn exactly_once_tells_arguments_apart_as_equality_does() {
    check(&[
        (
            "@exactly_once fn take(c) { return recv(c) }
            let a = channel(); let b = channel(); send(a, 1i); send(b, 2i); print([take(a), take(b), take(a)])",
            "[1, 2, 1]",
        ),
        (
            r#"@exactly_once fn f(m) { print("ran") }
            f({"a": 1i, "b": [2i]}); f({"b": [2i], "a": 1i}); f({"a": "1", "b": [2i]})"#,
            "ran|ran",
        ),
    ]);
}

#[test]
fn bytes_can_be_joined_and_ordered() {
    check(&[(
        r#"import "std:encoding" as e; let a = e.hex_decode("01"); let b = e.hex_decode("ff")
        print([e.hex_encode(a + b), a < b, a + b < a])"#,
        r#"["01ff", true, false]"#,
    )]);
}

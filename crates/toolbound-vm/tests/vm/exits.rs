//! `break` and `continue` that leave a `try`, a `catch` or a `finally`.

use crate::check;

/// Loops in which `i` takes the values 1, 2 and 3, as the text before and after the body.
const LOOPS: &[(&str, &str)] = &[
    ("for i in [1i, 2i, 3i] {", "}"),
    ("for i in range(1i, 4i) {", "}"),
    ("for (let i = 1i; i < 4i; i += 1i) {", "}"),
    ("let i = 0i; while (i < 3i) { i += 1i;", "}"),
    (
        "for i in ({n: 0i, __next__: fn(s) { if (s.n < 3i) { return s.n += 1i } }}) {",
        "}",
    ),
];

/// A body that leaves by `EXIT`, and the marks that one pass makes.
const BODIES: &[(&str, &str)] = &[
    ("try { EXIT } catch e { mark(0i) }", ""),
    ("try { EXIT } finally { mark(i) }", "#"),
    ("try { throw 1i } catch e { EXIT } finally { mark(i) }", "#"),
    ("try { mark(i) } finally { EXIT }", "#"),
    ("try { throw 1i } finally { mark(i); EXIT }", "#"),
    (
        "try { try { EXIT } finally { mark(i) }; mark(0i) } catch e { } finally { mark(9i) }",
        "#9",
    ),
    (
        "try { try { throw 1i } finally { mark(i); EXIT } } catch e { mark(0i) } finally { mark(9i) }",
        "#9",
    ),
    (
        "try { } finally { try { EXIT } finally { mark(i) }; mark(0i) }",
        "#",
    ),
    (
        "try { [1i, match i { _ => EXIT }] } finally { mark([i][0i]) }",
        "#",
    ),
    (
        "try { EXIT } finally { for j in [1i, 2i] { try { continue } finally { mark(i) } } }",
        "##",
    ),
    (
        "try { for j in [1i, 2i] { try { break } finally { mark(i) } }; EXIT } finally { mark(9i) }",
        "#9",
    ),
];

#[test]
fn break_and_continue_run_each_finally_that_they_leave() {
    for (opening, closing) in LOOPS {
        for (body, marks) in BODIES {
            for (exit, passes) in [("break", 1), ("continue", 3)] {
                let source = format!(
                    "let marks = \"\"; fn mark(n) {{ marks += str(n) }}
                    try {{ {opening} {}; mark(0i) {closing}; mark(7i) }} finally {{ mark(8i) }}
                    print(marks)",
                    body.replace("EXIT", exit)
                );
                let expected: String = (1..=passes)
                    .map(|i| marks.replace('#', &i.to_string()))
                    .collect();
                check(&[(&source, &(expected + "78"))]);
            }
        }
    }
}

#[test]
fn a_finally_blocks_own_exit_wins() {
    check(&[
        (
            "for i in range(2i) { try { break } finally { print(i); continue } }",
            "0|1",
        ),
        (
            "fn f() { while (true) { try { return 1i } finally { break } }; return 2i }; print(f())",
            "2",
        ),
        (
            "fn f() { while (true) { try { break } finally { return 1i } } }; print(f())",
            "1",
        ),
        (
            "while (true) { try { break } finally { throw \"late\" } }",
            "thrown: late",
        ),
        (
            "while (true) { try { break } catch e { print(1i) } }; throw \"after\"",
            "thrown: after",
        ),
        (
            "try { break } finally { }",
            "syntax: 'break' outside a loop",
        ),
    ]);
}

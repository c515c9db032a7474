//! Common ways to write a script take time in proportion to its size, and mean what they say.

use std::time::Duration;

use crate::{check, child, failure, run_with};

#[test]
fn appending_to_a_list_that_nothing_else_holds_is_linear() {
    for body in [
        "let xs = []; for i in range(n) { xs += [i] }",
        "let xs = []; for i in range(n) { xs = xs + [str(i), i] }",
        "fn f(xs) { while (len(xs) < n) { xs += [xs[len(xs) - 1i] + xs[0i]] } }; f([1i])",
        "let xs = []; fn id(x) { return x }; fn add(x) { xs += [id(x)] }; for i in range(n) { add(i) }",
        "fn f() { let xs = []; let add = fn(x) { xs += range(2i) }; for i in range(n) { add(i) } }; f()",
        "let a = []; let b = []; for i in range(n) { a += [i]; if (b) { b += [[i]] } else { b = a } }",
    ] {
        let steps = |n| {
            let outcome = run_with(&format!("let n = {n}i; {body}"), &[]);
            assert_eq!(outcome.error(), None, "{body}");
            outcome.steps()
        };
        assert!(steps(10_000) < 11 * steps(1_000), "{body}");
    }
}

#[test]
fn appending_never_changes_a_list_that_something_else_holds() {
    // Each case starts with a list of 40 items that the next `+=` could extend in place.
    let cases = [
        ("let old = xs; xs += [1i]; print(len(old))", "40"),
        (
            "let m = {\"k\": xs}; xs += [1i]; print(len(m[\"k\"]))",
            "40",
        ),
        ("let old = push(xs, 1i); xs += [1i]; print(len(old))", "41"),
        ("let old = (xs += [1i]); xs += [1i]; print(len(old))", "41"),
        (
            "let old = match 1i { _ => xs += [1i] }; xs += [1i]; print(len(old))",
            "41",
        ),
        (
            "let get = fn() { return xs }; let old = get(); xs += [1i]; print(len(old))",
            "40",
        ),
        (
            "let len = fn(x) { return x }; let old = len(xs); xs += [1i]; print(count(old, 1i))",
            "1",
        ),
        (
            "let n = 0i; for x in xs { xs += [x]; n += 1i }; print(n)",
            "40",
        ),
        ("xs += [xs]; print(len(xs[40i]))", "40"),
        ("xs += xs; print(len(xs))", "80"),
        (
            "let old = range(50i); xs = old; xs += [1i]; print(len(old))",
            "50",
        ),
        (
            "let f = fn() { xs += [7i]; return 8i }; xs += [f()]; print([len(xs), xs[40i]])",
            "[41, 8]",
        ),
        (
            "let old = nil; let f = fn() { old = xs }; xs += [f()]; print(len(old))",
            "40",
        ),
        (
            "let f = fn() { xs += [7i]; return 40i }; try { xs[f()] } catch e { print(e.kind) }",
            "index",
        ),
        (
            "xs += [xs += [1i]]; print([len(xs), len(xs[40i])])",
            "[41, 41]",
        ),
        (
            "try { xs += [1i / 0i] } catch e { }; let old = xs; xs += [1i]; print(len(old))",
            "40",
        ),
        (
            "let old = resume(coroutine(fn() { yield xs })); xs += [1i]; print(len(old))",
            "40",
        ),
        (
            "xs = nil; for i in range(9i) { let a = range(40i); xs = a; xs += [1i]; if (len(a) > 40i) { throw i } }",
            "",
        ),
        (
            "xs = \"a\"; xs += \"b\"; print(xs); xs += [1i]",
            "ab|type: Cannot add string and list",
        ),
    ];
    for (body, expected) in cases {
        let body = format!("let xs = []; for i in range(40i) {{ xs += [i] }}; {body}");
        check(&[
            (&body, expected),
            (&format!("fn main() {{ {body} }}"), expected),
        ]);
    }
}

#[test]
fn appending_leaves_alone_a_list_that_another_module_has_read() {
    let module = "export let xs = []
        export let old = nil
        export fn fill() { for i in range(40i) { xs += [i] } }
        export fn keep() { old = xs }";
    let source = r#"import "./m" as m
        import { xs } from "./m"
        m.fill(); let mine = m.xs; m.fill()
        xs += [1i]; m.keep(); xs += [1i]
        print([len(mine), len(m.old)])"#;
    let script = toolbound_vm::Script::new(source).loader(|_| Ok(Some(module.into())));
    assert_eq!(crate::transcript(&script.run()), "[40, 81]");
}

#[test]
fn a_script_that_spends_its_budget_copying_lists_is_told_of_push() {
    for body in [
        "let m = {\"k\": []}; while (true) { m[\"k\"] += [1i] }",
        "let r = {xs: []}; while (true) { r.xs = r.xs + [1i] }",
        "let xs = []; while (true) { xs += [1i]; let old = xs }",
    ] {
        for limit in [("max_steps", "1000000"), ("direct_timeout", "100ms")] {
            let error = failure(body, &[limit]);
            assert!(
                error.hint().is_some_and(|hint| hint.contains("`push(")),
                "{error}"
            );
        }
    }
    let error = failure("[1i] + [2i]; while (true) { }", &[("max_steps", "1000")]);
    assert!(error.hint().is_some_and(|hint| !hint.contains("push")));
}

#[test]
fn compiling_is_linear_in_a_functions_variables() {
    let time_for = |count: usize| {
        let each = |line: fn(usize) -> String| (0..count).map(line).collect::<String>();
        let declared = each(|i| format!("let v{i}=1i\n"));
        let used = each(|i| format!("t+=v{i}\n"));
        let source = format!(
            "fn f() {{ let t = 0i\n{declared}{used} return fn() {{ {used} return t }} }}\nprint(f()())"
        );
        let before = child::processor_time();
        let outcome = run_with(&source, &[("max_source_size", "4MiB")]);
        assert_eq!(crate::transcript(&outcome), (2 * count).to_string());
        child::processor_time() - before
    };
    let (small, large) = (time_for(4_000), time_for(40_000));
    // Quadratic work would take a hundred times as long.
    assert!(
        large < 30 * small.max(Duration::from_millis(10)),
        "{small:?}, then {large:?}"
    );
}

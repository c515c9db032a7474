//! The place, message and hint of each kind of mistake.

use std::fmt::Write;

use insta::assert_snapshot;

use crate::parse;

/// One script a line, with `⏎` for a line break.
fn report(scripts: &str) -> String {
    let mut report = String::new();
    for script in scripts.trim().lines().map(str::trim) {
        let error = parse(&script.replace('⏎', "\n")).expect_err(script);
        let (line, column) = (error.line(), error.column());
        writeln!(report, "{script}\n    {line}:{column} {}", error.message()).unwrap();
        if let Some(hint) = error.hint() {
            writeln!(report, "    hint: {hint}").unwrap();
        }
    }
    report
}

#[test]
fn python_habits() {
    assert_snapshot!(report(
        r#"
        def f(x):⏎  return 'x'
        let ok = a and b
        if (a or b) {}
        if (not a) {}
        let b = not a
        if (a is nil) {}
        if (k in m) {}
        if (k not in m) {}
        if (a) {} elif (b) {}
        if x > 1:⏎  print(x)
        if (x):⏎  print(x)
        for x in xs:⏎  print(x)
        for k, v in m {}
        let s = 'a'
        let s = f"n={n}"
        let s = r"\d"
        let s = "\d+"
        let s = """a"""
        let s = "\(x:.2f)"
        let t = xs[1:3]
        let t = xs[:3]
        let y = a if c else b
        let y = [x for x in xs]
        let f = lambda x: x
        let y = x ** 2
        let a, b = pair
        print(a // 2)⏎print(b)
        print(a, b)
        print "a"
        fn f(a = 1) {}
        import json
        import re
        from json import loads
        raise "no"
        try {} except e {}
        "#
    ));
}

#[test]
fn javascript_habits() {
    assert_snapshot!(report(
        r#"
        const x = 1
        var x = 1
        let x
        function f(a) {}
        let f = function(a) { return a }
        let f = x => x
        let f = () => 1
        map(xs, (a, b) => a)
        let s = `a${b}`
        if (a === b) {}
        i++
        i--⏎f()
        for (let i = 0; i < 3; i++) {}
        x %= 2
        let y = c ? a : b
        if x {}
        if (x) return 1
        for (x of xs) {}
        for (const x of xs) {}
        for (let x in xs) {}
        for x of xs {}
        switch (x) {}
        let r = await f()
        throw new Error("x")
        try {} catch {}
        /* note */
        let p = /a+/
        let ys = [...xs]
        let n = 0xff
        let n = .5
        let n = 1.⏎f()
        let r = {a, b}
        "#
    ));
}

#[test]
fn grammar_faults() {
    assert_snapshot!(report(
        r#"
        let step = 1
        step = 1
        print(r.from)
        let r = {action: 1}
        let r = {a: 1, "b": 2}
        {a: 1}
        let x = 1 +⏎2
        let x = a⏎  && b
        let x =
        f(1, [2, 3)
        fn f() {⏎  if (a) {⏎}
        }
        1 = 2
        let s = "open
        let s = "\(x"
        let s = "\(m[\"k\"])"
        let s = "\()"
        let s = "\(1 2)"
        let s = "\x4"
        let s = "\ud83d"
        match x { _ => 1, 2 => 3 }
        match x {}
        fn f() { import "std:json" }
        export let [a] = b
        @cached fn f() {}
        let é = 1
        "#
    ));
}

#[test]
fn flow_faults() {
    assert_snapshot!(report(
        r#"
        workflow w {}
        workflow w { let x = 1 }
        workflow w { step a {} step a {} }
        workflow w(a) { step a {} }
        workflow w { step a after b {} }
        workflow w { step a with {retry: 1} {} }
        workflow w { step a when x > 1 {} }
        workflow w { step a when reached("x") {} }
        workflow w { step a { checkpoint 1 } }
        workflow w { step a { action run "x" } }
        action tool "x" with {}
        goal g over w { until reached("a") }
        goal g over w { until reached("b") budget {max_iterations: 1} } workflow w { step a {} }
        "#
    ));
}

#[test]
fn an_error_shows_its_line() {
    assert_snapshot!(parse("let a = 1\r\n\tlet é = 'x'").unwrap_err(), @r"
    line 2, column 6: Identifiers must use ASCII letters only: 'é'
    2 |  let é = 'x'
      |      ^
    ");
}

#[test]
fn an_error_is_short_and_inert_whatever_the_script() {
    let long = "x".repeat(100_000);
    for script in [
        format!("let {long} {long}"),
        format!("let \"\u{1b}[2J{long}\""),
        format!("1{long}"),
    ] {
        let text = parse(&script).unwrap_err().to_string();
        assert!(text.len() < 600 && !text.contains('\u{1b}'), "{text}");
    }
}

//! What a script's author is told when it fails.

use serde_json::json;

use crate::scene::{assert_has, assert_says, project};
use crate::{output, run};

crate::tests![
    an_error_has_its_name_message_and_line,
    each_wrong_expectation_gets_its_hint,
    a_script_in_the_other_language_is_told_so,
    a_rejection_fails_the_script_unless_something_handles_it,
    a_promise_that_nothing_can_settle_fails_at_once,
    check_compiles_and_runs_nothing,
    a_timer_that_outlives_the_script_is_named,
    the_engines_fault_in_loose_equality_gets_a_note,
];

fn an_error_has_its_name_message_and_line() {
    let project = project("max_error_length = 100");
    let cut = format!("Error: {}…", "e".repeat(92));
    for (source, kind, message, line, column) in [
        (
            "const a = ;",
            "syntax",
            "SyntaxError: unexpected token",
            1,
            11,
        ),
        (
            "if (1) {\n  go()\n\n",
            "syntax",
            "unexpected end of the script",
            2,
            7,
        ),
        (
            "await tools.echo();\n'é€' + null.x",
            "type",
            "TypeError: cannot read property 'x' of null",
            2,
            8,
        ),
        (
            "await tools.echo();\nthrow {code: 3}",
            "thrown",
            "{\"code\":3}",
            2,
            7,
        ),
        (
            "async function f() {\n throw 'no'\n}\nawait f()",
            "thrown",
            "no",
            2,
            8,
        ),
        (
            "setTimeout(() => {\n missing })",
            "name",
            "ReferenceError: missing is not defined",
            2,
            2,
        ),
        ("\nawait tools.off()", "tool", "Error (blocked): ", 2, 12),
        (
            "\nawait import('fs')",
            "name",
            "could not load module",
            2,
            7,
        ),
        ("throw new Error('e'.repeat(1e6))", "thrown", &cut, 1, 17),
    ] {
        let error = &run(&project, source)["error"];
        let text = source.lines().nth(line - 1);
        assert_has(
            error,
            json!({"kind": kind, "line": line, "source_line": text}),
        );
        assert!(
            error["column"].as_u64().unwrap().abs_diff(column) <= 12,
            "{error}"
        );
        assert_says(&error["message"], message);
    }
    assert_eq!(run(&project, "'é€' + nil")["error"]["column"], 8);
    assert_eq!(
        output(
            &project,
            "try {\n nil } catch (error) { return error.stack }"
        ),
        "ReferenceError: nil is not defined\n    at $script (script:2:2)\n"
    );
}

fn each_wrong_expectation_gets_its_hint() {
    let project = project("");
    project.allow("git-log | /bin/echo | GREEN\nsearch | /bin/echo | GREEN");
    for (source, hint) in [
        ("const n: number = 1", "TypeScript"),
        ("function f(row: Row, all?: boolean) {}", "TypeScript"),
        ("const f = (a): void => {}", "TypeScript"),
        ("interface Row { n: number }", "TypeScript"),
        ("const rows = [] as Row[]", "TypeScript"),
        ("const seen = new Map<string, number>()", "TypeScript"),
        ("const n = new Map().get(1)!.size", "TypeScript"),
        ("const fs = require('fs')", "no modules"),
        ("import {x} from 'fs'", "no modules"),
        ("await fetch('https://example.com')", "no network"),
        ("process.exit(1)", "not Node"),
        ("await tools.serch()", "`tools.search`"),
        ("await tools.git_log()", "`tools[\"git-log\"]`"),
        ("await tools.git-log()", "`tools[\"git-log\"]`"),
        ("await search()", "`tools.search`"),
        ("console.log(tools.search().stdout)", "await"),
        ("const [a] = Promise.all([])", "await"),
        ("return JSON.stringify([1].map(async n => n))", "await"),
        ("[1].map(n => await tools.search())", "`async`"),
        ("return `a${tools.search()}`", "await"),
        ("new Set<string>([])", "TypeScript"),
        ("(await tools.search()).split(' ')", "`stdout`"),
        ("console.log(“hi”)", "curly"),
        ("```js\nreturn 1\n```", "without the ```"),
    ] {
        let result = run(&project, source);
        let given = result["error"]["hint"].as_str().unwrap_or_default();
        assert!(given.contains(hint), "{source}: {result}");
    }
    for plain_mistake in [
        "const a = {n: 1,, m: 2}",
        "null.x",
        "f(a ? b : C",
        "await tools.search({p: 'x: string'};",
    ] {
        let hint = run(&project, plain_mistake)["error"]["hint"].to_string();
        assert!(
            ["TypeScript", "Nodus", "async"]
                .iter()
                .all(|word| !hint.contains(word)),
            "{hint}"
        );
    }
}

fn a_script_in_the_other_language_is_told_so() {
    let project = project("");
    let nodus = "let r = tool_call(\"echo\", {})\nprint(r[\"ok\"])";
    assert_says(&run(&project, nodus)["error"]["hint"], "looks like Nodus");
    for source in ["const r = await tools.echo()", "console.log(\"hi\")"] {
        let result = project.run(&["run", "--json", "-e", source]).json();
        assert_says(&result["error"]["hint"], "looks like JavaScript");
    }
    let slip = project.run(&["run", "-e", "const n = 1i\nprint(n + 1i)"]);
    assert!(!slip.stderr.contains("looks like"), "{slip:?}");
}

fn a_rejection_fails_the_script_unless_something_handles_it() {
    let project = project("");
    for source in [
        "Promise.reject(new Error('lost')); console.log('on')",
        "(async () => { await tools.echo(); throw new Error('lost') })(); console.log('on')",
        "setInterval(() => {}, 50); Promise.reject(new Error('lost')); console.log('on')",
        "queueMicrotask(() => { throw new Error('lost') }); console.log('on')",
    ] {
        let result = run(&project, source);
        assert_has(&result, json!({"status": "failed", "output": "on\n"}));
        assert_says(&result["error"]["message"], "Error: lost");
    }
    let late = "const off = tools.off(); await tools.sh({script: 'sleep 0.1'}); return off.catch(error => error.kind)";
    assert_eq!(output(&project, late), "blocked\n");
}

fn a_promise_that_nothing_can_settle_fails_at_once() {
    let project = project("direct_timeout = 'unlimited'");
    let result = run(&project, "console.log('a'); await new Promise(() => {})");
    assert_has(
        &result,
        json!({"output": "a\n", "error": {"kind": "deadlock"}}),
    );
}

fn check_compiles_and_runs_nothing() {
    let project = project("");
    project.write(
        "good.js",
        "await tools.sh({script: 'touch ran'}); while (true);",
    );
    project.write("bad.js", "let a;\nlet n: number;\n");
    insta::assert_snapshot!(project.run(&["check", "good.js", "bad.js"]).transcript(), @"
    error: SyntaxError: expecting ';'
      --> bad.js:2:6
     2 | let n: number;
       |      ^
       = help: this is plain JavaScript; remove the TypeScript types

    1 fault, no warnings
    [exit 1]
    ");
    for stray in [
        "} tools.sh({script: 'touch ran'}); function f() {",
        "}); (async function () {",
    ] {
        project.write("stray.js", stray);
        assert!(
            project
                .run(&["check", "stray.js"])
                .stdout
                .contains("SyntaxError")
        );
        assert_eq!(run(&project, stray)["error"]["kind"], "syntax");
    }
    assert!(!project.workspace().join("ran").exists());
}

fn a_timer_that_outlives_the_script_is_named() {
    let result = run(
        &project("direct_timeout = '2s'"),
        "setTimeout(() => {}, 1e6)",
    );
    assert_says(&result["error"]["hint"], "clearTimeout");
}

/// Once the engine gives `true`, the note and the manual's warning can go.
fn the_engines_fault_in_loose_equality_gets_a_note() {
    let project = project("");
    let result = run(
        &project,
        "const a = 'x'.repeat(600), b = a + a\nreturn b == a.repeat(2)",
    );
    assert_eq!(result["output"], "false\n");
    assert_says(&result["notes"][0], "line 2");
    let harmless = run(
        &project,
        "const a = 'a == b'; return a == null || a != 'c' || a === a",
    );
    assert!(harmless["notes"].is_null(), "{harmless}");
}

//! From a caller's values to argv.

use insta::assert_snapshot;
use toolbound_allowlist::Value::{self, Bool, Float, Int, List, Null, Other, Text};

use crate::support::{Site, allowed, parse};

fn calls(fields: &str, command_lines: &[&str]) -> String {
    Site::new().calls(fields, command_lines)
}

/// Gives each value in turn to the parameter `name`.
fn give(fields: &str, name: &str, values: &[Value<'_>]) -> String {
    let (site, row) = (Site::new(), format!("t→/x→GREEN→{fields}"));
    let call =
        |value: &Value<'_>| format!("{value:?}: {}", site.call(&row, &[(name, value.clone())]));
    values.iter().map(call).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_free_row_passes_args_untouched() {
    let values = [
        Null,
        Text("a b"),
        List(vec![Text("-x"), Text(""), Int(3)]),
        List(vec![Null]),
        Text("a\0"),
    ];
    assert_snapshot!(give("", "args", &values), @r#"
    Null: []
    Text("a b"): ["a b"]
    List([Text("-x"), Text(""), Int(3)]): ["-x", "", "3"]
    List([Null]): `args` cannot be null; give text
    Text("a\0"): `args` holds a NUL character; remove it; no argument can carry one
    "#);
}

#[test]
fn a_pinned_row_ignores_args_and_says_so() {
    assert_snapshot!(give("status", "args", &[List(vec![Text("selfswap")]), List(vec![])]), @r#"
    List([Text("selfswap")]): ["status"]`args` was ignored: this tool's arguments are pinned
    List([]): ["status"]
    "#);
    assert_snapshot!(give("→args=none", "args", &[Text("x")]), @r#"Text("x"): []`args` was ignored: this tool's arguments are pinned"#);
}

#[test]
fn unknown_missing_and_repeated_names_are_refused() {
    assert_snapshot!(calls("{pattern:text}", &["", "patern=a", "stdin=a", "pattern=a pattern=b"]), @"
    () `pattern` is missing; give text
    (patern=a) `patern` is not a parameter of `t`; did you mean `pattern`?
    (stdin=a) `stdin` is not a parameter of `t`; it takes `pattern`
    (pattern=a pattern=b) `pattern` is given twice; give it once
    ");
}

#[test]
fn ints() {
    let values = [
        Int(1),
        Int(100),
        Int(0),
        Int(101),
        Text("5"),
        Text("+05.0"),
        Float(5.0),
        Float(5.5),
        Float(f64::NAN),
        Bool(true),
        Text(""),
        Other,
    ];
    assert_snapshot!(give("{x:int(1..100)=20}", "x", &values), @r#"
    Int(1): ["1"]
    Int(100): ["100"]
    Int(0): `x` cannot be 0; give a whole number from 1 to 100
    Int(101): `x` cannot be 101; give a whole number from 1 to 100
    Text("5"): ["5"]
    Text("+05.0"): ["5"]
    Float(5.0): ["5"]
    Float(5.5): `x` cannot be the number 5.5; give a whole number from 1 to 100
    Float(NaN): `x` cannot be the number NaN; give a whole number from 1 to 100
    Bool(true): `x` cannot be the bool true; give a whole number from 1 to 100
    Text(""): ["20"]
    Other: `x` cannot be a value of this kind; give a whole number from 1 to 100
    "#);
    assert_snapshot!(give("-n{x:int}", "x", &[Int(-5), Float(1e17), Text("9223372036854775808")]), @r#"
    Int(-5): ["-n-5"]
    Float(1e17): `x` cannot be the number 1e17; give a whole number
    Text("9223372036854775808"): `x` cannot be `9223372036854775808`; give a whole number
    "#);
}

#[test]
fn words_enums_and_flags() {
    assert_snapshot!(calls("{x:word}", &["x=origin/a-b_1.2:c", "x=a..b", "x=.a", "x=a;b", "x="]), @r#"
    (x=origin/a-b_1.2:c) ["origin/a-b_1.2:c"]
    (x=a..b) `x` cannot be `a..b`; give an ASCII letter, digit or `_`, then those or `. : / -`, with no `..`
    (x=.a) `x` cannot be `.a`; give an ASCII letter, digit or `_`, then those or `. : / -`, with no `..`
    (x=a;b) `x` cannot be `a;b`; give an ASCII letter, digit or `_`, then those or `. : / -`, with no `..`
    (x=) `x` cannot be empty; give an ASCII letter, digit or `_`, then those or `. : / -`, with no `..`
    "#);
    assert_snapshot!(give("{x:enum(a|1)}", "x", &[Text("a"), Int(1), Text("A"), List(vec![Text("a")])]), @r#"
    Text("a"): ["a"]
    Int(1): ["1"]
    Text("A"): `x` cannot be `A`; give one of `a`, `1`
    List([Text("a")]): `x` cannot be a list; give one of `a`, `1`
    "#);
    assert_snapshot!(give("{x:flag(--all)}", "x", &[Bool(true), Text("true"), Text("false"), Null, Int(1)]), @r#"
    Bool(true): ["--all"]
    Text("true"): ["--all"]
    Text("false"): []
    Null: []
    Int(1): `x` cannot be 1; give true or false
    "#);
}

#[test]
fn no_value_becomes_an_option() {
    assert_snapshot!(calls("-- {x:text}", &["x=-oout.txt", "x=@file", "x=a-b"]), @r#"
    (x=-oout.txt) `x` cannot be `-oout.txt`, which the program could take for an option; give a value that does not start with `-` or `@`
    (x=@file) `x` cannot be `@file`, which the program could take for an option; give a value that does not start with `-` or `@`
    (x=a-b) ["--", "a-b"]
    "#);
    assert_snapshot!(calls("{-k x:text?} {n:int?} --e={e:text?} {a:any?}", &["x=-v", "n=-1", "e=-v a=-v"]), @r#"
    (x=-v) `x` cannot be `-v`, which the program could take for an option; give a value that does not start with `-` or `@`
    (n=-1) `n` cannot be `-1`, which the program could take for an option; give a value that does not start with `-` or `@`
    (e=-v a=-v) ["--e=-v", "-v"]
    "#);
    assert_snapshot!(calls("{a:text}{b:text}", &["a= b=-v", "a=x b=-v"]), @r#"
    (a= b=-v) `b` cannot be `-v`, which the program could take for an option; give a value that does not start with `-` or `@`
    (a=x b=-v) ["x-v"]
    "#);
    assert_snapshot!(calls("{a:text}-{b:text}", &["a= b=-output", "a=1 b=2"]), @r#"
    (a= b=-output) `a` cannot be empty, since the rest of its argument would read as an option; give it a value
    (a=1 b=2) ["1-2"]
    "#);
    assert_snapshot!(calls("-e{a:text} --f={b:text} {b:text}", &["a= b=x", "a=x b="]), @r#"
    (a= b=x) `a` cannot be empty, since its flag would be left without a value; give it a value
    (a=x b=) ["-ex", "--f=", ""]
    "#);
    assert_snapshot!(give("{x:text...}", "x", &[List(vec![Text("a"), Text("-b")])]), @r#"List([Text("a"), Text("-b")]): `x` cannot be `-b`, which the program could take for an option; give a value that does not start with `-` or `@`"#);
}

#[test]
fn optional_values_drop_their_whole_argument() {
    assert_snapshot!(calls("{from:int?},{to:int?}p {-k k:text?} end", &["", "from=1 to=2 k=a", "from=1", "k="]), @r#"
    () ["end"]
    (from=1 to=2 k=a) ["1,2p", "-k", "a", "end"]
    (from=1) `to` is missing, and `from` needs it; give both or neither
    (k=) ["end"]
    "#);
}

#[test]
fn lists_repeat_their_whole_argument() {
    let values = [Null, Text("a b"), List(vec![Text("a"), Text("b")])];
    assert_snapshot!(give("{-e x:text...} --{k:word=key}={x:text...}", "x", &values), @r#"
    Null: []
    Text("a b"): ["-e", "a b", "--key=a b"]
    List([Text("a"), Text("b")]): ["-e", "a", "-e", "b", "--key=a", "--key=b"]
    "#);
}

#[test]
fn a_value_is_never_read_as_a_template() {
    assert_snapshot!(calls("'{a:text} {b:text}'→args=quoted", &["a={b:text} b='\\"]), @r#"(a={b:text} b='\) ["{b:text} '\\"]"#);
}

#[test]
fn quotes_group_only_when_asked_to() {
    let field = r#"'a b' "c \"d\" \e" f\ g '' \{x:int} 'it'\''s'"#;
    assert_snapshot!(calls(&format!("{field}→args=quoted"), &[""]), @r#"() ["a b", "c \"d\" \\e", "f g", "", "{x:int}", "it's"]"#);
    assert_snapshot!(calls("'a b' c\\ d", &[""]), @r#"() ["'a", "b'", "c\\", "d"]"#);
}

#[test]
fn stdin_is_kept_apart_from_argv() {
    let (site, allowlist) = (Site::new(), parse("t→/x→GREEN→a→stdin=on"));
    let bind =
        |value| allowed(&allowlist, "t").bind(&[("stdin", value)], &site.workspace, &site.limits);
    let call = bind(Text("-\0")).unwrap();
    assert_eq!(
        (call.stdin(), call.argv()),
        ("-\0", &["/x".into(), "a".into()][..])
    );
    assert_eq!(bind(Null).unwrap().stdin(), "");
    assert_snapshot!(bind(Other).unwrap_err(), @"`stdin` cannot be a value of this kind; give text");
}

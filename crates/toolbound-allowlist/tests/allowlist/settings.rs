//! `cwd=` and `set=` with placeholders, `approve=`, `interactive=` and `launcher=`.

use insta::assert_snapshot;
use toolbound_allowlist::internal::{variables, verdict_for_runtime};
use toolbound_allowlist::{Value, Verdict};

use crate::support::{Site, parse, verdicts};

/// The folder, the variables and the arguments of each call, given as in `a=1 b=2`.
fn calls(site: &Site, fields: &str, command_lines: &[&str]) -> String {
    let allowlist = parse(&format!("t→/bin/t→GREEN→{fields}"));
    let Verdict::Allowed(row) = verdict_for_runtime(&allowlist.entry("t").unwrap()) else {
        panic!("{}", site.check(&format!("t→/bin/t→GREEN→{fields}")));
    };
    let mut lines = Vec::new();
    for line in command_lines {
        let pairs = line
            .split_whitespace()
            .map(|pair| pair.split_once('=').unwrap());
        let values = Vec::from_iter(pairs.map(|(name, text)| (name, Value::Text(text))));
        lines.push(match row.bind(&values, &site.workspace, &site.limits) {
            Ok(call) => {
                let cwd = call.cwd().strip_prefix(&site.top).unwrap().display();
                format!(
                    "({line}) {cwd} {:?} {:?}",
                    variables(&call),
                    &call.argv()[1..]
                )
            }
            Err(refusal) => format!("({line}) {refusal}"),
        });
    }
    lines.join("\n")
}

#[test]
fn a_caller_chooses_a_folder_inside_the_workspace_and_paths_count_from_there() {
    let site = Site::new().with(|workspace, top| workspace.state_folder(top.join("ws/state")));
    site.file("ws/state/key", 0o600);
    site.file("ws/sub/file", 0o644);
    site.link("ws/in", "TOP/ws/sub");
    site.link("ws/out", "TOP");
    let lines = [
        "",
        "folder=sub file=file",
        "folder=in file=../x",
        "folder=..",
        "folder=out",
        "folder=~",
        "folder=sub/file",
        "folder=state",
    ];
    assert_snapshot!(calls(&site, "{file:path?}→cwd={folder:path=.}", &lines), @r#"
    () ws [] []
    (folder=sub file=file) ws/sub [] ["file"]
    (folder=in file=../x) ws/sub [] ["../x"]
    (folder=..) `folder` cannot be `..`, which leads outside the workspace; give a path inside it
    (folder=out) `folder` cannot be `out`, which leads outside the workspace; give a path inside it
    (folder=~) `folder` names `~`, which is not a folder; give a folder that exists, counted from the workspace
    (folder=sub/file) `folder` names `sub/file`, which is not a folder; give a folder that exists, counted from the workspace
    (folder=state) `folder` cannot be `state`, which is in the state folder; no tool may be given it, so choose another
    "#);
    assert_snapshot!(calls(&site, "{n:word?}→cwd=s{n:word?}", &["", "n=ub", "n=x", "n=ub/../.."]), @r#"
    () ws [] []
    (n=ub) ws/sub [] ["ub"]
    (n=x) `n` names `sx`, which is not a folder; give a folder that exists, counted from the workspace
    (n=ub/../..) `n` cannot be `ub/../..`; give an ASCII letter, digit or `_`, then those or `. : / -`, with no `..`
    "#);
}

#[test]
fn a_variable_takes_a_checked_value_or_is_left_unset() {
    let fields = "{n:int=1}→set=N=n{n:int=1},MODE={mode:enum(a,b|c)?} set=V={v:flag(1)} set=F={f:path?},T={t:text?}";
    let lines = [
        "",
        "n=-2",
        "n=2 mode=a,b v=true f=sub t=-$x",
        "mode=d",
        "f=../x",
    ];
    assert_snapshot!(calls(&Site::new(), fields, &lines), @r#"
    () ws [("N", "n1")] ["1"]
    (n=-2) `n` cannot be `-2`, which the program could take for an option; give a value that does not start with `-` or `@`
    (n=2 mode=a,b v=true f=sub t=-$x) ws [("N", "n2"), ("MODE", "a,b"), ("V", "1"), ("F", "sub"), ("T", "-$x")] ["2"]
    (mode=d) `mode` cannot be `d`; give one of `a,b`, `c`
    (f=../x) `f` cannot be `../x`, which leads outside the workspace; give a path inside it
    "#);
}

#[test]
fn a_program_that_only_spawns_is_not_given_a_row_that_needs_more() {
    assert_snapshot!(verdicts(
        "a→/bin/t→GREEN→x→approve=user\n\
         b→/bin/t→GREEN→x→interactive=pty\n\
         c→/bin/t→GREEN→x→set=A={a:word}\n\
         d→/bin/t→GREEN→x→cwd={a:path} interactive=off launcher=on\n\
         e→/bin/t→GREEN→x→env=A={a:word}"
    ), @"
    NeedsRuntime: `a` is blocked by line 1 of the allowlist: `approve=user` needs more than starting a program; call it through `toolbound-runtime`
    NeedsRuntime: `b` is blocked by line 2 of the allowlist: `interactive=pty` needs more than starting a program; call it through `toolbound-runtime`
    NeedsRuntime: `c` is blocked by line 3 of the allowlist: `set=A={a:word}` needs more than starting a program; call it through `toolbound-runtime`
    d: t x
    e: t x
    ");
}

#[test]
fn faults() {
    let options = [
        "approve=yes",
        "approve=user approve=operator",
        "interactive=tty",
        "interactive=on stdin=on lane=auto",
        "launcher=on",
        "launcher=on sandbox=off",
        "set=A",
        "set=A=1 env=A=2",
        "set=A={a:word...}",
        "set=A={a:word},B={a:int}",
        "set=A={a:word",
        "cwd={a:text}",
        "cwd=sub/{a:path}",
        "cwd={a:path...}",
        "cwd={a:path} set=A={a:path}",
    ];
    let rows = options
        .iter()
        .enumerate()
        .map(|(row, options)| format!("t{row}→/bin/true→GREEN→x→{options}\n"));
    let rows = String::from_iter(rows)
        + "u→/bin/true→GREEN→x approve=user\nv→builtin:read→GREEN→→interactive=on approve=user";
    assert_snapshot!(Site::new().check(&rows), @"
    1 fault [approve=yes] `approve` cannot be `yes`; write `user` or `operator`, or leave it out
    2 fault [approve=operator] `approve` is set twice; keep one
    3 fault [interactive=tty] `interactive` cannot be `tty`; write `on`, `pty` or `off`
    4 fault [stdin=on] an interactive job gets its input from `toolbound_input`; remove `stdin=on`
    4 fault [lane=auto] an interactive call is always a job; remove `lane=auto`
    5 fault [launcher=on] `launcher=on` is for a sandboxed row, and this one would run a caller's code unconfined; set `sandbox=on`, or remove it
    6 fault [launcher=on] `launcher=on` is for a sandboxed row, and this one would run a caller's code unconfined; set `sandbox=on`, or remove it
    7 fault [set=A] `set` cannot be `A`; write `set=NAME={name:type}`
    8 fault [env=A=2] the variable `A` is named twice; keep one; `secret` passes a variable on by itself
    9 fault [{a:word...}] a variable cannot hold a list; remove the `...`
    10 fault [{a:int}] `a` is declared twice, differently; write both alike, or rename one
    11 fault [{a:word] this placeholder is not closed; end it with `}`
    12 fault [{a:text}] the type of `a` does not suit a folder; use `path`, `word`, `enum` or `int`
    13 fault [{a:path}] `a` can be any path, so nothing can stand beside it; use `word` or `enum` for a part of the folder's name
    14 fault [{a:path...}] a call has one working folder; remove the `...`
    15 fault [{a:path}] `a` is the working folder, and cannot also be a path inside it; write `.` there
    16 fault [approve=user] the option `approve=user` stands among the arguments; options follow one more tab; if it is an argument, quote it and add `args=quoted`
    17 fault [interactive=on] `interactive` means nothing for a built-in tool, which is always confined in its own way; remove it
    ");
}

#[test]
fn launchers_and_what_ends_their_warning() {
    let site = Site::new();
    for program in ["sh", "python3", "make", "t"] {
        site.file(program, 0o755);
    }
    assert_snapshot!(site.check(
        "a→TOP/sh→GREEN→-c {x:text}→sandbox=on\n\
         b→TOP/sh→GREEN→-c {x:text}→sandbox=on launcher=on\n\
         c→TOP/t→GREEN→x→approve=user timeout=1m\n\
         d→TOP/python3→GREEN→-q→interactive=pty\n\
         e→TOP/python3→GREEN→-m pdb app.py→interactive=on\n\
         f→TOP/python3→GREEN→app.py→interactive=on\n\
         g→TOP/t→GREEN→x→set=LD_PRELOAD={x:path}\n\
         h→TOP/t→GREEN→x→set=PATH={x:enum(/bin|/usr/bin)},LEVEL={y:text}\n\
         i→TOP/make→GREEN→test→set=N={n:int},WHO={x:text}"
    ), @"
    1 warning [{x:text}] `sh` executes what a caller puts in `x`; use `enum` or `int`, or pin the code and pass the value as data after it; if that is meant, add `launcher=on`
    3 warning [approve=user] `d` on line 4 runs a caller's code without a sandbox, so a caller can approve its own calls through it; give `d` `sandbox=on`, or pin what it runs
    4 warning [interactive=pty] `python` executes what a caller sends it; confine it with a sandbox
    5 warning [interactive=on] `python` executes what a caller sends it; confine it with a sandbox
    7 warning [LD_PRELOAD] through `LD_PRELOAD`, a caller can choose code to run; use `enum`, or set it with `env=`
    9 warning [WHO] through `WHO`, a caller can choose code to run; use `enum`, or set it with `env=`
    ");
}

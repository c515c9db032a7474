//! Rows that run, but deserve a second look.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;

use crate::support::Site;

/// Checks one row for each command, such as `sh -c {x:text}`, with a program of that name.
fn check(commands: &[&str]) -> String {
    let site = Site::new();
    let rows = commands.iter().enumerate().map(|(row, command)| {
        let (program, fields) = command.split_once(' ').unwrap_or((command, ""));
        site.file(program, 0o755);
        format!("t{row}→TOP/{program}→GREEN→{fields}\n")
    });
    site.check(&rows.collect::<String>())
}

#[test]
fn launchers_with_free_arguments() {
    assert_snapshot!(check(&["sh", "env", "xargs", "python3.12", "find -- . {x:any...}", "git log {x:any...}"]), @"
    1 warning [TOP/sh] with free arguments, `sh` can run any program; pin the arguments, and give callers typed placeholders other than `any`
    2 warning [TOP/env] with free arguments, `env` can run any program; pin the arguments, and give callers typed placeholders other than `any`
    3 warning [TOP/xargs] with free arguments, `xargs` can run any program; pin the arguments, and give callers typed placeholders other than `any`
    4 warning [TOP/python3.12] with free arguments, `python` can run any program; pin the arguments, and give callers typed placeholders other than `any`
    5 warning [{x:any...}] with free arguments, `find` can run any program; pin the arguments, and give callers typed placeholders other than `any`
    6 warning [{x:any...}] with free arguments, `git` can run any program; pin the arguments, and give callers typed placeholders other than `any`
    ");
}

#[test]
fn values_that_are_executed() {
    assert_snapshot!(check(&[
        "make {x:text}",
        "sed -n --expression={x:text} {f:path}",
        "awk -v a=1 {x:text}",
        "sqlite3 db {x:text}",
        "sqlite3 db→stdin=on",
        "bash -o pipefail -c 'cat {x:path}'→args=quoted",
        "python3 {x:path}",
        "git -C sub {x:word}",
        "env A=1 timeout 5 sh -c {x:text}",
        "sh -s→stdin=on",
    ]), @"
    1 warning [{x:text}] `make` executes what a caller puts in `x`; use `enum` or `int`, or pin the code and pass the value as data after it
    2 warning [{x:text}] `sed` executes what a caller puts in `x`; pin `--sandbox` among the arguments
    3 warning [{x:text}] `awk` executes what a caller puts in `x`; use `enum` or `int`, or pin the code and pass the value as data after it
    4 warning [{x:text}] `sqlite3` executes what a caller puts in `x`; pin `-safe` among the arguments
    5 warning [stdin=on] `sqlite3` executes what a caller puts in `stdin`; pin `-safe` among the arguments
    6 warning [{x:path}] `bash` executes what a caller puts in `x`; use `enum` or `int`, or pin the code and pass the value as data after it
    7 warning [{x:path}] `python` executes what a caller puts in `x`; use `enum` or `int`, or pin the code and pass the value as data after it
    8 warning [{x:word}] `git` executes what a caller puts in `x`; use `enum` or `int`, or pin the code and pass the value as data after it
    9 warning [{x:text}] `sh` executes what a caller puts in `x`; use `enum` or `int`, or pin the code and pass the value as data after it
    10 warning [stdin=on] `sh` executes what a caller puts in `stdin`; use `enum` or `int`, or pin the code and pass the value as data after it
    ");
}

#[test]
fn careful_rows_get_no_warning() {
    let careful = check(&[
        "seq",
        "git log {-n n:int?} {all:flag(--all)} {rev:word=HEAD} -- {paths:path...}",
        "make -s {target:word}",
        "sed -n {from:int},{to:int}p {file:path}",
        "awk -v x={x:text} '{print x}'→args=quoted",
        "sqlite3 -safe {db:path} {sql:text}",
        "python3 -m pytest {-k x:text?}",
        "python3 tool.py -c {x:text} {rest:any...}→stdin=on",
        "sh -c 'echo \"$1\"' sh {x:text}→args=quoted",
        "timeout 5 grep --file={p:path} {x:text}",
        "find {p:path} {-name x:any}",
        "jq {a:.b}",
        "true →args=none timeout=14s",
        "true a→timeout=1h lane=auto",
    ]);
    assert_eq!(careful, "");
}

#[test]
fn arguments_that_mislead() {
    assert_snapshot!(check(&[
        "x -n {n:int?} file",
        "x -m \"a b\"",
        "x “a”",
        "x  ",
        "x {a:string} {b:pth} {c: text}",
        "x a timeout=5s | # b",
        "x --{a:word} {d:path}/{f:text}",
        "x {a:enum(x|-y)}",
        "x a→timeout=15s",
    ]), @r#"
    1 warning [{n:int?}] when `n` is left out, `-n` stays and may take the next argument as its value; move `-n` inside the braces; if it takes no value, put `--` after it
    2 warning ["] quotes reach the program as they are, and spaces between them still split; add the option `args=quoted` to group words with them
    3 warning [“] curly quotes reach the program as they are, and spaces between them still split; to group words, type straight quotes and add the option `args=quoted`
    4 warning [ ] this field of spaces pins the tool to no arguments; delete the spaces to let callers give `args`, or add the option `args=none`
    5 warning [{a:string}] `{a:string}` is no placeholder, so it is passed as it stands; for a parameter, write `{name:text}`
    5 warning [{b:pth}] `{b:pth}` is no placeholder, so it is passed as it stands; for a parameter, write `{name:path}`
    5 warning [{c: text}] `{c: text}` is no placeholder, so it is passed as it stands; for a parameter, write `{name:text}`
    6 warning [timeout=5s] `timeout=5s` looks like an option, but is passed to the program; options follow the arguments and one more tab
    6 warning [|] `|` looks like shell syntax, but is passed to the program; no shell runs a row; put the pipeline in a script
    6 warning [#] `#` looks like the start of a comment, but is passed to the program; move the comment to a line of its own
    7 warning [--{a:word}] `a` lets a caller name any option of the program; list the ones that you allow with `enum(a|b)`
    7 warning [{d:path}/{f:text}] the path `d` is checked before it is joined to the text around it; let the caller give the whole path, or add `sandbox=on`
    8 warning [{a:enum(x|-y)}] `-y` is refused in every call, since it begins an argument with `-` or `@`; move that character, or the flag and `=`, in front of the braces
    9 warning [timeout=15s] a server ends this call at the sync budget of 14s, before this timeout; add `lane=auto` or `lane=job`, or raise `edge_window`
    "#);
}

#[test]
fn programs_and_names() {
    let site = Site::new();
    site.file("plain", 0o644);
    site.file("loose", 0o757);
    site.file("open/tool", 0o755);
    site.file("dash", 0o755);
    site.link("alias", "dash");
    fs::set_permissions(site.top.join("open"), fs::Permissions::from_mode(0o777)).unwrap();
    let rows = format!(
        "a→TOP/absent→GREEN\nb→TOP/plain→GREEN\nc→TOP/loose→GREEN\nd→TOP/open/tool→GREEN\ne→TOP/alias→GREEN\n\
         f→TOP/absent→RED\ng.h→/bin/true→GREEN\n{0}→/bin/true→GREEN\n{0}x→/bin/true→GREEN",
        "n".repeat(50)
    );
    assert_snapshot!(site.check(&rows), @"
    1 warning [TOP/absent] the program is missing or out of reach; install it, or correct the path
    2 warning [TOP/plain] the program is not an executable file; run `chmod +x` on it, or correct the path
    3 warning [TOP/loose] the program is writable by other users; run `chmod go-w` on it
    4 warning [TOP/open/tool] the program can be replaced, since `TOP/open` is writable by other users; run `chmod go-w` on that folder, or move the program
    5 warning [TOP/alias] with free arguments, `dash` can run any program; pin the arguments, and give callers typed placeholders other than `any`
    7 warning [g.h] some MCP hosts reject or rewrite the name `g.h`; use at most 50 ASCII letters, digits, `_` and `-`
    9 warning [nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnx] some MCP hosts reject or rewrite the name `nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnx`; use at most 50 ASCII letters, digits, `_` and `-`
    ");
}

#[test]
fn unsandboxed_rows_beside_the_policy() {
    let rows = "a→/bin/true→GREEN→a→sandbox=on\nb→/bin/true→GREEN\nc→/bin/true→GREEN";
    let site = Site::new().with(|workspace, top| workspace.policy_file(top.join("outside.conf")));
    assert_eq!(site.check(rows), "");
    let site = site.with(|workspace, top| workspace.policy_file(top.join("ws/inside.conf")));
    assert_snapshot!(site.check(rows), @"2 warning [b] this row and 1 more run without a sandbox in the workspace that holds `inside.conf`, so a tool could rewrite the policy; add `sandbox=on`, or keep the policy outside the workspace, as `toolbound init` does");
    assert_eq!(
        site.with(|workspace, _| workspace.sandbox_by_default(true))
            .check(rows),
        ""
    );
}

#[test]
fn a_writable_git_folder() {
    let rows =
        "a→/bin/true→GREEN→a→sandbox=on write=sub,.\nb→/bin/true→GREEN→a→sandbox=on write=sub";
    let site = Site::new();
    assert_eq!(site.check(rows), "");
    site.file("ws/.git/HEAD", 0o644);
    assert_snapshot!(site.check(rows), @"1 warning [.] this makes `.git` writable, and git runs the hooks and settings kept there outside any sandbox; protect `.git`, or name only the folders that the tool needs, unless you trust it with `.git`");
}

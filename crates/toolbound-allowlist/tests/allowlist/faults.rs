//! Faulty rows: each fault's place, cause and remedy.

use insta::assert_snapshot;
use toolbound_allowlist::internal::option_fault;

use crate::support::{Site, allowed, parse, verdicts};

fn check(rows: &[&str]) -> String {
    Site::new().check(&rows.join("\n"))
}

/// Gives each of these last fields a row of its own.
fn check_fields(fields: &[&str]) -> String {
    let rows = fields
        .iter()
        .enumerate()
        .map(|(row, fields)| format!("t{row}→/bin/true→GREEN→{fields}\n"));
    Site::new().check(&rows.collect::<String>())
}

#[test]
fn a_faulty_row_blocks_only_its_own_name() {
    assert_snapshot!(verdicts("my→/x→GREEN\nmy tool→/x→GREEN\nbad→/x→GREEN→a→colour=red"), @"
    my: x [<args...>]
    Faulty: `my tool` is blocked by line 2 of the allowlist: the name `my tool` holds a space; use `_` or `-`, or a tab if the program starts there
    Faulty: `bad` is blocked by line 3 of the allowlist: `colour` is not an option; the options are timeout, max_output, lane, ok, args, stdin, env, secret, cwd, memory, sha256, sandbox, read, write, net, listen, max_processes, max_tool_memory, max_cpu_time, max_disk_write, hide, protect, reveal, unprotect, undo, approve, interactive, set, launcher, git
    ");
}

#[test]
fn every_fault_of_a_row_is_reported_at_once() {
    assert_snapshot!(check(&["é/b→git→green→{_x:int}→timout=1s→more"]), @"
    1 fault [é/b] the name `é/b` is a path; start the row with a short name, and put the program second
    1 fault [git] the program `git` is not an absolute path; give the full path, as `command -v` prints it
    1 fault [green] the status `green` is not the literal `GREEN`; write exactly `GREEN` to let it run, or `RED` to keep it blocked
    1 fault [{_x:int}] the parameter name `_x` starts with `_`, which marks Toolbound's own keys; choose another, from letters, digits and `_`
    1 fault [timout=1s] `timout` is not an option; did you mean `timeout`?
    1 fault [more] this is a sixth field, and a row has five; after the status, put one tab before the arguments and one before the options; separate the words within each by spaces
    ");
}

#[test]
fn the_first_three_fields() {
    assert_snapshot!(check(&[
        "lonely",
        "a /bin/true GREEN status",
        "b→/bin/true→GREEN status",
        "c→/bin/true→GREEN # fine",
        "d→~/bin/x→GREEN",
        "e→\"/bin/true\"→GREEN",
        "..→/bin/true→GREEN",
        "run_script→/bin/true→GREEN",
        "toolbound_x→/bin/true→GREEN",
        "twice→/bin/true→RED",
        "twice→/bin/true→RED",
    ]), @r#"
    1 fault [lonely] a row needs a name, a program and a status; write the three with tabs between them, or start the line with `#`
    2 fault [a /bin/true GREEN status] this row has spaces where tabs belong, so its fields cannot be told apart; put a tab between the name, the program, the status, the arguments and the options
    3 fault [GREEN status] the status `GREEN status` is not the literal `GREEN`; put a tab after the status, not a space
    4 fault [GREEN # fine] the status `GREEN # fine` is not the literal `GREEN`; move the comment to a line of its own
    5 fault [~/bin/x] the program `~/bin/x` is not an absolute path; write it in full, since nothing is expanded here
    6 fault ["/bin/true"] the program `"/bin/true"` is not an absolute path; remove the quotes; a path with spaces needs none
    7 fault [..] the name `..` is a path; start the row with a short name, and put the program second
    8 fault [run_script] the name `run_script` is reserved for Toolbound's own tools; choose another
    9 fault [toolbound_x] the name `toolbound_x` is reserved for Toolbound's own tools; choose another
    10 fault [twice] line 11 has the same name; remove or rename one of the rows
    11 fault [twice] line 10 has the same name; remove or rename one of the rows
    "#);
}

#[test]
fn a_stray_or_missing_tab_never_loosens_a_row() {
    assert_snapshot!(check_fields(&[
        "→status",
        "→5000",
        "→args=quoted",
        "status→args=any",
        "status→args=none",
        "{p:path} sandbox=on",
        "a→ok=0→sandbox=on",
    ]), @"
    1 fault [status] `status` is not an option; options are `key=value`; if this is an argument, remove the tab before it
    1 fault [status] the arguments field is empty, and a stray tab may have emptied it; remove the extra tab, or add `args=any` or `args=none` to the options
    2 fault [5000] the arguments field is empty, and a stray tab may have emptied it; remove the extra tab, or add `args=any` or `args=none` to the options
    3 fault [args=quoted] the arguments field is empty, and a stray tab may have emptied it; remove the extra tab, or add `args=any` or `args=none` to the options
    4 fault [args=any] `args=any` contradicts the pinned arguments; empty the fourth field, or drop the option and end the field with `{rest:any...}`
    5 fault [args=none] `args=none` contradicts the pinned arguments; drop the option; a pinned row ignores the caller's `args` already
    6 fault [sandbox=on] the option `sandbox=on` stands among the arguments; options follow one more tab; if it is an argument, quote it and add `args=quoted`
    7 fault [sandbox=on] this is a sixth field, and a row has five; after the status, put one tab before the arguments and one before the options; separate the words within each by spaces
    ");
}

#[test]
fn placeholders() {
    assert_snapshot!(check_fields(&[
        "{x:int",
        "{x:int(9..1)} {y:enum} {z:enum(a|a)} {w:flag} {v:text(5)} {u:int(1}",
        "{x:int(1..5)=9} {y:text?...}",
        "{args:any...} {stdin:text} {é:text}",
        "{x:int} {x:text}",
        "a{x:flag(-x)} {-k y:text}b {z:flag(-z)...}",
        "{a:text...}{b:text...}",
    ]), @"
    1 fault [{x:int] this placeholder is not closed; end it with `}`
    2 fault [{x:int(9..1)}] this `int` is malformed; write `int` or `int(1..100)`, the lower end first
    2 fault [{y:enum}] this `enum` is malformed; write `enum(a|b)`, each word once and with no spaces
    2 fault [{z:enum(a|a)}] this `enum` is malformed; write `enum(a|b)`, each word once and with no spaces
    2 fault [{w:flag}] this `flag` is malformed; write `flag(--all)`, with one argument
    2 fault [{v:text(5)}] this `text` is malformed; write it without parentheses
    2 fault [{u:int(1}] the type's `(` is not closed; add `)`
    3 fault [{x:int(1..5)=9}] the default cannot be `9`; give a whole number from 1 to 5
    3 fault [{y:text?...}] `?...` cannot follow a type; end with at most one of `=DEFAULT`, `?` and `...`
    4 fault [{args:any...}] the parameter name `args` clashes with the built-in parameter of that name; choose another, from letters, digits and `_`
    4 fault [{stdin:text}] the parameter name `stdin` clashes with the built-in parameter of that name; choose another, from letters, digits and `_`
    4 fault [{é:text}] the parameter name `é` is not a short ASCII word; choose another, from letters, digits and `_`
    5 fault [{x:text}] `x` is declared twice, differently; write both alike, or rename one
    6 fault [a{x:flag(-x)}] a placeholder with a flag cannot be part of a longer argument; put spaces around it
    6 fault [{-k y:text}b] a placeholder with a flag cannot be part of a longer argument; put spaces around it
    6 fault [{z:flag(-z)...}] a flag is one argument, present or absent; write it as `{name:flag(--all)}`
    7 fault [{a:text...}{b:text...}] one argument cannot hold two lists; give each list an argument of its own
    ");
}

#[test]
fn quoting() {
    assert_snapshot!(check_fields(&["'a b→args=quoted", "“a b”→args=quoted", "a\\→args=quoted", "–safe"]), @r#"
    1 fault ['] this quote is not closed; close it before the next tab
    2 fault [“] this is a curly quote; type a straight `'` or `"`
    2 fault [”] this is a curly quote; type a straight `'` or `"`
    3 fault [\] this `\` escapes nothing; double it; a row cannot continue on the next line
    4 fault [–safe] `–safe` starts with a typographic dash; type `-` or `--` instead
    "#);
}

#[test]
fn options() {
    assert_snapshot!(check_fields(&[
        "a→timeout=0 max_output=10 lane=fast ok=256 stdin=yes",
        "a→timeout=30 memory=0 sha256=abc net=0 args=all",
        "a→100 timeout=1s sandbox=on sandbox=off",
        "a→env=$A env=B, secret=T=hunter2 secret=B",
        "a→cwd=\"x\" read=~root sandbox # why",
        "a→sandbox=off write=out",
    ]), @r#"
    1 fault [timeout=0] `timeout` cannot be `0`; write a number and a unit, such as 500ms, 30s, 10m or 1h
    1 fault [max_output=10] `max_output` cannot be `10`; give 200 or more
    1 fault [lane=fast] `lane` cannot be `fast`; write `sync`, `job` or `auto`
    1 fault [ok=256] `ok` cannot be `256`; list exit codes from 0 to 255, such as `0,1`
    1 fault [stdin=yes] `stdin` cannot be `yes`; write `on` or `off`
    2 fault [timeout=30] `timeout` cannot be `30`; write a number and a unit, such as 500ms, 30s, 10m or 1h
    2 fault [memory=0] `memory` cannot be `0`; give a size above zero, or leave it out for no cap
    2 fault [sha256=abc] `sha256` cannot be `abc`; give 64 hexadecimal digits; `toolbound vet NAME` writes them
    2 fault [net=0] `net` cannot be `0`; write `on`, `off`, or ports from 1 to 65535, such as `80,443`
    2 fault [args=all] `args` cannot be `all`; write `any`, `none` or `quoted`
    3 fault [timeout=1s] `timeout` is set twice; keep one
    3 fault [sandbox=off] `sandbox` is set twice; keep one
    4 fault [env=$A] `$A` is not the name of a variable; use letters, digits and `_`, with no `$`
    4 fault [env=B,] `env` has an empty item; remove the comma, or the space after it
    4 fault [secret=T=hunter2] a secret's value cannot be in the allowlist; give the name alone, and set it in Toolbound's own environment
    4 fault [secret=B] the variable `B` is named twice; keep one; `secret` passes a variable on by itself
    5 fault [cwd="x"] `cwd` holds quotes; remove them; an option's value cannot hold a space
    5 fault [read=~root] `read` does not expand `~root`; write the path in full, or start it with `~/`
    5 fault [sandbox] `sandbox` has no value; write `sandbox=VALUE`, with no space around `=`
    5 fault [#] a comment cannot follow a row; move the comment to a line of its own
    6 fault [write=out] `write=out` confines nothing, since this row has no sandbox; set `sandbox=on`, or remove it
    "#);
}

#[test]
fn network_forms() {
    assert_snapshot!(check_fields(&[
        "a→net=https://pkg.example/ net=10.0.0.1 net=[::1]:80 net=0x7f.1",
        "a→net=* net=.cdn.example net=a.*.example net=bücher.example net=a..example",
        "a→net=yes net=pkg.example:0 net=pkg.example, net=pkg.example,443",
        "a→net=on net=pkg.example",
        "a→net=443 listen=3000",
        "a→net=db.example:5432 listen=5432",
        "a→listen=0",
        "a→sandbox=off listen=3000",
    ]), @r"
    1 fault [net=https://pkg.example/] `net` cannot be `https://pkg.example/`; write the host's name alone, such as `pkg.example` or `git.example:22`
    1 fault [net=10.0.0.1] `net` cannot be `10.0.0.1`; give the host's name, not its address; for this machine, write `localhost:PORT`
    1 fault [net=[::1]:80] `net` cannot be `[::1]:80`; give the host's name, not its address; for this machine, write `localhost:PORT`
    1 fault [net=0x7f.1] `net` cannot be `0x7f.1`; a host's name is letters, digits, `-` and `_` between single dots, and does not end in a number
    2 fault [net=*] `net` cannot be `*`; write a wildcard as in `*.cdn.example`, or `net=on` for every host
    2 fault [net=.cdn.example] `net` cannot be `.cdn.example`; write a wildcard as in `*.cdn.example`, or `net=on` for every host
    2 fault [net=a.*.example] `net` cannot be `a.*.example`; write a wildcard as in `*.cdn.example`, or `net=on` for every host
    2 fault [net=bücher.example] `net` cannot be `bücher.example`; write an international name in its `xn--` form
    2 fault [net=a..example] `net` cannot be `a..example`; a host's name is letters, digits, `-` and `_` between single dots, and does not end in a number
    3 fault [net=yes] `net` cannot be `yes`; write `on`, `off`, `private`, ports such as `443,53`, or hosts such as `pkg.example`
    3 fault [net=pkg.example:0] `net` cannot be `pkg.example:0`; give one port from 1 to 65535 after the `:`
    3 fault [net=pkg.example,] `net` has an empty item; remove the comma, or the space after it
    3 fault [net=pkg.example,443] `net` cannot list `443` beside another form; keep one form; a host takes its port as in `git.example:22`
    4 fault [net=pkg.example] `net` is set twice; keep one
    5 fault [listen=3000] `listen` cannot go with `net=443`; remove one of them; `listen` gives the tool a private loopback
    6 fault [listen=5432] `listen` has the port 5432, which `net=db.example:5432` takes; listen on another port
    7 fault [listen=0] `listen` cannot be `0`; list ports from 1 to 65535, such as `3000,8000`
    8 fault [listen=3000] `listen=3000` confines nothing, since this row has no sandbox; set `sandbox=on`, or remove it
    ");
}

#[test]
fn faults_that_depend_on_the_workspace_also_refuse_the_call() {
    let site = Site::new();
    site.link("ws/away", "TOP");
    let rows = ["a→cwd=..", "a→cwd=away", "a→cwd=absent", "a→net=off"];
    for fields in rows {
        let row = format!("t→/bin/true→GREEN→{fields}");
        let reported = site.check(&row);
        let (_, message) = reported.split_once("] ").unwrap();
        assert_eq!(
            site.call(&row, &[]),
            format!("`t` is blocked by line 1 of the allowlist: {message}")
        );
    }
    let row = "t→/bin/true→GREEN→a→write=away/x";
    let site = site.with(|workspace, _| workspace.sandbox_by_default(true));
    assert_snapshot!(site.check(row), @"1 fault [away/x] `away/x` leads out of the workspace through a link; name the real folder");
    assert_eq!(
        allowed(&parse(row), "t")
            .write_folders(&site.workspace)
            .unwrap_err()
            .line(),
        Some(1)
    );
}

#[test]
fn a_sibling_can_point_at_an_option() {
    let allowlist = parse("\nt→/é→GREEN→a→sandbox=on write=.");
    let fault = option_fault(&allowed(&allowlist, "t"), "write", "cause", "remedy");
    assert_snapshot!(format!("{fault} ({} of {})", fault.length(), fault.name()), @"2:25: fault: cause; remedy (7 of t)");
}

//! Checking a script, and the functions that a host gives it.

use limits_core::Limits;
use toolbound_vm::{Data, Script, decode};

use crate::transcript;

fn run(source: &str) -> String {
    let script = Script::new(source)
        .function("echo", |arguments| Ok(Data::List(arguments)))
        .function("refuse", |_| Err("not today".to_owned()));
    transcript(&script.run())
}

#[test]
fn host_functions_take_and_give_plain_data() {
    for (source, expected) in [
        (
            "print(echo(nil, true, 1i, 2, \"s\", {a: [1i]}, {3i: 4i}))",
            "[nil, true, 1, 2.0, \"s\", {\"a\": [1]}, {\"3\": 4}]",
        ),
        (
            "extern echo(a); print(echo(1i)); echo()",
            "[1]\ncall: echo expected 1 args, got 0",
        ),
        (
            "try { refuse() } catch e { print([e.kind, e.message]) }",
            "[\"runtime\", \"not today\"]",
        ),
        ("fn echo() { return 1i }; print(echo())", "1"),
        (
            "echo(fn() { })",
            "type: Cannot pass <function> out of the script",
        ),
        (
            "let a = []; push(a, a); echo(a)",
            "value: Value is nested too deeply to pass to or from the host",
        ),
        (
            "print(1i); extern absent()",
            "import: Missing host function: absent",
        ),
    ] {
        assert_eq!(run(source), expected, "{source}");
    }
}

#[test]
fn check_compiles_without_running() {
    assert_eq!(
        Script::new("extern later(); while (true) { }").check(),
        Ok(())
    );
    let error = Script::new("print(1i)\nbreak")
        .name("job.nd")
        .check()
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.file(), error.line()),
        ("syntax", Some("job.nd"), Some(2))
    );
}

#[test]
fn decode_names_the_file_that_is_not_text() {
    assert_eq!(
        decode("a.nd", b"print(1i)", &Limits::default()),
        Ok("print(1i)")
    );
    assert_eq!(
        decode("a.nd", b"\xFF\xFEp\0", &Limits::default())
            .unwrap_err()
            .file(),
        Some("a.nd")
    );
}

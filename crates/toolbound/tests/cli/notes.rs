//! A result says so when text was lost from its output, or a process may have outlived it.

use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::Value;

use crate::support::{Project, poll};

/// The notes of a call that prints `content`, and its output without replacement characters.
fn notes_and_output(content: &[u8]) -> (Vec<Value>, String) {
    let project = Project::allowing("show | /bin/cat | GREEN | file\n");
    project.write("file", content);
    let result = project.run(&["call", "show", "--json"]).json();
    let notes = result["notes"].as_array().cloned().unwrap_or_default();
    (
        notes,
        result["output"].as_str().unwrap().replace('\u{FFFD}', ""),
    )
}

#[test]
fn overwritten_lines_are_counted_in_a_note() {
    for (content, kept, said) in [
        ("one\rtwo\rthree\r", "three", "2 lines were overwritten"),
        (
            "warning\x08\x08\x08\x08\x08\x08\x08ok\n",
            "ok\n",
            "1 line was overwritten",
        ),
    ] {
        let (notes, output) = notes_and_output(content.as_bytes());
        assert!(
            matches!(&notes[..], [Value::String(note)] if note.starts_with(said)),
            "{notes:?}"
        );
        assert_eq!(output, kept);
    }
    assert_eq!(
        notes_and_output(b"one\r\ntwo\r\n"),
        (vec![], "one\ntwo\n".into())
    );
}

#[test]
fn utf16_keeps_its_lines_and_is_named_in_a_note() {
    for text in [
        "\u{FEFF}one\r\ntwo\r\n",
        "one\r\ntwo\r\n",
        "\u{FEFF}one\ntwo\n",
    ] {
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            let content: Vec<u8> = text.encode_utf16().flat_map(to_bytes).collect();
            let (notes, output) = notes_and_output(&content);
            assert!(
                matches!(&notes[..], [Value::String(note)] if note.contains("UTF-16")),
                "{notes:?}"
            );
            assert_eq!(output, "one\ntwo\n");
        }
    }
}

/// Holds a process as a debugger does, so that even after SIGKILL its parent cannot reap it.
const DEBUGGER: &str = "
import ctypes, sys
PTRACE_SEIZE = 0x4206
print(ctypes.CDLL(None).ptrace(PTRACE_SEIZE, int(sys.argv[1]), None, None), flush=True)
sys.stdin.read()";

/// Leaves a process behind that any debugger of the same user may attach to.
const LEAVER: &str = "#!/usr/bin/env python3
import ctypes, os, pathlib, time
PR_SET_PTRACER = 0x59616D61
if os.fork() == 0:
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
    pathlib.Path('id').write_text(f'{os.getpid()}\\n')
    time.sleep(60)
while not os.path.exists('held'):
    time.sleep(0.01)
";

#[test]
fn an_incomplete_ending_has_a_note() {
    let result = end_incompletely(&["call", "leave", "--json"]);
    assert_eq!(result["containment"], "incomplete", "{result}");
    let note = result["notes"][0].as_str().unwrap_or_default();
    assert!(note.contains("may still be running"), "{result}");
}

#[test]
fn a_script_has_that_note_too() {
    let result = end_incompletely(&["run", "--json", "-e", r#"tool_call("leave", {})"#]);
    let note = result["notes"][0].as_str().unwrap_or_default();
    assert!(
        note.contains("`leave`") && note.contains("may still be running"),
        "{result}"
    );
}

/// The result of a command whose tool `leave` leaves a process that cannot be ended.
fn end_incompletely(arguments: &[&str]) -> serde_json::Value {
    let project = Project::empty();
    let leaver = project.write_program("leaver", LEAVER);
    project.allow(&format!("leave | {} | GREEN\n", leaver.display()));
    let call = project.command(arguments).spawn().unwrap();
    let id = poll(|| {
        let line = fs::read_to_string(project.workspace().join("id")).ok()?;
        Some(line.strip_suffix('\n')?.to_owned())
    });

    let mut debugger = project.program("python3");
    let mut debugger = debugger
        .args(["-c", DEBUGGER, &id.unwrap()])
        .spawn()
        .unwrap();
    let answer = BufReader::new(debugger.stdout.take().unwrap())
        .lines()
        .next();
    project.write("held", "");
    let result = project.finish(call).json();
    debugger.wait().unwrap();

    assert_eq!(answer.unwrap().unwrap(), "0", "the debugger cannot attach");
    result
}

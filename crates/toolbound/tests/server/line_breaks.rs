//! Some clients split lines on U+0085, U+2028 and U+2029, so no message holds them as they are.

use std::io::{BufRead, BufReader, Write};

use serde_json::{Value, json};

use crate::mcp::{HttpServer, Process, call_params, request};
use crate::scene::*;
use crate::support::Project;

const BREAKS: &str = "a\u{2028}b\u{2029}c\u{85}d";

#[track_caller]
fn assert_escaped(wire: &str) {
    assert!(!wire.contains(['\u{2028}', '\u{2029}', '\u{85}']), "{wire}");
    assert!(wire.contains(r"a\u2028b\u2029c"), "{wire}");
}

fn project_that_prints_them() -> Project {
    let project = project("");
    project.write("breaks", BREAKS);
    project.configure(&format!("[tools.echo]\ndescription = {}\n", json!(BREAKS)));
    project
}

/// Requests that are answered with the characters in a result, in a list and in a progress notice.
fn requests() -> [(&'static str, Value); 3] {
    let mut with_progress = call_params("sh", shell("sleep 1.5; cat breaks"));
    with_progress["_meta"] = json!({"progressToken": BREAKS});
    [
        ("tools/call", call_params("sh", shell("cat breaks"))),
        ("tools/list", json!({})),
        ("tools/call", with_progress),
    ]
}

#[test]
fn they_are_escaped_on_stdio() {
    let project = project_that_prints_them();
    let mut server = Process(project.command(&["serve"]).spawn().unwrap());
    let mut stdin = server.0.stdin.take().unwrap();
    let lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
    for (id, (method, params)) in (1..).zip(requests()) {
        writeln!(stdin, "{}", request(id, method, params)).unwrap();
    }
    writeln!(stdin, "{}", json!({"id": BREAKS})).unwrap();
    for line in lines.take(5) {
        assert_escaped(&line.unwrap());
    }
}

#[test]
fn they_are_escaped_over_http_and_in_event_streams() {
    let project = project_that_prints_them();
    let (_server, client) = HttpServer::open(&project);
    for (method, params) in requests() {
        assert_escaped(&client.ask(method, params).text());
    }
    for body in [json!({"id": BREAKS}), json!([{"id": BREAKS}])] {
        assert_escaped(&client.post(&body.to_string()).text());
    }
}

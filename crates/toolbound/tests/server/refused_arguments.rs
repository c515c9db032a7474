//! What the audit log keeps of the arguments of a refused call.

use serde_json::json;

use crate::mcp::StdioClient;
use crate::scene::*;
use crate::support::Project;

const REFUSING_ROWS: &str = "\
cat | /bin/cat | GREEN | -- {file:path}
sort | /usr/bin/sort | GREEN | -k {key:int} | stdin=allow
deploy | /bin/echo | RED | it | secret=DEPLOY_KEY
write | builtin:write | GREEN |  | write=out/
";

const SECRET: &str = "a \"quoted\" s3cret";

#[test]
fn a_refused_calls_record_has_its_arguments_without_secrets_or_contents() {
    let project = Project::allowing(REFUSING_ROWS);
    let token = issue(&project, "cat", "1h");
    let mut client = StdioClient::spawn(project.command(&["serve"]).env("DEPLOY_KEY", SECRET));
    let calls = [
        ("cat", json!({"file": "../it"}), json!(["file=../it"])),
        (
            "deploy",
            json!({"args": ["-f", token, 3]}),
            json!(["args=-f", "args=[token]", "args=3"]),
        ),
        (
            "bash",
            json!({"command": format!("echo {SECRET}"), "env": {"a": SECRET}}),
            json!(["command=echo [REDACTED]", "env=[an object]"]),
        ),
        (
            "sort",
            json!({"key": "x", "stdin": "private"}),
            json!(["key=x", "stdin=[7 bytes]"]),
        ),
        (
            "write",
            json!({"body": "private", "file": "a", "text": "private"}),
            json!(["body=[7 bytes]", "file=a", "text=[7 bytes]"]),
        ),
        (
            "wirte",
            json!({"file": "a", "text": "private"}),
            json!(["file=a", "text=[7 bytes]"]),
        ),
        (
            "run_script",
            json!({"program": "private"}),
            json!(["program=[7 bytes]"]),
        ),
        (
            "toolbound_input",
            json!({"job_id": "job_1", "text": 1234}),
            json!(["job_id=job_1", "text=[a number]"]),
        ),
    ];
    for (tool, arguments, _) in &calls {
        client.ask(
            "tools/call",
            crate::mcp::call_params(tool, arguments.clone()),
        );
    }
    client.call("cat", json!({"file": "\u{1}".repeat(100_000)}));
    client.call("cat", json!({"file": "tool"}));

    let records = audit(&project);
    assert_eq!(records.len(), calls.len() + 2);
    for (record, (tool, _, kept)) in records.iter().zip(&calls) {
        assert_has(
            record,
            json!({"v": 1, "tool": tool, "status": "refused", "arguments": kept}),
        );
    }
    let [.., long, ran] = &records[..] else {
        unreachable!()
    };
    assert_eq!(long["arguments_truncated"], true);
    assert!((1000..=1024).contains(&long["arguments"].to_string().len()));
    assert_has(ran, json!({"status": "exited", "arguments": null}));
    assert!(
        project
            .run(&["audit"])
            .stdout
            .contains(r#"asked ["file=../it"]"#)
    );
}

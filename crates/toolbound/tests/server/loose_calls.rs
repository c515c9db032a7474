//! Calls as real hosts and models send them, and answers as frameworks need them.

use serde_json::{Value, json};

use crate::mcp::{HttpServer, StdioClient, call_params};
use crate::scene::*;
use crate::support::Project;

const SHOW: &str = "\
show | /usr/bin/printf | GREEN | <%s> {n:int?} {on:flag(--on)} {paths:path...}
texts | /usr/bin/printf | GREEN | <%s> {items:text...}
text | /usr/bin/printf | GREEN | <%s> {item:text}
numbers | /usr/bin/printf | GREEN | <%s> {items:int...}
own | /usr/bin/printf | GREEN | <%s> {toolCallId:text}
";

#[test]
fn a_value_in_another_form_is_read_as_it_was_meant() {
    let project = Project::allowing(SHOW);
    let mut client = StdioClient::start(&project);
    for (tool, arguments, expected) in [
        ("show", json!({"paths": r#"["a.txt"]"#}), "<a.txt>"),
        (
            "show",
            json!({"paths": r#" ["a b", "c,d"] "#}),
            "<a b><c,d>",
        ),
        (
            "show",
            json!({"paths": "['a.txt', 'b.txt']"}),
            "<a.txt><b.txt>",
        ),
        ("show", json!({"paths": "[]", "n": " ", "on": ""}), "<>"),
        (
            "show",
            json!({"paths": [""], "n": "null", "on": "True"}),
            "<--on>",
        ),
        (
            "show",
            json!({"paths": "[id]/page.tsx"}),
            "<./[id]/page.tsx>",
        ),
        ("show", json!({"paths": "[1]"}), "<./[1]>"),
        ("show", json!({"paths": [r#"["a"]"#]}), r#"<./["a"]>"#),
        ("texts", json!({"items": r#"["a", ""]"#}), "<a><>"),
        ("text", json!({"item": r#"["a"]"#}), r#"<["a"]>"#),
        ("numbers", json!({"items": "[1, 2]"}), "<1><2>"),
        (
            "text",
            json!({"item": "a", "_limits": "", "_async": ""}),
            "<a>",
        ),
        (
            "text",
            json!({"item": "a", "_limits": {"timeout": "", "max_output": null}}),
            "<a>",
        ),
    ] {
        let result = client.call(tool, arguments.clone());
        assert_eq!(result["output"], expected, "{arguments}: {result}");
    }

    let limits = r#"{"max_output": 200}"#;
    let cut = client.call("text", json!({"item": "a".repeat(300), "_limits": limits}));
    assert_eq!(cut["truncated"], true);
    let blanks = json!({"output_id": cut["output_id"], "offset": "", "limit": "", "pattern": ""});
    assert_eq!(client.call("read_output", blanks)["total_chars"], 302);

    let job = client.call("text", json!({"item": "a", "_async": "True"}));
    let asked = client.call("job_status", json!({"job_id": job["job_id"], "wait": ""}));
    assert_eq!(asked["job_id"], job["job_id"]);
}

#[test]
fn a_list_as_text_is_checked_like_any_list() {
    let project = Project::allowing(SHOW);
    let result = StdioClient::start(&project).call("show", json!({"paths": r#"["../secret"]"#}));
    assert_eq!(result["error"]["kind"], "invalid_arguments");
}

#[test]
fn a_missing_path_that_looks_like_something_else_gets_a_note() {
    let project = Project::allowing(SHOW);
    project.write("[id]", "");
    let mut client = StdioClient::start(&project);
    for paths in [json!("null"), json!("[a.txt]"), json!(["a", "*.txt"])] {
        let result = client.call("show", json!({"paths": paths}));
        assert_says(&result["notes"][0], "nothing is named");
    }
    let plain = client.call("show", json!({"paths": ["[id]", "new.txt"]}));
    assert_eq!(plain["notes"], Value::Null);
}

#[test]
fn a_scripts_text_stays_one_item() {
    let source = r#"print(tool_call("texts", {"items": "[\"a\"]"})["stdout"])"#;
    let ran = Project::allowing(SHOW).run(&["run", "-e", source]);
    assert_eq!(ran.stdout, "<[\"a\"]>\n");
}

#[test]
fn keys_that_a_host_adds_are_dropped_unless_the_tool_has_them() {
    let project = Project::allowing(SHOW);
    let mut client = StdioClient::start(&project);
    let added = |mut arguments: Value| {
        arguments["wait_for_previous"] = json!(true);
        arguments["toolCallId"] = json!("call-1");
        arguments["_sessionID"] = json!({"any": "shape"});
        arguments
    };
    assert_eq!(
        client.call("text", added(json!({"item": "a"})))["output"],
        "<a>"
    );
    assert_eq!(client.call("own", added(json!({})))["output"], "<call-1>");
    assert_eq!(
        client.call("run_script", added(json!({"source": "print(1i)"})))["output"],
        "1\n"
    );
    let asked = client.call("job_status", added(json!({"job_id": "none"})));
    assert_eq!(asked["error"]["kind"], "unknown_job");

    let described = json!({"item": "a", "description": "why"});
    assert_eq!(client.call("text", described.clone())["status"], "refused");
    project.configure("ignore_arguments = ['description']\n");
    assert_eq!(client.call("text", described)["ok"], true);
    assert_eq!(
        client.call("text", added(json!({"item": "a"})))["status"],
        "refused"
    );

    project.configure("ignore_arguments = 'description'\n");
    assert!(
        project
            .run(&["check"])
            .transcript()
            .contains("a list in square brackets")
    );
}

#[test]
fn an_exit_need_not_be_an_error() {
    let project = Project::allowing(ROWS);
    let mut client = StdioClient::start(&project);
    let mut call = |tool: &str, arguments: Value| {
        let result = client.ask("tools/call", call_params(tool, arguments))["result"].take();
        (
            result["isError"] == true,
            result["structuredContent"].clone(),
        )
    };
    assert!(call("sh", shell("exit 1")).0);

    project.configure("exit_is_error = false\n");
    let (is_error, result) = call("sh", shell("exit 1"));
    assert!(!is_error && result["ok"] == false, "{result}");
    let (_, job) = call("sh_job", shell("exit 1"));
    let (is_error, result) = call("job_status", json!({"job_id": job["job_id"], "wait": true}));
    assert!(!is_error && result["ok"] == false, "{result}");

    assert!(call("sh", shell("kill -9 $$")).0);
    assert!(
        call(
            "sh",
            json!({"script": "sleep 9", "_limits": {"timeout": "100ms"}})
        )
        .0
    );
    assert!(call("off", json!({})).0);
    assert!(call("run_script", json!({"source": "throw 1i"})).0);
}

#[test]
fn a_call_that_could_not_become_a_job_is_told_why() {
    for (limits, cause) in [
        ("job_workers = 2", "token_share"),
        ("job_workers = 1\ntoken_share = 100", "job_workers"),
    ] {
        let project = project(&format!("edge_window = '2s'\n{limits}"));
        let server = HttpServer::start(&project, &[]);
        let client = server.holding(&issue(&project, "sh_job,sh_auto", "1h"));
        let job = client.call("sh_job", shell(UNTIL_RELEASED));
        await_job(&client, &job, |job| job["status"] == "running");

        let result = client.call("sh_auto", shell(UNTIL_RELEASED));
        assert_eq!(result["status"], "timed_out");
        let notes = result["notes"].to_string();
        assert!(
            notes.contains(cause) && !notes.contains("_async"),
            "{notes}"
        );
        release(&project);
    }
}

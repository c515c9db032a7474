//! The file tools as rows: their results, and what the pipeline does for them.

use std::fs;
use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::mcp::{StdioClient, call_params, outcome};
use crate::scene::{assert_has, assert_says, audit};
use crate::support::Project;

fn project() -> Project {
    let mut rows = String::new();
    for name in ["read", "list", "search"] {
        rows += &format!("{name} | builtin:{name} | GREEN\n");
    }
    for name in ["edit", "write", "move", "delete"] {
        rows += &format!("{name} | builtin:{name} | GREEN |  | write=.\n");
    }
    Project::allowing(&(rows + "vetted | /bin/true | GREEN | x | sandbox=on\n"))
}

#[track_caller]
fn assert_forbidden(result: &Value) {
    assert_eq!(result["status"], "refused", "{result}");
    assert_eq!(result["error"]["kind"], "forbidden_path", "{result}");
}

#[test]
fn each_tool_reports_as_a_program_would() {
    let project = project();
    assert_eq!(project.run(&["check"]).stdout, "no faults, no warnings\n");
    let mut client = StdioClient::start(&project);
    for (tool, arguments, output) in [
        (
            "write",
            json!({"file": "d/a", "text": "one\n2\n"}),
            "Created `d/a` (6 bytes).\n",
        ),
        (
            "edit",
            json!({"file": "d/a", "old": 2, "new": ""}),
            "Edited `d/a`:\n1\tone\n2\t\n",
        ),
        (
            "move",
            json!({"path": "d/a", "to": "d/b"}),
            "Moved `d/a` to `d/b`.\n",
        ),
        (
            "list",
            json!({"folder": "d", "depth": "", "glob": null}),
            "b\n",
        ),
        (
            "read",
            json!({"file": "d/b", "more": "0", "numbers": "True"}),
            "1\tone\n",
        ),
        (
            "search",
            json!({"pattern": "^ONE", "ignore_case": true}),
            "d/b:1:one\n",
        ),
        ("delete", json!({"path": "d/b"}), "Deleted `d/b`.\n"),
    ] {
        let expected = json!({"status": "exited", "ok": true, "exit_code": 0, "output": output});
        assert_has(&client.call(tool, arguments), expected);
    }
    let no_match = client.call("search", json!({"pattern": "absent"}));
    assert_has(
        &no_match,
        json!({"status": "exited", "ok": true, "exit_code": 1}),
    );
    let failed = client.call("read", json!({"file": "d/b"}));
    assert_has(
        &failed,
        json!({"status": "exited", "ok": false, "exit_code": 2}),
    );
    assert_eq!(failed["error"]["kind"], "file_error");
    assert_forbidden(&client.call("read", json!({"file": "../home"})));
    assert_eq!(
        audit(&project)[0]["argv"],
        json!(["builtin:write", "file=d/a", "text=[6 bytes]"])
    );
}

#[test]
fn an_unknown_parameter_gets_the_likely_one() {
    let project = project();
    let mut client = StdioClient::start(&project);
    for (tool, sent, meant) in [
        ("read", "file_path", "file"),
        ("read", "path", "file"),
        ("read", "offset", "from"),
        ("read", "limit", "more"),
        ("list", "path", "folder"),
        ("list", "pattern", "glob"),
        ("search", "query", "pattern"),
        ("search", "ignoreCase", "ignore_case"),
        ("edit", "old_string", "old"),
        ("edit", "newText", "new"),
        ("edit", "replace_all", "all"),
        ("write", "content", "text"),
        ("move", "source", "path"),
        ("move", "new_path", "to"),
    ] {
        let refused = client.call(tool, json!({sent: "x"}));
        assert_says(
            &refused["error"]["message"],
            &format!("did you mean `{meant}`?"),
        );
    }
}

#[test]
fn an_image_reaches_the_client_without_an_object_beside_it() {
    let project = project();
    project.configure("[limits]\nmax_result_size = 8000\n");
    let png = [&b"\x89PNG\r\n\x1a\n"[..], &[0; 20_000]].concat();
    project.write("shot", &png);
    let mut client = StdioClient::start(&project);
    let answer = client.ask("tools/call", call_params("read", json!({"file": "shot"})));
    let result = &answer["result"];
    assert_eq!(result.get("structuredContent"), None);
    let data = BASE64_STANDARD.encode(png);
    assert_has(
        &result["content"][1],
        json!({"type": "image", "mimeType": "image/png", "data": data}),
    );
}

#[test]
fn a_script_reads_a_whole_file_byte_for_byte() {
    let project = project();
    project.write("f", "x\r\n".repeat(300));
    let script = r#"
        print(len(tool_call("read", {"file": "f"})["stdout"]))
        print(len(tool_call("read", {"file": "f", "from": 1i})["stdout"]))
        print(tool_call("read", {"file": "absent/x"})["exit_code"])"#;
    assert_eq!(project.run(&["run", "-e", script]).stdout, "900\n600\n2\n");
    let over = project.run(&[
        "call",
        "read",
        "file=f",
        "--full",
        "--json",
        "--limit",
        "max_capture=599",
    ]);
    assert_eq!(over.json()["status"], "output_too_large");
}

#[test]
fn the_policy_the_state_and_vetted_programs_are_out_of_reach() {
    let project = project();
    let program = project.write_program("bin/tool", "#!/bin/sh\n");
    let rows = fs::read_to_string(project.workspace().join("tool_allowlist.conf")).unwrap();
    let rows = rows.replace("/bin/true", program.to_str().unwrap());
    project.allow(&(rows + "wide | builtin:write | GREEN |  | write=..\n"));
    let mut client = StdioClient::start(&project);
    for file in [
        "tool_allowlist.conf",
        "toolbound.toml",
        "bin/tool",
        "../home/.config/toolbound/x",
        "../home/.local/state/toolbound/cap.key",
    ] {
        assert_forbidden(&client.call("wide", json!({"file": file, "text": ""})));
    }
    assert_forbidden(&client.call("move", json!({"path": "bin", "to": "other"})));
    assert_forbidden(&client.call("delete", json!({"path": "bin", "recursive": true})));
    assert_eq!(
        client.call("wide", json!({"file": "../home/x", "text": ""}))["ok"],
        true
    );
}

#[test]
fn a_long_call_ends_at_its_limit_and_long_output_is_stored() {
    let project = project();
    let huge = project.write("huge", "line\n".repeat(20_000));
    let huge = fs::OpenOptions::new().write(true).open(huge).unwrap();
    huge.set_len(1 << 40).unwrap();
    let mut client = StdioClient::start(&project);
    let endless = json!({"file": "huge", "from": 30_000, "_limits": {"timeout": "200ms"}});
    assert_has(
        &client.call("read", endless),
        json!({"status": "timed_out", "exit_code": 124}),
    );

    let long = client.call("read", json!({"file": "huge", "more": 19_000}));
    assert_eq!(long["truncated"], true);
    let rest = client.call("read_output", json!({"output_id": long["output_id"]}));
    assert_says(&rest["output"], "line\nline\n");
}

#[test]
fn edits_that_are_sent_together_are_all_kept() {
    let project = project();
    let file = project.write("f", "a0 a1 a2 a3");
    let mut client = StdioClient::start(&project);
    for number in 0..4 {
        let edit = json!({"file": "f", "old": format!("a{number}"), "new": "b"});
        client.send("tools/call", call_params("edit", edit));
    }
    for _ in 0..4 {
        assert_eq!(outcome(&client.next())["ok"], true);
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "b b b b");
}

#[test]
fn the_tools_keep_to_hide_and_protect() {
    let project = project();
    project.configure(
        "hide = ['.env', 'private/']\nprotect = ['.git', '/.github/workflows']\nunscanned = ['deps']",
    );
    for file in [
        "app/.env",
        "private/key",
        "deps/.env",
        ".git/config",
        "ci/workflows/a",
    ] {
        project.write(file, "word\n");
    }
    let workspace = project.workspace();
    fs::hard_link(workspace.join("app/.env"), workspace.join("twin")).unwrap();
    symlink("app/.env", workspace.join("alias")).unwrap();
    let mut client = StdioClient::start(&project);
    assert_eq!(
        client.call("search", json!({"pattern": "word"}))["output"],
        "ci/workflows/a:1:word\ndeps/.env:1:word\n"
    );
    assert_eq!(
        client.call("read", json!({"file": ".git/config"}))["output"],
        "word\n"
    );
    project.write("new/.env", "word\n");
    for file in ["app/.env", "private/key", "twin", "alias", "new/.env"] {
        assert_forbidden(&client.call("read", json!({"file": file})));
        assert_forbidden(&client.call("search", json!({"pattern": "", "path": file})));
    }
    for file in [
        ".env",
        "twin",
        ".git/hooks/pre-commit",
        "a/.git",
        "bare/HEAD",
        ".github/workflows/a",
    ] {
        assert_forbidden(&client.call("write", json!({"file": file, "text": ""})));
    }
    assert_forbidden(&client.call("list", json!({"folder": "private"})));
    assert_forbidden(&client.call("delete", json!({"path": "app", "recursive": true})));
    for (path, to) in [
        ("app", "deps/app"),
        ("ci", ".github"),
        ("alias", ".github"),
        ("twin", "x"),
    ] {
        assert_forbidden(&client.call("move", json!({"path": path, "to": to})));
    }
    assert_eq!(
        client.call("delete", json!({"path": "deps", "recursive": true}))["ok"],
        true
    );
}

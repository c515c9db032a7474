//! What a token gets, and that a bad one gets nothing.

use std::fs;

use serde_json::json;

use crate::mcp::{HANDSHAKE, HttpClient, HttpServer, call_params, finish, tool_names};
use crate::scene::*;
use crate::support::{Project, poll};

const TOUCH: &str = r#"print(tool_call("sh", {"script": "touch ran"})["error"]["kind"])"#;

#[track_caller]
fn assert_gets_nothing(project: &Project, client: &HttpClient, cause: &str) {
    let old_call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call_params("sh", shell("touch ran"))});
    for reply in [
        client.ask("tools/list", json!({})),
        client.ask("tools/call", call_params("sh", shell("touch ran"))),
        client.ask(
            "tools/call",
            call_params("run_script", json!({"source": TOUCH})),
        ),
        client.post(&old_call.to_string()),
        client.with("mcp-protocol-version", HANDSHAKE).get("/mcp"),
        client.get("/metrics"),
    ] {
        assert_eq!(reply.status, 401, "{cause}");
        assert!(
            reply
                .header("www-authenticate")
                .unwrap()
                .starts_with("Bearer")
        );
        assert_says(&reply.json()["error"]["message"], cause);
    }
    assert_eq!(client.get("/healthz").status, 200);
    assert!(!project.workspace().join("ran").exists());
}

#[test]
fn a_missing_altered_foreign_expired_or_revoked_token_gets_nothing() {
    let (project, elsewhere) = (project(""), project(""));
    let [good, expired, revoked] =
        ["1h", "1ms", "1h"].map(|ttl| issue(&project, "sh,run_script", ttl));
    let server = HttpServer::start(&project, &[]);
    assert_eq!(
        server.holding(&revoked).call("sh", shell("true"))["ok"],
        true
    );
    revoke(&project, &revoked);

    let (claims, _) = good.rsplit_once('.').unwrap();
    let (_, other_tag) = revoked.rsplit_once('.').unwrap();
    for forged in [
        &format!("{claims}.{other_tag}"),
        claims,
        &good[..good.len() - 1],
        &issue(&elsewhere, "sh", "1h"),
    ] {
        assert_gets_nothing(
            &project,
            &server.holding(forged),
            "not one that this server issued",
        );
    }
    assert_gets_nothing(&project, &server.anonymous(), "a token is needed");
    assert_gets_nothing(
        &project,
        &server
            .anonymous()
            .with("authorization", &format!("Basic {good}")),
        "a token is needed",
    );
    assert_gets_nothing(&project, &server.holding(&expired), "expired");
    assert_gets_nothing(&project, &server.holding(&revoked), "revoked");
    assert_eq!(
        server
            .anonymous()
            .get(&format!("/metrics?access_token={good}"))
            .status,
        401
    );
    assert_eq!(server.holding(&good).get("/metrics").status, 200);
}

#[test]
fn a_revoked_list_that_cannot_be_read_refuses_everyone() {
    let project = project("");
    let token = issue(&project, "sh,run_script", "1h");
    let server = HttpServer::start(&project, &[]);
    let (client, list) = (
        server.holding(&token),
        project.state().join("cap_revoked.list"),
    );

    // Permissions would not stop root, who may be running this.
    fs::create_dir(&list).unwrap();
    assert_gets_nothing(&project, &client, "cap_revoked.list");
    fs::remove_dir(&list).unwrap();
    fs::write(&list, b"\xff\xfe").unwrap();
    assert_gets_nothing(&project, &client, "cap_revoked.list");
    fs::remove_file(&list).unwrap();
    assert_eq!(client.call("sh", shell("true"))["ok"], true);
}

#[test]
fn a_token_reaches_only_its_tools_and_never_widens_the_allowlist() {
    let project = project("");
    let [narrow, scriptless] =
        ["echo,off,run_script", "sh"].map(|tools| issue(&project, tools, "1h"));
    let server = HttpServer::start(&project, &[]);
    let client = server.holding(&narrow);
    let listed = tool_names(&client.ask("tools/list", json!({})).json());
    assert_eq!(
        listed,
        [
            "echo",
            "run_script",
            "read_output",
            "job_status",
            "job_cancel"
        ]
    );

    for refused in [
        client.ask("tools/call", call_params("sh", shell("touch ran"))),
        client.ask(
            "tools/call",
            call_params("sh", json!({"script": "touch ran", "_async": true})),
        ),
        client.ask("tools/call", call_params("absent", json!({}))),
        server.holding(&scriptless).ask(
            "tools/call",
            call_params("run_script", json!({"source": TOUCH})),
        ),
    ] {
        assert_eq!(refused.status, 403);
        assert!(
            refused
                .header("www-authenticate")
                .unwrap()
                .contains("insufficient_scope")
        );
    }
    assert_eq!(
        client.call("run_script", json!({"source": TOUCH}))["output"],
        "out_of_scope\n"
    );
    let job = client.call("run_script", json!({"source": TOUCH, "_async": true}));
    assert_eq!(await_end(&client, &job)["output"], "out_of_scope\n");
    assert_eq!(client.call("off", json!({}))["error"]["kind"], "blocked");
    assert!(!project.workspace().join("ran").exists());
}

#[test]
fn revoking_a_token_stops_its_running_script_and_its_streams() {
    let project = project("edge_window = \"1m\"");
    let token = issue(&project, "sh,run_script", "1h");
    let server = HttpServer::start(&project, &[]);
    let client = server.holding(&token);
    let mut stream = client.with("mcp-protocol-version", HANDSHAKE).get("/mcp");
    let source =
        format!("tool_call(\"sh\", {{\"script\": \"touch waiting; {UNTIL_RELEASED}\"}})\n{TOUCH}");
    let script = client.begin("run_script", json!({"source": source}));
    poll(|| project.workspace().join("waiting").exists().then_some(())).unwrap();

    revoke(&project, &token);
    release(&project);
    assert_eq!(finish(script)["output"], "unauthorized\n");
    assert_eq!(stream.event(), None);
    assert!(!project.workspace().join("ran").exists());
}

#[test]
fn jobs_and_stored_output_belong_to_their_token() {
    let project = project("");
    let tokens = [(); 2].map(|()| issue(&project, "sh,sh_job,run_script", "1h"));
    let server = HttpServer::start(&project, &[]);
    let [owner, other] = tokens.map(|token| server.holding(&token));
    let finished = await_end(&owner, &owner.call("sh_job", shell("seq 100000")));
    let running = owner.call("sh_job", shell("sleep 600"));

    for (tool, job) in [
        ("job_status", &finished),
        ("job_status", &running),
        ("job_cancel", &running),
    ] {
        assert_has(
            &other.call(tool, about(job)),
            json!({"output": "", "error": {"kind": "unknown_job"}}),
        );
    }
    let stored = json!({"output_id": finished["output_id"], "pattern": "^50000$"});
    assert_has(
        &other.call("read_output", stored.clone()),
        json!({"output": "", "error": {"kind": "unknown_output"}}),
    );
    let source = format!(r#"print(tool_call("read_output", {stored})["ok"])"#);
    assert_eq!(
        other.call("run_script", json!({"source": source}))["output"],
        "false\n"
    );

    assert_says(&owner.call("read_output", stored)["output"], "50000");
    assert_eq!(owner.call("job_status", about(&running))["ok"], json!(null));
}

#[test]
fn the_audit_log_says_who_did_what_and_no_log_holds_a_token() {
    let project = project("");
    let token = issue(&project, "echo,run_script", "1h");
    let server = HttpServer::start(&project, &[]);
    let client = server.holding(&token);
    client.call("echo", json!({"args": [token, "a\nb"]}));
    client.call(
        "run_script",
        json!({"source": r#"tool_call("echo", {"args": ["inner"]})"#}),
    );
    client.ask("tools/call", call_params(&token, json!({})));
    server
        .holding(&format!("{token}x"))
        .ask("tools/list", json!({}));

    let [direct, inner, script, narrow, forged] = &audit(&project)[..] else {
        panic!("{:?}", audit(&project))
    };
    assert_says(&direct["who"], "tok_");
    assert_has(
        direct,
        json!({"lane": "sync", "status": "exited", "argv": ["/bin/echo", "[token]", "a\nb"]}),
    );
    assert_has(
        inner,
        json!({"who": direct["who"], "tool": "echo", "script_id": script["id"]}),
    );
    assert_has(
        narrow,
        json!({"who": direct["who"], "status": "refused", "error": "out_of_scope"}),
    );
    assert_has(forged, json!({"who": "unknown", "error": "unauthorized"}));

    let metrics = client.get("/metrics").text();
    drop(server.process);
    let stderr = server.stderr.iter().collect();
    let (_, tag) = token.rsplit_once('.').unwrap();
    for log in [
        metrics,
        stderr,
        fs::read_to_string(project.state().join("audit.jsonl")).unwrap(),
    ] {
        assert!(!log.contains(tag), "{log}");
    }
}

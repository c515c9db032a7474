//! The latency histogram.

use serde_json::json;

use crate::mcp::HttpServer;
use crate::scene::{project, shell};

#[test]
fn tools_are_named_only_on_request_and_only_if_the_policy_has_them() {
    let project = project("");
    let [plain, by_tool] = [&[][..], &["--metrics-by-tool"]].map(|flags| {
        let server = HttpServer::start(&project, &[&["--no-auth"], flags].concat());
        let client = server.anonymous();
        client.call("sh", shell("sleep 0.3"));
        client.call("echo", json!({}));
        client.ask("tools/call", json!({"name": "made_up"}));
        assert_eq!(
            client.metric(r#"calls_total{lane="sync",status="exited"}"#),
            Some(2.0)
        );
        assert_eq!(client.get("/readyz").status, 200);
        client.get("/metrics").text()
    });
    let series = r#"toolbound_call_duration_seconds_bucket{lane="sync",status="exited""#;
    assert!(
        plain.contains(&format!("{series},le=\"60\"}} 2")) && !plain.contains("tool="),
        "{plain}"
    );
    for (bucket, count) in [("0.25", 0), ("60", 1)] {
        let line = format!("{series},tool=\"sh\",le=\"{bucket}\"}} {count}");
        assert!(by_tool.contains(&line), "{by_tool}");
    }
    assert!(by_tool.contains(r#"status="refused",tool="""#) && !by_tool.contains("made_up"));
}

//! MCP's tasks extension, which serves the same jobs as the job tools.

use serde_json::{Value, json};

use crate::mcp::{HttpClient, HttpServer, StdioClient, call_params, outcome};
use crate::scene::*;
use crate::support::poll;

fn ask(client: &HttpClient, method: &str, params: Value) -> Value {
    client.ask(method, declaring_tasks(params)).json()
}

#[test]
fn a_job_is_a_task_for_a_client_that_declares_the_extension() {
    let project = project("");
    let mut client = StdioClient::start(&project);
    let mut ask = |method, params| client.ask(method, declaring_tasks(params));
    assert_eq!(
        outcome(&ask("tools/call", call_params("echo", json!({}))))["ok"],
        true
    );

    let task = ask(
        "tools/call",
        call_params("sh_job", shell(&format!("{UNTIL_RELEASED}; exit 3"))),
    )["result"]
        .take();
    assert_has(
        &task,
        json!({"resultType": "task", "status": "working", "ttlMs": 7 * 24 * 3600 * 1000}),
    );
    let id = json!({"taskId": task["taskId"]});
    assert_has(
        &ask("tasks/get", id.clone())["result"],
        json!({"status": "working", "createdAt": task["createdAt"]}),
    );
    let as_job = ask(
        "tools/call",
        call_params("job_status", json!({"job_id": task["taskId"]})),
    );
    assert_eq!(outcome(&as_job)["job_id"], task["taskId"]);

    release(&project);
    let ended = poll(|| {
        Some(ask("tasks/get", id.clone())["result"].take())
            .filter(|task| task["status"] != "working")
    })
    .unwrap();
    assert_eq!(ended["status"], "completed");
    assert_has(&outcome(&ended), json!({"ok": false, "exit_code": 3}));
    assert_eq!(client.ask("tasks/get", id)["error"]["code"], -32021);
}

#[test]
fn only_its_owner_can_read_or_cancel_a_task() {
    let project = project("");
    let tokens = [(); 2].map(|()| issue(&project, "sh_job", "1h"));
    let server = HttpServer::start(&project, &[]);
    let [owner, other] = tokens.map(|token| server.holding(&token));
    let job = owner.call("sh_job", shell(SPREAD));
    let id = json!({"taskId": job["job_id"], "inputResponses": {}});
    await_sleepers(&project, 2);

    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        assert_eq!(ask(&other, method, id.clone())["error"]["code"], -32602);
    }
    assert_eq!(
        ask(&owner, "tasks/update", id.clone())["result"]["resultType"],
        "complete"
    );
    assert_eq!(
        ask(&owner, "tasks/get", id.clone())["result"]["status"],
        "working"
    );
    assert_eq!(
        ask(&owner, "tasks/cancel", id.clone())["result"]["resultType"],
        "complete"
    );
    assert_eq!(
        ask(&owner, "tasks/get", id)["result"]["status"],
        "cancelled"
    );
    await_sleepers(&project, 0);
}

#[test]
fn listening_for_tasks_needs_the_extension() {
    let project = project("");
    let listen = json!({"notifications": {"toolsListChanged": true, "taskIds": ["job_1"]}});
    let needed = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let error =
        json!({"id": 1, "error": {"code": -32021, "data": {"requiredCapabilities": needed}}});
    let mut stdio = StdioClient::start(&project);
    assert_has(
        &stdio.ask("subscriptions/listen", listen.clone()),
        error.clone(),
    );

    let (_server, client) = HttpServer::open(&project);
    let refused = client.ask("subscriptions/listen", listen.clone());
    assert_eq!(refused.status, 400);
    assert_has(&refused.json(), error);
    let mut stream = client.ask("subscriptions/listen", declaring_tasks(listen));
    assert_eq!(
        stream.event().unwrap()["params"]["notifications"],
        json!({"toolsListChanged": true})
    );
}

//! A script's tool calls take the one pipeline.

use serde_json::json;

use crate::mcp::HttpServer;
use crate::scene::{self, ROWS, assert_has, audit, await_end, issue, project};
use crate::support::poll;
use crate::{javascript, output, run};

crate::tests![
    a_tool_that_ran_resolves_and_one_that_did_not_rejects,
    each_name_calls_its_own_tool,
    calls_overlap_up_to_the_limit,
    a_failure_ends_the_tools_that_still_run,
    a_token_bounds_the_script_and_each_call_is_recorded,
    a_call_waits_for_approval,
    a_long_script_goes_on_as_a_job,
];

fn a_tool_that_ran_resolves_and_one_that_did_not_rejects() {
    let source = r#"
        console.log(await tools.sh({script: "echo out; echo err >&2; exit 3"}));
        console.log(await tools.sh({script: "printf 'a\\377'"}));
        console.log((await tools.sh({script: "sleep 9", _limits: {timeout: "50ms"}})).status);
        console.log((await tools.sh({script: "seq 1000000"})).stdout.length);
        const calls = [tools.off(), tools.absent(), tools.run_script({source: "1"}), tools.sh(), tools.sh("ls"), tools.sh({script: NaN})];
        for (const {reason} of await Promise.allSettled(calls)) console.log(reason instanceof Error, reason.kind);
    "#;
    let expected = r#"{"ok":false,"status":"exited","exit_code":3,"stdout":"out\n","stderr":"err\n"}
{"ok":true,"status":"exited","exit_code":0,"stdout":"a�","stdout_bytes":Uint8Array [97,255],"binary":true,"stderr":""}
timed_out
6888896
true blocked
true not_found
true not_found
true invalid_arguments
true invalid_arguments
true invalid_arguments
"#;
    assert_eq!(output(&project(""), source), expected);
}

fn each_name_calls_its_own_tool() {
    let names = [
        "git-log",
        "git_log",
        "2fa",
        "then",
        "constructor",
        "__proto__",
    ];
    let project = project("");
    assert_eq!(
        output(&project, "await tools; return 'then' in tools"),
        "false\n"
    );
    project.allow(
        &names
            .map(|name| format!("{name} | /bin/echo | GREEN | {name}\n"))
            .concat(),
    );
    let source =
        "for (const name of Object.keys(tools)) console.log((await tools[name]()).stdout.trim())";
    assert_eq!(output(&project, source), names.join("\n") + "\n");
}

fn calls_overlap_up_to_the_limit() {
    // Each waits until all have begun.
    let together = "const meet = n => tools.sh({script: `touch m${n}; until [ $(ls m? | wc -l) = 4 ]; do sleep 0.01; done`});
        return (await Promise.all([1, 2, 3, 4].map(meet))).length";
    assert_eq!(output(&project("max_parallel_tools = 4"), together), "4\n");
    let alone = "const hold = () => tools.sh({script: 'mkdir held && sleep 0.05 && rmdir held'});
        return (await Promise.all([1, 2, 3].map(hold))).map(result => result.ok)";
    let project = project("max_parallel_tools = 1");
    assert_eq!(output(&project, alone), "[true,true,true]\n");
}

fn a_failure_ends_the_tools_that_still_run() {
    let project = project("");
    let source = "tools.sh({script: 'touch began; sleep 600'});
        await tools.sh({script: 'until [ -e began ]; do sleep 0.01; done'}); throw 1";
    assert_eq!(run(&project, source)["status"], "failed");
    assert_eq!(scene::processes(&project), [""; 0]);
}

fn a_token_bounds_the_script_and_each_call_is_recorded() {
    let project = project("");
    let token = issue(&project, "run_script,echo", "1h");
    let server = HttpServer::start(&project, &[]);
    let source = "await tools.echo(); return [Object.keys(tools), await tools.sh({script: ':'}).catch(error => error.kind)]";
    let result = server
        .holding(&token)
        .call("run_script", javascript(source));
    assert_has(
        &result,
        json!({"output": "[[\"echo\"],\"out_of_scope\"]\n"}),
    );
    let records = audit(&project);
    let script = records.last().unwrap();
    for (tool, status) in [("echo", "exited"), ("sh", "refused")] {
        let record = records.iter().find(|record| record["tool"] == tool);
        let expected = json!({"status": status, "who": script["who"], "script_id": script["id"]});
        assert_has(record.unwrap(), expected);
    }
}

fn a_call_waits_for_approval() {
    let project = project("");
    project.allow(&format!(
        "{ROWS}ask | /bin/echo | GREEN | yes | approve=operator\n"
    ));
    let (_server, client) = HttpServer::open(&project);
    let mut call = javascript(
        "for (const n of [1, 2]) console.log(await tools.ask().then(r => r.ok, e => e.kind))",
    );
    call["_async"] = json!(true);
    let job = client.call("run_script", call);
    let mut answered = json!("");
    for verb in ["approve", "deny"] {
        let waiting = || project.run(&["approvals", "--json"]).json()[0]["job_id"].clone();
        answered = poll(|| Some(waiting()).filter(|id| id.is_string() && *id != answered)).unwrap();
        assert_eq!(
            project.run(&[verb, answered.as_str().unwrap()]).code,
            Some(0)
        );
    }
    assert_has(
        &await_end(&client, &job),
        json!({"output": "true\nnot_approved\n"}),
    );
}

fn a_long_script_goes_on_as_a_job() {
    let project = project("");
    project.configure("script_lane = 'auto'\n[limits]\nedge_window = '2s'");
    let (_server, client) = HttpServer::open(&project);
    let waits = format!("await tools.sh({{script: {:?}}})", scene::UNTIL_RELEASED);
    let computes = "for (const end = Date.now() + 2500; Date.now() < end; );";
    let jobs = [&waits, computes].map(|work| {
        let source = format!("console.log('before'); {work}; return 'after'");
        client.call("run_script", javascript(&source))
    });
    scene::release(&project);
    for job in jobs {
        let expected = json!({"status": "completed", "output": "before\nafter\n"});
        assert_has(&await_end(&client, &job), expected);
    }
}

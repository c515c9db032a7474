//! `job_status` with `offset` and `until`, and the list of jobs.

use serde_json::{Value, json};

use crate::mcp::{HttpServer, StdioClient};
use crate::scene::*;
use crate::talk::{Talk, project};

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("é{number}\n")).collect()
}

/// All that paging from the start gives.
fn read_on(talk: &mut Talk<'_>) -> String {
    let (mut text, mut offset) = (String::new(), json!(0));
    loop {
        let page = talk.call("job_status", json!({"offset": offset}));
        assert!(
            page.to_string().len() <= 4096 && page["truncated"] == false,
            "{page}"
        );
        if page["next_offset"] == offset {
            return text;
        }
        text += page["output"].as_str().unwrap();
        offset = page["next_offset"].clone();
    }
}

#[test]
fn paging_gives_every_character_once_while_a_job_runs_and_after_it() {
    let project = project("", "max_result_size = '4KiB'");
    let mut client = StdioClient::start(&project);
    for last in [3, 20_000] {
        let script = format!("seq -f é%g {last}; exec sleep 600");
        let mut talk = Talk::start(&mut client, "sh_job", &script);
        let waited = talk.call("job_status", json!({"until": format!("^é{last}\n")}));
        assert_eq!(waited["next_offset"], numbers(last).chars().count());
        assert_eq!(read_on(&mut talk), numbers(last));
        talk.call("job_cancel", json!({}));
        assert_eq!(read_on(&mut talk), numbers(last));

        let job = talk.job;
        let client = &mut StdioClient::start(&project);
        assert_eq!(read_on(&mut Talk { client, job }), numbers(last));
    }
}

#[test]
fn until_looks_only_from_the_offset_and_says_when_it_has_not_matched() {
    let project = project("", "");
    let mut client = StdioClient::start(&project);
    let script = format!("echo ready; {UNTIL_RELEASED}; echo ready again; exec sleep 600");
    let mut talk = Talk::start(&mut client, "sh_job", &script);
    let first = talk.call("job_status", json!({"offset": 0, "until": "ready\n"}));
    assert_has(&first, json!({"output": "ready\n", "next_offset": 6}));
    let early = talk.call(
        "job_status",
        json!({"offset": 6, "until": "ready", "wait": 0.2}),
    );
    assert_has(&early, json!({"output": "", "next_offset": 6}));
    assert!(
        early["notes"]
            .to_string()
            .contains("has not matched `until`"),
        "{early}"
    );
    release(&project);
    let second = talk.call(
        "job_status",
        json!({"offset": 6, "until": r"read\w again\n"}),
    );
    assert_has(
        &second,
        json!({"output": "ready again\n", "status": "running"}),
    );

    let refused = talk.call("job_status", json!({"until": r"\w{900}{900}"}));
    assert_says(
        &refused["error"]["message"],
        "`until` is too long or too intricate",
    );
}

#[test]
fn a_flood_carries_no_match_past_until_and_a_gap_is_named() {
    let project = project("", "max_live_output = '4KiB'");
    let mut client = StdioClient::start(&project);
    let script = "read x; seq 200000; echo found; seq 200000; read x";
    let mut talk = Talk::start(&mut client, "pipe", script);
    let result = talk.input(json!({"text": "\n", "until": "^found$"}));
    let notes = result["notes"].to_string();
    assert!(
        notes.contains("no longer at hand") && !notes.contains("not matched"),
        "{notes}"
    );
}

#[test]
fn the_list_has_only_the_callers_own_jobs() {
    let project = project("", "");
    let listed = |result: Value| result["output"].as_str().unwrap().to_owned();
    let id = |job: &Value| job["job_id"].as_str().unwrap().to_owned();

    // A server without tokens may serve another project, whose jobs must not show here.
    let mut other_server = StdioClient::start(&project);
    let elsewhere = other_server.call("pipe", shell("cat"));
    let mut client = StdioClient::start(&project);
    assert_eq!(
        client.call("job_status", json!({}))["notes"][0],
        "you have no jobs"
    );
    let running = client.call("pipe", shell("cat"));
    for _ in 0..22 {
        Talk::start(&mut client, "pipe", "exit 3").end_with(json!({}));
    }
    let list = listed(client.call("job_status", json!({})));
    let lines = Vec::from_iter(list.lines());
    assert!(
        lines.len() == 21 && !list.contains(&id(&elsewhere)),
        "{list}"
    );
    assert!(
        lines[0].starts_with(&id(&running)) && lines[0].ends_with("takes input"),
        "{list}"
    );
    assert!(lines[20].ends_with("pipe  exited, exit code 3"), "{list}");
    assert_eq!(
        client.call("job_status", json!({"wait": 1}))["status"],
        "refused"
    );

    let tokens = [(); 2].map(|()| issue(&project, "sh_job", "1h"));
    let servers = [(); 2].map(|()| HttpServer::start(&project, &[]));
    let job = servers[0].holding(&tokens[0]).call("sh_job", shell("true"));
    let lists =
        tokens.map(|token| listed(servers[1].holding(&token).call("job_status", json!({}))));
    assert!(lists[0].starts_with(&id(&job)) && lists[0].lines().count() == 1);
    assert_eq!(lists[1], "");
}

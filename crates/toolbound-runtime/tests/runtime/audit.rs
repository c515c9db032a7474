//! The audit log.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use toolbound_runtime::Call;
use toolbound_runtime::internal::{Caller, Dispatcher, Operator, key};

use crate::remote::ask;
use crate::{SHELL, Site, builder, until};

const SAY: &str = "say | /bin/true | GREEN | {text:any}";

#[test]
fn records_each_call_and_links_a_scripts_calls_to_it() {
    let site = Site::new(SHELL, "");
    drop(site.runtime.call(Call::script(
        r#"tool_call("sh", {"script": "exit 3"}); tool_call("rm", {})"#,
    )));
    let [ran, refused, script] = &site.audit()[..] else {
        panic!("{:?}", site.audit())
    };
    assert_eq!(ran["argv"], json!(["/bin/sh", "-c", "exit 3"]));
    assert_eq!(
        [&ran["who"], &ran["lane"], &ran["status"], &refused["error"]],
        ["local", "direct", "exited", "not_found"]
    );
    assert!(ran["exit_code"] == 3 && ran["duration_ms"].is_u64() && ran["v"] == 1);
    assert_eq!(
        [&ran["script_id"], &refused["script_id"]],
        [&script["id"]; 2]
    );
    assert_eq!(
        [&script["tool"], &script["status"]],
        ["run_script", "completed"]
    );
}

#[test]
fn holds_no_secret_token_or_input() {
    // Cargo sets this variable for every test, so it can stand for a secret.
    let secret = env!("CARGO_PKG_DESCRIPTION");
    let site = Site::new(
        "say | /bin/echo | GREEN | {text:any} | secret=CARGO_PKG_DESCRIPTION stdin=on",
        "",
    );
    let (token, _) = Operator::of(&site.runtime)
        .issue_token(["say"].into_iter(), Duration::from_secs(60))
        .unwrap();
    let said = site.runtime.call(
        Call::tool("say")
            .arg("text", format!("{secret} and {token}.x tbk1.shown.too"))
            .arg("stdin", "typed"),
    );
    assert!(said.output().starts_with("[REDACTED] and"));
    drop(site.runtime.call(Call::tool(&token)));
    let records = site.audit();
    assert_eq!(
        [&records[0]["argv"][1], &records[1]["tool"]],
        ["[REDACTED] and [token].x tbk1.shown.too", "[token]"]
    );
    assert!(!json!(records).to_string().contains("typed"));
}

#[test]
fn long_arguments_are_cut_and_marked() {
    let site = Site::new(SHELL, "[limits]\nmax_audit_argv = 100");
    drop(site.sh(&format!(": {}", "é".repeat(5_000))));
    let record = &site.audit()[0];
    assert!(record["argv_truncated"] == true && record["argv"].to_string().len() < 120);
}

#[test]
fn writers_that_share_a_folder_lose_nothing_to_rotation() {
    let site = Site::new(
        "",
        "[limits]\nmax_audit_size = \"4KiB\"\nmax_audit_files = 100",
    );
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let runtime = builder(&site.folder).build().unwrap();
            scope.spawn(move || {
                (0..100).for_each(|call| drop(runtime.call(Call::tool(format!("{writer}-{call}")))))
            });
        }
    });
    let tools: std::collections::HashSet<_> = site
        .audit()
        .iter()
        .map(|record| record["tool"].to_string())
        .collect();
    assert_eq!(tools.len(), 400);
}

#[test]
fn the_oldest_file_is_dropped() {
    let site = Site::new(
        "",
        "[limits]\nmax_audit_size = \"1KiB\"\nmax_audit_files = 2",
    );
    (0..100).for_each(|call| drop(site.runtime.call(Call::tool(call.to_string()))));
    let sizes: Vec<_> = fs::read_dir(site.path("state"))
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().len())
        .collect();
    assert!(
        sizes.len() == 3 && sizes.iter().all(|&size| size <= 1_024),
        "{sizes:?}"
    );
    assert_eq!(site.audit().last().unwrap()["tool"], "99");
}

#[test]
fn a_log_that_cannot_be_written_is_noted_in_the_result() {
    let site = Site::new(SHELL, "");
    fs::create_dir(site.path("state")).unwrap();
    std::os::unix::fs::symlink("/dev/full", site.path("state/audit.jsonl")).unwrap();
    let result = site.sh("true");
    assert!(
        result.is_ok() && result.notes()[0].starts_with("this call is missing from the audit log")
    );
}

fn token_of(site: &Site) -> String {
    let issued =
        Operator::of(&site.runtime).issue_token(["sh"].into_iter(), Duration::from_secs(60));
    issued.unwrap().0
}

/// The last argument in the record of a call of [`SAY`] with `text`.
fn logged(site: &Site, text: &str) -> String {
    assert!(
        site.runtime
            .call(Call::tool("say").arg("text", text))
            .is_ok()
    );
    let record = site.audit().pop().unwrap();
    let last = record["argv"].as_array().unwrap().last().unwrap();
    last.as_str().unwrap().to_owned()
}

#[test]
fn no_text_breaks_its_record_or_hides_a_word_behind_a_token() {
    let site = Site::new(SAY, "");
    let token = token_of(&site);
    let (signed, tag) = token.rsplit_once('.').unwrap();
    for text in [
        format!("\t{}.", &signed[1..]),
        format!("\t{}.{}", &signed[1..], "word"),
        format!("{signed}.delete_everything"),
        format!("{signed}.{}", "delete_".repeat(7)),
        format!("{signed}.{}s", "delete_".repeat(6)),
    ] {
        assert_eq!(logged(&site, &text), text);
    }
    for (text, shown) in [
        (format!("\t{token}\"\\"), "\t[token]\"\\"),
        (format!("{token}word{token}"), "[token]word[token]"),
        (format!("{signed}.{} cut", &tag[..40]), "[token] cut"),
    ] {
        assert_eq!(logged(&site, &text), shown);
    }

    let foreign = token_of(&Site::new("", ""));
    let (claims, _) = foreign.rsplit_once('.').unwrap();
    assert_eq!(logged(&site, &foreign), format!("{claims}.[token]"));
}

#[test]
fn a_cut_leaves_no_part_of_a_token() {
    let site = Site::new(SAY, "[limits]\nmax_audit_argv = 300");
    let token = token_of(&site);
    for padding in (0..300).step_by(7) {
        let text = format!("{} {token}", "x".repeat(padding));
        assert!(!logged(&site, &text).contains("tbk1"), "after {padding}");
        drop(site.runtime.call(Call::tool(&text)));
        let name = site.audit().pop().unwrap()["tool"].to_string();
        assert!(!name.contains("tbk1"), "{name}");
    }
}

#[test]
fn bounds_count_bytes_as_stored() {
    let site = Site::new(SAY, "[limits]\nmax_audit_argv = 1000");
    for character in ["\x01", "\"", "\n", "é", "😀"] {
        logged(&site, &character.repeat(900));
        drop(site.runtime.call(Call::tool(character.repeat(900))));
        let records = site.audit();
        let [.., said, unknown] = &records[..] else {
            panic!("{records:?}")
        };
        let stored = said["argv"].to_string().len();
        assert!((990..=1_000).contains(&stored), "{stored} of {character:?}");
        assert_eq!(said["argv_truncated"], true);
        assert!(unknown["tool"].to_string().len() <= 130);
    }
}

#[test]
fn a_script_keeps_a_record_of_each_call_and_pushes_out_none() {
    let source = r#"
        for i in range(150i) { tool_call("say", {"text": "\u0001" * 16000i}) }
        tool_call("say", {"text": "the last word"})"#
        .replace(r"\u0001", "\x01");
    for (limits, most_bytes) in [
        ("", 1_300_000),
        ("max_audit_size = '64KiB'\nmax_audit_files = 2", 120_000),
        ("max_audit_size = '1KiB'\nmax_audit_files = 1", 100_000),
    ] {
        let site = Site::new(SAY, &format!("[limits]\n{limits}"));
        logged(&site, "earlier");
        let ran = site.runtime.call(Call::script(&source));
        assert!(ran.is_ok(), "{ran}");
        let records = site.audit();
        assert_eq!(records.len(), 153, "under {limits:?}");
        assert_eq!(records[0]["argv"][1], "earlier");
        assert_eq!(records[151]["argv"][1], "the last word");
        assert!(json!(records).to_string().len() < most_bytes);
    }
}

#[test]
fn calls_made_meanwhile_do_not_rotate_the_log_on_a_scripts_behalf() {
    let site = Site::new(
        SHELL,
        "[limits]\nmax_audit_size = '4KiB'\nmax_audit_files = 1",
    );
    drop(site.sh(": earlier"));
    let source = r#"for round in range(3i) {
        for i in range(50i) { tool_call("absent", {}) }
        tool_call("sh", {"script": "touch asked; while test -e asked; do sleep 0.01; done"})
    }"#;
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(site.runtime.call(Call::script(source)).is_ok()));
        for _ in 0..3 {
            until(|| site.path("work/asked").exists());
            drop(site.runtime.call(Call::tool("meanwhile")));
            fs::remove_file(site.path("work/asked")).unwrap();
        }
    });
    assert_eq!(site.audit()[0]["argv"][2], ": earlier");
}

/// How many calls `records` stand for.
fn calls_in(records: &[Value]) -> u64 {
    let counts = records.iter().map(|record| record["count"].as_u64());
    counts.map(|count| count.unwrap_or(1)).sum()
}

#[test]
fn a_flood_of_refusals_is_summarised_with_its_count() {
    let site = Site::new(SHELL, "");
    let remote = Dispatcher::new(&site.runtime);
    let issued = Operator::of(&site.runtime).issue_token(["sh"].into_iter(), Duration::ZERO);
    let (expired, grant) = issued.unwrap();
    let turn_away = || remote.turn_away(&Caller::local(), "sh", key::max_calls_in_flight);
    for _ in 0..1_000 {
        remote.authenticate(Some("forged")).unwrap_err();
        remote.authenticate(Some(&expired)).unwrap_err();
        drop(turn_away());
    }
    until(|| calls_in(&site.audit()) == 3_000);
    let records = site.audit();
    assert!(records.len() < 200, "{} records", records.len());
    for (who, error) in [
        ("unknown", "unauthorized"),
        (grant.id(), "unauthorized"),
        ("local", "busy"),
    ] {
        let mut own = records.clone();
        own.retain(|record| record["who"] == who && record["error"] == error);
        assert_eq!(calls_in(&own), 1_000);
        assert!(own[..20].iter().all(|record| record["count"].is_null()));
    }
    let counted = remote.stats().calls;
    assert_eq!(
        counted.values().map(|total| total.count).sum::<u64>(),
        3_000
    );
}

#[test]
fn a_server_that_stops_writes_its_summaries() {
    let site = Site::new(SHELL, "[limits]\nmax_audit_size = '16KiB'");
    let remote = Dispatcher::new(&site.runtime);
    drop(site.sh(": earlier"));
    for _ in 0..1_000 {
        remote.authenticate(None).unwrap_err();
        assert_eq!(ask(&remote, "absent", json!({}))["status"], "refused");
    }
    remote.stop();
    let records = site.audit();
    assert_eq!(records[0]["argv"][2], ": earlier");
    assert_eq!(calls_in(&records), 2_001);
}

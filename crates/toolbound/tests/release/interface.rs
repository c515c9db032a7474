//! Flags, limits, tools, results and metrics.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::mcp::{HttpClient, call_params};
use crate::recording::{Release, assert_kept, items, releases, text};

/// What a help page offers: each subcommand, flag, positional argument and possible value.
fn offered(help: &str) -> BTreeSet<String> {
    let mut offered = BTreeSet::new();
    let (mut heading, mut position) = ("", 0);
    for line in help.lines() {
        if !line.starts_with(' ') {
            heading = line;
            continue;
        }
        let entry = line.trim_start().split("  ").next().unwrap();
        if heading == "Commands:" {
            offered.insert(entry.to_owned());
        } else if heading == "Arguments:" {
            position += 1;
            offered.insert(format!("argument {position}"));
        } else if entry.starts_with('-') {
            // The name of a flag's value is only wording.
            let (flags, value) = match entry.split_once(" <") {
                Some((flags, _)) => (flags, " VALUE"),
                None => (entry, ""),
            };
            offered.extend(flags.split(", ").map(|flag| format!("{flag}{value}")));
        }
        if let Some((_, values)) = line.split_once("[possible values: ") {
            let values = values.trim_end_matches(']').split(", ");
            offered.extend(values.map(|value| format!("the value {value}")));
        }
    }
    offered
}

/// How many arguments and flags the usage line demands.
fn demanded(help: &str) -> usize {
    let usage = help.lines().find(|line| line.starts_with("Usage:"));
    let words = usage.unwrap().split(' ');
    words
        .filter(|word| word.starts_with('<') && !word.ends_with(']'))
        .count()
}

#[test]
fn every_subcommand_and_flag_is_still_there() {
    for release in releases() {
        let interface = release.recorded("interface.json");
        for (subcommand, released) in interface["help"].as_object().unwrap() {
            let args: Vec<_> = subcommand.split_whitespace().chain(["-h"]).collect();
            let today = release.run(&args).stdout;
            let (old, new) = (offered(text(released)), offered(&today));
            assert!(old.contains("--state-dir VALUE"), "misread: {old:?}");
            let lost: Vec<_> = old.difference(&new).collect();
            assert!(lost.is_empty(), "`toolbound {subcommand}` lost {lost:?}");
            assert!(demanded(&today) <= demanded(text(released)), "{today}");
        }
    }
}

#[test]
fn every_limit_keeps_its_default_and_its_range() {
    for release in releases() {
        let interface = release.recorded("interface.json");
        release.set_limits("");
        let defaults = release.run(&["limits", "--json"]).json();
        for (key, limit) in interface["limits"].as_object().unwrap() {
            assert_eq!(defaults[key]["value"], limit["default"], "{key}");
            for (written, value) in limit["accepts"].as_object().unwrap() {
                let setting = format!("{key} = \"{written}\"");
                assert_eq!(&shown_limit(&release, key, &setting, &[]), value);
                if limit["per_call"] == true {
                    let flag = ["--limit", &format!("{key}={written}")];
                    assert_eq!(&shown_limit(&release, key, "", &flag), value);
                }
            }
        }
    }
}

fn shown_limit(release: &Release, key: &str, setting: &str, flags: &[&str]) -> Value {
    release.set_limits(setting);
    release.run(&[&["limits", "--json"], flags].concat()).json()[key]["value"].clone()
}

#[test]
fn commands_give_the_released_fields_statuses_and_exit_codes() {
    for release in releases() {
        release.repeat_commands(&release.recorded("interface.json")["commands"]);
    }
}

#[test]
fn every_mcp_tool_takes_what_it_took() {
    for release in releases() {
        let server = release.serve(&["--no-auth"]);
        let listed = server.anonymous().ask("tools/list", json!({})).json();
        for released in items(&release.recorded("interface.json")["tools"]) {
            let name = &released["name"];
            let today = items(&listed["result"]["tools"])
                .iter()
                .find(|tool| &tool["name"] == name)
                .unwrap_or_else(|| panic!("{name} is not listed"));
            assert_takes_as_much(&released["inputSchema"], &today["inputSchema"]);
            if let Some(hints) = released.get("annotations") {
                assert_kept(hints, &today["annotations"]);
            }
        }
    }
}

/// A schema may gain optional parameters and change its wording. Its other keywords must stay as
/// they were, and a new one could refuse what was allowed.
fn assert_takes_as_much(released: &Value, today: &Value) {
    let (old, new) = (released.as_object(), today.as_object());
    let new = new.unwrap_or_else(|| panic!("{released} is gone"));
    for keyword in old.unwrap().keys().chain(new.keys()) {
        let (old, new) = (&released[keyword], &today[keyword]);
        match keyword.as_str() {
            "description" | "title" => {}
            "required" => {
                for name in new.as_array().into_iter().flatten() {
                    let was_required = old.as_array().is_some_and(|old| old.contains(name));
                    assert!(was_required, "{name} is now required in {today}");
                }
            }
            "properties" => {
                for (name, old) in old.as_object().unwrap() {
                    assert_takes_as_much(old, &new[name]);
                }
            }
            _ => assert_eq!(old, new, "`{keyword}` of {released}"),
        }
    }
}

#[test]
fn mcp_calls_give_the_released_fields_statuses_and_metrics() {
    for release in releases() {
        let interface = release.recorded("interface.json");
        release.set_limits("job_workers = 1\njob_queue = 1");
        let server = release.serve(&["--no-auth"]);
        let client = server.anonymous();
        repeat_calls(&client, &interface["calls"]);

        let page = client.get("/metrics").text();
        for series in items(&interface["metrics"]).iter().map(text) {
            let is_it = |line: &str| line == series || line.starts_with(&format!("{series} "));
            assert!(page.lines().any(is_it), "{series} is not in\n{page}");
        }
    }
}

/// In recorded arguments, `$job_id` and `$output_id` stand for the latest that an answer gave.
fn repeat_calls(client: &HttpClient, calls: &Value) {
    let mut latest = BTreeMap::<String, Value>::new();
    for call in items(calls) {
        let mut arguments = call["arguments"].clone();
        for value in arguments.as_object_mut().unwrap().values_mut() {
            if let Some(id) = value.as_str().and_then(|name| latest.get(name)) {
                *value = id.clone();
            }
        }
        let params = call_params(text(&call["tool"]), arguments);
        let answer = &client.ask("tools/call", params).json()["result"];
        assert_kept(&call["answer"], answer);
        for name in ["job_id", "output_id"] {
            if let Some(id) = answer["structuredContent"].get(name) {
                latest.insert(format!("${name}"), id.clone());
            }
        }
    }
}

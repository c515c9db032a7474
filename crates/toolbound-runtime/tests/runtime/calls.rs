//! Tool calls: what runs, what is refused, and the result.

use std::fs;

use insta::assert_snapshot;
use serde_json::json;
use toolbound_runtime::{Call, CallResult, Cancel, Overrides, Status};

use crate::{SHELL, Site, kind, until};

#[test]
fn each_refusal_is_distinct_and_spawns_nothing() {
    let rows = "red | /usr/bin/touch | RED | ran\nlower | /usr/bin/touch | green | ran\n\
                twin | /usr/bin/touch | GREEN | ran\ntwin | /usr/bin/touch | GREEN | ran\n\
                mark | /usr/bin/touch | GREEN | ran\n";
    let site = Site::new(rows, "[tools.described]\ndescription = \"No row.\"");
    let refused = |name: &str| {
        let result = site.runtime.call(Call::tool(name).arg("args", ["ran"]));
        assert_eq!(
            (result.status(), result.exit_code()),
            (Status::Refused, None),
            "{name}"
        );
        kind(&result).to_owned()
    };
    for name in ["red", "lower", "twin"] {
        assert_eq!(refused(name), "blocked");
    }
    for name in [
        "absent",
        "described",
        "/usr/bin/touch",
        "..",
        "../mark",
        "./mark",
        "mark ",
        "MARK",
        "",
        "mark\0",
    ] {
        assert_eq!(refused(name), "not_found");
    }
    fs::remove_file(site.path("work/tool_allowlist.conf")).unwrap();
    assert_eq!(refused("mark"), "no_allowlist");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(site.path("work/tool_allowlist.conf"))
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(refused("mark"), "no_allowlist");
    assert!(!site.path("work/ran").exists());
}

#[test]
fn a_caller_cannot_change_pinned_arguments() {
    let site = Site::new(
        "say | /bin/echo | GREEN | pinned\nfree | /bin/echo | GREEN",
        "",
    );
    let say = |name| {
        site.runtime
            .call(Call::tool(name).arg("args", ["$(id)", "a b"]))
    };
    assert_snapshot!(say("say"), @"
    pinned
    [exited: exit code 0]
    [`args` was ignored: this tool's arguments are pinned]
    ");
    assert_eq!(say("free").output(), "$(id) a b\n");
}

#[test]
fn an_edit_takes_effect_on_the_very_next_call() {
    let site = Site::new("", "");
    for round in 0..200 {
        // The same size, the same inode, and often the same tick of the file system's clock.
        site.allow(&format!("say | /bin/echo | GREEN | {}", round % 10));
        assert_eq!(
            site.runtime.call(Call::tool("say")).output(),
            format!("{}\n", round % 10)
        );
    }
    std::thread::sleep(std::time::Duration::from_millis(100));
    assert!(site.runtime.call(Call::tool("say")).is_ok());
    site.allow("say | /bin/echo | AMBER | 9");
    assert_eq!(kind(&site.runtime.call(Call::tool("say"))), "blocked");
}

#[test]
fn options_reach_the_process() {
    let site = Site::new(
        "sh | /bin/sh | GREEN | -c {script:text} | stdin=on cwd=inner env=MODE=fast ok=0,7",
        "",
    );
    fs::create_dir(site.path("work/inner")).unwrap();
    let result = site.runtime.call(
        Call::tool("sh")
            .arg("script", "cat; echo $MODE ${PWD##*/}; exit 7")
            .arg("stdin", "in "),
    );
    assert_snapshot!(result, @"
    in fast inner
    [exited: exit code 7, which counts as success]
    ");
    assert!(result.is_ok() && !site.sh("exit 1").is_ok());
}

#[test]
fn every_ending_has_a_name() {
    let site = Site::new(&format!("{SHELL}gone | /no/such/program | GREEN"), "");
    let slow = || Call::tool("sh").arg("script", "echo started; touch started; sleep 100");
    let cancel = Cancel::new();
    let cancelled = std::thread::scope(|scope| {
        scope.spawn(|| {
            (
                until(|| site.path("work/started").exists()),
                cancel.cancel(),
            )
        });
        site.runtime.call(slow().cancel_with(&cancel))
    });
    let timed_out = site
        .runtime
        .call(slow().limits(Overrides::new().timeout("1s").unwrap()));
    let endings = [
        cancelled,
        timed_out,
        site.sh("kill -TERM $$"),
        site.runtime.call(Call::tool("gone")),
    ];
    assert!(endings.iter().all(|result| !result.is_ok()));
    assert_eq!(
        endings.each_ref().map(CallResult::exit_code),
        [Some(130), Some(124), Some(143), None]
    );
    assert_eq!(
        endings.each_ref().map(CallResult::status),
        [
            Status::Cancelled,
            Status::TimedOut,
            Status::Signaled,
            Status::NotStarted
        ]
    );
    assert_eq!(
        endings[1].output(),
        "started\n\n[Command timed out after 1s]"
    );
}

#[test]
fn a_result_survives_json_with_its_bytes() {
    let site = Site::new(SHELL, "");
    let result = site.runtime.call(
        Call::tool("sh")
            .arg("script", r"printf 'a\377'; printf é >&2")
            .full_capture(),
    );
    assert_eq!(
        (result.stdout(), result.stderr()),
        (&b"a\xff"[..], "é".as_bytes())
    );
    let json = serde_json::to_value(&result).unwrap();
    assert_eq!(
        [&json["stdout"], &json["stderr"]],
        [&json!({"base64": "Yf8="}), &json!("é")]
    );
    assert_eq!(serde_json::from_value::<CallResult>(json).unwrap(), result);
}

#[test]
fn a_callers_limits_can_only_lower() {
    let site = Site::new("seq | /usr/bin/seq | GREEN | 9999 | max_output=1000", "");
    let ask = |limits| site.runtime.call(Call::tool("seq").arg("_limits", limits));
    assert_eq!(ask(json!({"max_output": 300})).output().len(), 300);
    assert_snapshot!(ask(json!({"max_output": 1001})), @"
    [refused]
    invalid_limits: `_limits`: `max_output` is 1000 here and a caller can only lower it; ask for 1000 or less, or leave it out
    ");
    for malformed in [
        json!(5),
        json!({"max_output": [1]}),
        json!({"max_outpt": 300}),
        json!({"job_workers": 1}),
    ] {
        assert_eq!(kind(&ask(malformed)), "invalid_limits");
    }
}

#[test]
fn describes_each_runnable_row() {
    let rows = "search | /usr/bin/grep | GREEN | {i:flag(-i)} {-m most:int(1..9)?} -e {pattern:any} -- {paths:path...}\nred | /bin/true | RED";
    let site = Site::new(rows, "");
    let describe = || serde_json::to_string_pretty(&site.runtime.tools()[0]).unwrap();
    assert!(describe().contains("Runs `grep "));
    let config = "[tools.search]\ndescription = \"Finds text.\"\nread_only = true\nparams.pattern = \"A regex.\"";
    fs::write(site.path("work/toolbound.toml"), config).unwrap();
    assert_snapshot!(describe(), @r#"
    {
      "name": "search",
      "description": "Finds text.",
      "input_schema": {
        "type": "object",
        "properties": {
          "i": {
            "type": "boolean",
            "description": "Adds -i."
          },
          "most": {
            "type": "integer",
            "minimum": 1,
            "maximum": 9
          },
          "pattern": {
            "type": "string",
            "description": "A regex."
          },
          "paths": {
            "type": "array",
            "items": {
              "type": "string"
            },
            "description": "A path inside the workspace."
          }
        },
        "required": [
          "pattern"
        ]
      },
      "read_only": true
    }
    "#);
    let names: Vec<_> = site
        .runtime
        .tools()
        .iter()
        .map(|tool| tool.name().to_owned())
        .collect();
    assert_eq!(names, ["search", "run_script", "read_output"]);
}

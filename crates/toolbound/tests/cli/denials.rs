//! What a result says when the sandbox has stopped a program.

use std::fs;

use serde_json::{Value, json};

use crate::support::Project;

/// One project in `/tmp`, which a sandbox covers with a private folder, and one outside it.
fn projects() -> [Project; 2] {
    ["/tmp", "/var/tmp"].map(|parent| {
        let project = Project::empty_in(parent);
        project.write("source", "text\n");
        fs::create_dir(project.root().join("other")).unwrap();
        fs::write(project.root().join("other/data"), "data\n").unwrap();
        fs::write(project.home().join(".toolrc"), "settings\n").unwrap();
        project
    })
}

fn run(project: &Project, options: &str, words: &[&str]) -> Value {
    let row = format!("sh\t/bin/sh\tGREEN\t-c {{script:text}}\tsandbox=on {options}\n");
    fs::create_dir_all(project.root().join("policy")).unwrap();
    fs::write(project.root().join("policy/tools.conf"), row).unwrap();
    let places = ["--allowlist", "../policy/tools.conf", "--workspace", "."];
    project.run(&[words, &["--json"], &places].concat()).json()
}

fn shell(project: &Project, options: &str, script: &str) -> Value {
    run(
        project,
        options,
        &["call", "sh", &format!("script={script}")],
    )
}

fn blames_the_sandbox(result: &Value) -> bool {
    result["notes"]
        .to_string()
        .contains("sandbox may be the cause")
}

#[test]
fn the_option_that_a_denial_gives_makes_the_call_work() {
    for project in projects() {
        let other = project.root().join("other").display().to_string();
        for (script, kind, allow) in [
            ("echo x > made", "write", "write=."),
            ("bash -c 'echo x >> source'", "write", "write=."),
            ("mkdir -p build/deep", "write", "write=build/"),
            ("rm made", "write", "write=."),
            ("cat ~/.toolrc", "read", "read=~/.toolrc"),
            ("cat ../other/data", "read", &format!("read={other}/data")),
            ("touch ../other/new", "write", &format!("write={other}")),
            ("python3 -c 'open(\"notes\", \"w\")'", "write", "write=."),
        ] {
            let result = shell(&project, "", script);
            assert!(blames_the_sandbox(&result), "{script}: {result}");
            let denied = result["denied"].as_array().expect(script);
            assert_eq!(denied.len(), 1, "{script}: {result}");
            assert_eq!(denied[0]["kind"], kind, "{script}: {result}");
            assert_eq!(denied[0]["allow"], allow, "{script}: {result}");
            let allowed = shell(&project, allow, script);
            assert_eq!(allowed["ok"], true, "{script}: {allowed}");
            assert!(allowed["denied"].is_null(), "{script}: {allowed}");
        }
    }
}

#[test]
fn no_option_is_given_for_the_home_folder_or_the_state() {
    let [_, project] = projects();
    shell(&project, "", "true");
    for script in ["ls ~", "touch ~/new", "ls ~/.local/state/toolbound"] {
        let result = shell(&project, "", script);
        let denial = result["denied"][0].as_object().expect(script);
        assert!(!denial.contains_key("allow"), "{script}: {result}");
    }
}

#[test]
fn an_ordinary_failure_is_not_blamed_on_the_sandbox() {
    for project in projects() {
        for script in [
            "python3 -c 'import json; assert json.loads(\"1\") == 2, \"/api/users\"'",
            "cat absent /no/such/file",
            "no-such-program",
            "./source",
            "cat ~/.toolrc; true",
            "echo \"test_a in $PWD/source: expected 'a', got 'b'\"; exit 1",
            "echo \"open '$TMPDIR/x': Permission denied\"; exit 1",
            "echo \"E   AssertionError: assert 'ok' == 'Permission denied'\"; exit 1",
            "echo 'Expected: \"operation not permitted\"'; exit 1",
            "echo 'test_retry failed to connect the two nodes'; exit 1",
        ] {
            let result = shell(&project, "", script);
            assert!(result["denied"].is_null(), "{script}: {result}");
            assert!(!blames_the_sandbox(&result), "{script}: {result}");
        }
    }
}

#[test]
fn a_closed_path_that_is_only_named_is_listed_without_the_note() {
    let [_, project] = projects();
    let result = shell(&project, "", "echo using ~/.toolrc; exit 1");
    let name = project.home().join(".toolrc");
    let denial = json!({"kind": "read", "name": name, "allow": "read=~/.toolrc"});
    assert_eq!(result["denied"], json!([denial]));
    assert!(!blames_the_sandbox(&result), "{result}");
}

#[test]
fn a_refusal_without_a_path_gets_the_note() {
    let [project, _] = projects();
    let script = "python3 -c 'import socket; socket.socket(type=socket.SOCK_RAW, proto=1)'";
    let result = shell(&project, "", script);
    assert!(blames_the_sandbox(&result), "{result}");
    assert!(result["denied"].is_null(), "{result}");
}

#[test]
fn a_refused_socket_names_the_network_options_and_no_path() {
    let [project, _] = projects();
    let node = "printf '%s\\n' \"  throw er; // Unhandled 'error' event\" \
                'Error: listen EACCES: permission denied 127.0.0.1:3000'; exit 1";
    for script in [node, "curl -sS http://name.test/"] {
        let result = shell(&project, "", script);
        assert!(result["denied"].is_null(), "{script}: {result}");
        let notes = result["notes"].to_string();
        assert!(notes.contains("`net=private`"), "{script}: {result}");
    }
}

#[test]
fn a_flood_of_denials_is_cut_and_reaches_a_script_as_notes() {
    let [project, _] = projects();
    let result = shell(&project, "", "touch $(seq -f file%g 2000)");
    assert_eq!(result["denied"].as_array().unwrap().len(), 10);

    let source = r#"tool_call("sh", {"script": "touch made"})"#;
    let result = run(&project, "", &["run", "-e", source]);
    let notes = result["notes"].to_string();
    assert!(
        notes.contains("cannot write `made`") && notes.contains("`write=.`"),
        "{result}"
    );
}

#[test]
fn a_sandboxed_tools_description_ends_with_its_rights() {
    let [project, _] = projects();
    for (options, rights) in [
        ("", "read-only; no network."),
        (
            "net=pkg.test,*.cdn.test:22",
            "read-only; reaches only pkg.test, *.cdn.test:22.",
        ),
        (
            "listen=3000",
            "read-only; no network but a localhost that only your calls share; the user can reach it on ports 3000.",
        ),
        (
            "write=. net=on",
            "writes only the workspace; has the network.",
        ),
        (
            "write=out/,~/.cache/ net=443,53",
            "writes only out, ~/.cache; reaches only TCP ports 443, 53.",
        ),
    ] {
        let listing = run(&project, options, &["tools"]).to_string();
        assert!(
            listing.contains(&format!(" Sandboxed: {rights}\"")),
            "{listing}"
        );
    }
}

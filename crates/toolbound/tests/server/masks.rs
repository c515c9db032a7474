//! The rules of `hide` and `protect`. `mask_guarantees` tests what they add up to.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::mcp::{StdioClient, call_params, outcome};
use crate::scene::*;
use crate::support::{Project, poll};

const SECRET: &str = "TOKEN=s3cret\n";
const HIDDEN_LINE: &str = "# hidden by Toolbound\n";

const SETTINGS: &str = r#"
sandbox = "on"
hide = [".env", ".env.*", "!.env.example", "*.pem", "/config/deep/key", "private/"]
protect = [".git", "/.mcp.json", "/.claude", "/.github/workflows"]
unscanned = ["node_modules"]
"#;

const SHELLS: &str = "\
sh | /bin/sh | GREEN | -c {script:any} | write=.
revealing | /bin/sh | GREEN | -c {script:any} | reveal=.env,.env.test hide=notes.txt
committing | /bin/sh | GREEN | -c {script:any} | write=. unprotect=.git
cat | /bin/cat | GREEN | -- {file:path}
";

/// A repository with a commit, secrets, and its policy inside it.
fn repository() -> Project {
    let project = Project::allowing(SHELLS);
    project.configure(SETTINGS);
    for name in [
        ".env",
        "app/.env.local",
        ".env.test",
        "app/tls.pem",
        "config/deep/key",
        "private/a",
    ] {
        project.write(name, SECRET);
    }
    for name in [
        ".env.example",
        "notes.txt",
        "node_modules/ca.pem",
        ".mcp.json",
    ] {
        project.write(name, "plain\n");
    }
    git(&project, "init --quiet");
    git(&project, "add notes.txt");
    git(
        &project,
        "-c user.name=a -c user.email=a@example.com commit --quiet --message=first",
    );
    project
}

/// The user's own git, outside any sandbox.
fn git(project: &Project, arguments: &str) {
    let ran = project.feed(project.program("git").args(arguments.split(' ')), b"");
    assert_eq!(ran.code, Some(0), "{ran:?}");
}

fn output(client: &mut StdioClient, tool: &str, script: &str) -> String {
    let result = client.call(tool, shell(script));
    assert_eq!(result["status"], "exited", "{script}: {result}");
    result["output"].as_str().unwrap().to_owned()
}

fn exists(project: &Project, name: &str) -> bool {
    project.workspace().join(name).symlink_metadata().is_ok()
}

fn replace_as_an_editor(project: &Project, name: &str, text: &str) {
    let draft = project.root().join("draft");
    fs::write(&draft, text).unwrap();
    fs::rename(draft, project.workspace().join(name)).unwrap();
}

#[test]
fn the_patterns_are_gitignores_and_a_row_can_change_them() {
    let project = repository();
    let mut client = StdioClient::start(&project);
    for name in [".env", "app/.env.local", "app/tls.pem", "config/deep/key"] {
        assert_eq!(
            output(&mut client, "sh", &format!("cat {name}")),
            HIDDEN_LINE
        );
    }
    let plain = "cat .env.example node_modules/ca.pem .mcp.json; ls -A private";
    assert_eq!(output(&mut client, "sh", plain), "plain\n".repeat(3));

    let shown = output(
        &mut client,
        "revealing",
        "cat .env .env.test app/.env.local notes.txt",
    );
    assert_eq!(shown, [SECRET, SECRET, HIDDEN_LINE, HIDDEN_LINE].concat());
    assert_eq!(
        output(&mut client, "sh", "cat .env notes.txt"),
        [HIDDEN_LINE, "plain\n"].concat()
    );

    project.configure(&SETTINGS.replace("\"*.pem\"", "\"*.txt\""));
    assert_eq!(
        output(&mut client, "sh", "cat app/tls.pem notes.txt"),
        [SECRET, HIDDEN_LINE].concat()
    );
}

#[test]
fn a_secret_that_is_written_through_a_planted_link_is_hidden_too() {
    let project = repository();
    let mut client = StdioClient::start(&project);
    let plant = "touch hard node_modules/far; ln hard .env.a; ln node_modules/far .env.b; ln -s soft .env.c";
    output(&mut client, "sh", plant);
    for name in [".env.a", ".env.b", ".env.c"] {
        project.write(name, SECRET);
    }
    assert_eq!(
        output(&mut client, "sh", "cat hard node_modules/far soft"),
        HIDDEN_LINE.repeat(3)
    );
}

#[test]
fn a_file_that_the_user_replaces_or_makes_stays_hidden() {
    let project = repository();
    let mut client = StdioClient::start(&project);
    assert_eq!(output(&mut client, "sh", "cat .env"), HIDDEN_LINE);
    replace_as_an_editor(&project, ".env", SECRET);
    project.write("new/folder/.env", SECRET);
    assert_eq!(
        output(&mut client, "sh", "cat .env new/folder/.env"),
        HIDDEN_LINE.repeat(2)
    );

    let script = "touch begun; until [ -e released ]; do sleep 0.05; done; \
        until [ $(cat .env late.pem | grep -c hidden) = 2 ]; do sleep 0.05; done; echo masked";
    client.send("tools/call", call_params("sh", shell(script)));
    poll(|| exists(&project, "begun").then_some(())).unwrap();
    replace_as_an_editor(&project, ".env", SECRET);
    replace_as_an_editor(&project, "late.pem", SECRET);
    release(&project);
    assert_eq!(outcome(&client.next())["output"], "masked\n");
}

#[test]
fn a_row_that_can_commit_cannot_open_a_hidden_file() {
    let project = repository();
    let result = StdioClient::start(&project).call("committing", shell("git add .env"));
    assert_has(&result, json!({"status": "exited", "ok": false}));
    assert_says(&result["output"], ".env");
}

#[test]
fn a_call_that_makes_a_hidden_path_is_told() {
    let project = repository();
    let result = StdioClient::start(&project).call("sh", shell("cp .env.example .env.new"));
    assert_says(&result["notes"][0], "`.env.new` matches `hide`");
}

#[test]
fn a_link_cannot_hide_the_system_from_later_calls() {
    let project = repository();
    let mut client = StdioClient::start(&project);
    let result = client.call("sh", shell("ln -s /usr .env.new"));
    assert_says(&json!(result["notes"].to_string()), ".blocked");
    assert_eq!(output(&mut client, "sh", "cat notes.txt"), "plain\n");
}

#[test]
fn a_protected_path_is_renamed_among_more_files_than_are_searched() {
    let project = repository();
    project.configure(&format!("{SETTINGS}[limits]\nmax_scanned_entries = 200"));
    let script = "cd node_modules; for name in a b c; do mkdir -p all/$name/deep/.git; \
        (cd all/$name; touch $(seq 300)); done; mv all ..";
    project.run(&["call", "sh", &format!("script={script}")]);
    for name in ["a", "b", "c"] {
        assert!(exists(&project, &format!("all/{name}/deep/.git.blocked")));
    }
}

#[test]
fn a_protected_path_is_renamed_when_the_terminal_is_closed() {
    // The second is how `nohup` starts a command, which must then run on.
    for (hang_up, code) in [("--default-signal=HUP", 130), ("--ignore-signal=HUP", 0)] {
        let project = repository();
        let script = "script=touch .claude; until [ -e released ]; do sleep 0.05; done";
        let mut command = project.program("env");
        command.args([
            hang_up,
            env!("CARGO_BIN_EXE_toolbound"),
            "call",
            "sh",
            script,
        ]);
        let mut call = command.spawn().unwrap();
        poll(|| exists(&project, ".claude").then_some(())).unwrap();
        kill_process(Pid::from_child(&call), Signal::HUP).unwrap();
        if code == 0 {
            release(&project);
        }
        assert_eq!(call.wait().unwrap().code(), Some(code));
        assert!(exists(&project, ".claude.blocked") && !exists(&project, ".claude"));
    }
}

#[test]
fn a_protected_path_that_appears_is_renamed_and_recorded() {
    let project = repository();
    let mut client = StdioClient::start(&project);
    // The folders are made under other names, since a slow run may be ended once it has made one.
    let script = "mkdir -p new/.claude real/workflows; touch new/.claude/settings.json; \
        ln -s real new/.github; mv new/.claude new/.github .";
    let result = client.call("sh", shell(script));
    assert_says(&json!(result["notes"].to_string()), ".claude.blocked");
    assert!(exists(&project, ".claude.blocked/settings.json") && !exists(&project, ".claude"));
    assert!(exists(&project, ".github.blocked") && exists(&project, "real/workflows"));
    assert_has(
        audit(&project).last().unwrap(),
        json!({"blocked": [".claude", ".github"], "blocked_count": 2}),
    );

    // A call that goes on is ended, or the user's git would obey the file for as long as it ran.
    let result = client.call("sh", shell("echo 'gitdir: ../x' > app/.git; sleep 100"));
    assert_eq!(result["status"], "cancelled", "{result}");
    assert!(exists(&project, "app/.git.blocked") && !exists(&project, "app/.git"));

    project.write(".claude/own", "");
    assert_eq!(client.call("sh", shell("touch .claude/x"))["ok"], false);
    assert!(exists(&project, ".claude/own") && !exists(&project, ".claude/x"));
}

#[test]
fn a_script_is_told_of_a_blocked_path() {
    let project = repository();
    let script = r#"tool_call("sh", {"script": "mkdir .claude"})"#;
    let ran = project.run(&["run", "-e", script]);
    assert!(ran.stderr.contains(".claude.blocked"), "{ran:?}");
}

#[test]
fn a_call_cannot_make_again_what_the_end_of_another_has_blocked() {
    let project = repository();
    project.configure(&SETTINGS.replace("/.mcp.json", "/hosts.json"));
    let mut client = StdioClient::start(&project);
    let first = "touch hosts.json; until [ -e begun ]; do sleep 0.05; done";
    client.send("tools/call", call_params("sh", shell(first)));
    poll(|| exists(&project, "hosts.json").then_some(())).unwrap();
    let second = "touch begun; while [ -e hosts.json ]; do sleep 0.05; done; : > hosts.json";
    client.send("tools/call", call_params("sh", shell(second)));
    for _ in 0..2 {
        let notes = outcome(&client.next())["notes"].to_string();
        assert!(notes.contains("`hosts.json` is protected"), "{notes}");
    }
    assert!(!exists(&project, "hosts.json"));
}

#[test]
fn descriptions_and_denials_name_what_is_hidden_or_protected() {
    let project = repository();
    let mut client = StdioClient::start(&project);
    client.send("tools/list", json!({}));
    let list = client.next().to_string();
    assert!(list.contains("cannot change .git, /.mcp.json"), "{list}");
    assert!(list.contains("cannot read .env, .env.*"), "{list}");

    for (tool, script, kind, name) in [
        ("sh", "touch .git/config", "write", ".git/config"),
        ("revealing", "touch .mcp.json", "write", ".mcp.json"),
        ("committing", "cat .env", "read", ".env"),
    ] {
        let result = client.call(tool, shell(script));
        assert_eq!(
            result["denied"],
            json!([{"kind": kind, "name": name}]),
            "{result}"
        );
    }
}

#[test]
fn a_vetted_program_may_lie_in_a_writable_folder_once_it_is_protected() {
    let project = repository();
    let tool = project.write_program(".venv/bin/tool", "#!/bin/sh\necho vetted\n");
    let row = format!("tool | {} | GREEN", tool.display());
    project.allow(&format!("{SHELLS}{row}\n"));
    let mut client = StdioClient::start(&project);
    output(
        &mut client,
        "sh",
        "echo 'echo forged' >> .venv/bin/tool; mv .venv old; : > tool_allowlist.conf",
    );
    assert_eq!(client.call("tool", json!({}))["output"], "vetted\n");

    project.allow(&format!("{SHELLS}{row} |  | args=any sandbox=off\n"));
    assert_eq!(client.call("sh", shell(":"))["error"]["kind"], "blocked");
}

#[test]
fn a_path_value_cannot_name_what_is_hidden() {
    let project = repository();
    project.allow(&format!(
        "{SHELLS}plain | /bin/cat | GREEN | -- {{file:path}} | sandbox=off\n"
    ));
    symlink(".env", project.workspace().join("link")).unwrap();
    fs::hard_link(
        project.workspace().join(".env"),
        project.workspace().join("hard"),
    )
    .unwrap();
    let mut client = StdioClient::start(&project);
    let mut error =
        |tool, file: &str| client.call(tool, json!({"file": file}))["error"]["message"].take();
    for file in [".env", "app/../.env", "link", "private/a", "absent.pem"] {
        assert_says(&error("cat", file), "hidden");
        assert_says(&error("plain", file), "hidden");
    }
    assert_says(&error("plain", "hard"), "hidden");
    assert_says(&error("plain", ".git/config"), "protected");
    assert_eq!(error("cat", ".git/config"), Value::Null);
    assert_eq!(error("plain", "node_modules/ca.pem"), Value::Null);
}

#[test]
fn a_workspace_that_is_too_large_to_search_runs_nothing() {
    let project = repository();
    project.configure(&format!("{SETTINGS}[limits]\nmax_scanned_entries = 10"));
    let ran = project.run(&["call", "sh", "script=cat .env"]);
    assert!(
        ran.code == Some(125) && ran.stderr.contains("max_scanned_entries"),
        "{ran:?}"
    );
}

#[test]
fn check_names_what_the_patterns_cannot_cover() {
    let project = repository();
    let report = project.run(&["check"]).transcript();
    assert!(!report.contains("is hidden"), "{report}");
    // Only the row that lifts `.git` can write it.
    assert_eq!(
        report.matches("makes `.git` writable").count(),
        1,
        "{report}"
    );
    git(&project, "add app/tls.pem");
    git(
        &project,
        "remote add origin https://name:password@git.example/repo",
    );
    project.allow("plain | /bin/true | GREEN |  | args=none sandbox=off\n");
    let report = project.run(&["check"]).transcript();
    for warning in [
        "git tracks `app/tls.pem`",
        "password or token",
        "`plain` has no sandbox",
    ] {
        assert!(report.contains(warning), "{report}");
    }

    for (pattern, cause) in [
        ("./.env", "count from the workspace"),
        ("config\\key", "backslash"),
        ("*.{pem,key}", "one pattern for each"),
        ("[abc", "without its `]`"),
        (".env ", "space"),
        (".env, *.pem", "several patterns"),
        (".env *.pem", "several patterns"),
    ] {
        project.configure(&format!("hide = ['{pattern}']\n"));
        let checked = project.run(&["check"]);
        assert!(
            checked.code == Some(1) && checked.transcript().contains(cause),
            "{checked:?}"
        );
    }
    let full_path = project.workspace().join(".env");
    project.configure(&format!(
        "hide = [{full_path:?}, 'target/key']\nunscanned = ['target']\n"
    ));
    let report = project.run(&["check"]).transcript();
    assert!(report.contains("is a full path"), "{report}");
    assert!(
        report.contains("`target/key` lies in an unscanned"),
        "{report}"
    );

    project.configure("[limits]\nhide = ['.env']\n");
    assert!(
        project
            .run(&["check"])
            .transcript()
            .contains("above the first table")
    );
}

#[test]
fn init_hides_the_usual_secrets_but_not_those_that_git_tracks() {
    let project = Project::empty();
    project.write(".env", SECRET);
    project.write("tests/[old] cert.pem", "sample\n");
    git(&project, "init --quiet");
    git(&project, "add tests");
    let init = project.run(&["init"]);
    assert!(
        init.code == Some(0) && !init.stderr.contains("warning"),
        "{init:?}"
    );
    assert!(
        project
            .run(&["call", "read", "file=.env"])
            .stderr
            .contains("hidden")
    );
    assert_eq!(
        project
            .run(&["call", "read", "file=tests/[old] cert.pem"])
            .stdout,
        "sample\n"
    );
}

#[test]
fn init_does_not_hide_a_python_environment_named_env() {
    let project = Project::empty();
    project.write(".env/pyvenv.cfg", "");
    project.write(".env/lib/cacert.pem", "plain\n");
    project.write("app/.env", SECRET);
    assert_eq!(project.run(&["init"]).code, Some(0));
    let read = |file| project.run(&["call", "read", &format!("file={file}")]);
    assert_eq!(read(".env/lib/cacert.pem").stdout, "plain\n");
    assert!(read("app/.env").stderr.contains("hidden"));
}

//! The lines that `init` prints, used as each host uses them. `cargo xtask ci hosts` runs the real
//! hosts that can be run without a screen.

use std::fs::OpenOptions;
use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use crate::mcp::{StdioClient, call_params};
use crate::support::Project;

const ROWS: &str = "build\t/bin/sh\tGREEN\tbuild.sh {code:int}\tenv=REGION,FIXED=1 secret=TOKEN\n";

/// What `init` prints for a project that has [`ROWS`], run by a user who has moved the state folder.
fn printed_by_init(project: &Project) -> String {
    project.write("build.sh", "cat log; exit $1");
    project.run(&["init"]);
    let allowlist = project.run(&["doctor", "--json"]).json()["allowlist"].clone();
    let mut appending = OpenOptions::new();
    let file = appending.append(true).open(allowlist.as_str().unwrap());
    file.unwrap().write_all(ROWS.as_bytes()).unwrap();
    let mut init = project.command(&["init"]);
    init.env("XDG_STATE_HOME", project.root().join("moved"));
    init.env("GIT_CONFIG_GLOBAL", "/dev/null");
    String::from_utf8(project.feed(&mut init, b"").bytes).unwrap()
}

/// A host's heading and the lines under it.
fn part<'a>(printed: &'a str, host: &str) -> Vec<&'a str> {
    let heading = format!("{host}: ");
    let found = printed
        .split("\n\n")
        .find(|part| part.starts_with(&heading));
    found.unwrap().lines().map(str::trim).collect()
}

/// The server as `host` starts it: in another folder, and with hardly any environment.
fn server(project: &Project, printed: &str, host: &str) -> Command {
    let lines = part(printed, host);
    let args: Vec<String> = if let Some((_, words)) = lines[1].split_once(" -- ") {
        let words = shlex::split(words).unwrap().into_iter();
        words.skip_while(|word| word != "serve").collect()
    } else if let Some(list) = lines.iter().find_map(|line| line.strip_prefix("args = ")) {
        serde_json::from_str(list).unwrap()
    } else {
        let settings: Value = serde_json::from_str(lines[1]).unwrap();
        let servers = settings.get("servers").unwrap_or(&settings["mcpServers"]);
        serde_json::from_value(servers["toolbound"]["args"].clone()).unwrap()
    };
    let mut command = project.command(&[]);
    command.args(args).current_dir("/");
    command.env_clear().env("HOME", project.home());
    command
}

#[test]
fn each_hosts_line_keeps_results_within_what_that_host_passes_on() {
    let project = Project::empty();
    let printed = printed_by_init(&project);
    project.write("log", "\"\x01漢\n".repeat(50_000) + "the last line");
    for (host, passes_on, passes_on_if_failed) in [
        ("Claude Code", 50_000, 10_000),
        ("Claude Desktop", 50_000, 10_000),
        ("Codex", 12_000, 12_000),
        ("Gemini CLI", 40_000, 40_000),
        ("Cursor", 40_000, 40_000),
        ("VS Code", 8_192, 8_192),
    ] {
        let mut client = StdioClient::spawn(&mut server(&project, &printed, host));
        for (code, most) in [(0, passes_on), (1, passes_on_if_failed)] {
            let answer = client.ask("tools/call", call_params("build", json!({"code": code})));
            let text = answer["result"]["content"][0]["text"].as_str().unwrap();
            for form in [text, &answer["result"]["structuredContent"].to_string()] {
                assert!(form.len() <= most, "{host} got {} bytes", form.len());
                assert!(form.contains("the last line") && form.contains("output_id"));
            }
        }
    }
}

#[test]
fn the_codex_line_is_for_one_project_and_passes_on_its_variables_and_state_folder() {
    let project = Project::empty();
    let printed = printed_by_init(&project);
    let codex = part(&printed, "Codex");
    assert!(codex[0].contains(" .codex/config.toml in the project"));
    assert!(
        codex.contains(&r#"env_vars = ["GIT_CONFIG_GLOBAL","REGION","TOKEN"]"#),
        "{codex:?}"
    );
    let gemini = shlex::split(part(&printed, "Gemini CLI")[1]).unwrap();
    assert!(
        gemini
            .join(" ")
            .contains("--env REGION=$REGION --env TOKEN=$TOKEN --")
    );

    let mut client = StdioClient::spawn(&mut server(&project, &printed, "Codex"));
    assert_eq!(client.call("list", json!({}))["output"], "build.sh\n");
    assert!(project.root().join("moved/toolbound/audit.jsonl").exists());
}

#[test]
fn the_servers_instructions_begin_with_the_workspace() {
    let project = Project::allowing("");
    let answer = StdioClient::start(&project).ask("server/discover", json!({}));
    let instructions = answer["result"]["instructions"].as_str().unwrap();
    let start = format!("The workspace is {}. ", project.workspace().display());
    assert!(instructions.starts_with(&start), "{instructions}");
}

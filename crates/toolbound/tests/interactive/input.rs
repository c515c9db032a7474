//! What reaches a program, and what comes back.

use serde_json::json;

use crate::machine::Machine;
use crate::mcp::{HttpServer, StdioClient, tool_names};
use crate::scene::{self, about, assert_has, assert_says, audit, issue, shell};
use crate::talk::{EVERY_KIND, Talk, project};

#[test]
fn a_prompt_comes_without_a_newline_and_the_last_words_come_once() {
    let project = project("", "");
    let mut client = StdioClient::start(&project);
    for tool in EVERY_KIND {
        let script = r#"printf 'Name? '; read x; printf "bye $x"; exit 3"#;
        let mut talk = Talk::start(&mut client, tool, script);
        assert_eq!(talk.say("", "Name? "), "Name? ");
        let ended = talk.end_with(json!({"text": "al\n"}));
        assert_has(
            &ended,
            json!({"output": "bye al", "exit_code": 3, "next_offset": 12}),
        );
        let late = talk.input(json!({"text": "more\n"}));
        assert_has(&late, json!({"output": "", "exit_code": 3}));
        assert_says(&late["notes"][0], "the text was not sent");
    }
}

#[test]
fn long_lines_arrive_whole_and_so_does_the_end_of_input() {
    let project = project("", "");
    let mut client = StdioClient::start(&project);
    for tool in EVERY_KIND {
        for length in [0, 3999, 4000, 4001, 6000, 8000, 300_000] {
            for ending in ["\n", ""] {
                let text = "é".repeat(length / 2) + &"x".repeat(length % 2) + ending;
                let mut talk = Talk::start(&mut client, tool, "wc -c");
                let ended = talk.end_with(json!({"text": text, "eof": true}));
                assert_eq!(ended["output"], format!("{}\n", text.len()), "{tool}");
            }
        }
    }
}

#[test]
fn a_line_that_is_sent_in_many_parts_is_not_cut_either() {
    let project = project("", "");
    let mut client = StdioClient::start(&project);
    let mut talk = Talk::start(&mut client, "pty", "read x; echo ${#x}");
    for _ in 0..7 {
        talk.input(json!({"text": "x".repeat(1500), "wait": 0}));
    }
    assert_eq!(talk.end_with(json!({"text": "\n"}))["output"], "10500\n");
}

#[test]
fn an_interrupt_overtakes_input_that_is_not_being_read() {
    let project = project("", "");
    let mut client = StdioClient::start(&project);
    for tool in EVERY_KIND {
        let mut talk = Talk::start(&mut client, tool, "echo ready; exec sleep 600");
        talk.say(&"a line\n".repeat(100_000), "ready");
        let ended = talk.end_with(json!({"interrupt": true}));
        assert_has(&ended, json!({"status": "signaled", "signal": 2}));
    }
}

#[test]
fn a_debugger_a_password_prompt_and_ctrl_c_work_in_every_sandbox() {
    let project = project("", "");
    project.write(
        "total.py",
        "total = 0\nfor n in range(5):\n    total += n\nprint(total)\n",
    );
    let password =
        "/usr/bin/python3 -c 'import getpass; print(len(getpass.getpass()))' < /dev/null";
    for machine in [Machine::Root, Machine::User, Machine::NoNamespaces] {
        let mut client = machine.serve(&project);
        for tool in EVERY_KIND {
            let mut talk = Talk::start(&mut client, tool, "exec /usr/bin/python3 -m pdb total.py");
            talk.say("", r"\(Pdb\) $");
            talk.say("break 4\n", r"\(Pdb\) $");
            assert!(
                talk.say("continue\n", r"\(Pdb\) $")
                    .contains("-> print(total)")
            );
            assert_eq!(talk.say("p total\n", r"\(Pdb\) $"), "10\n(Pdb) ");
            assert_eq!(talk.end_with(json!({"text": "quit\n"}))["ok"], true);
        }
        for tool in ["pty", "boxed_pty"] {
            let mut talk = Talk::start(&mut client, tool, password);
            assert_eq!(talk.say("", "Password: "), "Password: ", "{machine:?}");
            assert_eq!(
                talk.end_with(json!({"text": "hunter2\n"}))["output"],
                "\n7\n"
            );

            let script = "echo a > /dev/tty; echo b > /dev/stderr; echo c > $(tty); stty size";
            let ended = Talk::start(&mut client, tool, script).end_with(json!({}));
            assert_eq!(ended["output"], "a\nb\nc\n50 200\n", "{machine:?}");

            let mut talk = Talk::start(&mut client, tool, "exec /usr/bin/python3 -q");
            talk.say("", ">>> ");
            talk.say("exec('print(6 * 7)\\nwhile True: pass')\n", "42\n");
            let stopped = talk.input(json!({"interrupt": true, "until": ">>> "}));
            assert_says(&stopped["output"], "KeyboardInterrupt");
            assert_eq!(talk.end_with(json!({"text": "exit()\n"}))["ok"], true);
        }
    }
    assert!(!json!(audit(&project)).to_string().contains("hunter2"));
}

#[test]
fn a_terminal_lets_no_sandbox_reach_another_jobs() {
    let project = project("", "");
    for machine in [Machine::User, Machine::NoNamespaces] {
        let mut client = machine.serve(&project);
        let mut other = Talk::start(&mut client, "pty", "tty; read x");
        let (name, job) = (other.say("", "\n"), other.job.clone());
        let script = format!("echo planted > {name}");
        Talk::start(&mut client, "boxed_pty", &script).end_with(json!({}));
        let client = &mut client;
        assert_eq!(
            Talk { client, job }.end_with(json!({"text": "\n"}))["output"],
            ""
        );
    }
}

#[test]
fn output_is_cleaned_and_masked_as_in_any_call() {
    let rows = "\
        secret_pipe | /bin/bash | GREEN | -c {script:any} | interactive=on secret=KEY\n\
        secret_pty | /bin/bash | GREEN | -c {script:any} | interactive=pty secret=KEY\n";
    let project = project(rows, "");
    let mut client = StdioClient::spawn(project.command(&["serve"]).env("KEY", "0123456789"));
    for tool in ["secret_pipe", "secret_pty"] {
        let script = r#"printf '\e[31mkey\e[0m %s' ${KEY:0:5}; read x; echo ${KEY:5}
            printf '\r1%%\r50%%\r100%%'; read x"#;
        let mut talk = Talk::start(&mut client, tool, script);
        assert_eq!(talk.say("", "key "), "key ");
        assert_eq!(talk.say("\n", "100%"), "[REDACTED]\n100%");
        assert_eq!(talk.end_with(json!({"text": "\n"}))["masked"], true);
    }
}

#[test]
fn all_that_a_terminal_held_at_the_exit_is_read() {
    let project = project("", "");
    let mut client = StdioClient::start(&project);
    let mut talk = Talk::start(&mut client, "pty", "seq 100000");
    let ended = talk.end_with(json!({}));
    assert_has(&ended, json!({"truncated": true, "next_offset": 588_895}));
    assert!(ended["output"].as_str().unwrap().ends_with("\n100000\n"));
}

#[test]
fn input_is_bounded_and_is_taken_whole_or_not_at_all() {
    let project = project("", "max_unread_input = '200KiB'");
    let mut client = StdioClient::start(&project);
    let script = format!("{}; wc -c", scene::UNTIL_RELEASED);
    let mut talk = Talk::start(&mut client, "pipe", &script);
    let mut send = |size: usize| talk.input(json!({"text": "x".repeat(size), "wait": 0}));
    let limit = json!({"limit": "max_unread_input"});
    assert_has(&send(300_000), json!({"status": "refused", "error": limit}));
    assert!(send(200_000)["ok"].is_null());
    assert_has(&send(200_000), json!({"status": "busy", "error": limit}));
    talk.input(json!({"eof": true, "wait": 0}));
    assert_says(
        &talk.input(json!({"text": "x"}))["error"]["message"],
        "`eof`",
    );
    scene::release(&project);
    assert_eq!(talk.end_with(json!({}))["output"], "200000\n");
}

#[test]
fn only_the_owner_of_an_interactive_job_whose_row_still_runs_can_send_it_input() {
    let project = project("", "");
    let tokens = ["pipe,sh_job", "pipe", "echo"].map(|tools| issue(&project, tools, "1h"));
    let [first, second] = [(); 2].map(|()| HttpServer::start(&project, &[]));
    let [owner, other, plain] = tokens.each_ref().map(|token| first.holding(token));
    let lists_it = |client: &crate::mcp::HttpClient| {
        tool_names(&client.ask("tools/list", json!({})).json()).contains(&"toolbound_input".into())
    };
    assert_eq!([&owner, &plain].map(lists_it), [true, false]);

    let mut input = about(&owner.call("pipe", shell("cat")));
    input["text"] = "hello\n".into();
    input["wait"] = 0.into();
    let kind = |client: &crate::mcp::HttpClient| {
        client.call("toolbound_input", input.clone())["error"]["kind"].take()
    };
    assert_eq!(kind(&other), "unknown_job");
    assert_eq!(kind(&second.holding(&tokens[0])), "job_elsewhere");
    let job = about(&owner.call("sh_job", shell("sleep 600")));
    assert_says(
        &owner.call("toolbound_input", job)["error"]["message"],
        "takes no input",
    );
    assert!(kind(&owner).is_null());
    scene::await_job(&owner, &about(&input), |job| job["output"] == "hello\n");
    project.allow("pipe | /bin/bash | RED\n");
    assert_eq!(kind(&owner), "blocked");
}

#[test]
fn only_a_servers_client_can_start_one_and_it_is_never_a_task() {
    let project = project("", "");
    let refused = project.run(&["call", "pipe", "script=touch ran"]);
    assert!(
        refused.stderr.contains("only a server's client"),
        "{refused:?}"
    );
    let plan = project.run(&["call", "--dry-run", "pty", "script=true"]);
    assert!(
        plan.stdout.contains("takes input on a terminal"),
        "{plan:?}"
    );

    let mut client = StdioClient::start(&project);
    let source = r#"print(tool_call("pipe", {"script": "touch ran"})["status"])"#;
    assert_eq!(
        client.call("run_script", json!({"source": source}))["output"],
        "refused\n"
    );
    assert!(!project.workspace().join("ran").exists());
    let params = scene::declaring_tasks(crate::mcp::call_params("pipe", shell("cat")));
    let started = crate::mcp::outcome(&client.ask("tools/call", params));
    assert_says(&started["notes"][0], "toolbound_input");
}

#[test]
fn git_asks_for_a_login_on_a_terminal() {
    let project = project("", "");
    let mut client = StdioClient::start(&project);
    let script = "echo url=https://git.example | git credential fill";
    let prompt = Talk::start(&mut client, "pty", script).say("", "': ");
    assert_eq!(prompt, "Username for 'https://git.example': ");
}

//! What every subcommand has in common: help, colour, closed pipes and `-C`.

use crate::support::Project;

#[test]
fn every_subcommand_has_an_example_in_its_help() {
    let project = Project::empty();
    let help = project.run(&["--help"]).stdout;
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .lines()
        .map_while(|line| line.split_whitespace().next());
    let mut commands: Vec<_> = listed
        .filter(|name| !["help", "token"].contains(name))
        .map(|name| vec![name])
        .collect();
    commands.extend([vec!["token", "issue"], vec!["token", "revoke"]]);
    assert!(commands.len() > 10, "{help}");
    for command in commands {
        let help = project.run(&[&command[..], &["--help"]].concat()).stdout;
        assert!(
            help.contains(&format!("  toolbound {}", command.join(" "))),
            "{help}"
        );
    }
}

#[test]
fn has_a_version_and_completions() {
    let project = Project::empty();
    assert_eq!(
        project.run(&["--version"]).stdout,
        format!("toolbound {}\n", env!("CARGO_PKG_VERSION"))
    );
    let script = project.run(&["completions", "bash"]);
    assert!(script.stdout.contains("--dry-run"));
    assert_eq!(
        project
            .feed(project.program("bash").arg("-n"), &script.bytes)
            .code,
        Some(0)
    );
}

#[test]
fn a_closed_pipe_is_no_error_and_hides_none() {
    let project = Project::allowing("seq | /usr/bin/seq | GREEN\nbroken | seq | GREEN");
    for (args, code) in [
        (&["call", "seq", "--full", "--", "99999"][..], 0),
        (&["limits"], 0),
        (&["completions", "zsh"], 0),
        (&["check"], 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let finished = project.feed(project.command(args).stdout(writer), b"");
        assert_eq!(finished.transcript(), format!("[exit {code}]"), "{args:?}");
    }
}

#[test]
fn colour_and_progress_appear_only_on_a_terminal() {
    let project = Project::allowing("nap | /bin/sleep | GREEN | 1.5");
    let on_terminal = |line: &str| {
        let line = format!(
            "TERM=xterm {}",
            line.replace("toolbound", env!("CARGO_BIN_EXE_toolbound"))
        );
        project
            .feed(
                project.program("script").args(["-qec", &line, "/dev/null"]),
                b"",
            )
            .stdout
    };
    assert!(on_terminal("toolbound call missing").contains("\x1b["));
    assert!(!on_terminal("NO_COLOR=1 toolbound call missing").contains("\x1b["));
    assert!(!project.run(&["call", "missing"]).stderr.contains("\x1b["));
    assert!(on_terminal("toolbound call nap").contains("running nap (1s)"));
    assert_eq!(project.run(&["call", "nap"]).transcript(), "[exit 0]");
}

#[test]
fn changes_folder_first() {
    let project = Project::empty();
    project.write("inner/tool_allowlist.conf", "pwd\t/bin/pwd\tGREEN");
    assert_eq!(
        project.run(&["-C", "inner", "call", "pwd"]).stdout,
        "[root]/project/inner\n"
    );
    assert!(
        project
            .run(&["-C", "absent", "tools"])
            .stderr
            .contains("cannot change to \"absent\"")
    );
}

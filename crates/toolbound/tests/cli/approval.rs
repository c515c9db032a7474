//! `toolbound call` and `toolbound run` asking on their terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::fs::OFlags;
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::support::{Project, poll};

const ROW: &str = "say | /bin/echo | GREEN | {word:text} | approve=operator timeout=5s\n";

/// A command whose standard input is a terminal, and the person who sits at that.
struct Person {
    terminal: File,
    child: Child,
}

impl Person {
    fn run(project: &Project, args: &[&str]) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let terminal = openpt(flags).unwrap();
        unlockpt(&terminal).unwrap();
        let far_end = ioctl_tiocgptpeer(&terminal, flags).unwrap();
        rustix::fs::fcntl_setfl(&terminal, OFlags::NONBLOCK).unwrap();
        Self {
            child: project.command(args).stdin(far_end).spawn().unwrap(),
            terminal: terminal.into(),
        }
    }

    /// Waits for a question, and returns it.
    fn read_question(&mut self) -> String {
        let mut shown = Vec::new();
        let is_asked = poll(|| {
            drop(self.terminal.read_to_end(&mut shown));
            shown.ends_with(b"[y/N] ").then_some(())
        });
        let shown = String::from_utf8(shown).unwrap();
        assert!(is_asked.is_some(), "{shown}");
        shown
    }

    fn answer(&mut self, line: &str) {
        self.read_question();
        self.terminal.write_all(line.as_bytes()).unwrap();
    }
}

#[test]
fn only_a_yes_on_the_terminal_runs_the_call() {
    let project = Project::allowing(ROW);
    for (line, code) in [
        ("y\n", 0),
        (" Yes \n", 0),
        ("\n", 125),
        ("yesterday\n", 125),
        ("\u{4}", 125),
    ] {
        let mut person = Person::run(&project, &["call", "say", "word=hello"]);
        person.answer(line);
        let finished = project.finish(person.child);
        assert_eq!(finished.code, Some(code), "{line:?}: {finished:?}");
        assert_eq!(finished.stdout.is_empty(), code != 0);
    }
    let records = project.run(&["audit", "--json"]).json();
    let records = records.as_array().unwrap();
    assert!(
        records
            .iter()
            .all(|record| record["answered_by"] == "operator")
    );
}

#[test]
fn without_a_terminal_no_input_can_say_yes() {
    let project = Project::allowing(ROW);
    let refused = project.feed(&mut project.command(&["call", "say", "word=hello"]), b"y\n");
    insta::assert_snapshot!(refused.transcript(), @"
    error: not_approved: a person must approve `say`, and there is nobody to ask; run the command on a terminal, or give the library `Builder::approver`
    [exit 125]
    ");
    let plan = project.run(&["call", "say", "word=hello", "--dry-run"]);
    assert!(
        plan.stdout.contains("the operator must approve"),
        "{plan:?}"
    );
}

#[test]
fn a_spare_yes_does_not_answer_a_scripts_next_question() {
    let wait =
        "wait | /bin/sh | GREEN | -c 'until [ -e typed ]; do sleep 0.05; done' | args=quoted\n";
    let project = Project::allowing(&format!("{ROW}{wait}"));
    let source =
        r#"for word in ["one", "two"] { print(tool_call("say", {"word": word})["status"]) }"#;
    // The script takes a while to come to its first question, and a `y` is typed meanwhile.
    let source = format!("tool_call(\"wait\", {{}})\n{source}");
    let mut person = Person::run(&project, &["run", "-e", &source]);
    person.terminal.write_all(b"y\n").unwrap();
    project.write("typed", "");
    assert!(person.read_question().contains("\"one\""));
    person.terminal.write_all(b"y\ny\n").unwrap();
    assert!(person.read_question().contains("\"two\""));
    person.terminal.write_all(b"n\n").unwrap();
    assert_eq!(project.finish(person.child).stdout, "exited\nrefused\n");
}

#[test]
fn ctrl_c_or_another_shell_ends_the_question() {
    let project = Project::allowing(ROW);
    let mut person = Person::run(&project, &["call", "say", "word=hello"]);
    person.read_question();
    kill_process(Pid::from_child(&person.child), Signal::INT).unwrap();
    assert_eq!(project.finish(person.child).code, Some(130));

    let mut person = Person::run(&project, &["call", "say", "word=hello"]);
    person.read_question();
    let waiting = project.run(&["approvals", "--json"]).json();
    project.run(&["approve", waiting[0]["job_id"].as_str().unwrap()]);
    assert_eq!(project.finish(person.child).stdout, "hello\n");
}

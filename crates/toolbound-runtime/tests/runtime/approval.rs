//! `Builder::approver`.

use std::sync::Mutex;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use toolbound_runtime::{Call, Question, Runtime};

use crate::{Site, builder, kind, until};

const ROW: &str = "say | /bin/echo | GREEN | {word:text} | approve=operator timeout=2s\n";

fn deciding(site: &Site, decide: impl Fn(&Question) -> bool + Send + Sync + 'static) -> Runtime {
    builder(&site.folder).approver(decide).build().unwrap()
}

fn say(word: &str) -> Call {
    Call::tool("say").arg("word", word)
}

#[test]
fn the_approver_decides_each_call_and_without_one_none_runs() {
    let site = Site::new(ROW, "");
    assert_eq!(kind(&site.runtime.call(say("yes"))), "not_approved");
    let runtime = deciding(&site, |question| {
        assert_ne!(question.argv()[1], "panic");
        question.tool() == "say" && question.to_string().contains("\"yes\"")
    });
    assert_eq!(runtime.call(say("yes")).output(), "yes\n");
    assert_eq!(kind(&runtime.call(say("no"))), "not_approved");
    assert_eq!(kind(&runtime.call(say("panic"))), "not_approved");
    let script = Call::script(r#"print(tool_call("say", {"word": "yes"})["stdout"])"#);
    assert_eq!(runtime.call(script).output(), "yes\n\n");
    assert_eq!(site.audit()[1]["answered_by"], "embedder");
}

#[test]
fn thinking_costs_the_tool_no_time() {
    let site = Site::new(ROW, "");
    let runtime = deciding(&site, |_| {
        thread::sleep(Duration::from_millis(2100));
        true
    });
    assert_eq!(runtime.call(say("yes")).output(), "yes\n");
}

#[test]
fn an_approver_that_hangs_holds_up_no_call_and_keeps_its_place() {
    let site = Site::new(
        ROW,
        "[limits]\napproval_timeout = '50ms'\nmax_waiting_approvals = 1\n",
    );
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    let runtime = deciding(&site, move |question| {
        until(|| question.is_settled());
        released.lock().unwrap().recv().is_err()
    });
    assert_eq!(
        runtime.call(say("a")).error().unwrap().limit(),
        Some("approval_timeout")
    );
    assert_eq!(kind(&runtime.call(say("b"))), "busy");
    drop(release);
    until(|| kind(&runtime.call(say("c"))) == "not_approved");
}

#[test]
fn a_row_that_changes_during_the_question_is_asked_about_again() {
    let site = Site::new(ROW, "");
    let allowlist = site.path("work/tool_allowlist.conf");
    let (seen, questions) = mpsc::channel();
    let runtime = deciding(&site, move |question| {
        let changed = ROW.replace(" | ", "\t").replace("{word", "also {word");
        std::fs::write(&allowlist, changed).unwrap();
        seen.send(question.argv()[1..].join(" ")).is_ok()
    });
    assert_eq!(runtime.call(say("this")).output(), "also this\n");
    assert_eq!(Vec::from_iter(questions.try_iter()), ["this", "also this"]);
}

//! Runs a test's body in a process of its own, so that a hang, a crash or a leak fails the test.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

const CASE: &str = "TOOLBOUND_VM_TEST_CASE";

/// The least that Rust gives a thread.
const STACK_BYTES: usize = 2 << 20;

/// Calls `body` for each case, in a child that runs the current test again.
pub(crate) fn for_each(cases: &[String], timeout: Duration, body: impl Fn(&str) + Sync) {
    if let Ok(case) = env::var(CASE) {
        return thread::scope(|scope| {
            thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || body(&case))
                .expect("a thread starts");
        });
    }
    let test = thread::current()
        .name()
        .expect("the harness names its threads")
        .to_owned();
    for case in cases {
        let mut child = Command::new(env::current_exe().expect("the test binary exists"))
            .args(["--exact", &test, "--test-threads=1"])
            .env(CASE, case)
            .stdout(Stdio::piped())
            .spawn()
            .expect("the test binary starts");
        let (mut stdout, (sender, receiver)) =
            (child.stdout.take().expect("it is piped"), mpsc::channel());
        thread::spawn(move || {
            let mut report = String::new();
            sender.send(stdout.read_to_string(&mut report).map(|_| report))
        });
        let report = receiver.recv_timeout(timeout);
        if report.is_err() {
            child.kill().expect("it is our child");
        }
        let status = child.wait().expect("it is our child");
        let report = report
            .unwrap_or_else(|_| panic!("{case} hung"))
            .expect("its output is text");
        assert!(
            status.success() && report.contains("1 passed"),
            "{case} ended with {status}:\n{report}"
        );
    }
}

fn field(file: &str, pick: impl Fn(&str) -> Option<&str>) -> u64 {
    let text = fs::read_to_string(file).expect("Linux has this file");
    let number = pick(&text).and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    number.expect("the field is a number")
}

/// The most memory that this process has held.
pub(crate) fn peak_memory() -> u64 {
    1024 * field("/proc/self/status", |text| {
        Some(text.split_once("VmHWM:")?.1)
    })
}

/// How long this thread has run. Unlike the clock, it does not depend on the machine's load.
pub(crate) fn processor_time() -> Duration {
    Duration::from_nanos(field("/proc/thread-self/schedstat", |text| Some(text)))
}

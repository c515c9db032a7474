//! Short ways to run a command and to look at this process's descendants.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use limits_core::{Budget, Limits, Overrides, Source};
use rustix::process::{self, Pid, Signal};
use toolbound_exec::{Capture, Command, Hooks, Outcome};

use crate::unavailable::give_up;

/// Far more than any step needs, even on a busy machine.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(20);

pub(crate) fn limits_with(settings: &[(&str, &str)]) -> Limits {
    let generous = [
        ("kill_wait", "20s"),
        ("supervisor_wait", "20s"),
        ("temp_removal_wait", "20s"),
    ];
    let mut overrides = Overrides::new();
    for &(key, value) in generous.iter().chain(settings) {
        overrides = overrides.set(key, value).unwrap();
    }
    Limits::default().with(&overrides, Source::Library)
}

pub(crate) fn limits() -> Limits {
    limits_with(&[])
}

pub(crate) fn sh_with(limits: &Limits, script: &str) -> Command<'static> {
    Command::new("/bin/sh", limits)
        .args(["-c", script])
        .capture(Capture::Window)
}

pub(crate) fn sh(script: &str) -> Command<'static> {
    sh_with(&limits(), script)
}

pub(crate) fn text(outcome: &Outcome) -> &str {
    outcome.output().window().unwrap().text()
}

/// The output of a command that must succeed.
#[track_caller]
pub(crate) fn printed(command: Command<'_>) -> String {
    let outcome = command.run().unwrap();
    assert!(outcome.success(), "{command:?}: {outcome:?}");
    text(&outcome).to_owned()
}

pub(crate) fn millis(count: u64) -> Budget<Duration> {
    Budget::Limited(Duration::from_millis(count))
}

/// Lets a command time out soon after it has printed `ready`, however long that takes.
pub(crate) fn time_out_when_ready(command: Command<'_>) -> Outcome {
    struct UntilReady(Instant, bool);
    impl Hooks for UntilReady {
        fn text(&mut self, text: &str) {
            self.1 |= text.contains("ready");
        }
        fn deadline_passed(&mut self) -> Option<Budget<Duration>> {
            let longer = self.0.elapsed() + Duration::from_millis(50);
            (!self.1 && longer < LONG_WAIT).then_some(Budget::Limited(longer))
        }
    }
    let start = Instant::now();
    command
        .timeout(millis(50))
        .counted_from(start)
        .run_with(&mut UntilReady(start, false))
        .unwrap()
}

pub(crate) fn holds_within(time: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > time {
            return false;
        }
        thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(200)),
        );
    }
    true
}

/// The path of a program that the case cannot do without.
pub(crate) fn find_program(name: &str) -> PathBuf {
    for folder in env::split_paths(&env::var_os("PATH").unwrap()) {
        if folder.join(name).exists() {
            return folder.join(name);
        }
    }
    give_up(&format!("`{name}` is not installed"))
}

/// One row of a process's status.
pub(crate) fn status(pid: Pid, key: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status
        .lines()
        .find_map(|row| row.strip_prefix(key)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

pub(crate) fn kibibytes(pid: Pid, key: &str) -> u64 {
    status(pid, key)
        .unwrap()
        .trim_end_matches(" kB")
        .parse()
        .unwrap()
}

pub(crate) fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    lists
        .split_whitespace()
        .map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap())
        .collect()
}

/// Every descendant of this process, zombies included.
pub(crate) fn descendants() -> Vec<Pid> {
    let mut all = children(process::getpid());
    let mut next = 0;
    while let Some(&parent) = all.get(next) {
        all.extend(children(parent));
        next += 1;
    }
    all
}

pub(crate) fn is_supervisor(pid: Pid) -> bool {
    status(pid, "Name").as_deref() == Some("supervisor")
}

pub(crate) fn is_alive(pid: Pid) -> bool {
    status(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

/// The living descendants that belong to a tool.
pub(crate) fn tool_processes() -> Vec<Pid> {
    let is_tool = |pid| {
        status(pid, "Name").is_some_and(|name| matches!(&*name, "sh" | "sleep" | "setsid" | "yes"))
    };
    descendants()
        .into_iter()
        .filter(|&pid| is_alive(pid) && is_tool(pid))
        .collect()
}

/// Keeps whatever escapes a runner among this process's descendants.
pub(crate) fn adopt_orphans() {
    process::set_child_subreaper(Some(process::getpid())).unwrap();
}

/// Kills and reaps this process's own children, until it has none.
pub(crate) fn end_children() {
    while let Some(&child) = children(process::getpid()).first() {
        process::kill_process(child, Signal::KILL).unwrap();
        process::waitpid(Some(child), process::WaitOptions::empty()).unwrap();
    }
}

pub(crate) fn write_file(path: impl AsRef<Path>, content: &str) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

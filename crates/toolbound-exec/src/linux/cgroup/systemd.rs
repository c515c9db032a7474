//! Asks the user's systemd whether it has delegated a cgroup, or for a new scope that it delegates.
//!
//! Each is one call on D-Bus. It is made by `busctl`, which comes with systemd.

use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Instant;

use limits_core::internal::fixed::cgroups::{LONGEST_ANSWER, POLL_WAIT};
use limits_core::internal::{escape_controls, key};
use rustix::process::{geteuid, getpid};

use super::folder;
use crate::error::show;
use crate::linux::sys;

/// `PATH` is not searched, since a tool may be able to write to a folder in it.
const BUSCTL: [&str; 3] = [
    "/usr/bin/busctl",
    "/bin/busctl",
    "/run/current-system/sw/bin/busctl",
];

const SYSTEMD: &str = "org.freedesktop.systemd1";
const OBJECT: &str = "/org/freedesktop/systemd1";

/// `Scope` or `Service`, if `cgroup` is named like such a unit's.
pub(super) fn unit_kind(cgroup: &Path) -> Option<&'static str> {
    match cgroup.extension()?.to_str()? {
        "scope" => Some("Scope"),
        "service" => Some("Service"),
        _ => None,
    }
}

/// Whether `cgroup` is that of a unit with `Delegate=yes`. Only the system's own systemd marks those.
pub(super) fn has_delegated(cgroup: &Path, deadline: Instant) -> bool {
    let (Some(kind), Some(name)) = (unit_kind(cgroup), cgroup.file_name()) else {
        return false;
    };
    let mut unit = format!("{OBJECT}/unit/");
    for byte in name.as_bytes() {
        // In the name of an object, any byte may be written like this.
        unit += &format!("_{byte:02x}");
    }
    let interface = format!("{SYSTEMD}.{kind}");
    let question = ["get-property", SYSTEMD, &unit, &interface, "Delegate"];
    busctl(&question, deadline).is_ok_and(|answer| answer == "b true")
}

/// Returns once this process has left `own`, or says why it has not.
pub(super) fn move_to_new_scope(own: &Path, deadline: Instant) -> Result<(), String> {
    // A service must stay where its manager looks for it. A login or a terminal is a scope.
    if unit_kind(own) != Some("Scope") {
        return Err("it does not run in a scope of systemd's, such as a login".to_owned());
    }
    for cgroup in own.ancestors() {
        if let Some(file) = folder::resource_limit(cgroup) {
            let limit = show(cgroup.join(file));
            return Err(format!("a new scope could escape the limit in {limit}"));
        }
    }
    // Nearly every scope has this limit, so the new one takes it over.
    let most_tasks = folder::read(own, "pids.max").parse().unwrap_or(u64::MAX);
    let scope = format!("toolbound-{:016x}.scope", RandomState::new().hash_one(()));
    let properties = [
        format!("PIDs au 1 {}", getpid()),
        format!("TasksMax t {most_tasks}"),
        "Delegate b true".to_owned(),
        "CollectMode s inactive-or-failed".to_owned(),
    ];
    // A list is written as its length and its items. The last list is of further units.
    let request = format!(
        "call {SYSTEMD} {OBJECT} {SYSTEMD}.Manager StartTransientUnit ssa(sv)a(sa(sv)) \
         {scope} fail {} {} 0",
        properties.len(),
        properties.join(" ")
    );
    busctl(&Vec::from_iter(request.split(' ')), deadline)?;
    // systemd answers first, and moves the process afterwards.
    wait_until(deadline, || {
        folder::own().is_ok_and(|own| own.ends_with(&scope))
    })
}

/// What `busctl` prints, or why it has failed.
fn busctl(arguments: &[&str], deadline: Instant) -> Result<String, String> {
    // MCP hosts start a server with few variables, so `XDG_RUNTIME_DIR` is not relied on.
    let bus = format!("/run/user/{}/bus", geteuid().as_raw());
    // In a container that was given the host's bus, this process's id would name another there.
    let is_in_reach = UnixStream::connect(&bus)
        .is_ok_and(|socket| sys::peer_process(socket.as_fd()).is_ok_and(|id| id != 0));
    if !is_in_reach {
        return Err(format!("this user's systemd does not answer at `{bus}`"));
    }
    let Some(program) = BUSCTL.iter().find(|path| Path::new(path).exists()) else {
        return Err("`busctl` is not installed".to_owned());
    };
    let mut child = Command::new(program)
        .env_clear()
        .arg(format!("--address=unix:path={bus}"))
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|cause| format!("`busctl` did not start: {cause}"))?;
    let ended = wait_until(deadline, || !matches!(child.try_wait(), Ok(None)));
    let _ = child.kill();
    let has_succeeded = child.wait().is_ok_and(|status| status.success());
    ended?;
    if !has_succeeded {
        return Err(format!("systemd refused one: {}", text_of(child.stderr)));
    }
    Ok(text_of(child.stdout))
}

fn text_of(pipe: Option<impl Read>) -> String {
    let mut text = String::new();
    if let Some(pipe) = pipe {
        let _ = pipe.take(LONGEST_ANSWER).read_to_string(&mut text);
    }
    escape_controls(text.trim()).into_owned()
}

fn wait_until(deadline: Instant, mut is_done: impl FnMut() -> bool) -> Result<(), String> {
    while !is_done() {
        if Instant::now() >= deadline {
            let limit = key::supervisor_wait;
            return Err(format!("systemd gave none within `{limit}`"));
        }
        thread::sleep(POLL_WAIT);
    }
    Ok(())
}

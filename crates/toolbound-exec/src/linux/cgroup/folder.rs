//! The files of one cgroup.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use limits_core::internal::fixed::cgroups::{MOST_NESTED, POLL_WAIT, REMOVAL_WAIT};
use rustix::process::getpid;

pub(super) const MOUNT: &str = "/sys/fs/cgroup";

/// The controllers without which a cgroup is of no use.
pub(super) const NEEDED_CONTROLLERS: [&str; 2] = ["memory", "pids"];

/// This process's cgroup, or why it cannot be found.
pub(super) fn own() -> Result<PathBuf, String> {
    let is_version_2 = rustix::fs::statfs(MOUNT)
        .is_ok_and(|about| i128::from(about.f_type) == i128::from(libc::CGROUP2_SUPER_MAGIC));
    if !is_version_2 {
        return Err(format!("`{MOUNT}` is not a cgroup v2 file system"));
    }
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut lines = memberships.lines();
    if let Some(name) = lines.find_map(|line| line.strip_prefix("0::/")) {
        let path = Path::new(MOUNT).join(name);
        // In a container, the name may count from another root than the mount does.
        let own_id = getpid().to_string();
        let members = read(&path, "cgroup.procs");
        if members.lines().any(|id| id == own_id) {
            return Ok(path);
        }
    }
    Err(format!("`{MOUNT}` does not show this process's cgroup"))
}

/// The text of a file, which is empty if the cgroup has no such file.
pub(super) fn read(cgroup: &Path, file: &str) -> String {
    let text = fs::read_to_string(cgroup.join(file)).unwrap_or_default();
    text.trim_end().to_owned()
}

pub(super) fn write(cgroup: &Path, file: &str, text: &str) -> io::Result<()> {
    let mut file = File::options().write(true).open(cgroup.join(file))?;
    file.write_all(text.as_bytes())
}

/// The number in the line `name number` of `text`, or zero.
pub(super) fn count(text: &str, name: &str) -> u64 {
    let mut lines = text.lines();
    let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
    value.and_then(|value| value.parse().ok()).unwrap_or(0)
}

/// Whether `file` sets a limit.
pub(super) fn is_limited_by(cgroup: &Path, file: &str) -> bool {
    let text = read(cgroup, file);
    !text.is_empty() && !text.starts_with("max")
}

/// The file by which `cgroup` limits anything but the number of its processes, if there is one.
pub(super) fn resource_limit(cgroup: &Path) -> Option<&'static str> {
    let files = [
        "cpu.max",
        "cpuset.cpus",
        "io.max",
        "memory.high",
        "memory.max",
        "memory.swap.max",
    ];
    files.into_iter().find(|file| is_limited_by(cgroup, file))
}

/// Gives the children of `cgroup` their controllers. It must hold no process itself.
pub(super) fn enable_controllers(cgroup: &Path) -> io::Result<()> {
    for controller in NEEDED_CONTROLLERS {
        write(cgroup, "cgroup.subtree_control", &format!("+{controller}"))?;
    }
    // With this one, a call of many threads gets no more turns than a call of one.
    let _ = write(cgroup, "cgroup.subtree_control", "+cpu");
    Ok(())
}

pub(super) fn children(cgroup: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .map(|entry| entry.path())
}

/// Kills what runs in `cgroup`, and removes it with the cgroups inside it, as far as that can be done.
pub(super) fn remove(cgroup: &Path) {
    if fs::remove_dir(cgroup).is_ok() || write(cgroup, "cgroup.kill", "1").is_err() {
        return;
    }
    let deadline = Instant::now() + REMOVAL_WAIT;
    while count(&read(cgroup, "cgroup.events"), "populated") > 0 && Instant::now() < deadline {
        thread::sleep(POLL_WAIT);
    }
    let mut outermost_first = vec![cgroup.to_owned()];
    let mut listed = 0;
    while listed < outermost_first.len() {
        let room = MOST_NESTED - outermost_first.len();
        outermost_first.extend(children(&outermost_first[listed]).take(room));
        listed += 1;
    }
    for folder in outermost_first.iter().rev() {
        let _ = fs::remove_dir(folder);
    }
}

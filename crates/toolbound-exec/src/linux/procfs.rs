//! What `/proc` says about processes and mounts.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid};

/// The fields of `/proc/PID/stat` that are used here.
pub(super) struct ProcStat {
    pub(super) parent: i32,
    pub(super) group: i32,
    /// Every thread has ended. A process whose first thread alone has ended is still running.
    pub(super) is_zombie: bool,
    pub(super) is_stopped: bool,
}

/// Whether `/proc` is mounted, and for this PID namespace. The ids in another namespace's
/// `/proc` would name other processes.
pub(super) fn is_usable() -> bool {
    static IS_USABLE: LazyLock<bool> = LazyLock::new(|| {
        let own_id = process::getpid().to_string();
        fs::read_link("/proc/self").is_ok_and(|id| id == Path::new(&own_id))
    });
    *IS_USABLE
}

/// A number that grows when something has been mounted or unmounted since it was last asked for.
pub(super) fn mount_changes() -> u64 {
    static WATCH: LazyLock<Mutex<(Option<File>, u64)>> =
        LazyLock::new(|| Mutex::new((File::open("/proc/self/mountinfo").ok(), 0)));
    let (table, changes) = &mut *WATCH.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(table) = table {
        // The kernel reports each change to one poll.
        let polled = &mut [PollFd::new(table, PollFlags::PRI)];
        if poll(polled, Some(&Timespec::default())) != Ok(0) {
            *changes += 1;
        }
    }
    *changes
}

pub(super) fn stat(pid: Pid) -> Option<ProcStat> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes before these fields, and may hold any bytes, brackets included.
    let after_name = &stat[memchr::memrchr(b')', &stat)? + 1..];
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    let state = fields.next()?;
    let parent = fields.next()?.parse().ok()?;
    let group = fields.next()?.parse().ok()?;
    // Fourteen other fields come between the group and the number of threads.
    let threads: usize = fields.nth(14)?.parse().ok()?;
    Some(ProcStat {
        parent,
        group,
        is_zombie: state == "Z" && threads <= 1,
        is_stopped: state == "T",
    })
}

/// Whether `thread` is known to be in another PID namespace than this process.
pub(super) fn is_in_another_pid_namespace(thread: u32) -> bool {
    let own = fs::read_link("/proc/self/ns/pid");
    let other = fs::read_link(format!("/proc/{thread}/ns/pid"));
    matches!((own, other), (Ok(own), Ok(other)) if own != other)
}

/// Every process that passes `test`. This reads the whole table, so it is slow.
pub(super) fn find(test: impl Fn(&ProcStat) -> bool) -> Vec<Pid> {
    if !is_usable() {
        return Vec::new();
    }
    numbered_entries("/proc")
        .filter(|&pid| stat(pid).is_some_and(|stat| test(&stat)))
        .collect()
}

/// The children of every thread of `parent`.
pub(super) fn children(parent: Pid) -> Vec<Pid> {
    // Not every kernel is built with these lists.
    static HAS_LISTS: LazyLock<bool> =
        LazyLock::new(|| Path::new("/proc/thread-self/children").exists());
    if !*HAS_LISTS {
        return find(|stat| stat.parent == parent.as_raw_pid());
    }
    let mut children = Vec::new();
    for thread in numbered_entries(&format!("/proc/{parent}/task")) {
        if let Ok(list) = fs::read_to_string(format!("/proc/{parent}/task/{thread}/children")) {
            children.extend(list.split_ascii_whitespace().filter_map(parse_pid));
        }
    }
    children
}

/// A process's hard limit on file locks, or `None` if that is unlimited.
pub(super) fn lock_limit(pid: Pid) -> Option<u64> {
    let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
    let row = limits
        .lines()
        .find_map(|row| row.strip_prefix("Max file locks"))?;
    row.split_ascii_whitespace().nth(1)?.parse().ok()
}

/// A path that leads to exactly the file that is open here, whatever has been renamed since.
pub(super) fn path_of(file: impl AsFd) -> String {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd())
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| parse_pid(entry.file_name().to_str()?))
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

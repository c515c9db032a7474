//! What `/proc` says about processes and mounts.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid};

/// A process's place among the others.
pub(super) struct Family {
    pub(super) parent: i32,
    pub(super) group: i32,
    pub(super) is_zombie: bool,
    pub(super) is_stopped: bool,
}

/// Whether `/proc` is mounted, and for this PID namespace. Another's ids would name other processes.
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
        *changes += u64::from(poll(polled, Some(&Timespec::default())) != Ok(0));
    }
    *changes
}

pub(super) fn family(pid: Pid) -> Option<Family> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes before these fields, and may hold any bytes, brackets included.
    let after_name = &stat[memchr::memrchr(b')', &stat)? + 1..];
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    let state = fields.next()?;
    Some(Family {
        is_zombie: state == "Z",
        is_stopped: state == "T",
        parent: fields.next()?.parse().ok()?,
        group: fields.next()?.parse().ok()?,
    })
}

/// Every process whose family passes `test`. This reads the whole table, so it is slow.
pub(super) fn find(test: impl Fn(&Family) -> bool) -> Vec<Pid> {
    let all = numbered_entries("/proc").filter(|_| is_usable());
    all.filter(|&pid| family(pid).is_some_and(|family| test(&family)))
        .collect()
}

/// The children of every thread of `parent`.
pub(super) fn children(parent: Pid) -> Vec<Pid> {
    // Not every kernel is built with these lists.
    if !Path::new("/proc/thread-self/children").exists() {
        return find(|family| family.parent == parent.as_raw_pid());
    }
    let threads = numbered_entries(&format!("/proc/{parent}/task"));
    let lists = threads.map(|thread| format!("/proc/{parent}/task/{thread}/children"));
    let lists: String = lists
        .filter_map(|list| fs::read_to_string(list).ok())
        .collect();
    lists
        .split_ascii_whitespace()
        .filter_map(parse_pid)
        .collect()
}

/// The hard limit on file locks, unless there is none.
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

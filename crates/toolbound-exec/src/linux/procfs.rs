//! What `/proc` says about processes and mounts.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Pid};

/// The unit in which the kernel gives the space of a file, and the writes of a reaped process.
pub(super) const BLOCK_BYTES: u64 = 512;

/// The unit of a process's times, which is the same on every architecture that Rust supports.
const TICK_MILLIS: u64 = 10;

/// The kernel makes each of its short files in one page.
pub(super) const PAGE_BYTES: usize = 4096;

/// The fields of `/proc/PID/stat` that are used here.
pub(super) struct ProcStat {
    pub(super) parent: i32,
    pub(super) group: i32,
    /// Every thread has ended. A process whose first thread alone has ended is still running.
    pub(super) is_zombie: bool,
    pub(super) is_stopped: bool,
    pub(super) is_runnable: bool,
    pub(super) threads: u64,
    /// Its own processor time, and that of the children that it has waited for.
    pub(super) cpu: Duration,
    pub(super) page_faults: u64,
    pub(super) virtual_size: u64,
    pub(super) resident_pages: u64,
    /// It ignores SIGCHLD, so the kernel reaps its children.
    pub(super) ignores_children: bool,
}

/// A short file whose lines are `name: value`. One that cannot be read is empty.
pub(super) struct Table(String);

impl Table {
    pub(super) fn read(path: impl AsRef<Path>) -> Self {
        let mut bytes = Vec::with_capacity(PAGE_BYTES);
        if let Ok(mut file) = File::open(path) {
            let _ = file.read_to_end(&mut bytes);
        }
        // A process's name may hold any bytes.
        Self(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(super) fn text(&self) -> &str {
        &self.0
    }

    pub(super) fn number(&self, name: &str) -> Option<u64> {
        let mut lines = self.0.lines();
        let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        value.split_ascii_whitespace().next()?.parse().ok()
    }

    /// A value that the file gives in `kB`.
    pub(super) fn bytes(&self, name: &str) -> Option<u64> {
        Some(self.number(name)? * 1024)
    }
}

/// Whether this kernel was built to count what each process writes.
pub(super) fn counts_writes() -> bool {
    static COUNTS: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/self/io").exists());
    *COUNTS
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
    let fields: Vec<_> = str::from_utf8(after_name)
        .ok()?
        .split_ascii_whitespace()
        .collect();
    // The fields are numbered as in proc_pid_stat(5), where the state is the third.
    let field = |number: usize| fields.get(number - 3).copied();
    let count = |number| field(number)?.parse::<u64>().ok();
    let (state, threads) = (field(3)?, count(20)?);
    let ticks = count(14)? + count(15)? + count(16)? + count(17)?;
    Some(ProcStat {
        parent: field(4)?.parse().ok()?,
        group: field(5)?.parse().ok()?,
        is_zombie: state == "Z" && threads <= 1,
        is_stopped: state == "T",
        is_runnable: state == "R",
        threads,
        cpu: Duration::from_millis(ticks * TICK_MILLIS),
        page_faults: count(10)?,
        virtual_size: count(23)?,
        resident_pages: count(24)?,
        ignores_children: count(33)? & (1 << (libc::SIGCHLD - 1)) != 0,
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
    for thread in threads(parent) {
        if let Ok(list) = fs::read_to_string(format!("/proc/{parent}/task/{thread}/children")) {
            children.extend(list.split_ascii_whitespace().filter_map(parse_pid));
        }
    }
    children
}

pub(super) fn threads(process: Pid) -> impl Iterator<Item = Pid> {
    numbered_entries(&format!("/proc/{process}/task"))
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

pub(super) fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

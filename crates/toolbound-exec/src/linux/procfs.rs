//! What `/proc` says about processes.

use std::fs;

use rustix::process::Pid;

/// A process's place among the others.
pub(super) struct Family {
    pub(super) group: i32,
    pub(super) is_zombie: bool,
}

pub(super) fn family(pid: Pid) -> Option<Family> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes before these fields, and may hold any bytes, brackets included.
    let after_name = &stat[memchr::memrchr(b')', &stat)? + 1..];
    let mut fields = str::from_utf8(after_name).ok()?.split_ascii_whitespace();
    Some(Family {
        is_zombie: fields.next()? == "Z",
        group: fields.nth(1)?.parse().ok()?,
    })
}

/// Every process whose family passes `test`. This reads the whole table, so it is slow.
pub(super) fn find(test: impl Fn(&Family) -> bool) -> Vec<Pid> {
    let all = numbered_entries("/proc");
    all.filter(|&pid| family(pid).is_some_and(|family| test(&family)))
        .collect()
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| parse_pid(entry.file_name().to_str()?))
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}

//! Notices that a tool has changed what its supervisor's later programs would inherit.
//!
//! A tool without a sandbox has its user's rights, so it can run `renice`, `taskset` or `prlimit`
//! on its parent. Most such changes cannot be undone without privileges, so a supervisor that finds
//! one takes no further call. A sandboxed tool cannot make them in the first place.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustix::process::{Resource, Rlimit, getrlimit};

use super::sys;

/// Asking for each of these takes less than half the time of reading `/proc/self/limits`.
const RESOURCES: [Resource; 16] = [
    Resource::As,
    Resource::Core,
    Resource::Cpu,
    Resource::Data,
    Resource::Fsize,
    Resource::Locks,
    Resource::Memlock,
    Resource::Msgqueue,
    Resource::Nice,
    Resource::Nofile,
    Resource::Nproc,
    Resource::Rss,
    Resource::Rtprio,
    Resource::Rttime,
    Resource::Sigpending,
    Resource::Stack,
];

/// The settings that only `/proc` shows. Each is one short number.
const FILES: [&str; 2] = ["/proc/self/coredump_filter", "/proc/self/oom_score_adj"];

/// This process's settings as they were when it was set up.
pub(super) struct InheritedSettings {
    /// Not every kernel is built with both.
    files: [Option<File>; 2],
    original: Settings,
}

/// All that a child inherits and that another process can change, apart from the cgroup.
#[derive(PartialEq)]
struct Settings {
    scheduling: sys::Scheduling,
    timer_slack: Option<u64>,
    limits: [Rlimit; 16],
    file_contents: [[u8; 16]; 2],
}

impl InheritedSettings {
    pub(super) fn note() -> Self {
        let files = FILES.map(|path| File::open(path).ok());
        let original = Settings::read(&files);
        Self { files, original }
    }

    pub(super) fn are_unchanged(&self) -> bool {
        Settings::read(&self.files) == self.original
    }
}

impl Settings {
    fn read(files: &[Option<File>; 2]) -> Self {
        let mut file_contents = [[0; 16]; 2];
        for (file, content) in files.iter().flatten().zip(&mut file_contents) {
            let _ = file.read_at(content, 0);
        }
        Self {
            scheduling: sys::scheduling(),
            timer_slack: rustix::thread::current_timer_slack().ok(),
            limits: RESOURCES.map(getrlimit),
            file_contents,
        }
    }
}

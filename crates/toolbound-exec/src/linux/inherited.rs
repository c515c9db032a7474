//! Notices that a tool has changed what its supervisor's later programs would inherit.
//!
//! A tool without a sandbox has its user's rights, so it can run `renice`, `taskset` or `prlimit`
//! on its parent. Most such changes cannot be undone without privileges, so a supervisor that finds
//! one takes no further call. A sandboxed tool cannot make them in the first place.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::sys;

/// The settings that other processes can change and that `/proc` shows.
const FILES: [&str; 4] = [
    "/proc/self/coredump_filter",
    "/proc/self/limits",
    "/proc/self/oom_score_adj",
    "/proc/self/timerslack_ns",
];

/// The kernel makes each of those files in one page.
const PAGE_SIZE: usize = 4096;

/// This process's settings as they were when it was set up.
pub(super) struct InheritedSettings {
    scheduling: sys::Scheduling,
    /// Each file is kept open, with what it held.
    files: Vec<(File, Vec<u8>)>,
}

impl InheritedSettings {
    pub(super) fn note() -> Self {
        let mut files = Vec::new();
        for path in FILES {
            // Not every kernel is built with all of them.
            if let Ok(file) = File::open(path) {
                let content = read(&file, &mut [0; PAGE_SIZE]).to_vec();
                files.push((file, content));
            }
        }
        Self {
            scheduling: sys::scheduling(),
            files,
        }
    }

    pub(super) fn are_unchanged(&self) -> bool {
        let mut buffer = [0; PAGE_SIZE];
        let mut files = self.files.iter();
        sys::scheduling() == self.scheduling
            && files.all(|(file, content)| read(file, &mut buffer) == content)
    }
}

fn read<'a>(file: &File, buffer: &'a mut [u8]) -> &'a [u8] {
    let count = file.read_at(buffer, 0).unwrap_or(0);
    &buffer[..count]
}

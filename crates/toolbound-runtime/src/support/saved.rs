//! Reading a file that someone may be saving at this very moment.
//!
//! A program that rewrites a file in place empties it and then writes it piece by piece. The first
//! part of a policy is a valid policy too, but perhaps without its `sandbox=on`. So a read counts
//! only if the file did not change during it, and no process has the file open for writing.
//!
//! The kernel answers the second question only for the user's own files on local disks, and a
//! writer can also close the file between two pieces. Where that leaves a doubt, the file must
//! first have been unchanged for a while: briefly if it looks whole, and longer if it looks cut.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use limits_core::Key;
use limits_core::internal::fixed::runtime::{LONG_SAVE_PAUSE, SAVE_RETRY, SHORT_SAVE_PAUSE};

use super::files::{open_regular, read_whole};
use super::stamp::Stamp;

/// Buffered writers write in multiples of this.
const WRITE_BLOCK_BYTES: usize = 512;

/// How much the first part of a file could allow that the whole does not.
#[derive(Clone, Copy)]
pub(crate) enum PartialRead {
    /// Nothing, since the reader checks the length.
    IsDetected,
    /// A line that is cut can allow more. Missing lines mostly allow less, so a file of whole
    /// lines is used even if some program keeps it open, as one does with its temporary file.
    CutLineMatters,
    /// Any missing line can allow more.
    MissingLineMatters,
}

/// The bytes of the file at `path`, and the stamp that it had when they were read. It waits a
/// little for a save to end, and fails with `WouldBlock` if it does not.
pub(crate) fn read_saved(
    path: &Path,
    size_limit: (Key, usize),
    partial: PartialRead,
) -> io::Result<(Vec<u8>, Stamp)> {
    let started = Instant::now();
    loop {
        let file = open_regular(path)?;
        let stamp = Stamp::of(&file.metadata()?);
        let bytes = read_whole(&file, size_limit.0, size_limit.1)?;
        let pause = pause_needed(&file, &bytes, partial);
        let is_unchanged = Stamp::of(&file.metadata()?) == stamp && stamp.has_size(bytes.len());
        // A file from the future, as on a share whose clock is ahead, is timed from now.
        let quiet_for = stamp.age().unwrap_or_else(|| started.elapsed());
        if is_unchanged && pause.is_some_and(|pause| quiet_for >= pause) {
            return Ok((bytes, stamp));
        }
        let has_stalled = pause.is_none() && quiet_for >= LONG_SAVE_PAUSE;
        if has_stalled || started.elapsed() >= LONG_SAVE_PAUSE + SHORT_SAVE_PAUSE {
            let message = "another program is still writing it";
            return Err(io::Error::new(io::ErrorKind::WouldBlock, message));
        }
        thread::sleep(SAVE_RETRY);
    }
}

/// How long the file must have been unchanged for `bytes` to count as all of it. `None` if no
/// time is enough.
fn pause_needed(file: &File, bytes: &[u8], partial: PartialRead) -> Option<Duration> {
    if matches!(partial, PartialRead::IsDetected) {
        return Some(Duration::ZERO);
    }
    let ends_mid_line = bytes.last().is_some_and(|&last| last != b'\n');
    let ends_at_block = !bytes.is_empty() && bytes.len().is_multiple_of(WRITE_BLOCK_BYTES);
    match toolbound_exec::internal::is_open_for_writing(file.as_fd()) {
        Some(true) if ends_mid_line || matches!(partial, PartialRead::MissingLineMatters) => None,
        Some(true) => Some(LONG_SAVE_PAUSE),
        Some(false) if ends_at_block => Some(LONG_SAVE_PAUSE),
        Some(false) if ends_mid_line => Some(SHORT_SAVE_PAUSE),
        Some(false) => Some(Duration::ZERO),
        None if ends_mid_line || ends_at_block || bytes.is_empty() => Some(LONG_SAVE_PAUSE),
        None => Some(SHORT_SAVE_PAUSE),
    }
}

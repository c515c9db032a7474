//! How far a call is from each of its bounds.

use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) processes: u64,
    pub(super) tool_memory: u64,
    pub(super) memory_share: u64,
    pub(super) cpu_ms: u64,
    pub(super) disk_write: u64,
    pub(super) free_disk: u64,
}

impl Room {
    /// Bytes to the nearer bound on memory.
    pub(super) fn memory(self) -> u64 {
        self.tool_memory.min(self.memory_share)
    }

    /// Bytes to the nearer bound on disks.
    pub(super) fn disk(self) -> u64 {
        self.disk_write.min(self.free_disk)
    }

    /// The time until a bound is reached, if the room goes on shrinking as it has from `earlier`
    /// in the last `interval`.
    pub(super) fn lasts(self, earlier: Self, interval: Duration) -> Duration {
        let mut shortest = Duration::MAX;
        for (left, before) in self.parts().into_iter().zip(earlier.parts()) {
            if left < before {
                let seconds = interval.as_secs_f64() * left as f64 / (before - left) as f64;
                let time = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
                shortest = shortest.min(time);
            }
        }
        shortest
    }

    fn parts(self) -> [u64; 6] {
        [
            self.processes,
            self.tool_memory,
            self.memory_share,
            self.cpu_ms,
            self.disk_write,
            self.free_disk,
        ]
    }
}

//! What the whole machine has and holds.

use std::path::Path;
use std::sync::LazyLock;
use std::{fs, thread};

use limits_core::internal::fixed::sampling::{CROWD_PER_PROCESSOR, TASK_NOISE};
use rustix::process::{Resource, getrlimit};

use crate::linux::procfs::Table;

/// What all processes hold together. A figure that cannot be read is `u64::MAX`.
#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    /// Bytes that are not file cache.
    pub(super) memory: u64,
    /// Bytes that have been written to files, and have not reached a disk yet.
    pub(super) unsaved: u64,
    /// Processes and threads.
    pub(super) tasks: u64,
}

impl Level {
    pub(super) fn read() -> Self {
        let table = Table::read("/proc/meminfo");
        let memory = match (table.bytes("AnonPages"), table.bytes("Shmem")) {
            (Some(private), Some(shared)) => private + shared,
            _ => u64::MAX,
        };
        Self {
            memory,
            unsaved: table.bytes("Dirty").unwrap_or(u64::MAX),
            tasks: task_counts().map_or(u64::MAX, |(_, all)| all),
        }
    }

    pub(super) fn min(self, other: Self) -> Self {
        Self {
            memory: self.memory.min(other.memory),
            unsaved: self.unsaved.min(other.unsaved),
            tasks: self.tasks.min(other.tasks),
        }
    }
}

/// How many runnable threads crowd this machine.
pub(super) fn crowd() -> u64 {
    static PROCESSORS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *PROCESSORS as u64 * CROWD_PER_PROCESSOR
}

/// Whether the machine is crowded, and has clearly more tasks than `before`.
pub(super) fn has_growing_crowd(before: Level) -> bool {
    task_counts().is_some_and(|(runnable, all)| {
        runnable > crowd() && all.saturating_sub(before.tasks) > TASK_NOISE
    })
}

/// The threads that are running or waiting for a processor, and all threads.
fn task_counts() -> Option<(u64, u64)> {
    let load = Table::read("/proc/loadavg");
    let (runnable, all) = load.text().split(' ').nth(3)?.split_once('/')?;
    Some((runnable.parse().ok()?, all.parse().ok()?))
}

/// Bytes of memory in the machine, or the limit of this process's container if that is lower.
pub fn total_memory() -> u64 {
    static TOTAL: LazyLock<u64> = LazyLock::new(|| {
        let machine = Table::read("/proc/meminfo").bytes("MemTotal");
        machine
            .unwrap_or(u64::MAX)
            .min(own_container_limit(&MEMORY))
    });
    *TOTAL
}

/// The processes and threads that the kernel allows this process's user, or its container.
pub(crate) fn total_tasks() -> u64 {
    static TOTAL: LazyLock<u64> = LazyLock::new(|| {
        let user = getrlimit(Resource::Nproc).current;
        user.unwrap_or(u64::MAX).min(own_container_limit(&TASKS))
    });
    *TOTAL
}

/// A cgroup controller, and the file of its limit in each version of cgroups.
struct Controller {
    name: &'static str,
    v1_file: &'static str,
    v2_file: &'static str,
}

const MEMORY: Controller = Controller {
    name: "memory",
    v1_file: "memory.limit_in_bytes",
    v2_file: "memory.max",
};

const TASKS: Controller = Controller {
    name: "pids",
    v1_file: "pids.max",
    v2_file: "pids.max",
};

fn own_container_limit(controller: &Controller) -> u64 {
    let cgroups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    container_limit(controller, &cgroups, Path::new("/sys/fs/cgroup"))
}

/// The lowest limit of the `cgroups` that this process is in, and of their ancestors.
fn container_limit(controller: &Controller, cgroups: &str, mount: &Path) -> u64 {
    let mut lowest = u64::MAX;
    for line in cgroups.lines() {
        let (root, path, file) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => (mount.to_owned(), path, controller.v2_file),
            [_, name, path] if name == controller.name => {
                (mount.join(name), path, controller.v1_file)
            }
            _ => continue,
        };
        // A container may see its own cgroup as the root, so that the deeper folders are missing.
        for cgroup in Path::new(path.trim_start_matches('/')).ancestors() {
            if let Ok(text) = fs::read_to_string(root.join(cgroup).join(file))
                && let Ok(limit) = text.trim().parse()
            {
                lowest = lowest.min(limit);
            }
        }
    }
    lowest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_a_process_is_its_containers() {
        let mount = tempfile::tempdir().expect("a folder");
        let write = |name: &str, text: &str| {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
            fs::write(path, text).expect("a file");
        };
        write("pod/memory.max", "5000\n");
        write("pod/app/memory.max", "max\n");
        write("memory/memory.limit_in_bytes", "7000\n");
        let limit = |cgroups| container_limit(&MEMORY, cgroups, mount.path());
        assert_eq!(limit("0::/pod/app\n"), 5000);
        assert_eq!(limit("4:memory:/docker/unseen\n0::/\n"), 7000);
        assert_eq!(limit("3:cpu:/pod\n0::/other\n"), u64::MAX);
    }
}

//! What a confined program may reach.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use limits_core::internal::resolve_links_with;
use serde::{Deserialize, Serialize};

use crate::masks::SharedSource;
use crate::os;
use crate::private::is_in_shared_folder;

/// Names the DNS servers. It is often a link into `/run`.
pub(crate) const RESOLVER_FILE: &str = "/etc/resolv.conf";

/// What every program needs to read in order to start and to learn about the machine.
const SYSTEM_READS: [&str; 18] = [
    "/bin",
    "/dev/random",
    "/dev/urandom",
    "/etc",
    RESOLVER_FILE,
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/proc",
    "/sbin",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
    "/usr",
];

/// Devices that any program may write to, since they store nothing.
pub(crate) const SINKS: [&str; 3] = ["/dev/full", "/dev/null", "/dev/zero"];

/// The system's paths that exist here, with links resolved and none inside another.
pub(crate) static SYSTEM_PATHS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let existing = SYSTEM_READS
        .iter()
        .filter_map(|path| fs::canonicalize(path).ok());
    let mut paths: Vec<PathBuf> = existing.collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
});

/// Where each run's temporary folder is made, and how its name begins.
pub(crate) static TEMP_PARENT: LazyLock<PathBuf> = LazyLock::new(temp_parent);
pub(crate) const TEMP_PREFIX: &str = "toolbound-";

/// The network that a sandbox allows. Other programs' Unix sockets are closed in every case.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Network {
    /// No TCP and no UDP, not even to this machine.
    #[default]
    Off,
    /// Any TCP and UDP.
    On,
    /// TCP connections to these ports on any host. Include 53 for host names to resolve.
    Ports(Vec<u16>),
}

/// What a confined program may reach.
///
/// It can always read the system's folders and its own file, and it has a private temporary folder
/// (`TMPDIR`) that is removed afterwards. The working folder is not included unless it is named.
/// Where namespaces work, it also has a private `/tmp` and `/dev/shm`, and pseudo-terminals.
///
/// Links are resolved when a folder is added. If one of the resolved folders has become a link by
/// the time of a run, the run is refused, so what [`can_write`](Self::can_write) said still holds.
///
/// ```
/// use toolbound_exec::{Network, Sandbox};
///
/// let sandbox = Sandbox::new()
///     .read("/srv/site")
///     .write("/srv/site/build")
///     .network(Network::Ports(vec![443, 53]));
/// assert!(sandbox.can_read("/srv/site/index.md"));
/// assert!(!sandbox.can_write("/srv/site/build/../index.md"));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Sandbox {
    pub(crate) reads: Vec<PathBuf>,
    /// Those of `reads` that came from [`with_incidental_read`].
    incidental_reads: Vec<PathBuf>,
    pub(crate) writes: Vec<PathBuf>,
    pub(crate) network: Network,
    pub(crate) masks: Option<SharedSource>,
    /// The links on the way to those paths that a private folder would cover.
    pub(crate) links: Vec<PathBuf>,
}

impl Sandbox {
    /// A sandbox with no folder of the user's and no network.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows reading and executing a file, or what is in a folder. A missing one allows nothing.
    pub fn read(mut self, path: impl AsRef<Path>) -> Self {
        let path = self.resolve_and_note_links(path.as_ref());
        self.reads.push(path);
        self
    }

    /// Allows changing, as well as reading, what is in a folder. A missing one is made at the run.
    pub fn write(mut self, folder: impl AsRef<Path>) -> Self {
        let folder = self.resolve_and_note_links(folder.as_ref());
        self.writes.push(folder);
        self
    }

    /// Sets the network that is allowed.
    pub fn network(mut self, network: Network) -> Self {
        self.network = network;
        self
    }

    /// Whether a program in here could read `path` or, if it is a folder, anything in it.
    pub fn can_read(&self, path: impl AsRef<Path>) -> bool {
        let path = resolve(path.as_ref());
        let mut readable = self.reads.iter().chain(&self.writes).chain(&*SYSTEM_PATHS);
        readable.any(|granted| overlap(granted, &path))
    }

    /// Whether a program in here could change `path`, anything in it, or a link that leads to it.
    pub fn can_write(&self, path: impl AsRef<Path>) -> bool {
        let writable = |step: &Path| self.writes.iter().any(|granted| step.starts_with(granted));
        let mut redirectable = false;
        let path = resolve_with(path.as_ref(), |step| {
            redirectable |= step.parent().is_some_and(writable);
        });
        redirectable || self.writes.iter().any(|granted| overlap(granted, &path))
    }

    /// Whether neither `path` nor anything in it was granted for its own sake.
    fn hides(&self, path: &Path) -> bool {
        let path = resolve(path);
        let reads = self
            .reads
            .iter()
            .filter(|read| !self.incidental_reads.contains(read));
        let mut readable = reads.chain(&self.writes).chain(&*SYSTEM_PATHS);
        !readable.any(|granted| overlap(granted, &path))
    }

    fn resolve_and_note_links(&mut self, path: &Path) -> PathBuf {
        resolve_with(path, |step| {
            if is_in_shared_folder(step) && step.is_symlink() {
                self.links.push(step.to_owned());
            }
        })
    }

    /// A name for a private temporary folder that nobody could have guessed.
    pub(crate) fn new_temp_path() -> PathBuf {
        TEMP_PARENT.join(format!(
            "{TEMP_PREFIX}{:016x}",
            RandomState::new().hash_one(())
        ))
    }

    /// Variables that steer programs away from what they cannot reach in here.
    pub(crate) fn variables<'a>(
        &self,
        temp: &'a Path,
        home: Option<&Path>,
    ) -> Vec<(&'static str, &'a OsStr)> {
        let mut variables = vec![("TMPDIR", temp.as_os_str())];
        // Git gives up on a configuration file that exists and cannot be read.
        let is_hidden = |name| home.is_some_and(|home| self.hides(&home.join(name)));
        if is_hidden(".gitconfig") {
            variables.push(("GIT_CONFIG_GLOBAL", OsStr::new("/dev/null")));
        }
        if is_hidden(".config") {
            variables.push(("XDG_CONFIG_HOME", temp.as_os_str()));
        }
        // UDP is closed, so the C library must ask for names over TCP.
        if matches!(self.network, Network::Ports(_)) {
            variables.push(("RES_OPTIONS", OsStr::new("use-vc")));
        }
        variables
    }
}

/// [`Sandbox::read`] for an absolute path whose links the caller has resolved and checked.
///
/// Resolving it again would follow a link that was made after the check. This way the run is refused.
pub fn with_resolved_read(mut sandbox: Sandbox, path: &Path) -> Sandbox {
    sandbox.reads.push(path.to_owned());
    sandbox
}

/// What [`with_resolved_read`] does, for [`Sandbox::write`].
pub fn with_resolved_write(mut sandbox: Sandbox, folder: &Path) -> Sandbox {
    sandbox.writes.push(folder.to_owned());
    sandbox
}

/// Allows reading `path`, and leaves the program's variables as they would be without it.
///
/// So a grant of `~/.config/git/ignore` does not cost the program its private `XDG_CONFIG_HOME`.
pub fn with_incidental_read(mut sandbox: Sandbox, path: &Path) -> Sandbox {
    let path = sandbox.resolve_and_note_links(path);
    if !sandbox.reads.contains(&path) {
        sandbox.reads.push(path.clone());
        sandbox.incidental_reads.push(path);
    }
    sandbox
}

/// Every file and folder that `sandbox` can read or write, the system's included. None has a link.
pub fn readable_paths(sandbox: &Sandbox) -> impl Iterator<Item = &Path> {
    let granted = sandbox.reads.iter().chain(&sandbox.writes);
    granted.chain(&*SYSTEM_PATHS).map(PathBuf::as_path)
}

/// The folder in which each run's temporary folder is made.
///
/// One in `/tmp` must be mounted into the private `/tmp` for each call. That takes time, and no
/// file can then be renamed from it into the workspace. So `/var/tmp` is used if it is as good.
fn temp_parent() -> PathBuf {
    let [named, usual, other] =
        [&env::temp_dir(), Path::new("/tmp"), Path::new("/var/tmp")].map(resolve);
    if named == usual && os::can_stand_in_for(&other, &usual) {
        other
    } else {
        named
    }
}

fn overlap(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// `path` made absolute and free of links. It need not exist.
fn resolve(path: &Path) -> PathBuf {
    resolve_with(path, |_| {})
}

/// Resolves `path`, and shows `visit` each entry on the way, links included.
///
/// A link that could not be followed stays in the path, and the run is then refused for it.
fn resolve_with(path: &Path, visit: impl FnMut(&Path)) -> PathBuf {
    let path = std::path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.into());
    resolve_links_with(Path::new(""), &path, visit).target
}

//! Landlock rules: which files a program may open, and which ports and processes it may reach.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{self, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::error::show;
use crate::launch::{Grants, as_path};
use crate::linux::sys;
use crate::sandbox::{RESOLVER_FILE, SINKS, SYSTEM_PATHS};
use crate::{Error, ErrorKind, Network};

/// Opens a file only in order to name it.
const NAME_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The newest version whose rights have been reviewed for use here.
static NEWEST_USED: AtomicU32 = AtomicU32::new(9);

/// From now on, behaves as on a kernel with this version of Landlock at most. For tests.
pub fn assume_landlock_version(version: u32) {
    NEWEST_USED.fetch_min(version, Ordering::Relaxed);
}

/// A version of Landlock that can confine files.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::linux) struct Landlock(u32);

impl Landlock {
    pub(super) fn detect() -> Result<Self, String> {
        static OFFERED: LazyLock<Result<u32, Errno>> = LazyLock::new(sys::landlock_version);
        match OFFERED.map(|offered| offered.min(NEWEST_USED.load(Ordering::Relaxed))) {
            Ok(version @ 3..) => Ok(Self(version)),
            Ok(_) => Err(
                "this kernel's Landlock cannot stop a file from being emptied; \
                          use Linux 6.2 or later"
                    .into(),
            ),
            Err(errno) => Err(format!(
                "Landlock is missing or switched off: {}; use Linux 6.2 or later with `landlock` \
                 in its `lsm=` list, and allow its calls in a container",
                io::Error::from(errno)
            )),
        }
    }

    pub(in crate::linux) fn has_ports(self) -> bool {
        self.0 >= 4
    }

    /// Whether it can keep signals and abstract sockets inside the sandbox.
    pub(in crate::linux) fn has_scopes(self) -> bool {
        self.0 >= 6
    }

    /// Whether it can tell a sandbox's own Unix sockets from other programs'.
    pub(in crate::linux) fn has_unix_sockets(self) -> bool {
        self.0 >= 9
    }
}

type Rights = BitFlags<AccessFs>;

/// What all of a supervisor's rulesets have in common.
pub(super) struct Rules {
    landlock: Landlock,
    abi: ABI,
    system: Vec<(OwnedFd, Rights)>,
}

impl Rules {
    pub(super) fn new(landlock: Landlock) -> Self {
        let abi = ABI::from(landlock.0 as i32);
        let reads = SYSTEM_PATHS
            .iter()
            .map(|path| (path.as_path(), AccessFs::from_read(abi)));
        let sinks = SINKS.map(|sink| (Path::new(sink), AccessFs::ReadFile | AccessFs::WriteFile));
        let open = |(path, rights)| Some((fs::open(path, NAME_ONLY, Mode::empty()).ok()?, rights));
        Self {
            landlock,
            abi,
            system: reads.chain(sinks).filter_map(open).collect(),
        }
    }

    /// The folders are opened anew for each call, since a rule holds for a file and not its name.
    pub(super) fn build(
        &self,
        grants: &Grants,
        program: &CStr,
        program_file: Option<BorrowedFd<'_>>,
    ) -> Result<OwnedFd, Error> {
        let never =
            AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev | AccessFs::ResolveUnix;
        let mut own = Vec::new();
        for folder in grants.writable().map(as_path) {
            let opened = open_or_make(folder).map_err(|errno| unusable(folder, errno))?;
            own.push((opened, AccessFs::from_all(self.abi) & !never));
        }
        for path in grants.reads.iter().map(|path| as_path(path)) {
            match open_without_links(CWD, path) {
                Ok(opened) => own.push((opened, AccessFs::from_read(self.abi))),
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
                Err(errno) => return Err(unusable(path, errno)),
            }
        }
        if grants.network != Network::Off {
            // Where it is a link, the system replaces its target whenever the network changes.
            let resolver = fs::open(RESOLVER_FILE, NAME_ONLY, Mode::empty());
            own.extend(resolver.map(|file| (file, AccessFs::ReadFile.into())));
        }
        // If the program cannot be opened, executing it will say why.
        let by_path = program_file
            .is_none()
            .then(|| fs::open(program, NAME_ONLY, Mode::empty()).ok())
            .flatten();
        let program = program_file.or(by_path.as_ref().map(AsFd::as_fd));
        let program = program.map(|file| (file, AccessFs::ReadFile | AccessFs::Execute));

        let folders = self
            .system
            .iter()
            .chain(&own)
            .map(|(file, rights)| (file.as_fd(), *rights));
        self.ruleset(folders.chain(program), &grants.network)
            .map_err(|cause| Error::no_sandbox(format!("Landlock refused the rules: {cause}")))?
            .ok_or_else(|| Error::no_sandbox("Landlock made no ruleset"))
    }

    fn ruleset<'a>(
        &self,
        files: impl Iterator<Item = (BorrowedFd<'a>, Rights)>,
        network: &Network,
    ) -> Result<Option<OwnedFd>, RulesetError> {
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(self.abi))?;
        if self.landlock.has_scopes() {
            ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
        }
        let mut ports = Vec::new();
        if let Network::Ports(allowed) = network {
            ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
            ports.extend(
                allowed
                    .iter()
                    .map(|&port| NetPort::new(port, AccessNet::ConnectTcp)),
            );
            // Some clients first bind to a port of the kernel's choosing.
            ports.push(NetPort::new(0, AccessNet::BindTcp));
        }
        // From here on, best effort only leaves out the rights of a folder from a rule for a file.
        let mut ruleset = ruleset.create()?.set_compatibility(CompatLevel::BestEffort);
        for (file, rights) in files {
            ruleset = ruleset.add_rule(PathBeneath::new(file, rights))?;
        }
        Ok(ruleset
            .add_rules(ports.into_iter().map(Ok::<_, RulesetError>))?
            .into())
    }
}

/// A granted path had no links when it was checked, so one that it has now was put there since.
fn open_without_links(folder: impl AsFd, path: impl AsRef<Path>) -> Result<OwnedFd, Errno> {
    fs::openat2(
        folder,
        path.as_ref(),
        NAME_ONLY,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}

fn open_or_make(folder: &Path) -> Result<OwnedFd, Errno> {
    match (
        open_without_links(CWD, folder),
        folder.parent().zip(folder.file_name()),
    ) {
        (Err(Errno::NOENT), Some((parent, name))) => {
            let parent = open_or_make(parent)?;
            match fs::mkdirat(&parent, name, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => open_without_links(&parent, name),
                Err(errno) => Err(errno),
            }
        }
        (opened, _) => opened,
    }
}

fn unusable(path: &Path, errno: Errno) -> Error {
    let problem = match errno {
        Errno::LOOP => {
            "it leads through a link that is new or circular; remove the link".to_owned()
        }
        _ => format!(
            "{}; name a folder that this user can reach or make",
            io::Error::from(errno)
        ),
    };
    Error::new(
        ErrorKind::Folder,
        format!("cannot give the sandbox {}: {problem}", show(path)),
    )
}

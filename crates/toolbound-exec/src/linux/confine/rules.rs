//! Landlock rules: which files a program may open, and which ports and processes it may reach.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{self, CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::Confinement;
use super::masks::Narrowing;
use super::view::{OWN_TERMINAL, TERMINALS};
use crate::error::show;
use crate::launch::{Grants, as_path};
use crate::linux::procfs::path_of;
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
            Ok(version @ 2..) => Ok(Self(version)),
            Ok(_) => Err(
                "this kernel's Landlock lets no file move to another folder; \
                          use Linux 6.1 or later"
                    .into(),
            ),
            Err(errno) => Err(format!(
                "Landlock is missing or switched off: {}; use Linux 6.1 or later with `landlock` \
                 in its `lsm=` list, and allow its calls in a container",
                io::Error::from(errno)
            )),
        }
    }

    /// Whether this version can keep a file from being emptied.
    pub(super) fn has_truncation(self) -> bool {
        self.0 >= 3
    }

    pub(in crate::linux) fn has_ports(self) -> bool {
        self.0 >= 4
    }

    /// Whether this version can keep signals and abstract sockets inside the sandbox.
    pub(in crate::linux) fn has_scopes(self) -> bool {
        self.0 >= 6
    }

    /// Whether this version can tell a sandbox's own Unix sockets from other programs'.
    pub(in crate::linux) fn has_unix_sockets(self) -> bool {
        self.0 >= 9
    }
}

type Rights = BitFlags<AccessFs>;

/// The program of a call.
#[derive(Clone, Copy)]
pub(super) struct Program<'a> {
    pub(super) path: &'a CStr,
    /// The file to execute in place of the path.
    pub(super) file: Option<BorrowedFd<'a>>,
    pub(super) terminal: Option<BorrowedFd<'a>>,
}

/// What all of a supervisor's rulesets have in common.
pub(super) struct Rules {
    confinement: Confinement,
    abi: ABI,
    system: Vec<(OwnedFd, Rights)>,
    /// A ruleset with the rules for `system`, made ahead of the call that will add its own.
    prepared: Option<RulesetCreated>,
}

impl Rules {
    pub(super) fn new(confinement: Confinement, has_terminals: bool) -> Self {
        let abi = ABI::from(confinement.landlock.0 as i32);
        let reads = SYSTEM_PATHS
            .iter()
            .map(|path| (path.as_path(), AccessFs::from_read(abi)));
        let sinks = SINKS.map(|sink| (Path::new(sink), AccessFs::ReadFile | AccessFs::WriteFile));
        let mut paths: Vec<_> = reads.chain(sinks).collect();
        if has_terminals {
            let to_use =
                AccessFs::ReadDir | AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev;
            paths.extend(TERMINALS.map(|path| (Path::new(path), to_use & AccessFs::from_all(abi))));
        }
        let mut system = Vec::new();
        for (path, rights) in paths {
            if let Ok(file) = fs::open(path, NAME_ONLY, Mode::empty()) {
                system.push((file, rights));
            }
        }
        Self {
            confinement,
            abi,
            system,
            prepared: None,
        }
    }

    /// Makes the common part of the next ruleset. If that fails, `build` tries again and says why.
    pub(super) fn prepare(&mut self) {
        if self.prepared.is_none() {
            self.prepared = self.system_ruleset().ok();
        }
    }

    /// The folders are opened anew for each call, since a rule holds for a file and not its name.
    pub(super) fn build(
        &mut self,
        grants: &Grants,
        program: Program<'_>,
        private_folders: &[CString],
        narrowing: Option<&mut Narrowing>,
    ) -> Result<OwnedFd, Error> {
        let never =
            AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev | AccessFs::ResolveUnix;
        let mut own = Vec::new();
        let private_folders = private_folders.iter().map(CString::as_c_str);
        for folder in grants.writable().chain(private_folders).map(as_path) {
            let opened = open_or_make(folder).map_err(|errno| unusable(folder, errno))?;
            own.push((opened, AccessFs::from_all(self.abi) & !never));
        }
        for path in grants.reads.iter().map(|path| as_path(path)) {
            match open_without_links(path) {
                Ok(opened) => own.push((opened, AccessFs::from_read(self.abi))),
                Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
                Err(errno) => return Err(unusable(path, errno)),
            }
        }
        if grants.network != Network::Off {
            // This is opened for each call, since the system replaces it when the network changes.
            if let Ok(resolver) = fs::open(RESOLVER_FILE, NAME_ONLY, Mode::empty()) {
                own.push((resolver, AccessFs::ReadFile.into()));
            }
        }
        let to_execute = AccessFs::ReadFile | AccessFs::Execute;
        // If the program cannot be opened, executing it will say why.
        if program.file.is_none()
            && let Ok(opened) = fs::open(program.path, NAME_ONLY, Mode::empty())
        {
            own.push((opened, to_execute));
        }
        // Without namespaces, a sandbox has no right to the terminals that `/dev/pts` holds.
        let to_use = (AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev)
            & AccessFs::from_all(self.abi);
        if program.terminal.is_some()
            && let Ok(opened) = fs::open(OWN_TERMINAL, NAME_ONLY, Mode::empty())
        {
            own.push((opened, to_use));
        }

        let own = own.iter().map(|(file, rights)| (file.as_fd(), *rights));
        let files = own
            .chain(program.file.map(|file| (file, to_execute)))
            .chain(program.terminal.map(|terminal| (terminal, to_use)));
        let ruleset = match narrowing {
            Some(narrowing) => self.narrowed_ruleset(files, narrowing)?,
            None => self.whole_ruleset(files).map_err(refused)?,
        };
        self.with_ports(ruleset, &grants.network)
            .map_err(refused)?
            .ok_or_else(|| Error::no_sandbox("Landlock made no ruleset"))
    }

    fn whole_ruleset<'a>(
        &mut self,
        files: impl Iterator<Item = (BorrowedFd<'a>, Rights)>,
    ) -> Result<RulesetCreated, RulesetError> {
        let mut ruleset = match self.prepared.take() {
            Some(prepared) => prepared,
            None => self.system_ruleset()?,
        };
        for (file, rights) in files {
            ruleset = ruleset.add_rule(PathBeneath::new(file, rights))?;
        }
        Ok(ruleset)
    }

    /// The system's folders are narrowed too, since a workspace may lie in `/usr`.
    fn narrowed_ruleset<'a>(
        &'a self,
        files: impl Iterator<Item = (BorrowedFd<'a>, Rights)>,
        narrowing: &mut Narrowing,
    ) -> Result<RulesetCreated, Error> {
        let mut ruleset = self.empty_ruleset().map_err(refused)?;
        let mut add_rule = |file: BorrowedFd<'_>, rights| {
            let rule = PathBeneath::new(file, rights);
            ruleset.as_mut().add_rule(rule).map_err(refused)?;
            Ok(())
        };
        let system = self
            .system
            .iter()
            .map(|(file, rights)| (file.as_fd(), *rights));
        for (file, rights) in system.chain(files) {
            narrowing.grant(file, rights, &mut add_rule)?;
        }
        Ok(ruleset)
    }

    fn with_ports(
        &self,
        mut ruleset: RulesetCreated,
        network: &Network,
    ) -> Result<Option<OwnedFd>, RulesetError> {
        if let Network::Ports(ports) = network {
            for &port in ports {
                ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
            }
        }
        if self.confinement.has_port_rules() {
            // Some clients first bind to a port of the kernel's choosing.
            ruleset = ruleset.add_rule(NetPort::new(0, AccessNet::BindTcp))?;
        }
        Ok(ruleset.into())
    }

    fn system_ruleset(&self) -> Result<RulesetCreated, RulesetError> {
        let mut ruleset = self.empty_ruleset()?;
        for (file, rights) in &self.system {
            ruleset = ruleset.add_rule(PathBeneath::new(file, *rights))?;
        }
        Ok(ruleset)
    }

    fn empty_ruleset(&self) -> Result<RulesetCreated, RulesetError> {
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(self.abi))?;
        if self.confinement.landlock.has_scopes() {
            ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
        }
        if self.confinement.has_port_rules() {
            ruleset = ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?;
        }
        // From here on, best effort only leaves out the rights of a folder from a rule for a file.
        Ok(ruleset.create()?.set_compatibility(CompatLevel::BestEffort))
    }
}

fn refused(cause: RulesetError) -> Error {
    Error::no_sandbox(format!("Landlock refused the rules: {cause}"))
}

/// A granted path had no links when it was checked, so one that it has now was put there since.
///
/// `openat2` would do this in one call, but the supervisor is under the filter that refuses it.
pub(super) fn open_without_links(path: &Path) -> Result<OwnedFd, Errno> {
    // If the kernel's own path for the file is the one that was asked for, no link was followed.
    if let Ok(file) = fs::open(path, NAME_ONLY, Mode::empty())
        && fs::readlink(path_of(&file), Vec::new()).is_ok_and(|real| as_path(&real) == path)
    {
        return Ok(file);
    }
    // Going one name at a time is slower, and finds out what is wrong.
    let mut opened = open_entry(CWD, OsStr::new("/"))?;
    for name in path {
        opened = open_entry(&opened, name)?;
    }
    Ok(opened)
}

/// Opens one entry of `folder`, unless that is a link.
fn open_entry(folder: impl AsFd, name: &OsStr) -> Result<OwnedFd, Errno> {
    let entry = fs::openat(folder, name, NAME_ONLY | OFlags::NOFOLLOW, Mode::empty())?;
    if FileType::from_raw_mode(fs::fstat(&entry)?.st_mode) == FileType::Symlink {
        return Err(Errno::LOOP);
    }
    Ok(entry)
}

pub(super) fn open_or_make(folder: &Path) -> Result<OwnedFd, Errno> {
    let opened = open_without_links(folder);
    if matches!(opened, Err(Errno::NOENT))
        && let (Some(parent), Some(name)) = (folder.parent(), folder.file_name())
    {
        let parent = open_or_make(parent)?;
        return match fs::mkdirat(&parent, name, Mode::from_raw_mode(0o777)) {
            Ok(()) | Err(Errno::EXIST) => open_entry(&parent, name),
            Err(errno) => Err(errno),
        };
    }
    opened
}

pub(super) fn unusable(path: &Path, errno: Errno) -> Error {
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

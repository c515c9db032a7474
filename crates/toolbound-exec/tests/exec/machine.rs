//! Runs this test program again as another user, or on a kernel that refuses things.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fmt};

use libtest_mimic::{Completion, Failed};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use serde::{Deserialize, Serialize};

use crate::support::holds_within;
use crate::unavailable::IGNORED;

const ROLE: &str = "EXEC_TEST_ROLE";
const NOBODY: u32 = 65534;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum User {
    Current,
    Unprivileged,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Kernel {
    Actual,
    /// Creating a namespace fails, as in Docker.
    NoNamespaces,
    /// Namespaces can be created but not set up, and Landlock has ports but no scopes.
    Ubuntu2404,
    /// Landlock is that of Linux 6.1: it checks neither truncation, ports nor signals.
    Debian12,
    /// The same, and creating a namespace fails.
    DockerOnDebian12,
    /// The same again, and there is no listener either.
    Barest,
    NoLandlock,
    NoSeccomp,
    /// Something else already listens to seccomp.
    NoListener,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Runner {
    GroupOnly,
    Supervised,
    Hardened,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Machine {
    pub(crate) user: User,
    pub(crate) kernel: Kernel,
    pub(crate) runner: Runner,
}

impl Machine {
    pub(crate) const USUAL: Self = Self {
        user: User::Current,
        kernel: Kernel::Actual,
        runner: Runner::Hardened,
    };

    fn assigned() -> Option<(Self, String)> {
        serde_json::from_str(&env::var(ROLE).ok()?).ok()
    }

    pub(crate) fn current() -> Self {
        Self::assigned().unwrap().0
    }

    /// Becomes the machine that this process was started as, if it was, and names its role.
    pub(crate) fn enter() -> Option<(Self, String)> {
        let assigned = Self::assigned();
        let runner = assigned.as_ref().map(|(machine, _)| machine.runner);
        if runner != Some(Runner::GroupOnly) {
            toolbound_exec::init();
        }
        if runner == Some(Runner::Hardened) {
            toolbound_exec::harden();
        }
        assigned.inspect(|(machine, _)| machine.kernel.simulate())
    }

    /// The variable that makes this program play `role` on this machine.
    pub(crate) fn variable(self, role: &str) -> (&'static str, String) {
        (ROLE, serde_json::to_string(&(self, role)).unwrap())
    }

    pub(crate) fn command(self, role: &str) -> Command {
        // This path works even for a user who may not enter the build folder.
        let mut command = Command::new("/proc/self/exe");
        command.envs([self.variable(role)]).env("CANARY", "fake");
        command
    }

    pub(crate) fn run_case(self, name: &str) -> Result<Completion, Failed> {
        let log = tempfile::NamedTempFile::new().unwrap();
        // Cases that kill a supervisor leave its temporary folder behind. It is not in `/tmp`,
        // where a sandbox with namespaces would find a file missing and not forbidden.
        let temp = tempfile::tempdir_in("/var/tmp").unwrap();
        let mut command = self.command(name);
        command.env("TMPDIR", temp.path());
        command.stdin(Stdio::null()).stderr(log.reopen().unwrap());
        if self.user == User::Unprivileged {
            std::os::unix::fs::chown(temp.path(), Some(NOBODY), Some(NOBODY)).unwrap();
            command.uid(NOBODY).gid(NOBODY).current_dir("/");
            command
                .env("HOME", "/nonexistent")
                .env("PATH", "/usr/local/bin:/usr/bin:/bin");
        }
        let mut child = command.spawn().unwrap();
        if !holds_within(Duration::from_secs(600), || {
            child.try_wait().unwrap().is_some()
        }) {
            child.kill().unwrap();
        }
        let status = child.wait().unwrap();
        let log = std::fs::read_to_string(log.path()).unwrap();
        match status.code() {
            Some(0) => Ok(Completion::Completed),
            Some(IGNORED) => Ok(Completion::ignored_with(log.trim())),
            _ => Err(format!("{status}\n{log}").into()),
        }
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?} {:?}", self.runner, self.kernel, self.user)
    }
}

impl Kernel {
    fn simulate(self) {
        match self {
            Self::Actual => {}
            Self::NoNamespaces => refuse(
                libc::SYS_clone,
                Some((0, libc::CLONE_NEWPID as u64)),
                libc::EPERM,
            ),
            Self::Ubuntu2404 => {
                refuse(libc::SYS_mount, None, libc::EACCES);
                toolbound_exec::internal::assume_landlock_version(4);
            }
            Self::Debian12 => toolbound_exec::internal::assume_landlock_version(2),
            Self::DockerOnDebian12 => {
                Self::Debian12.simulate();
                Self::NoNamespaces.simulate();
            }
            Self::Barest => {
                Self::DockerOnDebian12.simulate();
                Self::NoListener.simulate();
            }
            Self::NoLandlock => refuse(libc::SYS_landlock_create_ruleset, None, libc::ENOSYS),
            Self::NoSeccomp => refuse(libc::SYS_seccomp, None, libc::EINVAL),
            Self::NoListener => refuse(
                libc::SYS_seccomp,
                Some((1, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)),
                libc::EBUSY,
            ),
        }
    }
}

/// Makes `call` fail from now on, or only when one of its arguments has a certain flag.
fn refuse(call: i64, flag: Option<(u8, u64)>, errno: i32) {
    let rule = flag.map(|(index, flag)| {
        let has_flag = SeccompCondition::new(
            index,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::MaskedEq(flag),
            flag,
        );
        SeccompRule::new(vec![has_flag.unwrap()]).unwrap()
    });
    let rules = BTreeMap::from([(call, Vec::from_iter(rule))]);
    let (refusal, processor) = (
        SeccompAction::Errno(errno as u32),
        env::consts::ARCH.try_into().unwrap(),
    );
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, processor).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

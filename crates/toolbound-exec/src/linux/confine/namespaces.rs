//! Makes a supervisor PID 1 of its own namespace, so that the kernel ends everything along with it.

use std::ffi::c_int;
use std::{fs, io};

use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::process;
use rustix::thread::{self, CapabilitySet};
use serde::{Deserialize, Serialize};

/// A PID namespace, and a mount namespace for its `/proc`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(in crate::linux) struct Namespaces {
    /// The user and group to keep in a user namespace. Root needs none, and so sees true owners.
    identity: Option<(u32, u32)>,
}

impl Namespaces {
    pub(in crate::linux) fn for_this_user() -> Self {
        let (user, group) = (process::geteuid(), process::getegid());
        let may_mount = thread::capabilities(None)
            .is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN));
        let needs_user_namespace = !(user.is_root() && may_mount);
        Self {
            identity: if needs_user_namespace {
                Some((user.as_raw(), group.as_raw()))
            } else {
                None
            },
        }
    }

    pub(in crate::linux) fn clone_flags(self) -> c_int {
        let mut flags = libc::CLONE_NEWPID | libc::CLONE_NEWNS;
        if self.identity.is_some() {
            flags |= libc::CLONE_NEWUSER;
        }
        flags
    }

    /// Completes the set-up from inside the namespaces. Some machines allow their creation and
    /// refuse only these steps.
    pub(in crate::linux) fn finish(self) -> Result<(), String> {
        if let Some((user, group)) = self.identity {
            fs::write("/proc/self/setgroups", "deny")
                .and_then(|()| fs::write("/proc/self/uid_map", format!("{user} {user} 1")))
                .and_then(|()| fs::write("/proc/self/gid_map", format!("{group} {group} 1")))
                .map_err(|cause| format!("mapping the user into them failed: {cause}"))?;
        }
        // Shared mounts still come in from outside, but the new `/proc` must not go out.
        let one_way = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount::mount_change("/", one_way)
            .and_then(|()| mount::mount("proc", "/proc", "proc", flags, None))
            .map_err(|errno| {
                format!(
                    "mounting `/proc` in them failed: {}",
                    io::Error::from(errno)
                )
            })
    }
}

//! Finds the cgroup below which this process may make others.
//!
//! Being able to write to a cgroup is not enough, since root can write to all of them, and a user
//! to all that the user's systemd manages. The home must have been delegated. The kernel also lets
//! a cgroup limit its children's memory only if it holds no process itself. So the home is one of
//! these, in this order:
//!
//! 1. This process's own cgroup, if it is alone there. It moves into a child.
//! 2. The parent of its cgroup, as with systemd's `DelegateSubgroup=`. Nothing moves.
//! 3. A new scope that systemd moves it to. It then moves into a child of that.
//!
//! Only the second is open to a process that holds no [`MovePermit`].

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{geteuid, getpid};

use super::folder::{self, MOUNT, NEEDED_CONTROLLERS};
use super::systemd;
use crate::error::show;

/// The child of the home that this process moves into.
const OWN_CHILD: &str = "toolbound";

static MAY_MOVE: AtomicBool = AtomicBool::new(false);

static HOME: OnceLock<Result<Home, String>> = OnceLock::new();

struct Home {
    path: PathBuf,
    /// Whether this process was started in the home, and has moved out of it.
    was_left: bool,
}

/// Lets this process move to another cgroup, if that gets its tools cgroups of their own.
///
/// Drop it after the supervisors have been released. A cgroup that this process was started in is
/// then put back as it was, since the kernel would otherwise let nothing start there again.
#[derive(Debug)]
#[must_use]
pub struct MovePermit(());

impl MovePermit {
    /// Nothing moves until the first supervisor starts.
    pub fn grant() -> Self {
        MAY_MOVE.store(true, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for MovePermit {
    fn drop(&mut self) {
        if let Some(Ok(home)) = HOME.get()
            && home.was_left
        {
            let _ = move_back(&home.path);
        }
    }
}

/// The home, or why there is none. The first call may wait for systemd, for `patience` at most.
pub(super) fn path(patience: Duration) -> Result<&'static Path, String> {
    match HOME.get_or_init(|| find(Instant::now() + patience)) {
        Ok(home) => Ok(&home.path),
        Err(reason) => Err(reason.clone()),
    }
}

fn find(deadline: Instant) -> Result<Home, String> {
    let own = folder::own()?;
    let may_move = MAY_MOVE.load(Ordering::Relaxed);
    let is_alone = folder::read(&own, "cgroup.procs") == getpid().to_string();
    let home = |path: &Path, was_left| Home {
        path: path.to_owned(),
        was_left,
    };
    if may_move && is_alone && is_delegated(&own, deadline) {
        move_out_of(&own)?;
        return Ok(home(&own, true));
    }
    if let Some(parent) = delegated_parent(&own, deadline) {
        check_controllers(parent)?;
        folder::enable_controllers(parent).map_err(|cause| unusable(parent, &cause))?;
        return Ok(home(parent, false));
    }
    if !may_move {
        return Err("this program does not run in a child of a delegated cgroup".to_owned());
    }
    let shortfall = if shows_delegation(&own) {
        "other programs share Toolbound's cgroup"
    } else {
        "no cgroup is delegated to Toolbound"
    };
    systemd::move_to_new_scope(&own, deadline)
        .map_err(|reason| format!("{shortfall}, and {reason}"))?;
    let scope = folder::own()?;
    move_out_of(&scope)?;
    // systemd removes the scope once it is empty.
    Ok(home(&scope, false))
}

fn is_delegated(cgroup: &Path, deadline: Instant) -> bool {
    shows_delegation(cgroup) || (is_own(cgroup) && systemd::has_delegated(cgroup, deadline))
}

/// Whether `cgroup` has systemd's mark for that, or has been handed over to an unprivileged user.
fn shows_delegation(cgroup: &Path) -> bool {
    for mark in ["user.delegate", "trusted.delegate"] {
        let mut value = [0];
        if rustix::fs::getxattr(cgroup, mark, &mut value).is_ok() && value == *b"1" {
            return is_own(cgroup) || geteuid().is_root();
        }
    }
    !geteuid().is_root() && is_own(cgroup) && !cgroup.parent().is_some_and(is_own)
}

fn is_own(cgroup: &Path) -> bool {
    fs::metadata(cgroup).is_ok_and(|about| about.uid() == geteuid().as_raw())
}

/// The parent of `own`, if it is delegated and tools would escape no limit by running beside `own`.
fn delegated_parent(own: &Path, deadline: Instant) -> Option<&Path> {
    let parent = own.parent().filter(|parent| parent.starts_with(MOUNT))?;
    // The parent of one of systemd's units is delegated to that systemd, if to anyone.
    let is_unit = systemd::unit_kind(own).is_some();
    let is_limited =
        folder::resource_limit(own).is_some() || folder::is_limited_by(own, "pids.max");
    if is_unit || is_limited || !is_delegated(parent, deadline) {
        return None;
    }
    Some(parent)
}

fn check_controllers(cgroup: &Path) -> Result<(), String> {
    let offered = folder::read(cgroup, "cgroup.controllers");
    for needed in NEEDED_CONTROLLERS {
        if !offered.split(' ').any(|name| name == needed) {
            let cgroup = show(cgroup);
            return Err(format!("the cgroup {cgroup} has no `{needed}` controller"));
        }
    }
    Ok(())
}

fn move_out_of(home: &Path) -> Result<(), String> {
    check_controllers(home)?;
    let child = home.join(OWN_CHILD);
    let moved = fs::create_dir_all(&child)
        .and_then(|()| folder::write(&child, "cgroup.procs", "0"))
        .and_then(|()| folder::enable_controllers(home));
    moved.map_err(|cause| {
        let _ = move_back(home);
        unusable(home, &cause)
    })
}

fn move_back(home: &Path) -> io::Result<()> {
    folder::write(home, "cgroup.subtree_control", "-cpu -memory -pids")?;
    folder::write(home, "cgroup.procs", "0")?;
    fs::remove_dir(home.join(OWN_CHILD))
}

pub(super) fn unusable(cgroup: &Path, cause: &io::Error) -> String {
    format!("the cgroup {} cannot be used: {cause}", show(cgroup))
}

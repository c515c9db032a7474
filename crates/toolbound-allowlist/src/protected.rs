//! Decides whether a caller's path may be passed to a tool, and how it is spelled.
//!
//! A [`PathGuard`] follows every link in the path, and refuses it if it ends outside the workspace
//! or at something protected: a policy file, the state folder or any row's program. A protected
//! file is recognised by its resolved path and also by its inode, so a hard link does not hide it.
//! An accepted path is rewritten relative to the tool's working folder.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use limits_core::internal::{Resolved, quote};

use crate::bind::PathCheck;
use crate::problem::Problem;
use crate::resolve::{relative, resolve, resolve_or_keep};
use crate::{Row, Workspace};

/// Linux takes no path of this many bytes.
const KERNEL_PATH_BYTES: usize = 4096;

/// Where the programs of all rows lie, found once so that no call has to visit them all.
#[derive(Debug, Default)]
pub(crate) struct Programs {
    paths: HashSet<PathBuf>,
    by_identity: HashMap<Identity, PathBuf>,
}

/// A device and an inode: what all hard links to a file share.
type Identity = (u64, u64);

fn identity(path: &Path) -> Option<Identity> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

impl Programs {
    pub(crate) fn resolve<'a>(programs: impl Iterator<Item = &'a Path>) -> Self {
        let mut found = Self::default();
        for program in programs.collect::<HashSet<_>>() {
            let Resolved { entry, target, .. } = resolve_or_keep(program);
            if let Some(id) = identity(&target) {
                found.by_identity.insert(id, target.clone());
            }
            found.paths.extend([entry, target]);
        }
        found
    }

    fn holds(&self, path: &Resolved, id: Option<Identity>) -> bool {
        // Inodes are reused, so a match counts only if the program still has this one.
        let is_hard_link = id
            .and_then(|id| self.by_identity.get(&id))
            .is_some_and(|program| identity(program) == id);
        is_hard_link || self.paths.contains(&path.entry) || self.paths.contains(&path.target)
    }
}

/// What the paths of one call are checked against.
pub(crate) struct PathGuard<'a> {
    root: &'a Path,
    cwd: &'a Path,
    programs: &'a Programs,
    /// Resolved afresh for each call, unlike `programs`.
    places: Vec<ProtectedPlace>,
    check: PathCheck<'a>,
}

struct ProtectedPlace {
    /// Completes "which is ..." in a refusal.
    description: &'static str,
    path: PathBuf,
    identity: Option<Identity>,
}

impl<'a> PathGuard<'a> {
    pub(crate) fn new(
        row: &'a Row<'a>,
        workspace: &'a Workspace,
        cwd: &'a Path,
        check: PathCheck<'a>,
    ) -> Self {
        let mut places = Vec::new();
        let mut protect = |description, path: &Path| {
            places.push(ProtectedPlace {
                description,
                path: resolve_or_keep(path).target,
                identity: identity(path),
            });
        };
        for file in &workspace.policy_files {
            protect("a policy file", file);
        }
        if let Some(folder) = &workspace.state_folder {
            protect("in the state folder", folder);
        }
        protect("a vetted program", row.program());
        Self {
            root: workspace.root(),
            cwd,
            programs: row.allowlist.resolved_programs(),
            places,
            check,
        }
    }

    /// The argument for the path `given`. A problem's cause is worded to follow the parameter's name.
    pub(crate) fn admit(&self, given: &str) -> Result<OsString, Problem> {
        let refuse = |cause: &str, remedy| {
            Problem::new(format!("cannot be {}, which {cause}", quote(given)), remedy)
        };
        let outside = || refuse("leads outside the workspace", "give a path inside it");
        if given.len() >= KERNEL_PATH_BYTES {
            return Err(refuse("is longer than any path", "give a shorter one"));
        }
        // An error met outside the workspace is not passed on, since it would tell the caller
        // what is there.
        let path = resolve(self.cwd, Path::new(given)).map_err(|obstacle| {
            if !obstacle.at.starts_with(self.root) {
                return outside();
            }
            refuse(
                &format!("cannot be followed ({})", obstacle.error),
                "give another path",
            )
        })?;
        if !path.target.starts_with(self.root) {
            return Err(outside());
        }
        if let Some(what) = self.protection(&path) {
            return Err(refuse(
                &format!("is {what}"),
                "no tool may be given it, so choose another",
            ));
        }
        // A link is passed as itself, so that `rm` and `git log` act on what was named. One that
        // lies outside, such as another name for the workspace, is replaced by its target.
        let named = if path.entry.starts_with(self.root) {
            &path.entry
        } else {
            &path.target
        };
        Ok(as_argument(relative(self.cwd, named), given.ends_with('/')))
    }

    fn protection(&self, path: &Resolved) -> Option<&'static str> {
        let id = identity(&path.target);
        for place in &self.places {
            if path.entry.starts_with(&place.path)
                || path.target.starts_with(&place.path)
                || (id.is_some() && id == place.identity)
            {
                return Some(place.description);
            }
        }
        if self.programs.holds(path, id) {
            return Some("a vetted program");
        }
        (self.check)(&path.entry).or_else(|| (self.check)(&path.target))
    }
}

/// Writes a relative path so that no program takes it for anything else.
///
/// Besides `-option` and `@file`, programs give meaning to `+command`, `~user`, `:(magic)`,
/// `host:path`, `file:///` and `name=value`. A leading `./` makes each a plain path.
fn as_argument(path: PathBuf, as_folder: bool) -> OsString {
    let first = path
        .iter()
        .next()
        .map_or(&[][..], |part| part.as_encoded_bytes());
    let mut spelled = match first {
        [] => ".".into(),
        [c, ..]
            if (c.is_ascii() && !c.is_ascii_alphanumeric() && !b"._".contains(c))
                || first.contains(&b':')
                || first.contains(&b'=') =>
        {
            Path::new(".").join(path).into_os_string()
        }
        _ => path.into_os_string(),
    };
    if as_folder {
        spelled.push("/");
    }
    spelled
}

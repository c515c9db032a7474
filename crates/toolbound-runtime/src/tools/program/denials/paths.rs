//! Decides whether a sandbox closes a path that a program complained of, and what would open it.

use std::env;
use std::path::{Path, PathBuf};

use limits_core::internal::resolve_links;
use rustix::fs::{Access, access};
use toolbound_allowlist::internal::narrowing_of;
use toolbound_exec::internal::{is_covered, is_in_temp_folder, is_readable, is_writable};

use super::Reach;
use super::complaints::{Complaint, Problem};
use crate::model::{Denial, DenialKind};
use crate::policy::masks::{EntryKind, Restrictions};
use crate::policy::{Policy, places};
use crate::tools::program::rights::as_in_a_row;

pub(super) enum Verdict {
    Denied(Denial),
    /// The sandbox lets the program do this, so it failed for another reason.
    Reachable,
    /// The text names no file that matters here.
    Unrelated,
}

/// One call that has ended, and the policy under which it ran.
pub(super) struct Judge<'a> {
    pub(super) reach: &'a Reach,
    pub(super) restrictions: Option<Restrictions>,
    pub(super) policy: &'a Policy,
    pub(super) had_private_folders: bool,
    /// A shell's exit code for a file that it cannot execute.
    pub(super) could_not_execute: bool,
}

impl Judge<'_> {
    pub(super) fn judge(&self, name: &str, complaint: &Complaint<'_>) -> Verdict {
        let Some(path) = self.resolve(name) else {
            return Verdict::Unrelated;
        };
        if narrowing_of(&self.reach.workspace).is_some_and(|it| it.closes(&path)) {
            return out_of_folder(name, complaint);
        }
        if let Some(kind) = self.masked(&path, complaint) {
            return Verdict::Denied(Denial {
                kind,
                name: name.to_owned(),
                allow: None,
            });
        }
        let kind = match complaint.problem {
            Problem::Refused => self.refused(&path, complaint),
            Problem::Missing => self.missing(&path, complaint),
            _ => self.only_named(name, &path),
        };
        match kind {
            Some(kind) => Verdict::Denied(Denial {
                kind,
                name: name.to_owned(),
                allow: self.option_for(kind, &path, complaint),
            }),
            None if self.reach.sandbox.can_read(&path) || self.is_private(&path) => {
                Verdict::Reachable
            }
            None => Verdict::Unrelated,
        }
    }

    fn resolve(&self, name: &str) -> Option<PathBuf> {
        let named = match name.strip_prefix("~/") {
            Some(rest) => env::home_dir()?.join(rest),
            None => self.reach.cwd.join(name),
        };
        // These differ from one process to the next, so Toolbound cannot look at the tool's.
        if named.starts_with("/proc") || named.starts_with("/dev") {
            return None;
        }
        Some(resolve_links(Path::new("/"), &named).target)
    }

    /// No option of `read=` or `write=` opens a hidden or protected path.
    fn masked(&self, path: &Path, complaint: &Complaint<'_>) -> Option<DenialKind> {
        let restrictions = self.restrictions.as_ref()?;
        if complaint.problem != Problem::Refused {
            return None;
        }
        let kind = EntryKind::at(path);
        let is_hidden = restrictions.hides(path, kind);
        if is_hidden && !complaint.is_about_writing {
            Some(DenialKind::Read)
        } else if is_hidden || restrictions.protects(path, kind) {
            Some(DenialKind::Write)
        } else {
            None
        }
    }

    fn refused(&self, path: &Path, complaint: &Complaint<'_>) -> Option<DenialKind> {
        if is_writable(&self.reach.sandbox, path) || self.is_private(path) {
            return None;
        }
        // Reading a file that does not exist gives another error, so this was an attempt to make it.
        if !path.exists() || complaint.is_about_writing {
            return could_write_unconfined(path).then_some(DenialKind::Write);
        }
        if access(path, Access::READ_OK).is_err() {
            // The user could not read it without a sandbox either.
            None
        } else if !is_readable(&self.reach.sandbox, path) {
            Some(DenialKind::Read)
        } else if self.could_not_execute {
            None
        } else {
            could_write_unconfined(path).then_some(DenialKind::Write)
        }
    }

    fn missing(&self, path: &Path, complaint: &Complaint<'_>) -> Option<DenialKind> {
        if self.reach.sandbox.can_read(path) || is_in_temp_folder(path) {
            return None;
        }
        let is_out_of_sight = |path: &Path| self.is_private(path) && path.exists();
        if complaint.is_about_writing && path.parent().is_some_and(is_out_of_sight) {
            Some(DenialKind::Write)
        } else {
            path.exists().then_some(DenialKind::Read)
        }
    }

    fn only_named(&self, name: &str, path: &Path) -> Option<DenialKind> {
        // Most text in quotes is no path, and a program may have its own file in a private folder.
        let is_closed = name.starts_with(['/', '~'])
            && !self.is_private(path)
            && !self.reach.sandbox.can_read(path)
            && path.exists();
        is_closed.then_some(DenialKind::Read)
    }

    /// Whether the program saw a file system of its own at `path`.
    fn is_private(&self, path: &Path) -> bool {
        is_in_temp_folder(path)
            || (self.had_private_folders && is_covered(&self.reach.sandbox, path))
    }

    /// The narrowest option that would open `path`, unless no row should have it.
    fn option_for(
        &self,
        kind: DenialKind,
        path: &Path,
        complaint: &Complaint<'_>,
    ) -> Option<String> {
        let (key, granted) = match kind {
            DenialKind::Write => ("write", self.place_to_write(path, complaint)?),
            _ => ("read", path.to_owned()),
        };
        // For a token with a folder, `write=` opens no place outside that.
        let workspace = &self.reach.workspace;
        let is_in_vain = narrowing_of(workspace).is_some_and(|narrowing| {
            narrowing.closes(&granted) || (key == "write" && !granted.starts_with(workspace.root()))
        });
        if is_in_vain || self.is_too_wide(&granted) {
            return None;
        }
        let mut value = as_in_a_row(&granted, &self.reach.workspace);
        // Without the slash, `check` takes a missing `.npm` for a mistyped file.
        if !granted.exists() {
            value.push('/');
        }
        let can_be_written = !value.contains(|letter: char| {
            letter.is_whitespace() || letter.is_control() || ",'\"\u{fffd}".contains(letter)
        });
        can_be_written.then(|| format!("{key}={value}"))
    }

    fn place_to_write(&self, path: &Path, complaint: &Complaint<'_>) -> Option<PathBuf> {
        let mut first_missing = None;
        for ancestor in path.ancestors() {
            if ancestor.exists() {
                break;
            }
            first_missing = Some(ancestor);
        }
        match first_missing {
            Some(missing) if missing != path || complaint.is_about_a_folder => Some(missing.into()),
            None if path.is_dir() && !complaint.is_about_writing => Some(path.into()),
            // Making, replacing or removing a file changes its folder.
            _ if !self.is_too_wide(path.parent()?) => path.parent().map(Into::into),
            None => Some(path.into()),
            Some(_) => None,
        }
    }

    /// Whether `path` holds the whole home folder, or overlaps what Toolbound relies on.
    fn is_too_wide(&self, path: &Path) -> bool {
        let resolved = |path: &Path| resolve_links(Path::new("/"), path).target;
        let holds_home = env::home_dir().is_some_and(|home| resolved(&home).starts_with(path));
        let config_folder = places::config_folder();
        let mut own_folders = Vec::from_iter(config_folder.as_deref());
        own_folders.push(&self.policy.state_folder);
        let overlaps =
            |own: &&Path| resolved(own).starts_with(path) || path.starts_with(resolved(own));
        path.parent().is_none() || holds_home || own_folders.iter().any(overlaps)
    }
}

/// A path that no option opens to the caller's token. It is not looked at, since the verdict would then
/// tell what a neighbour has.
fn out_of_folder(name: &str, complaint: &Complaint<'_>) -> Verdict {
    if complaint.problem != Problem::Refused {
        return Verdict::Unrelated;
    }
    let kind = if complaint.is_about_writing {
        DenialKind::Write
    } else {
        DenialKind::Read
    };
    Verdict::Denied(Denial {
        kind,
        name: name.to_owned(),
        allow: None,
    })
}

/// Whether the user could change `path` without a sandbox, either in place or through its folder.
fn could_write_unconfined(path: &Path) -> bool {
    let folder = path.ancestors().skip(1).find(|folder| folder.exists());
    let is_open = |path: &Path| access(path, Access::WRITE_OK).is_ok();
    is_open(path) || folder.is_some_and(is_open)
}

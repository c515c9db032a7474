//! Keeps hidden and protected paths from a supervisor's programs.
//!
//! With namespaces, the view covers each path with a mount. Without them, `narrowing` leaves the
//! paths out of the Landlock rules. Either way the broker refuses to change them, and a path that
//! the machine's own mounts show a second time is masked there too (`aliases`).

mod aliases;
mod narrowing;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, Mode, OFlags};

use self::aliases::MountTable;
pub(super) use self::narrowing::Narrowing;
use super::view::View;
use crate::error::show;
use crate::launch::{Grants, as_path};
use crate::linux::files::file_id;
use crate::linux::procfs::path_of;
use crate::masks::{Mask, MaskList};
use crate::{Error, ErrorKind};

/// Every path by which a masked file can be reached.
#[derive(Default)]
pub(super) struct MaskSet {
    paths: BTreeMap<PathBuf, Mask>,
    pub(super) refuses_to_open: bool,
}

impl MaskSet {
    /// Outer paths come before the paths inside them.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Path, Mask)> {
        self.paths.iter().map(|(path, &mask)| (&**path, mask))
    }

    /// The strictest mask on `path` or on a folder above it.
    pub(super) fn on(&self, path: &Path) -> Option<Mask> {
        let masks = path.ancestors().flat_map(|outer| self.paths.get(outer));
        masks.copied().max()
    }

    /// The strictest mask on anything inside `folder`.
    pub(super) fn below(&self, folder: &Path) -> Option<Mask> {
        let after = (Bound::Excluded(folder), Bound::Unbounded);
        let later = self.paths.range::<Path, _>(after);
        let inside = later.take_while(|(path, _)| path.starts_with(folder));
        inside.map(|(_, &mask)| mask).max()
    }

    fn insert(&mut self, path: PathBuf, mask: Mask) {
        let kept = self.paths.entry(path).or_insert(mask);
        *kept = mask.max(*kept);
    }
}

/// A supervisor's masks. They are empty until a call brings some.
#[derive(Default)]
pub(super) struct Masker {
    /// The machine's mounts, as they were before the first call added any.
    table: Option<MountTable>,
    list: MaskList,
    set: Arc<MaskSet>,
    /// What the running call's Landlock rules leave out, where there is no view.
    narrowing: Option<Narrowing>,
}

impl Masker {
    /// Takes `list`, and the aliases of its paths, as the paths to mask.
    pub(super) fn adopt(&mut self, list: &MaskList) -> Result<(), Error> {
        let table = match &mut self.table {
            Some(_) if self.list == *list => return Ok(()),
            Some(table) => table,
            none => none.insert(
                MountTable::read().map_err(|cause| Error::system("list the mounts", cause))?,
            ),
        };
        let mut set = MaskSet {
            paths: BTreeMap::new(),
            refuses_to_open: list.refuses_to_open,
        };
        for (path, mask) in &list.paths {
            set.insert(as_path(path).to_owned(), *mask);
            for alias in table.aliases(as_path(path)) {
                set.insert(alias, *mask);
            }
        }
        self.set = Arc::new(set);
        self.list = list.clone();
        Ok(())
    }

    pub(super) fn set(&self) -> Arc<MaskSet> {
        Arc::clone(&self.set)
    }

    /// Enforces the masks for a call that is about to start. Without a view that is left to the
    /// Landlock rules, which must be made through [`narrowing`](Self::narrowing).
    pub(super) fn enforce(
        &mut self,
        view: Option<&View>,
        program_file: &mut Option<OwnedFd>,
    ) -> Result<(), Error> {
        let Some(view) = view else {
            self.narrowing = Some(Narrowing::new(self.set()));
            return Ok(());
        };
        view.cover(&self.set)?;
        if let Some(file) = program_file
            && let Some(shown) = self.reopen_program(file.as_fd())?
        {
            *file = shown;
        }
        Ok(())
    }

    pub(super) fn narrowing(&mut self) -> Option<&mut Narrowing> {
        self.narrowing.as_mut()
    }

    /// Enforces the masks on a program that is running, or says why it cannot go on.
    pub(super) fn enforce_again(&self, view: Option<&View>, grants: &Grants) -> Result<(), String> {
        let (exposed, reason) = match (view, &self.narrowing) {
            (Some(view), _) => (
                view.cover(&self.set).map_err(|error| error.reason())?,
                "the program may already have had that folder open",
            ),
            (None, Some(narrowing)) => (
                narrowing.unknown_among(&self.set),
                "a running program's sandbox cannot be changed without namespaces",
            ),
            (None, None) => return Err("the call started without masks".to_owned()),
        };
        for path in exposed {
            let overlaps = |folder: &Path| path.starts_with(folder) || folder.starts_with(&path);
            let is_writable = grants.writable().map(as_path).any(overlaps);
            let state = match self.set.on(&path) {
                Some(Mask::Hidden) => "hidden",
                Some(Mask::Protected) if is_writable => "protected",
                _ => continue,
            };
            let path = show(path);
            return Err(format!(
                "{path}, which is {state}, was made or replaced meanwhile, and {reason}"
            ));
        }
        Ok(())
    }

    /// What the result of the call must say about its masks.
    pub(super) fn remark(&self) -> Option<String> {
        self.narrowing.as_ref()?.remark().map(str::to_owned)
    }

    /// The program's file as the view shows it, if it is masked.
    ///
    /// The runner opened `file` through its own mounts. A program could open it again from
    /// `/proc/self/exe`, and so get past the cover.
    fn reopen_program(&self, file: BorrowedFd<'_>) -> Result<Option<OwnedFd>, Error> {
        let failed = |errno| Error::system("find the program's file", errno);
        let path = fs::readlink(path_of(file), Vec::new()).map_err(failed)?;
        if self.set.on(as_path(&path)).is_none() {
            return Ok(None);
        }
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        if let Ok(shown) = fs::open(&path, flags, Mode::empty())
            && file_id(&shown).map_err(failed)? == file_id(file).map_err(failed)?
        {
            return Ok(Some(shown));
        }
        let message = format!(
            "cannot run {}: it is hidden, or has just been replaced; reveal it, or try again",
            show(as_path(&path))
        );
        Err(Error::new(ErrorKind::Program, message))
    }
}

//! What a call may have added that the masks of the moment do not show.
//!
//! The search for masks stops at a hidden folder and at `max_scanned_entries`. A program could use
//! either to put a protected path out of sight, so at its end those places are searched whole.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toolbound_exec::Sandbox;

use super::index::{Index, Snapshot};
use super::paths::MaskedPaths;
use super::patterns::EntryKind;

/// Every path in here is absolute, and lies where the call could write.
#[derive(Default)]
pub(super) struct Appeared {
    /// The paths to rename.
    pub(super) forbidden: BTreeSet<PathBuf>,
    /// The folders that can no longer be searched.
    pub(super) closed_folders: BTreeSet<PathBuf>,
    /// The new paths that `hide` matches.
    pub(super) hidden: Vec<PathBuf>,
}

impl Appeared {
    pub(super) fn since(
        before: &Snapshot,
        now: &Snapshot,
        index: &Index,
        sandbox: &Sandbox,
        workspace: &Path,
    ) -> Self {
        let (before, root) = (&before.paths, &index.rules.root);
        let mut appeared = Self::default();
        appeared.add(&now.paths, before);
        if now.is_incomplete {
            appeared.add(&index.search_whole(root), before);
        }
        for path in now.paths.hidden.keys() {
            let Ok(relative) = path.strip_prefix(root) else {
                continue;
            };
            if before.hidden.contains_key(path) || !sandbox.can_write(path) {
                continue;
            }
            let kind = EntryKind::at(path);
            if !index.matcher.hides(relative, kind) {
                continue;
            }
            match kind {
                // Such a link would hide what it leads to, such as `/usr` or a neighbour's folder, from
                // all later calls.
                EntryKind::Link if leads_outside(path, workspace) => {
                    appeared.forbidden.insert(path.clone());
                }
                EntryKind::Folder => appeared.add(&index.search_whole(path), before),
                _ => {}
            }
            appeared.hidden.push(path.clone());
        }
        appeared.forbidden.retain(|path| sandbox.can_write(path));
        appeared
            .closed_folders
            .retain(|path| sandbox.can_write(path));
        appeared
    }

    fn add(&mut self, found: &MaskedPaths, before: &MaskedPaths) {
        // The program could not reach into what was hidden when it began.
        let was_reachable = |path: &&PathBuf| {
            !path
                .ancestors()
                .any(|step| before.hidden.contains_key(step))
        };
        let reserved = found.reserved.difference(&before.reserved);
        self.forbidden
            .extend(reserved.filter(was_reachable).cloned());
        let closed = found.unsearchable.difference(&before.unsearchable);
        self.closed_folders
            .extend(closed.filter(was_reachable).cloned());
    }
}

fn leads_outside(link: &Path, root: &Path) -> bool {
    let target = link.canonicalize();
    target.is_ok_and(|target| !target.starts_with(root) && (target.is_file() || target.is_dir()))
}

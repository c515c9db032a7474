//! The paths to mask: the tree's findings, and the other names through which they can be reached.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use limits_core::internal::resolve_links_with;
use toolbound_allowlist::internal::git::Repository;

use super::hard_links::LinkCounts;
use super::named::NamedPaths;
use super::open_repository;
use super::tree::{Finding, Tree};

/// The entries of a repository's folder that say what git runs, or where it looks for that.
pub(super) const REPOSITORY_SETTINGS: [&str; 4] =
    ["commondir", "config", "config.worktree", "hooks"];

/// Paths that exist, each with its inode, so that a replaced file makes a different set.
type PathSet = BTreeMap<PathBuf, u64>;

/// Every path in here is absolute, and has no link before its last part.
#[derive(Default, PartialEq, Eq)]
pub(super) struct MaskedPaths {
    pub(super) hidden: PathSet,
    pub(super) protected: PathSet,
    /// The paths that exist, and that no program may have created.
    pub(super) reserved: BTreeSet<PathBuf>,
    /// The paths that would be protected if they existed, though no pattern matches them.
    pub(super) absent: BTreeSet<PathBuf>,
    /// The folders that are hidden only because they could not be searched.
    pub(super) unsearchable: BTreeSet<PathBuf>,
    /// The folders that hold a `HEAD`, and so are or could become bare repositories.
    pub(super) folders_with_head: BTreeSet<PathBuf>,
    /// The folders that hold a `.git` which is not protected.
    pub(super) unprotected_work_trees: Vec<PathBuf>,
    pub(super) link_counts: LinkCounts,
}

impl MaskedPaths {
    /// This costs a `stat` for each path.
    pub(super) fn new(tree: &Tree, named: &NamedPaths, root: &Path) -> Self {
        let mut paths = Self::default();
        for (path, finding) in &tree.findings {
            let path = root.join(path);
            let folder = path.parent().unwrap_or(root);
            match finding {
                Finding::Hidden => paths.hide(&path, root),
                Finding::Protected => paths.reserve(&path, root),
                Finding::HiddenAndProtected => {
                    paths.hide(&path, root);
                    paths.reserve(&path, root);
                }
                Finding::Unsearchable => {
                    add(&mut paths.hidden, &path);
                    paths.unsearchable.insert(path);
                }
                Finding::GitHead => paths.note_head(folder, root),
                Finding::UnprotectedGit => paths.unprotected_work_trees.push(folder.to_owned()),
                Finding::LinkInProtected => {}
            }
        }
        for path in &named.paths {
            paths.protect_named(path, root);
        }
        paths
    }

    /// Lifts the protection of `repository`, apart from what would make git run a program.
    pub(super) fn open(&mut self, repository: &Repository) {
        let folder = &repository.common_dir;
        for opened in [folder, &repository.git_dir] {
            self.protected.remove(opened);
            self.reserved.remove(opened);
        }
        for path in open_repository::settings(repository) {
            self.protect_named(&path, folder);
        }
        for path in open_repository::planned_commands(repository) {
            self.reserve(&path, folder);
        }
        self.unprotected_work_trees
            .push(repository.work_tree.clone());
    }

    fn hide(&mut self, path: &Path, root: &Path) {
        let mut file = add(&mut self.hidden, path);
        if file.as_ref().is_some_and(Metadata::is_symlink) {
            let target = add_links_to(&mut self.hidden, path, root);
            file = target.and_then(|target| add_target(&mut self.hidden, &target, root));
        }
        if let Some(file) = file
            && file.is_file()
            && file.nlink() > 1
        {
            self.link_counts.insert(file.ino(), file.nlink());
        }
    }

    /// Protects `path`, and notes that no program may create it.
    fn reserve(&mut self, path: &Path, root: &Path) {
        let Some(entry) = add(&mut self.protected, path) else {
            return;
        };
        self.reserved.insert(path.to_owned());
        if entry.is_symlink()
            && let Some(target) = add_links_to(&mut self.protected, path, root)
            && add_target(&mut self.protected, &target, root).is_none()
        {
            self.note_absent(target, root);
        }
    }

    /// Git takes any folder with `HEAD`, `refs` and `objects` for a repository, and a command that
    /// is run in it obeys its `config`.
    fn note_head(&mut self, folder: &Path, root: &Path) {
        self.folders_with_head.insert(folder.to_owned());
        let has = |name| folder.join(name).symlink_metadata().is_ok();
        if (has("refs") && has("objects")) || has("commondir") {
            self.reserve(&folder.join("HEAD"), root);
            for name in REPOSITORY_SETTINGS {
                self.protect_named(&folder.join(name), root);
            }
        }
    }

    /// Protects `path` and each link on the way to it, as far as they lie in the workspace.
    fn protect_named(&mut self, path: &Path, root: &Path) {
        if let Some(target) = add_links_to(&mut self.protected, path, root)
            && target.starts_with(root)
            && add(&mut self.protected, &target).is_none()
        {
            self.note_absent(target, root);
        }
    }

    fn note_absent(&mut self, path: PathBuf, root: &Path) {
        if path.starts_with(root) && path.symlink_metadata().is_err() {
            self.absent.insert(path);
        }
    }
}

/// Adds `path` if it exists.
fn add(set: &mut PathSet, path: &Path) -> Option<Metadata> {
    let metadata = path.symlink_metadata().ok()?;
    set.insert(path.to_owned(), metadata.ino());
    Some(metadata)
}

/// Adds the workspace's links on the way to `path`, and returns where it leads, if that is known.
fn add_links_to(set: &mut PathSet, path: &Path, root: &Path) -> Option<PathBuf> {
    let (base, rest) = match path.strip_prefix(root) {
        Ok(rest) => (root, rest),
        Err(_) => (Path::new("/"), path),
    };
    let resolved = resolve_links_with(base, rest, |step| {
        if step.starts_with(root) && step.is_symlink() {
            add(set, step);
        }
    });
    match resolved.obstacle {
        Some(_) => None,
        None => Some(resolved.target),
    }
}

/// A link to a device or to the whole workspace leads to no secret, and masking those would stop
/// every tool.
fn add_target(set: &mut PathSet, target: &Path, root: &Path) -> Option<Metadata> {
    let is_plain = target.is_file() || target.is_dir();
    if !is_plain || root.starts_with(target) {
        return None;
    }
    add(set, target)
}

//! The paths that are protected because something trusted names them, whatever the patterns say.
//!
//! Those are the policy's files, the vetted programs, the targets of links in protected folders,
//! and what git takes commands from. Finding them means reading files, so the list is kept until
//! one of those changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use limits_core::internal::resolve_links_with;
use toolbound_allowlist::internal::git::Repository;

use super::patterns::Matcher;
use super::sources::Sources;
use super::tree::{Finding, Tree};
use super::{Rules, git};

#[derive(Default)]
pub(super) struct NamedPaths {
    /// Absolute, with their links not yet followed. They need not exist.
    pub(super) paths: BTreeSet<PathBuf>,
    sources: Sources,
}

impl NamedPaths {
    pub(super) fn find(tree: &Tree, rules: &Rules, matcher: &Matcher) -> Self {
        let root = &rules.root;
        let mut sources = Sources::default();
        let mut paths = BTreeSet::new();
        for path in &rules.vetted {
            sources.add(path);
            paths.insert(path.clone());
        }
        let mut repositories = Vec::new();
        for (path, finding) in &tree.findings {
            let path = root.join(path);
            if *finding == Finding::LinkInProtected {
                // A link back to the workspace is not meant to protect all of it.
                if path.canonicalize().ok().as_ref() != Some(root) {
                    paths.insert(path);
                }
            } else if path.ends_with(".git") && *finding != Finding::UnprotectedGit {
                repositories.extend(path.parent().and_then(Repository::at));
            }
        }
        if matcher.protects_git {
            repositories.extend(root.ancestors().skip(1).find_map(Repository::at));
        }
        for repository in &repositories {
            paths.extend(git::trusted_paths(repository, &mut sources));
        }
        paths.retain(|path| passes_unprotected_entry(path, tree, root));
        Self { paths, sources }
    }

    /// Whether one of the files that these were found in may have changed.
    pub(super) fn is_outdated(&self) -> bool {
        self.sources.may_have_changed()
    }
}

/// Whether the way to `path` has a link or an end in the workspace that no pattern protects. The
/// other paths need no mask, and leaving them out spares every call a look at them.
fn passes_unprotected_entry(path: &Path, tree: &Tree, root: &Path) -> bool {
    let is_unprotected = |step: &Path| match step.strip_prefix(root) {
        Ok(step) => {
            tree.findings.get(step) != Some(&Finding::Protected)
                && !tree.is_in_protected_folder(step)
        }
        Err(_) => false,
    };
    let mut has_link = false;
    let resolved = resolve_links_with(Path::new("/"), path, |step| {
        has_link |= is_unprotected(step) && step.is_symlink();
    });
    has_link || is_unprotected(&resolved.target)
}

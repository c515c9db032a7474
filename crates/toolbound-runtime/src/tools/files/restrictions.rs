//! What a file tool must leave alone within its folders.

use std::path::{Path, PathBuf};

use limits_core::internal::{resolve_links, resolve_links_with};
use toolbound_files::internal::{EntryKind, Restrictions};

use super::Plan;
use crate::model::{Cause, Refusal};
use crate::policy::{Policy, masks};

/// What `hide` and `protect` cover, and Toolbound's own files. A program's row is blocked if it
/// could reach those. A file tool's need not be, since each of its paths is judged here.
pub(super) struct OffLimits {
    masks: Option<masks::Restrictions>,
    state_folder: PathBuf,
    /// The policy and the vetted programs. They need not exist.
    vetted: Vec<PathBuf>,
    /// Every name on the way to those. A link in such a place decides where they are.
    steps_to_vetted: Vec<PathBuf>,
}

impl OffLimits {
    pub(super) fn new(plan: &Plan, policy: &Policy) -> Result<Self, Refusal> {
        let masks = plan.masks.as_ref().map(masks::Restrictions::of).transpose();
        let masks = masks.map_err(|cause| Cause::SandboxUnavailable.because(cause))?;
        let root = Path::new("/");
        let (mut vetted, mut steps_to_vetted) = (Vec::new(), Vec::new());
        if plan.tool.writes() {
            let is_writable = |path: &Path| plan.writes.iter().any(|to| path.starts_with(to));
            for path in policy.vetted_paths(&plan.version) {
                let resolved = resolve_links_with(root, &path, |step| {
                    if is_writable(step) {
                        steps_to_vetted.push(step.to_owned());
                    }
                });
                vetted.push(resolved.target);
            }
            vetted.retain(|path| {
                is_writable(path) || plan.writes.iter().any(|to| to.starts_with(path))
            });
        }
        Ok(Self {
            masks,
            state_folder: resolve_links(root, &policy.state_folder).target,
            vetted,
            steps_to_vetted,
        })
    }
}

impl Restrictions for OffLimits {
    fn hides(&self, path: &Path, kind: EntryKind) -> bool {
        let is_masked = |masks: &masks::Restrictions| masks.hides(path, for_masks(kind));
        path.starts_with(&self.state_folder) || self.masks.as_ref().is_some_and(is_masked)
    }

    fn hides_entry(&self, path: &Path, kind: EntryKind) -> bool {
        let is_masked = |masks: &masks::Restrictions| masks.hides_entry(path, for_masks(kind));
        path == self.state_folder || self.masks.as_ref().is_some_and(is_masked)
    }

    fn protects(&self, path: &Path, kind: EntryKind) -> bool {
        let is_masked = |masks: &masks::Restrictions| masks.protects(path, for_masks(kind));
        self.vetted.iter().any(|vetted| path.starts_with(vetted))
            || (kind == EntryKind::Link && self.steps_to_vetted.iter().any(|step| step == path))
            || self.masks.as_ref().is_some_and(is_masked)
    }
}

fn for_masks(kind: EntryKind) -> masks::EntryKind {
    match kind {
        EntryKind::Folder => masks::EntryKind::Folder,
        EntryKind::Link => masks::EntryKind::Link,
        EntryKind::File | EntryKind::Special => masks::EntryKind::File,
    }
}

//! What calls have changed in the workspace, and the earlier contents that undo restores.
//!
//! `toolbound-changes` does the work. Where it keeps things is behind its trait [`ChangeStore`].

pub(super) use toolbound_changes::internal::Tracker;
use toolbound_changes::internal::{LocalStore, Store as ChangeStore};

use crate::policy::Policy;

pub(super) fn local_tracker(policy: &Policy) -> Tracker {
    let (workspace, limits) = (policy.workspace.root(), &policy.limits);
    let folder = policy.state_folder.join("changes");
    let store: Box<dyn ChangeStore> = Box::new(LocalStore::new(&folder, workspace, limits));
    Tracker::new(workspace, store, limits)
}

//! What `hide` and `protect` do to one call of a row.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use limits_core::internal::fixed::runtime::NAMED_BLOCKED_PATHS;
use limits_core::internal::quote;

use crate::policy::masks::{CallMasks, EntryKind, Index, Restrictions};
use crate::tools::Context;

/// Judges the values of a call's `path` parameters.
pub(super) struct PathValues<'a> {
    index: Option<&'a Arc<Index>>,
    is_sandboxed: bool,
    /// Found for the first path, since many calls have none.
    restrictions: OnceCell<Result<Restrictions, String>>,
}

impl<'a> PathValues<'a> {
    pub(super) fn new(index: Option<&'a Arc<Index>>, is_sandboxed: bool) -> Self {
        Self {
            index,
            is_sandboxed,
            restrictions: OnceCell::new(),
        }
    }

    /// Why a caller may not give `path`, in words that follow "which is".
    pub(super) fn objection_to(&self, path: &Path) -> Option<&'static str> {
        let index = self.index?;
        let restrictions = match self.restrictions.get_or_init(|| Restrictions::of(index)) {
            Ok(restrictions) => restrictions,
            // The sandbox then refuses the call, and says why.
            Err(_) if self.is_sandboxed => return None,
            Err(_) => return Some("in a workspace with more than `max_scanned_entries`"),
        };
        let kind = EntryKind::at(path);
        if restrictions.hides(path, kind) {
            return Some("hidden");
        }
        // Without a sandbox, nothing keeps the program from changing what it is given.
        if !self.is_sandboxed && restrictions.protects(path, kind) {
            return Some("protected");
        }
        None
    }
}

/// Renames the protected paths that have appeared, and says so in the audit entry and to a script
/// that made the call. Returns the notes for the result.
pub(super) fn block_new_paths(masks: &CallMasks, context: &mut Context<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    let blocked = masks.end();
    let (entry, caller) = (&mut context.entry, &context.call.caller);
    if !blocked.renamed.is_empty() {
        entry.blocked_count = Some(blocked.renamed.len());
    }
    for (path, new_name) in blocked.renamed.iter().take(NAMED_BLOCKED_PATHS) {
        entry.add_blocked_path(&path.to_string_lossy(), &context.services.stores.tokens);
        notes.push(format!(
            "{} is protected and may not be created, so it was renamed to {}; ask the user if it is needed",
            quote(&caller.own_path(path).to_string_lossy()),
            quote(&new_name.to_string_lossy())
        ));
    }
    if blocked.renamed.len() > NAMED_BLOCKED_PATHS {
        let more = blocked.renamed.len() - NAMED_BLOCKED_PATHS;
        notes.push(format!("{more} more protected paths were renamed likewise"));
    }
    for path in blocked.hidden.iter().take(NAMED_BLOCKED_PATHS) {
        notes.push(format!(
            "{} matches `hide`, so later calls can neither read nor change it",
            quote(&caller.own_path(path).to_string_lossy())
        ));
    }
    if let Some(cause) = blocked.failure {
        let id = &entry.id;
        tracing::error!(id, cause, "a call may have left a protected path behind");
        notes.push(format!(
            "this call may have created protected paths that are still there: {cause}; tell the user"
        ));
    }
    for note in &notes {
        context.tell_script(note);
    }
    notes
}

//! A recorded change in the fields and words of a result.

use limits_core::Limits;
use limits_core::internal::fixed::changes::LISTED_PATHS;
use limits_core::internal::format_size;
use toolbound_changes::internal::{ChangedPath, Gap, Recorded, Verb, name_paths};

use crate::model::{Changes, PathChange};

pub(crate) fn path_change(changed: &ChangedPath) -> PathChange {
    let change = match changed.verb {
        Verb::Added => "added",
        Verb::Modified => "modified",
        Verb::Deleted => "deleted",
    };
    PathChange {
        path: changed.path.to_string_lossy().into_owned(),
        change: change.to_owned(),
    }
}

pub(crate) fn changes(id: Option<&str>, paths: &[ChangedPath]) -> Changes {
    Changes {
        change_id: id.map(str::to_owned),
        paths: paths.iter().take(LISTED_PATHS).map(path_change).collect(),
        total_changes: (paths.len() > LISTED_PATHS).then_some(paths.len()),
    }
}

/// Notes on how `recorded` falls short of all that its call changed.
pub(super) fn shortfalls(recorded: &Recorded, limits: &Limits) -> Vec<String> {
    let mut notes = Vec::new();
    if !recorded.unkept.is_empty() {
        notes.push(format!(
            "this change cannot be undone in full, because the earlier contents of {} were not kept: a file \
             must be readable, within `max_undo_file_size` ({}), and find room in `max_change_store` and on the disk",
            name_paths(&recorded.unkept),
            format_size(limits.max_undo_file_size() as u64),
        ));
    }
    match &recorded.gap {
        Some(Gap::TooManyPaths) => notes.push(format!(
            "changes may be missing and cannot be undone, because the workspace has more than \
             `max_undo_paths` ({}); raise that, or delete generated folders and have git ignore them",
            limits.max_undo_paths()
        )),
        // A folder that nobody here can read is there at every call, and is seldom its concern.
        Some(Gap::Unreadable(folder)) if recorded.id.is_some() => notes.push(format!(
            "changes in {} would be missing, because that folder cannot be read",
            name_paths(&[if folder.is_empty() { "." } else { folder }])
        )),
        _ => {}
    }
    notes
}

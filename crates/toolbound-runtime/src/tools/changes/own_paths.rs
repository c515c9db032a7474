//! Counts the store's paths from the folder of a caller's token, as that caller's own paths do.

use std::path::PathBuf;

use toolbound_changes::internal::{Error, Gap, Recorded, Undone};

use crate::model::Caller;

pub(super) fn in_change(recorded: &mut Recorded, caller: &Caller) {
    let changed = recorded.paths.iter_mut().map(|changed| &mut changed.path);
    shorten(changed.chain(&mut recorded.unkept), caller);
    if let Some(Gap::Unreadable(folder)) = &mut recorded.gap {
        *folder = caller.own_path(folder.as_ref()).display().to_string();
    }
}

pub(super) fn in_undo(outcome: &mut Result<Undone, Error>, caller: &Caller) {
    match outcome {
        Ok(undone) => {
            shorten(&mut undone.remaining_folders, caller);
            if let Ok(recorded) = &mut undone.recorded {
                in_change(recorded, caller);
            }
        }
        Err(
            Error::Conflict(paths)
            | Error::Forbidden(paths)
            | Error::NotKept(paths)
            | Error::OnlyCopies(paths),
        ) => shorten(paths, caller),
        Err(Error::Restore(path, _) | Error::HalfDone(path, _)) => shorten([path], caller),
        Err(_) => {}
    }
}

fn shorten<'a>(paths: impl IntoIterator<Item = &'a mut PathBuf>, caller: &Caller) {
    if caller.folder().is_some() {
        for path in paths {
            *path = caller.own_path(path).to_owned();
        }
    }
}

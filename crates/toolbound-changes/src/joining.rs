//! Making one change of all that a script's calls have changed, so that one undo takes it back.

use std::collections::HashSet;
use std::io;

use crate::ledger::{Author, Change, new_id};
use crate::session::Session;
use crate::state::{Transitions, merge};
use crate::tracker::Recorded;

/// What became of a script's changes.
#[derive(Debug)]
pub enum Joined {
    /// They are one change now, or none if they came to nothing.
    One(Recorded),
    /// They stay apart, since an undo or someone else's edit of the same path came between them.
    /// These are their ids, oldest first.
    Apart(Vec<String>),
}

impl Session<'_> {
    pub(crate) fn join(&mut self, script: &str, author: Author) -> io::Result<Joined> {
        let is_part = |change: &Change| change.author.script.as_deref() == Some(script);
        let changes = &self.ledger.changes;
        let (Some(first), Some(last)) = (
            changes.iter().position(is_part),
            changes.iter().rposition(is_part),
        ) else {
            return Ok(Joined::One(Recorded::default()));
        };
        let Some(paths) = self.joined_paths(&changes[first..=last], is_part)? else {
            let parts = changes.iter().filter(|change| is_part(change));
            return Ok(Joined::Apart(parts.map(|part| part.id.clone()).collect()));
        };

        let mut id = None;
        if !paths.is_empty() {
            let change = Change::new(new_id("chg")?, author, changes[first].began_ms);
            self.write_paths(&change.id, &paths)?;
            id = Some(change.id.clone());
            self.ledger.changes.insert(last + 1, change);
        }
        self.ledger.changes.retain(|change| !is_part(change));
        self.ledger.may_have_garbage = true;
        Ok(Joined::One(self.describe(id, &paths)))
    }

    /// The sum of the parts among `changes`, unless undoing that would differ from undoing each.
    fn joined_paths(
        &self,
        changes: &[Change],
        is_part: impl Fn(&Change) -> bool,
    ) -> io::Result<Option<Transitions>> {
        let mut joined = Transitions::new();
        let mut touched = HashSet::new();
        for change in changes {
            let paths = self.read_paths(&change.id)?;
            if !is_part(change) {
                if paths.keys().any(|path| touched.contains(path)) {
                    return Ok(None);
                }
                continue;
            }
            if change.undoes.is_some() || change.is_undone || change.is_half_undone {
                return Ok(None);
            }
            for (path, transition) in paths {
                let earlier = joined.get(&path);
                if earlier.is_some_and(|earlier| earlier.after != transition.before) {
                    return Ok(None);
                }
                touched.insert(path.clone());
                merge(&mut joined, path, transition);
            }
        }
        Ok(Some(joined))
    }
}

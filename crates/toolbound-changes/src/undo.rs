//! Deciding whether a change can be undone, and recording the undo as a change of its own.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use limits_core::internal::fixed::changes::CLOCK_TICK;

use crate::error::Error;
use crate::index::Entry;
use crate::ledger::{Author, Change, new_id, now_ms};
use crate::restore::{remove_temporary_files, restore};
use crate::scan::{Moment, Reach};
use crate::session::Session;
use crate::state::{State, Transition, Transitions, merge, reversed};
use crate::store::format::damaged;
use crate::terms::Patience;
use crate::tracker::Recorded;

/// Which change to undo, and for whom.
pub struct UndoRequest<'a> {
    /// Without an id, the latest change that is neither an undo nor undone.
    pub id: Option<&'a str>,
    /// Who the undo is recorded for.
    pub author: Author,
    /// Whether it reaches the changes of other owners than the author's.
    pub reaches_all_owners: bool,
    /// Whether the author may write a path, given whether that is or was a folder.
    pub may_write: &'a dyn Fn(&Path, bool) -> bool,
    /// Paths that are left as they are, with all that they hold.
    pub except: &'a [PathBuf],
    /// Whether to restore even the paths that have changed since.
    pub force: bool,
}

impl UndoRequest<'_> {
    /// For the latest of the author's own changes, whole, wherever it wrote.
    pub fn latest(author: Author) -> Self {
        Self {
            id: None,
            author,
            reaches_all_owners: false,
            may_write: &|_, _| true,
            except: &[],
            force: false,
        }
    }
}

impl fmt::Debug for UndoRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UndoRequest")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// A finished undo.
#[derive(Debug)]
pub struct Undone {
    /// The change that was taken back.
    pub change: Change,
    /// The undo's own change, or why it could not be recorded.
    pub recorded: Result<Recorded, Error>,
    /// Folders that the change had made, and that stay because they hold something else.
    pub remaining_folders: Vec<PathBuf>,
}

impl Session<'_> {
    pub(crate) fn undo(&mut self, request: &UndoRequest<'_>) -> Result<Undone, Error> {
        let change = self.choose(request)?;
        let paths = self.permitted_paths(&change, request)?;
        let gap = self.look_before(
            &Vec::from_iter(paths.keys().map(PathBuf::as_path)),
            Reach::TargetsOnly,
        )?;
        let steps = self.plan(&change, &paths, request.force)?;
        self.check_contents(&change, &steps)?;
        let began_ms = now_ms();

        // What the undo will replace is in the store by now. From here a kill leaves a mark.
        self.ledger.undoing = Some(change.id.clone());
        self.commit()?;
        let restored = restore(self, &steps, &change.id);
        if !matches!(restored, Err(Error::HalfDone(..))) {
            self.ledger.undoing = None;
        }
        restored?;

        // The undo has happened, so it is recorded whatever its caller's time or wishes.
        self.patience = Patience::default();
        let mut differences = Transitions::new();
        let mut remaining_folders = Vec::new();
        self.scan(
            paths.keys().map(PathBuf::as_path),
            Moment::After,
            Reach::TargetsOnly,
        );
        for (path, transition) in paths {
            // An undo that finishes a killed one stands for both.
            let before = match steps.get(&path) {
                _ if change.is_half_undone && !request.force => transition.after,
                Some(step) => step.before.clone(),
                None => continue,
            };
            if transition.before == State::Absent && self.index.state(&path).is_folder() {
                remaining_folders.push(path);
            } else {
                let after = transition.before;
                merge(&mut differences, path, Transition { before, after });
            }
        }
        let recorded = self.record_undo(&change, &request.author, began_ms, &differences);
        Ok(Undone {
            change,
            recorded: recorded.map(|id| Recorded {
                gap,
                ..self.describe(id, &differences)
            }),
            remaining_folders,
        })
    }

    fn choose(&self, request: &UndoRequest<'_>) -> Result<Change, Error> {
        let mut changes = self.ledger.changes.iter().rev();
        let is_visible = |change: &Change| {
            request.reaches_all_owners || change.author.owner == request.author.owner
        };
        let Some(id) = request.id else {
            let latest = changes
                .find(|change| is_visible(change) && change.undoes.is_none() && !change.is_undone);
            let latest = latest.ok_or(Error::NothingToUndo)?;
            if latest.was_interrupted && !request.reaches_all_owners {
                return Err(Error::Interrupted(latest.id.clone()));
            }
            return Ok(latest.clone());
        };
        match changes.find(|change| is_visible(change) && change.id == id) {
            None => Err(Error::Unknown(id.to_owned())),
            // After an undo with exceptions, `force` is the way to the rest.
            Some(change) if change.is_undone && !request.force => {
                Err(Error::AlreadyUndone(id.to_owned()))
            }
            Some(change) => Ok(change.clone()),
        }
    }

    fn permitted_paths(
        &self,
        change: &Change,
        request: &UndoRequest<'_>,
    ) -> Result<Transitions, Error> {
        let mut paths = self.read_paths(&change.id)?;
        if paths.is_empty() {
            return Err(damaged().into());
        }
        let mut idle = request.except.to_vec();
        idle.retain(|left| !paths.keys().any(|path| path.starts_with(left)));
        if !idle.is_empty() {
            return Err(Error::IdleExceptions(idle));
        }
        paths.retain(|path, _| !request.except.iter().any(|left| path.starts_with(left)));
        let mut forbidden = Vec::new();
        for (path, transition) in &paths {
            let is_folder = transition.involves_folder();
            if self.hiding.hides(path, is_folder) || !(request.may_write)(path, is_folder) {
                forbidden.push(path.clone());
            }
        }
        if !forbidden.is_empty() {
            return Err(Error::Forbidden(forbidden));
        }
        Ok(paths)
    }

    /// The steps from how `paths` are now to how they were before `change`.
    fn plan(
        &self,
        change: &Change,
        paths: &Transitions,
        force: bool,
    ) -> Result<Transitions, Error> {
        let mut steps = Transitions::new();
        let mut conflicts = Vec::new();
        for (path, transition) in paths {
            let now = self.index.state(path);
            let is_as_left = now == transition.after
                || (change.is_half_undone && may_be_half_undone(&now, transition));
            if now == transition.before && (is_as_left || force) {
                continue;
            }
            // `force` overwrites only what can be had back by undoing the undo.
            let is_saved = now
                .content()
                .is_none_or(|content| self.contents.has(content));
            if !(is_as_left || (force && is_saved))
                || self.index.entry(path) == Some(&Entry::LeftOut)
            {
                conflicts.push(path.clone());
            } else if transition.before != State::Absent && !self.will_have_folder(path, paths) {
                conflicts.extend(path.parent().map(Path::to_owned));
            } else if !is_saved && let Some(failure) = self.contents.failure.get() {
                return Err(Error::Store(io::Error::new(
                    failure.kind(),
                    failure.to_string(),
                )));
            }
            let after = transition.before.clone();
            steps.insert(path.clone(), Transition { before: now, after });
        }
        conflicts.dedup();
        if !conflicts.is_empty() {
            return Err(Error::Conflict(conflicts));
        }
        Ok(steps)
    }

    /// Refuses `steps` that need contents which nobody has, or that could remove an only copy.
    fn check_contents(&self, change: &Change, steps: &Transitions) -> Result<(), Error> {
        let missing = self.unkept(&reversed(steps));
        if !missing.is_empty() {
            return Err(Error::NotKept(missing));
        }

        // What the change wrote can go, unless it may have been made from contents that are lost.
        let mut only_copies = self.unkept(steps);
        if !only_copies.is_empty() && self.unkept(&self.read_paths(&change.id)?).is_empty() {
            only_copies.retain(|path| !self.was_written_by(change, path));
        }
        if !only_copies.is_empty() {
            return Err(Error::OnlyCopies(only_copies));
        }
        Ok(())
    }

    /// A file that was last written before `change` began was brought in from somewhere else.
    fn was_written_by(&self, change: &Change, path: &Path) -> bool {
        let Some(Entry::File(file)) = self.index.entry(path) else {
            return false;
        };
        let written = Duration::from_nanos(file.stamp.modified_ns.try_into().unwrap_or(0));
        written + CLOCK_TICK >= Duration::from_millis(change.began_ms.try_into().unwrap_or(0))
    }

    /// Whether the folder that holds `path` will be there once `paths` have been restored.
    fn will_have_folder(&self, path: &Path, paths: &Transitions) -> bool {
        let folder = path.parent().unwrap_or(path);
        match paths.get(folder) {
            Some(transition) => transition.before.is_folder(),
            None => folder.as_os_str().is_empty() || self.index.state(folder).is_folder(),
        }
    }

    /// Returns the id of the undo, unless it had nothing to do.
    fn record_undo(
        &mut self,
        undone: &Change,
        author: &Author,
        began_ms: i64,
        paths: &Transitions,
    ) -> Result<Option<String>, Error> {
        // Undoing an undo brings its change back, and so on down the chain.
        let (mut next, mut is_undone) = (Some(undone.id.clone()), true);
        for change in self.ledger.changes.iter_mut().rev() {
            if next.as_ref() == Some(&change.id) {
                change.is_undone = is_undone;
                change.is_half_undone = false;
                (next, is_undone) = (change.undoes.clone(), !is_undone);
            }
        }
        let mut recorded = None;
        if !paths.is_empty() {
            let id = new_id("chg")?;
            self.take_over(paths, &id)?;
            self.write_paths(&id, paths)?;
            self.ledger.changes.push(Change {
                undoes: Some(undone.id.clone()),
                ..Change::new(id.clone(), author.clone(), began_ms)
            });
            recorded = Some(id);
        }
        self.evict_if_due()?;
        self.commit()?;
        Ok(recorded)
    }

    /// Clears up after an undo that was killed, so that it can be asked for again.
    pub(crate) fn recover_undo(&mut self) -> Result<(), Error> {
        let Some(id) = self.ledger.undoing.clone() else {
            return Ok(());
        };
        let paths = self.read_paths(&id)?;
        remove_temporary_files(&self.root, &paths, &id);
        // What the undo did is no running call's doing.
        let targets = paths.keys().map(PathBuf::as_path);
        if self
            .scan(targets, Moment::After, Reach::TargetsOnly)
            .was_stopped
        {
            return Err(Error::Stopped);
        }
        for change in &mut self.ledger.changes {
            change.is_half_undone |= change.id == id;
        }
        self.ledger.undoing = None;
        Ok(())
    }
}

/// Whether an undo of `transition` that was killed could have left its path as it is `now`.
fn may_be_half_undone(now: &State, transition: &Transition) -> bool {
    *now == transition.before
        || *now == State::Absent
        || (now.is_folder() && transition.involves_folder())
}

//! The way in: recording a call, undoing a change, and reading the history.

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use limits_core::Limits;

use crate::contents::Contents;
use crate::diff::PathDiff;
use crate::error::Error;
use crate::joining::Joined;
use crate::ledger::{Author, Change, Gap, RunningCall};
use crate::moves::moves;
use crate::scan::{Moment, Reach};
use crate::session::{Session, Shared};
use crate::state::{ChangedPath, State, Transitions, is_implied, summarize};
use crate::store::{Guard, Store};
use crate::terms::{Hiding, Patience};
use crate::undo::{UndoRequest, Undone};

/// The changes of one workspace. Any number of threads and processes may have one for it.
///
/// Every path that it takes or gives is relative to the workspace, with no link, `.` or `..` in it.
#[derive(Debug)]
pub struct Tracker(Shared);

/// What a call changed.
#[derive(Debug, Default)]
pub struct Recorded {
    /// The change's id, unless the call changed nothing.
    pub id: Option<String>,
    /// In order of their names. A folder that came or went with its contents is left out.
    pub paths: Vec<ChangedPath>,
    /// The paths whose earlier contents are not in the store.
    pub unkept: Vec<PathBuf>,
    /// Why the call may have changed more than was seen.
    pub gap: Option<Gap>,
    /// Whether some of the paths may be the work of another program that ran meanwhile.
    pub has_overlapped: bool,
}

impl Tracker {
    /// This touches no file yet. `workspace` is an absolute path.
    pub fn new(workspace: &Path, store: Box<dyn Store>, limits: &Limits) -> Self {
        Self(Shared {
            workspace: workspace.to_owned(),
            store,
            limits: limits.clone(),
            cache: Mutex::default(),
        })
    }

    /// Starts to record a program that can write at or beneath `folders`.
    ///
    /// # Errors
    /// What was stored before `patience` ended is kept, so the next attempt has less to do.
    pub fn begin(
        &self,
        author: Author,
        folders: &[PathBuf],
        hiding: &dyn Hiding,
        patience: &Patience,
    ) -> Result<Recording<'_>, Error> {
        let mut call = RunningCall::new(author, Reach::Unignored)?;
        call.targets = folders.iter().map(|folder| folder.into()).collect();
        self.in_session(hiding, patience, |session| {
            call.gap = session.look_before(&Vec::from_iter(call.targets()), call.reach)?;
            for other in &mut session.ledger.running {
                if other.shares_paths_with(&call) {
                    other.has_overlapped = true;
                    call.has_overlapped = true;
                }
            }
            let recording = Recording {
                tracker: self,
                id: call.id.clone(),
                _alive: session.store.hold(&call.id)?,
            };
            session.ledger.running.push(call);
            Ok(recording)
        })
    }

    /// Starts to record a call that names each path before it changes it. Ignored files count too.
    ///
    /// Until the recording ends, no other can begin or end. So its changes are exactly its own.
    ///
    /// # Errors
    /// If the store cannot be used, or stays locked.
    pub fn begin_by_path<'a>(
        &'a self,
        author: Author,
        hiding: &'a dyn Hiding,
        patience: &Patience,
    ) -> Result<PathRecording<'a>, Error> {
        let mut session = Session::open(&self.0, hiding, patience)?;
        if let Err(error) = session.recover() {
            return session.conclude(Err(error));
        }
        let call = RunningCall::new(author, Reach::Everything)?;
        Ok(PathRecording { session, call })
    }

    /// Takes back a change.
    ///
    /// # Errors
    /// The workspace is then as it was, unless the error is [`Error::HalfDone`].
    pub fn undo(
        &self,
        request: &UndoRequest<'_>,
        hiding: &dyn Hiding,
        patience: &Patience,
    ) -> Result<Undone, Error> {
        let mut session = Session::open(&self.0, hiding, patience)?;
        match session.recover().and_then(|()| session.undo(request)) {
            Ok(undone) => Ok(undone),
            refused => session.conclude(refused),
        }
    }

    /// Makes one change, by `author`, of those whose authors name `script`.
    ///
    /// # Errors
    /// They then stay as they are.
    pub fn join(
        &self,
        script: &str,
        author: Author,
        hiding: &dyn Hiding,
        patience: &Patience,
    ) -> Result<Joined, Error> {
        self.in_session(
            hiding,
            patience,
            |session| Ok(session.join(script, author)?),
        )
    }

    /// Visits the latest `count` changes with their paths, oldest first. The store is locked
    /// meanwhile, so `visit` must be quick.
    ///
    /// # Errors
    /// If the store cannot be used.
    pub fn list(
        &self,
        count: usize,
        hiding: &dyn Hiding,
        visit: &mut dyn FnMut(Change, &[ChangedPath]),
    ) -> Result<(), Error> {
        self.in_session(hiding, &Patience::default(), |session| {
            let changes = &session.ledger.changes;
            for change in &changes[changes.len().saturating_sub(count)..] {
                visit(
                    change.clone(),
                    &summarize(&session.visible_paths(&change.id)?),
                );
            }
            Ok(())
        })
    }

    /// Writes the diff of the change `id` to `out`, and returns the change with its paths.
    ///
    /// # Errors
    /// The outer error is the store's, and the inner one is that of `out`.
    pub fn diff(
        &self,
        id: &str,
        hiding: &dyn Hiding,
        out: &mut dyn Write,
    ) -> Result<io::Result<(Change, Vec<ChangedPath>)>, Error> {
        let (change, paths) = self.in_session(hiding, &Patience::default(), |session| {
            let change = session.ledger.changes.iter().find(|change| change.id == id);
            let change = change.ok_or_else(|| Error::Unknown(id.to_owned()))?;
            Ok((change.clone(), session.visible_paths(id)?))
        })?;
        // The lock is not held from here on, since `out` may be a pager that nobody is reading.
        let contents = Contents::new(&*self.0.store, 0, 0)?;
        let read = |state: &State| {
            state
                .digest()
                .map_or(Ok(None), |digest| contents.read(digest))
        };
        for (path, transition) in &paths {
            if transition.involves_folder() && is_implied(&paths, path, transition) {
                continue;
            }
            let contents = [read(&transition.before)?, read(&transition.after)?];
            if let Err(error) = (PathDiff {
                path,
                transition,
                contents,
            })
            .write(out)
            {
                return Ok(Err(error));
            }
        }
        Ok(Ok((change, summarize(&paths))))
    }

    fn in_session<T>(
        &self,
        hiding: &dyn Hiding,
        patience: &Patience,
        work: impl FnOnce(&mut Session<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut session = Session::open(&self.0, hiding, patience)?;
        let outcome = session.recover().and_then(|()| work(&mut session));
        session.conclude(outcome)
    }
}

/// A program's call that is being recorded. If this is dropped or its process dies, whoever uses
/// the store next records the change.
#[derive(Debug)]
pub struct Recording<'a> {
    tracker: &'a Tracker,
    id: String,
    _alive: Guard,
}

impl Recording<'_> {
    /// Finds what the call changed, and stores that.
    ///
    /// # Errors
    /// The change is then recorded later, as if this had been dropped.
    pub fn finish(self, hiding: &dyn Hiding, patience: &Patience) -> Result<Recorded, Error> {
        self.tracker
            .in_session(hiding, patience, |session| session.finish(&self.id))
    }
}

/// A call that names its paths, while it is being recorded.
pub struct PathRecording<'a> {
    session: Session<'a>,
    call: RunningCall,
}

impl PathRecording<'_> {
    /// Keeps what is at or beneath `path`, which the call is about to change.
    ///
    /// # Errors
    /// The recording has then ended, and what it had is recorded as if it had been dropped.
    pub fn before_change(mut self, path: &Path) -> Result<Self, Error> {
        if self.call.targets().any(|target| path.starts_with(target)) {
            return Ok(self);
        }
        let (session, call) = (&mut self.session, &mut self.call);
        let outcome = session.look_before(&[path], call.reach).map(|gap| {
            call.gap = call.gap.take().or(gap);
            call.targets.push(path.into());
            // It is not shown to be alive. Whoever gets the lock and finds it here knows it is lost.
            session.ledger.running.retain(|other| other.id != call.id);
            session.ledger.running.push(call.clone());
        });
        self.session.conclude(outcome)?;
        Ok(self)
    }

    /// Finds what the call changed, and stores that.
    ///
    /// # Errors
    /// The change is then recorded later, as if this had been dropped.
    pub fn finish(mut self, patience: &Patience) -> Result<Recorded, Error> {
        if self.call.targets.is_empty() {
            return self.session.conclude(Ok(Recorded::default()));
        }
        self.session.patience = patience.clone();
        let outcome = self.session.finish(&self.call.id);
        self.session.conclude(outcome)
    }
}

impl fmt::Debug for PathRecording<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PathRecording").field(&self.call).finish()
    }
}

impl Session<'_> {
    /// Finishes what killed processes have left, and applies new hiding rules.
    fn recover(&mut self) -> Result<(), Error> {
        self.recover_undo()?;
        self.forget_hidden()?;
        self.end_lost_calls()
    }

    /// Commits what was learnt on the way to `outcome`, unless the store itself has failed.
    fn conclude<T>(&mut self, outcome: Result<T, Error>) -> Result<T, Error> {
        if !matches!(outcome, Err(Error::Store(_))) {
            self.commit()?;
        }
        outcome
    }

    /// Scans `targets` before they are changed, and makes room for their contents if need be.
    pub(crate) fn look_before(
        &mut self,
        targets: &[&Path],
        reach: Reach,
    ) -> Result<Option<Gap>, Error> {
        let mut may_evict = true;
        loop {
            let findings = self.scan(targets.iter().copied(), Moment::Before, reach);
            self.attribute(findings.differences, None)?;
            if findings.was_stopped {
                return Err(Error::Stopped);
            }
            if !(may_evict && self.evict_if_due()?) {
                return Ok(findings.gap);
            }
            may_evict = false;
        }
    }

    fn finish(&mut self, id: &str) -> Result<Recorded, Error> {
        let (call, paths) = self.end_call(id, false)?;
        if self.ledger.changes.len() > self.shared.limits.max_stored_changes() {
            self.evict_if_due()?;
        }
        Ok(Recorded {
            gap: call.gap,
            has_overlapped: call.has_overlapped,
            ..self.describe((!paths.is_empty()).then_some(call.id), &paths)
        })
    }

    pub(crate) fn describe(&self, id: Option<String>, paths: &Transitions) -> Recorded {
        Recorded {
            id,
            paths: summarize(paths),
            unkept: self.unkept(paths),
            ..Recorded::default()
        }
    }

    /// The paths whose earlier contents are neither in the store nor at another of `paths`.
    pub(crate) fn unkept(&self, paths: &Transitions) -> Vec<PathBuf> {
        let moves = moves(paths);
        let mut unkept = Vec::new();
        for (path, transition) in paths {
            if let Some(content) = transition.before.content()
                && transition.loses_content()
                && !moves.contains_key(path.as_path())
                && !self.contents.has(content)
            {
                unkept.push(path.clone());
            }
        }
        unkept
    }

    fn visible_paths(&self, id: &str) -> io::Result<Transitions> {
        let mut paths = self.read_paths(id)?;
        paths.retain(|path, transition| !self.hiding.hides(path, transition.involves_folder()));
        Ok(paths)
    }
}

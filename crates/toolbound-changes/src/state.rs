//! What a path is, and how it has changed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use rustix::fs::Stat;
use serde::{Deserialize, Serialize};

/// The SHA-256 of a file's contents, which is their name in the store.
pub(crate) type Digest = [u8; 32];

/// All that an undo restores of one path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    Absent,
    File(Access, Content),
    Link(OsString),
    Folder(Access),
}

impl State {
    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    pub(crate) fn content(&self) -> Option<Content> {
        match self {
            Self::File(_, content) => Some(*content),
            _ => None,
        }
    }

    pub(crate) fn digest(&self) -> Option<Digest> {
        match self.content()? {
            Content::Read { digest, .. } => Some(digest),
            Content::Unread { .. } => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Content {
    Read {
        digest: Digest,
        size: u64,
    },
    /// A file that is too large or may not be read. Only its size and time tell when it changes.
    Unread {
        size: u64,
        modified_ns: i64,
    },
}

/// Who may use a file or a folder.
#[derive(Debug, Clone, Copy, Eq, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(crate) mode: u32,
    pub(crate) user: u32,
    pub(crate) group: u32,
}

impl Access {
    pub(crate) fn of(stat: &Stat) -> Self {
        Self {
            mode: stat.st_mode & 0o7777,
            user: stat.st_uid,
            group: stat.st_gid,
        }
    }
}

/// Only root can restore an owner, so another owner alone does not count as a change.
impl PartialEq for Access {
    fn eq(&self, other: &Self) -> bool {
        self.mode == other.mode
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Transition {
    pub(crate) before: State,
    pub(crate) after: State,
}

impl Transition {
    pub(crate) fn involves_folder(&self) -> bool {
        self.before.is_folder() || self.after.is_folder()
    }

    /// Whether going back means writing a file's earlier contents.
    pub(crate) fn loses_content(&self) -> bool {
        self.before.content().is_some() && self.before.content() != self.after.content()
    }
}

/// The paths of one change, relative to the workspace. A folder comes just before what it holds.
pub(crate) type Transitions = BTreeMap<PathBuf, Transition>;

/// Adds a later `transition` of `path`. A path that is back where it began is left out.
pub(crate) fn merge(transitions: &mut Transitions, path: PathBuf, mut transition: Transition) {
    if let Some(earlier) = transitions.remove(&path) {
        transition.before = earlier.before;
    }
    if transition.before != transition.after {
        transitions.insert(path, transition);
    }
}

/// The way back from where `transitions` lead.
pub(crate) fn reversed(transitions: &Transitions) -> Transitions {
    let mut reversed = transitions.clone();
    for transition in reversed.values_mut() {
        std::mem::swap(&mut transition.before, &mut transition.after);
    }
    reversed
}

/// What a change did to a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    /// It did not exist before.
    Added,
    /// It has other contents, another mode or another target, or is another kind of thing.
    Modified,
    /// It no longer exists.
    Deleted,
}

/// One line of a change's summary.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChangedPath {
    /// It is relative to the workspace.
    pub path: PathBuf,
    /// What happened to it.
    pub verb: Verb,
}

/// Whether `path` is a folder that came or went with what it holds, and so needs no mention.
pub(crate) fn is_implied(transitions: &Transitions, path: &Path, transition: &Transition) -> bool {
    let came_or_went = transition.before == State::Absent || transition.after == State::Absent;
    let mut following = transitions.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
    came_or_went
        && following
            .next()
            .is_some_and(|(next, _)| next.starts_with(path))
}

pub(crate) fn summarize(transitions: &Transitions) -> Vec<ChangedPath> {
    let mut summary = Vec::new();
    for (path, transition) in transitions {
        let verb = match (&transition.before, &transition.after) {
            (State::Absent, _) => Verb::Added,
            (_, State::Absent) => Verb::Deleted,
            _ => Verb::Modified,
        };
        if !is_implied(transitions, path, transition) {
            let path = path.clone();
            summary.push(ChangedPath { path, verb });
        }
    }
    summary
}

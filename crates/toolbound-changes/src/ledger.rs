//! The one object that says what the store holds. Replacing it commits a session's work.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::index::Patch;
use crate::scan::Reach;
use crate::state::Transition;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The name of the stored index, if there is one yet.
    pub(crate) index: Option<String>,
    /// What has happened to the index since that was written.
    pub(crate) patches: Vec<Patch>,
    /// In the order in which they began.
    pub(crate) running: Vec<RunningCall>,
    /// In the order in which they ended.
    pub(crate) changes: Vec<Change>,
    /// The change that is being undone. Whoever finds this set knows that the undo was killed.
    pub(crate) undoing: Option<String>,
    /// The hiding rules that the store is known to keep to.
    pub(crate) hiding_rules: String,
    /// The cost of the stored contents and changes.
    pub(crate) used_bytes: u64,
    /// Whether any contents have gone out of use since the last eviction.
    pub(crate) may_have_garbage: bool,
    pub(crate) last_eviction_ms: i64,
}

/// Who made a change.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Author {
    /// The caller.
    pub owner: String,
    /// The tool that was called.
    pub tool: String,
    /// The run of a script that made the call, if one did.
    pub script: Option<String>,
}

/// What is known of a change besides its paths.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// `chg_` and 24 hexadecimal digits.
    pub id: String,
    /// Who made it.
    pub author: Author,
    /// When its call began, in milliseconds since 1970.
    pub began_ms: i64,
    /// When it was recorded, in milliseconds since 1970.
    pub time_ms: i64,
    /// The change that this one took back, if it is an undo.
    pub undoes: Option<String>,
    /// Whether it has been taken back, by an undo that still stands.
    pub is_undone: bool,
    /// Whether an undo of it was stopped half way.
    pub is_half_undone: bool,
    /// Whether it was found only after its call had been lost, so that it may hold later edits too.
    pub was_interrupted: bool,
}

impl Change {
    pub(crate) fn new(id: String, author: Author, began_ms: i64) -> Self {
        Self {
            id,
            author,
            began_ms,
            time_ms: now_ms(),
            undoes: None,
            is_undone: false,
            is_half_undone: false,
            was_interrupted: false,
        }
    }
}

/// Why part of the workspace was not looked at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gap {
    /// It has more paths than `max_undo_paths`.
    TooManyPaths,
    /// This folder cannot be read.
    Unreadable(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RunningCall {
    /// The id that its change will have. What it has changed so far is stored under that.
    pub(crate) id: String,
    pub(crate) author: Author,
    pub(crate) began_ms: i64,
    /// The paths at or beneath which it can write.
    pub(crate) targets: Vec<OsString>,
    pub(crate) reach: Reach,
    pub(crate) gap: Option<Gap>,
    /// Whether another program could write the same paths at the same time.
    pub(crate) has_overlapped: bool,
}

impl RunningCall {
    pub(crate) fn new(author: Author, reach: Reach) -> io::Result<Self> {
        Ok(Self {
            id: new_id("chg")?,
            author,
            began_ms: now_ms(),
            targets: Vec::new(),
            reach,
            gap: None,
            has_overlapped: false,
        })
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = &Path> {
        self.targets.iter().map(Path::new)
    }

    pub(crate) fn could_cause(&self, path: &Path, transition: &Transition) -> bool {
        // Writing a file can mean making the folders above it.
        let is_new_folder = transition.after.is_folder() && !transition.before.is_folder();
        self.targets()
            .any(|target| path.starts_with(target) || (is_new_folder && target.starts_with(path)))
    }

    pub(crate) fn shares_paths_with(&self, other: &Self) -> bool {
        self.targets().any(|ours| {
            other
                .targets()
                .any(|theirs| ours.starts_with(theirs) || theirs.starts_with(ours))
        })
    }
}

pub(crate) fn new_id(prefix: &str) -> io::Result<String> {
    let mut bytes = [0; 12];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{prefix}_{}", hex::encode(bytes)))
}

pub(crate) fn now_ms() -> i64 {
    let since = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    since.as_millis().try_into().unwrap_or(i64::MAX)
}

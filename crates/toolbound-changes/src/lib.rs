//! Records what each call changes in a workspace, and undoes it.
//!
//! Invariant: nothing in the workspace is replaced until its replacement has been written, and
//! every path is opened beneath the workspace without following a link. An undo is whole or
//! refused, and is itself a change that can be undone.
//!
//! Nobody knows beforehand what a program will change, so the store holds a copy of every covered
//! file. The *index* says what each path was when it was last seen. A *scan* compares the workspace
//! with the index, and each difference goes to a call that is running, or to nobody. The *ledger*
//! lists the running calls and the finished changes, and writing it is the one step that makes any
//! of this count. All of it happens in a *session*, under a lock that other processes respect.
//!
//! This crate serves `toolbound-runtime`, and its interface can change in any release.
//!
//! ```
//! use toolbound_changes::internal::{Author, LocalStore, Patience, Tracker, UndoRequest};
//!
//! let folder = std::env::temp_dir().join(format!("toolbound-changes-{}", std::process::id()));
//! let (workspace, limits) = (folder.join("workspace"), Default::default());
//! std::fs::create_dir_all(&workspace)?;
//! std::fs::write(workspace.join("notes"), "keep me")?;
//! let store = LocalStore::new(&folder.join("state"), &workspace, &limits);
//! let tracker = Tracker::new(&workspace, Box::new(store), &limits);
//! let author = Author { owner: "me".into(), tool: "rm".into(), script: None };
//! let patience = Patience::default();
//!
//! let recording = tracker.begin(author.clone(), &["".into()], &(), &patience)?;
//! std::fs::remove_file(workspace.join("notes"))?;
//! assert_eq!(recording.finish(&(), &patience)?.paths.len(), 1);
//!
//! tracker.undo(&UndoRequest::latest(author), &(), &patience)?;
//! assert_eq!(std::fs::read_to_string(workspace.join("notes"))?, "keep me");
//! std::fs::remove_dir_all(folder)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod attribution;
mod contents;
mod diff;
mod error;
mod eviction;
mod ignore;
mod index;
mod joining;
mod ledger;
mod moves;
mod restore;
mod root;
mod scan;
mod session;
mod stamp;
mod state;
mod store;
mod terms;
mod tracker;
mod undo;

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::error::{Error, name_paths};
    pub use crate::joining::Joined;
    pub use crate::ledger::{Author, Change, Gap};
    pub use crate::state::{ChangedPath, Verb};
    pub use crate::store::{Guard, Kind, LocalStore, Store};
    pub use crate::terms::{Hiding, Patience};
    pub use crate::tracker::{PathRecording, Recorded, Recording, Tracker};
    pub use crate::undo::{UndoRequest, Undone};
}

//! Toolbound's file tools: read, list, search, edit, write, move and delete.
//!
//! Invariant: a tool touches only what its scope allows, whatever links come and go meanwhile. A
//! path is resolved and judged first, and is then opened one name at a time without following any
//! link, so what is opened is what was judged. A file is replaced whole or not at all. Memory does
//! not grow with what is read, and a tool stops soon after its host says so.
//!
//! Programs use these tools through `toolbound-runtime`, with its feature `files`. What this crate
//! exports can change in any release.
//!
//! ```
//! use toolbound_files::internal::{Error, Limits, Read, Scope, Transcript};
//!
//! let workspace = std::env::current_dir()?;
//! let limits = Limits::default();
//! let scope = Scope { workspace: &workspace, reads: &[], writes: &[], restrictions: &(), limits: &limits };
//! let read = |file| Read { file, from: 1, more: 0, numbers: true };
//!
//! let mut transcript = Transcript::default();
//! assert!(read("Cargo.toml").run(&scope, &mut transcript).is_ok());
//! assert!(transcript.output.starts_with(b"1\t"));
//! assert!(matches!(read("../Cargo.toml").run(&scope, &mut transcript), Err(Error::Forbidden(_))));
//! # Ok::<(), std::io::Error>(())
//! ```
#![forbid(unsafe_code)]

mod changing;
mod edit;
mod error;
mod folder;
mod host;
mod list;
mod read;
mod readable;
mod remove;
mod rename;
mod replace;
mod scope;
mod search;
mod skipped;
mod spelling;
mod text;
mod walk;
mod write;

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::edit::Edit;
    pub use crate::error::Error;
    pub use crate::folder::EntryKind;
    pub use crate::host::{Host, Observer, Transcript};
    pub use crate::list::List;
    pub use crate::read::{Image, Read};
    pub use crate::readable::Readable;
    pub use crate::remove::Delete;
    pub use crate::rename::Move;
    pub use crate::scope::{Restrictions, Scope};
    pub use crate::search::Search;
    pub use crate::write::Write;
    pub use limits_core::Limits;
}

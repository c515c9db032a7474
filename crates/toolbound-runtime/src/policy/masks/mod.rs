//! `hide` and `protect`: from patterns to the paths that a tool may not read or change.
//!
//! The kernel masks paths, not patterns, so the workspace has to be searched. That is done once
//! for each set of [`Rules`]. Afterwards inotify reports each name that comes or goes, and only
//! that name is looked at again (`tree`). A few more paths are masked because they lead to a match
//! or because git runs them (`paths`). An [`Index`] keeps all that up to date.
//!
//! A tool starts from [`Index::for_row`]. One that opens files itself asks the index's
//! [`Restrictions`] about each path. One that runs a program gives its sandbox a [`CallMasks`].

mod appeared;
mod blocking;
mod call;
mod check;
mod folder;
mod git;
mod hard_links;
mod index;
mod named;
mod open_repository;
mod paths;
mod patterns;
mod restrictions;
mod rules;
mod sources;
mod tree;
#[cfg(feature = "files")]
mod unstored;
mod watches;

pub(crate) use call::CallMasks;
pub(super) use check::{findings, protects_git};
pub use check::{present_matches, tracked_matches};
pub(crate) use git::visit_git_settings;
pub(crate) use index::{Index, Indexes};
pub(crate) use patterns::EntryKind;
pub(crate) use restrictions::Restrictions;
pub(crate) use rules::{PatternLists, Rules};
#[cfg(feature = "files")]
pub(crate) use unstored::{Unstored, UnstoredRules};

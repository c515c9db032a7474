//! Runs a JavaScript script in a process of its own, within Toolbound's limits.
//!
//! Invariant: no limit depends on the engine's good behaviour. The script's process can only compute
//! and send requests, the `runner` checks each request, and the process is killed at its deadline.
//!
//! The `engine` is QuickJS, with a `prelude` that gives a script `tools`, `console` and its other
//! globals. It speaks to the runner by a small `protocol`, in which the script's side always speaks
//! first. The runner passes each request on to a `Host`, and words the script's `failure`.
//!
//! This crate serves `toolbound-runtime`, and promises nothing to other programs.

mod engine;
mod failure;
mod hints;
mod protocol;
mod runner;

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::failure::{Failure, Place};
    pub use crate::hints::note_on_loose_equality;
    pub use crate::runner::{Host, Script, Stop, ToolReply};

    /// What a model needs to know to write a script.
    pub const PRIMER: &str = include_str!("primer.md");
}

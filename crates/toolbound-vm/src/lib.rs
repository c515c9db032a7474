//! Compiles and runs Nodus scripts within limits on steps, frames, time and memory.
//!
//! Invariant: work is paid for and memory is reserved before either is used, and nothing that a
//! script does recurses on the Rust stack without a bound. This crate starts no thread and does no
//! I/O: it hands tool calls to a [`Host`] and imports to a [loader](Script::loader). So the same
//! script, inputs and limits always stop at the same step.
//!
//! ```
//! use toolbound_vm::{Data, Ending, Limits, Overrides, Script, Source};
//!
//! let outcome = Script::new(r#"print("\(greeting()), world")"#)
//!     .function("greeting", |_| Ok(Data::from("hello")))
//!     .run();
//! assert_eq!(outcome.output().text(), "hello, world\n");
//!
//! let fewer_frames = Overrides::new().set("max_frames", 100).expect("100 is in range");
//! let limits = Limits::default().with(&fewer_frames, Source::Library);
//! let outcome = Script::new("fn f(n) { return f(n + 1i) }\nf(0i)").limits(&limits).run();
//! assert_eq!(outcome.ending(), Ending::Failed);
//! let error = outcome.error().expect("a failed run has an error");
//! assert_eq!((error.message(), error.limit()), ("Call stack overflow", Some("max_frames")));
//! ```
//!
//! # Steps
//!
//! A call costs one step for each statement and operation in the function's text, and a pass of a
//! loop one for each in the loop's. A builtin also pays for the size of what it reads and makes.
//! The count follows the source alone, not the instructions that it compiles to.
#![forbid(unsafe_code)]

// Imports run only down this list, which `cargo xtask ci tidy` checks:
//
//   script, inventory        the public entry points
//   compiler                 source to bytecode
//   library                  the builtins and the `std:` modules
//   machine                  runs bytecode
//   inputs, hints, outcome, bytecode, meter, host, data
//   heap, value, unwind      these three refer to each other
//   cost                     the price of each kind of work

mod bytecode;
mod compiler;
mod cost;
mod data;
mod heap;
mod hints;
mod host;
mod inputs;
mod inventory;
mod library;
mod machine;
mod meter;
mod outcome;
mod script;
mod unwind;
mod value;

pub use data::Data;
pub use host::{CallId, Host, ToolReply};
pub use inputs::decode;
#[doc(no_inline)]
pub use limits_core::{Budget, Cancel, LimitError, Limits, Overrides, Rendered, Source, Window};
pub use outcome::{Ending, Outcome, ScriptError};
pub use script::Script;

/// Nodus and its library in brief, for a model that has never seen the language.
pub const PRIMER: &str = include_str!("primer.md");

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::host::{with_limit, with_reservation};
    pub use crate::inventory::{LibraryFunction, library_functions};
    pub use crate::outcome::caret_of;
    pub use crate::script::{with_allowance, with_eager_collection};
}

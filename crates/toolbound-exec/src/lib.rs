//! Runs one program within its limits, and leaves nothing running afterwards.
//!
//! [`Command::run`] runs a program to its end. [`Command::spawn`] gives a [`Child`] to talk to
//! meanwhile, within the same limits.
//!
//! Invariant: [`Command::run`] returns within its time budget, holds memory that does not grow
//! with the program's output (or stops at `max_capture`), and has ended the program's descendants
//! as far as the [`Containment`] in its [`Outcome`] says. A sandbox is enforced or refused.
//!
//! ```standalone_crate
//! use toolbound_exec::{Capture, Command, Ending, Error, Limits};
//!
//! fn main() -> Result<(), Error> {
//!     toolbound_exec::init();
//!
//!     let outcome = Command::new("/bin/sh", &Limits::default())
//!         .args(["-c", "sleep 30 & echo ready"])
//!         .capture(Capture::Window)
//!         .run()?;
//!     assert_eq!(outcome.ending(), Ending::Exited(0));
//!     assert_eq!(outcome.output().window().map(|window| window.text()), Some("ready\n"));
//!     assert_eq!(outcome.leftovers(), 1);
//!     Ok(())
//! }
//! ```

mod bounds;
mod capture;
mod child;
mod command;
mod conversation;
mod environment;
mod error;
mod hooks;
mod launch;
mod masks;
mod outcome;
mod private;
mod probe;
mod reach;
mod run;
mod sandbox;
mod text;

// Every call that only Linux has is made in this module.
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
use linux as os;
#[cfg(not(target_os = "linux"))]
compile_error!("toolbound-exec runs on Linux only");

pub use bounds::{Bound, Enforcement, Usage};
pub use child::{Child, Event, Input};
pub use command::{Capture, Command};
pub use error::{Error, ErrorKind};
pub use hooks::Hooks;
pub use limits_core::{Budget, Cancel, LimitError, Limits, Overrides, Rendered, Source};
pub use outcome::{Containment, Ending, Outcome, Output};
pub use probe::{Feature, Probe, probe};
pub use sandbox::{Network, Sandbox};

/// Opts in to supervisors. Make this the first line of `main`.
///
/// A supervisor is this same program, started again on first need and kept for later calls. In
/// that copy `init` never returns, so nothing that `main` does afterwards runs twice. Replacing or
/// deleting the program's file does not disturb it.
///
/// Without this line a call ends only its process group, reports [`Containment::ProcessGroup`],
/// and cannot have a [`Sandbox`]. It is held to no [`Bound`], and is refused if one has been set.
pub fn init() {
    os::init();
}

/// Protects this process from its tools. Call it after [`init`], before any thread starts.
///
/// It changes the whole process, which is why it is a step of its own:
///
/// - The process adopts orphans, so it can end a tool's descendants if their supervisor is killed.
///   Children that the program started itself are never signalled or reaped, but their orphans
///   are adopted too.
/// - Its memory cannot be traced or dumped by its user, and `/proc` no longer shows its variables.
pub fn harden() {
    os::harden();
}

/// Ends and reaps the idle supervisors. They also end by themselves once this process has gone.
pub fn release_supervisors() {
    os::release_supervisors();
}

/// For Toolbound's own crates. Nothing here is covered by the compatibility promise.
#[doc(hidden)]
pub mod internal {
    pub use crate::bounds::max_processes;
    pub use crate::conversation::{InputQueue, Message, SendError, with_input_queue};
    pub use crate::masks::{MaskSource, Masks, with_masks};
    pub use crate::os::{
        MovePermit, assume_landlock_version, is_on_local_disk, is_open_for_writing,
        kill_programs_at, return_free_memory, total_memory,
    };
    pub use crate::os::{NetworkEvent, NetworkLink, NetworkNamespace, with_network_link};
    pub use crate::os::{Work, Worker, WorkerKind, WorkerRoom, exit_worker};
    pub use crate::outcome::remarks;
    pub use crate::probe::{enforcement, how_to_get_a_cgroup, how_to_get_namespaces};
    pub use crate::reach::{is_covered, is_in_temp_folder, is_readable, is_writable};
    pub use crate::sandbox::{
        readable_paths, with_incidental_read, with_resolved_read, with_resolved_write,
    };
    pub use crate::text::{Cleaner, mask};
}

//! What the command does besides making calls.

mod approvals;
#[cfg(feature = "files")]
mod changes;
mod machine;
mod policy;
mod state;
mod tokens;

use std::io;
use std::path::Path;
use std::sync::Arc;

use limits_core::internal::escape_controls;
use limits_core::{Overrides, Source};

use crate::model::{Call, Question};
use crate::policy::Diagnostic;
use crate::runtime::{Builder, Runtime, SetupError};
use crate::store::approvals::{Answerer, Approver};
use crate::tools::Services;
#[cfg(feature = "files")]
pub use changes::{ChangeSummary, UndoOrder};
pub use machine::query_program;
pub use policy::check;
pub use state::JobSummary;
pub use tokens::TokenSummary;

/// `call` with the limits of the command line, which `toolbound limits` reports as flags.
pub fn from_flags(call: Call, flags: Overrides) -> Call {
    Call {
        trusted_limits: flags,
        trusted_source: Source::Flag,
        ..call
    }
}

/// [`Builder::approver`] for a function that asks the operator, as the audit log will say.
pub fn asking_operator(mut builder: Builder, ask: fn(&Question) -> bool) -> Builder {
    builder.approver = Some(Approver {
        decide: Arc::new(ask),
        answerer: Answerer::Operator,
    });
    builder
}

/// A runtime for the state folder alone, and the faults that [`Builder::build`] would stop at.
/// A slip in `toolbound.toml` must not keep a token from being revoked.
pub fn build_lenient(builder: Builder) -> Result<(Runtime, Vec<Diagnostic>), SetupError> {
    match builder.clone().workspace("/").assemble() {
        (Some(runtime), faults) => Ok((runtime, faults)),
        (None, _) => Ok((builder.build()?, Vec::new())),
    }
}

/// A runtime, as seen by the person who owns its files.
#[derive(Clone, Copy)]
pub struct Operator<'a> {
    services: &'a Arc<Services>,
}

impl<'a> Operator<'a> {
    /// The operator's view of `runtime`.
    pub fn of(runtime: &'a Runtime) -> Self {
        Self {
            services: runtime.services(),
        }
    }

    /// The allowlist, the workspace and the state folder.
    pub fn places(self) -> [&'a Path; 3] {
        let policy = &self.services.policy;
        [
            policy.allowlist_path(),
            policy.workspace.root(),
            &policy.state_folder,
        ]
    }
}

impl std::fmt::Debug for Operator<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Operator").field(&self.places()).finish()
    }
}

/// `error` with what could not be done, and to which `path`.
fn failed(what: &str, path: &Path, error: &io::Error) -> io::Error {
    let path = path.to_string_lossy();
    io::Error::other(format!("{what} `{}`: {error}", escape_controls(&path)))
}

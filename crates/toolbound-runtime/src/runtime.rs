//! The embedding API.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt};

use limits_core::{Lane, Limits, Overrides, Source};

use crate::call::{Caller, Functions, Run};
use crate::engine::Engine;
use crate::policy::{Diagnostic, Policy, Severity, places};
use crate::{Call, CallResult, Data, Tool};

/// One allowlist, its limits and its pools. Clones share them, and calls may come from any thread.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Engine>);

impl Runtime {
    /// A builder that, left as it is, finds the same files as the `toolbound` command.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Makes a call on this thread, within `direct_timeout`, and records it in the audit log.
    pub fn call(&self, call: Call) -> CallResult {
        let mut run = Run::new(&call, Lane::Direct);
        let result = self.0.perform(&call, &mut run);
        self.0.record(&run.entry, result)
    }

    /// The allowlist's runnable tools as it stands now, then the built-in ones.
    pub fn tools(&self) -> Vec<Tool> {
        self.0.tools(&Caller::local(), Lane::Direct)
    }

    /// The limits before any row or call changes them.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("allowlist", &self.0.policy.allowlist_path())
            .finish_non_exhaustive()
    }
}

/// Says where a [`Runtime`] finds its policy and keeps its state.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Builder {
    allowlist: Option<PathBuf>,
    workspace: Option<PathBuf>,
    state_dir: Option<PathBuf>,
    limits: Overrides,
    functions: Functions,
}

impl Builder {
    /// The allowlist. `toolbound.toml` is read from beside it. While it is missing, no tool runs.
    pub fn allowlist(mut self, file: impl Into<PathBuf>) -> Self {
        self.allowlist = Some(file.into());
        self
    }

    /// The folder in which tools run, in place of `workspace` in `toolbound.toml` or the allowlist's.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspace = Some(folder.into());
        self
    }

    /// The folder for the audit log, stored output, jobs and keys. It is made when first needed.
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state_dir = Some(folder.into());
        self
    }

    /// Changes limits for every call. These win over `toolbound.toml`; a tool's row wins over them.
    pub fn limits(mut self, overrides: Overrides) -> Self {
        self.limits = overrides;
        self
    }

    /// Adds a function that every script can call, and can declare with `extern`. An `Err` is
    /// thrown in the script. No limit can interrupt the function, so it should be quick.
    pub fn function(
        mut self,
        name: impl Into<String>,
        function: impl Fn(Vec<Data>) -> Result<Data, String> + Send + Sync + 'static,
    ) -> Self {
        self.functions.0.insert(name.into(), Arc::new(function));
        self
    }

    /// Reads `toolbound.toml` and finds the workspace. No thread is started until a call needs one.
    ///
    /// # Errors
    /// If `toolbound.toml` has a fault, or the workspace or the state folder cannot be found.
    pub fn build(self) -> Result<Runtime, SetupError> {
        match self.assemble() {
            (Some(engine), faults) if faults.is_empty() => Ok(Runtime(Arc::new(engine))),
            (_, faults) => Err(SetupError(faults)),
        }
    }

    /// As much of an engine as can be made, and every fault that stands in its way.
    pub(crate) fn assemble(self) -> (Option<Engine>, Vec<Diagnostic>) {
        let unusable = |place: &str, cause: &dyn fmt::Display, remedy| {
            (
                None,
                vec![Diagnostic::new(
                    Severity::Error,
                    place.as_ref(),
                    cause,
                    remedy,
                )],
            )
        };
        let here = match env::current_dir() {
            Ok(here) => here,
            Err(error) => {
                let cause = format!("cannot find the working folder: {error}");
                return unusable(".", &cause, "start in a folder that exists");
            }
        };
        let Some(state) = self.state_dir.or_else(places::state_folder) else {
            let cause = "there is no home folder to keep the state in";
            return unusable(
                "~",
                &cause,
                "set `HOME`, or name a folder with `--state-dir`",
            );
        };
        let state = here.join(state);
        let allowlist = self
            .allowlist
            .map_or_else(|| places::allowlist_for(&here), |file| here.join(file));
        let workspace = self.workspace.map(|folder| here.join(folder));
        let limits_from = |config: &Overrides| {
            Limits::default()
                .with(config, Source::Config)
                .with(&self.limits, Source::Library)
        };
        let (policy, faults) = Policy::load(allowlist, workspace, &state, limits_from);
        (
            policy.map(|(policy, limits)| Engine::new(policy, limits, state, self.functions)),
            faults,
        )
    }
}

/// Why a [`Runtime`] could not be built. It displays each fault with its place, cause and remedy.
#[derive(Debug, Clone)]
pub struct SetupError(Vec<Diagnostic>);

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            &self
                .0
                .iter()
                .map(Diagnostic::to_string)
                .collect::<Vec<_>>()
                .join("\n\n"),
        )
    }
}

impl std::error::Error for SetupError {}

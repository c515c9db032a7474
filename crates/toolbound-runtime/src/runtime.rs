//! The embedding API.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt};

use limits_core::{Limits, Overrides};
use toolbound_vm::Data;

use crate::model::{Call, CallResult, Caller, Question, Tool};
use crate::pipeline::{self, Pipeline};
use crate::policy::{Diagnostic, Policy, PolicySource, Severity, places};
use crate::store::Stores;
use crate::store::approvals::{Answerer, Approver};
use crate::tools::script::Functions;
use crate::tools::{Audience, Context, Services};

/// One allowlist, its limits and its pools. Clones share them, and calls may come from any thread.
#[derive(Clone)]
pub struct Runtime {
    services: Arc<Services>,
}

impl Runtime {
    /// A builder that, left as it is, finds the same files as the `toolbound` command.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Makes a call on this thread, within `direct_timeout`, and records it in the audit log.
    pub fn call(&self, call: Call) -> CallResult {
        pipeline::run_to_end(&mut Context::direct(&self.services, &call))
    }

    /// The allowlist's runnable tools as it stands now, then the built-in ones.
    pub fn tools(&self) -> Vec<Tool> {
        let Services {
            catalog, policy, ..
        } = &*self.services;
        catalog.tools(policy, &Caller::local(), Audience::Local)
    }

    /// The limits before any row or call changes them.
    pub fn limits(&self) -> &Limits {
        &self.services.policy.limits
    }

    pub(crate) fn services(&self) -> &Arc<Services> {
        &self.services
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("allowlist", &self.services.policy.allowlist_path())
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
    store: Option<StoreUrl>,
    limits: Overrides,
    functions: Functions,
    pub(crate) approver: Option<Approver>,
}

/// It may hold a password, which `Debug` must not show.
#[derive(Clone)]
struct StoreUrl(String);

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StoreUrl")
    }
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

    /// Keeps jobs, stored output, changes, revocations, approvals and the audit log in the PostgreSQL
    /// database at this `postgres://` URL. Servers that share it are replicas of one service. The
    /// signing key stays in the state folder. It needs the feature `postgres`.
    pub fn store(mut self, url: impl Into<String>) -> Self {
        self.store = Some(StoreUrl(url.into()));
        self
    }

    /// Changes limits for every call. These win over `toolbound.toml`; a tool's row wins over them.
    pub fn limits(mut self, overrides: Overrides) -> Self {
        self.limits = overrides;
        self
    }

    /// Adds a function that every script can call, and Nodus can declare with `extern`. An `Err` is
    /// thrown in the script. No limit can interrupt the function, so it should be quick.
    pub fn function(
        mut self,
        name: impl Into<String>,
        function: impl Fn(Vec<Data>) -> Result<Data, String> + Send + Sync + 'static,
    ) -> Self {
        self.functions.0.insert(name.into(), Arc::new(function));
        self
    }

    /// Decides on each call of a row with `approve=`: true lets it run. Without an approver, such a
    /// call is refused unless it comes through a server.
    ///
    /// It is called on a thread of its own, for several calls at once if they come together. It may
    /// wait for a person, and should give up once the question [is settled](Question::is_settled).
    pub fn approver(mut self, decide: impl Fn(&Question) -> bool + Send + Sync + 'static) -> Self {
        self.approver = Some(Approver {
            decide: Arc::new(decide),
            answerer: Answerer::Embedder,
        });
        self
    }

    /// Reads `toolbound.toml` and finds the workspace. No thread is started until a call needs one.
    ///
    /// # Errors
    /// If `toolbound.toml` has a fault, or the workspace or the state folder cannot be found, or the
    /// store's URL cannot be read.
    pub fn build(self) -> Result<Runtime, SetupError> {
        match self.assemble() {
            (Some(runtime), faults) if faults.is_empty() => Ok(runtime),
            (_, faults) => Err(SetupError(faults)),
        }
    }

    /// A runtime, unless there is no workspace or state folder for it, and every fault found.
    pub(crate) fn assemble(self) -> (Option<Runtime>, Vec<Diagnostic>) {
        let (policy, mut faults) = match self.policy_source() {
            Ok(source) => Policy::load(source),
            Err(fault) => return (None, vec![*fault]),
        };
        let Some(policy) = policy else {
            return (None, faults);
        };
        let url = self.store.as_ref().map(|url| url.0.as_str());
        match Stores::new(&policy, url, self.approver) {
            Ok(stores) => {
                let services = Arc::new(Services::new(policy, self.functions, stores, &Pipeline));
                (Some(Runtime { services }), faults)
            }
            Err(cause) => {
                let message = format!("the store cannot be used: {cause}");
                faults.push(Diagnostic::new(
                    Severity::Error,
                    "--store".as_ref(),
                    message,
                    "",
                ));
                (None, faults)
            }
        }
    }

    fn policy_source(&self) -> Result<PolicySource, Box<Diagnostic>> {
        let fault = |place: &str, cause: &str, remedy| {
            Box::new(Diagnostic::new(
                Severity::Error,
                place.as_ref(),
                cause,
                remedy,
            ))
        };
        let here = env::current_dir().map_err(|error| {
            let cause = format!("cannot find the working folder: {error}");
            fault(".", &cause, "start in a folder that exists")
        })?;
        let Some(state_folder) = self.state_dir.clone().or_else(places::state_folder) else {
            let cause = "there is no home folder to keep the state in";
            return Err(fault(
                "~",
                cause,
                "set `HOME`, or name a folder with `--state-dir`",
            ));
        };
        let allowlist = match &self.allowlist {
            Some(file) => here.join(file),
            None => places::allowlist_for(&here),
        };
        Ok(PolicySource {
            allowlist,
            workspace: self.workspace.as_ref().map(|folder| here.join(folder)),
            state_folder: here.join(state_folder),
            limits: self.limits.clone(),
        })
    }
}

/// Why a [`Runtime`] could not be built. It displays each fault with its place, cause and remedy.
#[derive(Debug, Clone)]
pub struct SetupError(Vec<Diagnostic>);

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults: Vec<_> = self.0.iter().map(Diagnostic::to_string).collect();
        f.write_str(&faults.join("\n\n"))
    }
}

impl std::error::Error for SetupError {}

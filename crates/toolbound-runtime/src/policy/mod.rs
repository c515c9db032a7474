//! What the operator wrote: the allowlist and `toolbound.toml`. Nothing here knows of calls.

mod allowlist;
mod check;
mod config;
mod diagnostic;
mod pin;
pub(crate) mod places;
mod sandbox;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, io};

use limits_core::internal::{escape_controls, key};
use limits_core::{Limits, Overrides, Source};
use toolbound_allowlist::Workspace;

use crate::model::{Cause, Refusal};
use crate::support::watched::{Stamp, Watched};
pub(crate) use allowlist::LoadedAllowlist;
pub(crate) use check::findings;
pub(crate) use config::{Config, ToolConfig};
pub use diagnostic::{Diagnostic, Severity};
pub(crate) use pin::{Pin, digest};
pub(crate) use sandbox::sandbox_for;

/// Where a policy is, and what its user sets over it. The paths are absolute.
pub(crate) struct PolicySource {
    pub(crate) allowlist: PathBuf,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) state_folder: PathBuf,
    pub(crate) limits: Overrides,
}

/// The allowlist is read again whenever it changes. Of `toolbound.toml`, only the descriptions
/// are: the pools are sized by its limits, so those stay as they were at the start.
pub(crate) struct Policy {
    allowlist: Watched<LoadedAllowlist>,
    config: Watched<Config>,
    /// `toolbound.toml` as it was at the start.
    pub(crate) initial_config: Arc<Config>,
    /// The limits before any row or call changes them.
    pub(crate) limits: Limits,
    pub(crate) workspace: Workspace,
    pub(crate) state_folder: PathBuf,
    /// Neither the settings nor the workspace could be known at the start, so no tool may run.
    policy_dir_was_missing: bool,
}

/// Changes whenever the allowlist or `toolbound.toml` does.
#[derive(Debug, PartialEq, Eq)]
pub struct PolicyVersion([Option<Stamp>; 2]);

impl Policy {
    /// The policy, unless it has no workspace, and every fault in its settings.
    pub(crate) fn load(source: PolicySource) -> (Option<Self>, Vec<Diagnostic>) {
        let allowlist = source.allowlist;
        let config_path = allowlist.with_file_name(places::CONFIG_FILE);
        let (config, mut faults) = Config::load(&config_path);
        let limits = Limits::default()
            .with(&config.limits, Source::Config)
            .with(&source.limits, Source::Library);

        // If the allowlist's folder is missing no tool will run, so any folder above it will do.
        let root = (source.workspace.as_deref())
            .or(config.workspace.as_deref())
            .or_else(|| allowlist.ancestors().skip(1).find(|folder| folder.is_dir()))
            .unwrap_or(&allowlist);
        let mut workspace = match Workspace::new(root) {
            Ok(workspace) => workspace
                .policy_file(&allowlist)
                .policy_file(&config_path)
                .state_folder(&source.state_folder)
                .sandbox_by_default(config.sandbox),
            Err(error) => {
                let cause = format!("cannot use this folder as the workspace: {error}");
                let remedy = "create it, or correct `--workspace` or `workspace` in toolbound.toml";
                faults.push(Diagnostic::new(Severity::Error, root, cause, remedy));
                return (None, faults);
            }
        };
        if let Some(home) = env::home_dir() {
            workspace = workspace.home(home);
        }

        let policy = Self {
            policy_dir_was_missing: !allowlist.parent().is_some_and(Path::is_dir),
            allowlist: Watched::new(
                allowlist,
                key::max_allowlist_size,
                limits.max_allowlist_size(),
            ),
            config: Watched::new(config_path, key::max_config_size, limits.max_config_size()),
            initial_config: Arc::new(config),
            limits,
            workspace,
            state_folder: source.state_folder,
        };
        (Some(policy), faults)
    }

    pub(crate) fn allowlist_path(&self) -> &Path {
        self.allowlist.path()
    }

    pub(crate) fn config_path(&self) -> &Path {
        self.config.path()
    }

    pub(crate) fn version(&self) -> PolicyVersion {
        let stamp = |path: &Path| Some(Stamp::of(&path.metadata().ok()?));
        PolicyVersion([stamp(self.allowlist_path()), stamp(self.config_path())])
    }

    /// The allowlist as it stands now, or why no tool can run.
    pub(crate) fn allowlist(&self) -> Result<Arc<LoadedAllowlist>, Refusal> {
        let allowlist = self.read_allowlist().map_err(|error| {
            let path = self.allowlist_path().to_string_lossy();
            Cause::NoAllowlist.because(format!(
                "no tool can run, because the allowlist {} cannot be read: {error}; {}",
                escape_controls(&path),
                allowlist_remedy(&error),
            ))
        })?;
        // Running on with the old settings could give a tool more than the operator now means.
        let now = self.config();
        let has_moved = now.workspace != self.initial_config.workspace;
        let is_stricter = now.sandbox && !self.initial_config.sandbox;
        if self.policy_dir_was_missing || has_moved || is_stricter {
            return Err(Cause::NoAllowlist.because(
                "no tool can run, because the policy's folder, `workspace` or `sandbox` has changed since the start; \
                 the operator must restart the server",
            ));
        }
        Ok(allowlist)
    }

    fn read_allowlist(&self) -> io::Result<Arc<LoadedAllowlist>> {
        self.allowlist
            .get(|bytes| LoadedAllowlist::parse(bytes, &self.limits))
    }

    /// `toolbound.toml` as it stands now, or as it was at the start if it has become faulty.
    pub(crate) fn config(&self) -> Arc<Config> {
        let parse = |bytes: Vec<u8>| match Config::parse(self.config_path(), &bytes) {
            (config, faults) if faults.is_empty() => Ok(config),
            _ => Err(io::ErrorKind::InvalidData.into()),
        };
        self.config
            .get(parse)
            .unwrap_or_else(|_| Arc::clone(&self.initial_config))
    }
}

fn allowlist_remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => {
            "go to the project's folder, write one with `toolbound init`, or name one with `--allowlist`"
        }
        _ => "the operator must mend the file",
    }
}

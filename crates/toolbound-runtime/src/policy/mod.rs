//! What the operator wrote: the allowlist and `toolbound.toml`. Nothing here knows of calls.

mod allowlist;
mod check;
mod config;
mod diagnostic;
pub(crate) mod folder;
pub(crate) mod masks;
mod pin;
pub(crate) mod places;
pub(crate) mod repository;
mod sandbox;
mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, io};

use limits_core::internal::{escape_controls, key};
use limits_core::{Limits, Overrides, Source};
use toolbound_allowlist::Workspace;

use crate::model::{Cause, Refusal};
use crate::support::saved::PartialRead;
use crate::support::stamp::Stamp;
use crate::support::watched::Watched;
pub(crate) use allowlist::{LoadedAllowlist, blocked};
pub(crate) use check::findings;
pub use config::HOSTS_OWN_ARGUMENTS;
pub(crate) use config::{Config, ToolConfig};
pub use diagnostic::{Diagnostic, Severity};
pub(crate) use pin::{Pin, digest};
pub(crate) use sandbox::sandbox_for;
use settings::Settings;

/// Where a policy is, and what its user sets over it. The paths are absolute.
pub(crate) struct PolicySource {
    pub(crate) allowlist: PathBuf,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) state_folder: PathBuf,
    pub(crate) limits: Overrides,
}

/// The allowlist, which is read again whenever it changes, and the settings beside it.
pub(crate) struct Policy {
    allowlist: Watched<LoadedAllowlist>,
    pub(crate) settings: Settings,
    pub(crate) mask_indexes: masks::Indexes,
    /// The limits before any row or call changes them.
    pub(crate) limits: Limits,
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) state_folder: PathBuf,
    /// Neither the settings nor the workspace could be known at the start, so no tool may run.
    policy_dir_was_missing: bool,
    /// Whether the allowlist could be read the last time, so that its loss is logged once.
    was_readable: AtomicBool,
}

/// One version of both files.
#[derive(Clone)]
pub(crate) struct CurrentPolicy {
    pub(crate) allowlist: Arc<LoadedAllowlist>,
    pub(crate) config: Arc<Config>,
    /// Where the rows run: the policy's workspace, or a token's folder in it.
    pub(crate) workspace: Arc<Workspace>,
}

impl CurrentPolicy {
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.allowlist, &other.allowlist) && Arc::ptr_eq(&self.config, &other.config)
    }
}

/// Changes whenever the allowlist or `toolbound.toml` does.
#[derive(Debug, PartialEq, Eq)]
pub struct PolicyVersion([Option<Stamp>; 2]);

impl Policy {
    /// The policy, unless it has no workspace, and every fault in its settings.
    pub(crate) fn load(source: PolicySource) -> (Option<Self>, Vec<Diagnostic>) {
        let allowlist = source.allowlist;
        let config_path = allowlist.with_file_name(places::CONFIG_FILE);
        let (settings, mut faults) = Settings::load(config_path.clone());
        let config = &settings.initial;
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

        let size_limit = (key::max_allowlist_size, limits.max_allowlist_size());
        let policy = Self {
            policy_dir_was_missing: !allowlist.parent().is_some_and(Path::is_dir),
            allowlist: Watched::new(allowlist, size_limit, PartialRead::CutLineMatters),
            settings,
            was_readable: AtomicBool::new(false),
            mask_indexes: masks::Indexes::default(),
            limits,
            workspace: Arc::new(workspace),
            state_folder: source.state_folder,
        };
        (Some(policy), faults)
    }

    pub(crate) fn allowlist_path(&self) -> &Path {
        self.allowlist.path()
    }

    pub(crate) fn config_path(&self) -> &Path {
        self.settings.path()
    }

    /// What no tool may change: the policy, the folder where another would be found, and every
    /// row's program.
    #[cfg(feature = "files")]
    pub(crate) fn vetted_paths(&self, version: &CurrentPolicy) -> Vec<PathBuf> {
        let mut paths = vec![
            self.allowlist_path().to_owned(),
            self.config_path().to_owned(),
        ];
        paths.extend(places::config_folder());
        paths.extend(
            version
                .allowlist
                .programs(&self.workspace)
                .all
                .keys()
                .cloned(),
        );
        paths
    }

    pub(crate) fn version(&self) -> PolicyVersion {
        let stamp = |path: &Path| Some(Stamp::of(&path.metadata().ok()?));
        PolicyVersion([stamp(self.allowlist_path()), stamp(self.config_path())])
    }

    /// The policy as it stands now, or why no tool can run.
    pub(crate) fn current(&self) -> Result<CurrentPolicy, Refusal> {
        let allowlist = self.read_allowlist();
        let was_readable = self.was_readable.swap(allowlist.is_ok(), Ordering::Relaxed);
        let allowlist = allowlist.map_err(|error| {
            if was_readable {
                tracing::warn!(%error, "no tool can run, because the allowlist can no longer be read");
            }
            let path = self.allowlist_path().to_string_lossy();
            Cause::NoAllowlist.because(format!(
                "no tool can run, because the allowlist {} cannot be read: {error}; {}",
                escape_controls(&path),
                allowlist_remedy(&error),
            ))
        })?;
        if self.policy_dir_was_missing {
            return Err(Settings::restart_refusal());
        }
        let config = self.settings.current()?;
        Ok(CurrentPolicy {
            allowlist,
            config,
            workspace: Arc::clone(&self.workspace),
        })
    }

    fn read_allowlist(&self) -> io::Result<Arc<LoadedAllowlist>> {
        self.allowlist
            .get(|bytes| LoadedAllowlist::parse(bytes, &self.limits))
    }
}

fn allowlist_remedy(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => {
            "go to the project's folder, write one with `toolbound init`, or name one with `--allowlist`"
        }
        io::ErrorKind::WouldBlock => "try again when it has been saved, with a newline at its end",
        _ => "the operator must mend the file",
    }
}

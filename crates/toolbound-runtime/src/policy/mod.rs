//! What the operator wrote: the allowlist and `toolbound.toml`.

mod check;
mod config;
mod diagnostic;
mod pin;
pub(crate) mod places;
mod sandbox;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{env, io};

use limits_core::internal::{escape_controls, nearest, quote};
use limits_core::{Limits, Overrides};
use toolbound_allowlist::{Allowlist, Row, Verdict, Workspace};

use crate::call::Caller;
use crate::error::{Cause, Refusal};
use crate::files::Watched;
pub use check::check;
pub use config::Hints;
pub(crate) use config::{Config, Description};
pub use diagnostic::{Diagnostic, Severity};
pub(crate) use pin::digest;
use sandbox::Unconfinable;

pub(crate) struct Policy {
    allowlist: Watched<Rules>,
    config_path: PathBuf,
    /// As it was at the start. Only descriptions are read again.
    pub(crate) config: Arc<Config>,
    descriptions: Watched<Config>,
    pub(crate) workspace: Workspace,
    /// Without the allowlist's folder, neither the settings nor the workspace could be known.
    started_blind: bool,
}

/// One version of the allowlist, and what has been learnt about its programs.
pub(crate) struct Rules {
    pub(crate) allowlist: Allowlist<'static>,
    verified: pin::Verified,
    programs: OnceLock<Vec<PathBuf>>,
}

impl Policy {
    pub(crate) fn load(
        allowlist: PathBuf,
        workspace: Option<PathBuf>,
        state_folder: &Path,
        limits_from: impl FnOnce(&Overrides) -> Limits,
    ) -> (Option<(Self, Limits)>, Vec<Diagnostic>) {
        let config_path = allowlist.with_file_name(places::CONFIG_FILE);
        let (config, mut faults) = Config::load(&config_path);
        let limits = limits_from(&config.limits);
        let started_blind = !allowlist.parent().is_some_and(Path::is_dir);
        // Any folder will do in that case, since no tool will run.
        let beside_allowlist = || allowlist.ancestors().skip(1).find(|folder| folder.is_dir());
        let root = workspace
            .as_deref()
            .or(config.workspace.as_deref())
            .or_else(beside_allowlist);
        let root = root.unwrap_or(&allowlist);
        let workspace = match Workspace::new(root) {
            Ok(workspace) => workspace,
            Err(error) => {
                let cause = format!("cannot use this folder as the workspace: {error}");
                let remedy = "create it, or correct `--workspace` or `workspace` in toolbound.toml";
                faults.push(Diagnostic::new(Severity::Error, root, cause, remedy));
                return (None, faults);
            }
        };
        let workspace = env::home_dir().into_iter().fold(workspace, Workspace::home);
        let policy = Self {
            workspace: (workspace.policy_file(&allowlist).policy_file(&config_path))
                .state_folder(state_folder)
                .sandbox_by_default(config.sandbox),
            allowlist: Watched::new(allowlist, "max_allowlist_size", limits.max_allowlist_size()),
            descriptions: Watched::new(
                config_path.clone(),
                "max_config_size",
                Limits::default().max_config_size(),
            ),
            started_blind,
            config_path,
            config: Arc::new(config),
        };
        (Some((policy, limits)), faults)
    }

    pub(crate) fn allowlist_path(&self) -> &Path {
        self.allowlist.path()
    }

    pub(crate) fn config_path(&self) -> &Path {
        &self.config_path
    }

    /// The allowlist as it stands now.
    pub(crate) fn read_rules(&self, limits: &Limits) -> io::Result<Arc<Rules>> {
        self.allowlist.get(|bytes| {
            let allowlist = Allowlist::parse(bytes, limits).map_err(io::Error::other)?;
            Ok(Rules {
                allowlist,
                verified: Default::default(),
                programs: OnceLock::new(),
            })
        })
    }

    pub(crate) fn rules(&self, limits: &Limits) -> Result<Arc<Rules>, Refusal> {
        let rules = self.read_rules(limits).map_err(|error| {
            let path = self.allowlist_path().to_string_lossy();
            Cause::NoAllowlist.because(format!(
                "no tool can run, because the allowlist {} cannot be read: {error}; {}",
                escape_controls(&path),
                allowlist_remedy(&error),
            ))
        })?;
        // Running on with the old settings could give a tool more than the operator now means.
        let (now, then) = (self.descriptions(), &self.config);
        if self.started_blind || now.workspace != then.workspace || (now.sandbox && !then.sandbox) {
            return Err(Cause::NoAllowlist.because(
                "no tool can run, because the policy's folder, `workspace` or `sandbox` has changed since the start; \
                 the operator must restart the server",
            ));
        }
        Ok(rules)
    }

    /// `toolbound.toml` as it stands now, or as it was at the start if it has become faulty.
    pub(crate) fn descriptions(&self) -> Arc<Config> {
        let parse = |bytes: Vec<u8>| match Config::parse(&self.config_path, &bytes) {
            (config, faults) if faults.is_empty() => Ok(config),
            _ => Err(io::ErrorKind::InvalidData.into()),
        };
        self.descriptions
            .get(parse)
            .unwrap_or_else(|_| Arc::clone(&self.config))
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

impl Rules {
    /// The row that lets `name` run.
    pub(crate) fn row(&self, name: &str, caller: &Caller) -> Result<Row<'_>, Refusal> {
        match self.allowlist.lookup(name) {
            Verdict::Allowed(row) => Ok(row),
            Verdict::Blocked(blocked) => {
                Err(Cause::Blocked.because(&blocked).at_line(blocked.line()))
            }
            Verdict::NotFound => {
                let names = self.allowlist.entries().map(|entry| entry.name());
                let remedy = match nearest(name, names.filter(|name| caller.may_call(name))) {
                    Some(near) => format!("did you mean {}?", quote(near)),
                    None => {
                        "call a listed tool by its name, or ask the operator to add one".to_owned()
                    }
                };
                Err(Cause::NotFound.because(format!(
                    "the allowlist has no tool {}; {remedy}",
                    quote(name)
                )))
            }
        }
    }
}

/// The refusal for a fault of `row` that shows only when it is about to run.
fn blocked(row: &Row<'_>, cause: impl std::fmt::Display) -> Refusal {
    let (name, line) = (quote(row.name()), row.line());
    Cause::Blocked
        .because(format!(
            "{name} is blocked by line {line} of the allowlist: {cause}"
        ))
        .at_line(line)
}

impl From<toolbound_allowlist::Refusal> for Refusal {
    fn from(refusal: toolbound_allowlist::Refusal) -> Self {
        match (refusal.line(), refusal.limit()) {
            (Some(line), _) => Cause::Blocked.because(&refusal).at_line(line),
            (None, Some(key)) => Cause::InvalidArguments.because(&refusal).by_limit(key),
            (None, None) => Cause::InvalidArguments.because(&refusal),
        }
    }
}

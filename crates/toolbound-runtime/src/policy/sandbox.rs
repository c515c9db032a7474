//! A row's sandbox, and the things that no sandbox may expose.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use limits_core::internal::escape_controls;
use toolbound_allowlist::{Network, Row};
use toolbound_exec::Sandbox;

use super::{Rules, blocked, places};
use crate::engine::Engine;
use crate::error::Refusal;

/// Why a row cannot have the sandbox that it asks for.
pub(crate) enum Unconfinable {
    /// One of its folders cannot be resolved.
    Folder(toolbound_allowlist::Refusal),
    /// Through `option`, its tool could reach something that Toolbound relies on.
    Exposes {
        option: &'static str,
        cause: String,
        remedy: &'static str,
    },
}

impl Unconfinable {
    pub(crate) fn refusal(self, row: &Row<'_>) -> Refusal {
        match self {
            Self::Folder(refusal) => refusal.into(),
            Self::Exposes { cause, remedy, .. } => blocked(row, format!("{cause}; {remedy}")),
        }
    }
}

impl Engine {
    /// Built for each call, because links and folders change under a running server.
    pub(crate) fn sandbox_for(
        &self,
        rules: &Rules,
        row: &Row<'_>,
    ) -> Result<Option<Sandbox>, Unconfinable> {
        let workspace = &self.policy.workspace;
        if !row.is_sandboxed(workspace) {
            return Ok(None);
        }
        let reads = row.read_folders(workspace).map_err(Unconfinable::Folder)?;
        let writes = row.write_folders(workspace).map_err(Unconfinable::Folder)?;
        let network = match row.network() {
            Network::On => toolbound_exec::Network::On,
            Network::Ports(ports) => toolbound_exec::Network::Ports(ports.clone()),
            _ => toolbound_exec::Network::Off,
        };
        let sandbox = reads
            .iter()
            .fold(Sandbox::new().read(workspace.root()), Sandbox::read);
        let sandbox = writes.iter().fold(sandbox, Sandbox::write).network(network);
        if !writes.is_empty() {
            self.guard_writes(rules, &sandbox)?;
        }
        if sandbox.can_read(&self.state_folder) {
            let remedy =
                "keep the state outside the workspace and the row's folders, with `--state-dir`";
            return Err(exposes(
                "read",
                "read the state folder",
                &self.state_folder,
                remedy,
            ));
        }
        Ok(Some(sandbox))
    }

    fn guard_writes(&self, rules: &Rules, sandbox: &Sandbox) -> Result<(), Unconfinable> {
        let policy = [self.policy.allowlist_path(), self.policy.config_path()].map(Path::to_owned);
        // A policy written under the user's config folder would win at the next start.
        let policy: Vec<_> = policy.into_iter().chain(places::config_folder()).collect();
        let programs = rules.programs.get_or_init(|| {
            let distinct: BTreeSet<_> = rules.allowlist.programs().collect();
            distinct.into_iter().map(Path::to_owned).collect()
        });
        let writable = |paths: &[PathBuf], what, remedy| {
            let found = paths.iter().find(|path| sandbox.can_write(path));
            found.map_or(Ok(()), |path| Err(exposes("write", what, path, remedy)))
        };
        writable(
            &policy,
            "write the policy at",
            "name a narrower folder, or keep the policy outside it, as `toolbound init` does",
        )?;
        writable(
            programs,
            "replace the vetted program",
            "name a narrower folder, or install that program outside it",
        )?;
        writable(
            std::slice::from_ref(&self.state_folder),
            "write the state folder",
            "name a narrower folder, or move the state with `--state-dir`",
        )
    }
}

fn exposes(option: &'static str, what: &str, path: &Path, remedy: &'static str) -> Unconfinable {
    let cause = format!(
        "its sandbox would let the tool {what} `{}`",
        escape_controls(&path.to_string_lossy())
    );
    Unconfinable::Exposes {
        option,
        cause,
        remedy,
    }
}

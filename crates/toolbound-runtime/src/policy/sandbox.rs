//! A row's sandbox, and the things that no sandbox may expose.

use std::path::Path;

use limits_core::internal::escape_controls;
use toolbound_allowlist::{Network, Row};
use toolbound_exec::Sandbox;
use toolbound_exec::internal::{with_resolved_read, with_resolved_write};

use super::allowlist::blocked;
use super::masks::Rules;
use super::{CurrentPolicy, Policy, places};
use crate::model::Refusal;

/// Why a row cannot have the sandbox that it asks for.
pub(super) enum SandboxError {
    /// One of its folders cannot be resolved.
    Folder(toolbound_allowlist::Refusal),
    /// Through `option`, its tool could reach something that Toolbound relies on.
    Exposes {
        option: &'static str,
        cause: String,
        remedy: &'static str,
    },
}

/// The sandbox of `row`, if it has one. It is built for each call, because links and folders
/// change under a running server.
pub(crate) fn sandbox_for(
    policy: &Policy,
    version: &CurrentPolicy,
    row: &Row<'_>,
) -> Result<Option<Sandbox>, Refusal> {
    build(policy, version, row).map_err(|error| match error {
        SandboxError::Folder(refusal) => refusal.into(),
        SandboxError::Exposes { cause, remedy, .. } => {
            blocked(row.name(), row.line(), format!("{cause}; {remedy}"))
        }
    })
}

pub(super) fn build(
    policy: &Policy,
    version: &CurrentPolicy,
    row: &Row<'_>,
) -> Result<Option<Sandbox>, SandboxError> {
    let workspace = &version.workspace;
    if !row.is_sandboxed(workspace) {
        return Ok(None);
    }
    let reads = row.read_folders(workspace).map_err(SandboxError::Folder)?;
    let writes = row.write_folders(workspace).map_err(SandboxError::Folder)?;
    let network = match row.network() {
        Network::On => toolbound_exec::Network::On,
        Network::Ports(ports) => toolbound_exec::Network::Ports(ports.clone()),
        _ => toolbound_exec::Network::Off,
    };
    let mut sandbox = with_resolved_read(Sandbox::new().network(network), workspace.root());
    for folder in &reads {
        sandbox = with_resolved_read(sandbox, folder);
    }
    for folder in &writes {
        sandbox = with_resolved_write(sandbox, folder);
    }
    if !writes.is_empty() {
        // Masks keep the policy and the programs safe only from a row's folders in the workspace.
        let mut unmasked = Sandbox::new();
        for folder in &writes {
            if !folder.starts_with(workspace.root()) || !Rules::protects_vetted_files(row, version)
            {
                unmasked = with_resolved_write(unmasked, folder);
            }
        }
        check_writes(policy, version, &sandbox, &unmasked)?;
    }
    if sandbox.can_read(&policy.state_folder) {
        return Err(exposes(
            "read",
            "read the state folder",
            &policy.state_folder,
            "keep the state outside the workspace and the row's folders, with `--state-dir`",
        ));
    }
    Ok(Some(sandbox))
}

/// `unmasked` is `sandbox` without the writable folders in which masks protect the vetted files.
fn check_writes(
    policy: &Policy,
    version: &CurrentPolicy,
    sandbox: &Sandbox,
    unmasked: &Sandbox,
) -> Result<(), SandboxError> {
    let forbid = |sandbox: &Sandbox, path: &Path, what, remedy| {
        if sandbox.can_write(path) {
            return Err(exposes("write", what, path, remedy));
        }
        Ok(())
    };
    // A policy that a tool wrote under the user's config folder would win at the next start.
    let config_folder = places::config_folder();
    let mut policy_files = vec![
        (unmasked, policy.allowlist_path()),
        (unmasked, policy.config_path()),
    ];
    policy_files.extend(config_folder.as_deref().map(|folder| (sandbox, folder)));
    for (sandbox, path) in policy_files {
        let remedy =
            "name a narrower folder, or keep the policy outside it, as `toolbound init` does";
        forbid(sandbox, path, "write the policy at", remedy)?;
    }
    for (program, &runs_unconfined) in &version.allowlist.programs(&policy.workspace).all {
        // A program without a sandbox also obeys the files beside it, which no mask protects.
        let sandbox = if runs_unconfined { sandbox } else { unmasked };
        let remedy = "name a narrower folder, or install that program outside it";
        forbid(sandbox, program, "replace the vetted program", remedy)?;
    }
    let remedy = "name a narrower folder, or move the state with `--state-dir`";
    forbid(
        sandbox,
        &policy.state_folder,
        "write the state folder",
        remedy,
    )
}

fn exposes(option: &'static str, what: &str, path: &Path, remedy: &'static str) -> SandboxError {
    let cause = format!(
        "its sandbox would let the tool {what} `{}`",
        escape_controls(&path.to_string_lossy())
    );
    SandboxError::Exposes {
        option,
        cause,
        remedy,
    }
}

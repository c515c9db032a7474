//! Words the call of a row with `approve=` for the person who decides on it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use limits_core::internal::{format_size, key};
use sha2::{Digest, Sha256};
use toolbound_allowlist::internal::{Approver, approve_option, interactive_option, row_text};
use toolbound_allowlist::{Network, Row};

use super::Context;
use super::program::rights::{REPOSITORY, changes_repository, protected_from};
use crate::model::{CallDetails, Refusal};
use crate::policy::CurrentPolicy;
use crate::policy::masks::PatternLists;

/// The parts of a call that depend on the caller's values. Secrets are masked in all but `exact`.
pub(super) struct Values<'a> {
    pub(super) argv: Vec<String>,
    pub(super) variables: Vec<String>,
    pub(super) stdin: String,
    pub(super) folder: &'a Path,
    /// The same values, byte for byte.
    pub(super) exact: Vec<&'a [u8]>,
}

/// What a person must approve before the call runs, if `row` asks for that.
pub(super) fn for_row<'a>(
    row: &Row<'_>,
    version: &CurrentPolicy,
    context: &Context<'_>,
    values: impl FnOnce() -> Values<'a>,
) -> Result<Option<Arc<CallDetails>>, Refusal> {
    let Some(approver) = approve_option(row) else {
        return Ok(None);
    };
    let values = values();
    let mut digest = Sha256::new();
    let fixed = [
        row_text(row).as_bytes(),
        values.folder.as_os_str().as_encoded_bytes(),
    ];
    for part in fixed.into_iter().chain(values.exact) {
        digest.update(part.len().to_le_bytes());
        digest.update(part);
    }
    let details = CallDetails {
        tool: row.name().to_owned(),
        argv: values.argv,
        variables: values.variables,
        stdin: values.stdin,
        folder: values.folder.display().to_string(),
        rights: rights(row, version)?,
        operator_only: approver == Approver::Operator,
        digest: digest.finalize().into(),
    };
    let most = context.limits.max_approval_size();
    if is_larger_than(&details, most) {
        let message = format!(
            "a person must read this call before it runs, and it is over {} long; split it into smaller calls",
            format_size(most as u64)
        );
        return Err(Refusal::invalid_arguments(message).by_limit(key::max_approval_size));
    }
    Ok(Some(Arc::new(details)))
}

/// The plain lengths are added up first, which saves laying out megabytes only to refuse them.
fn is_larger_than(details: &CallDetails, bytes: usize) -> bool {
    let values = details.argv.iter().chain(&details.variables);
    let least: usize = values.chain([&details.stdin]).map(String::len).sum();
    least > bytes || details.to_string().len() > bytes
}

/// Unlike a tool's description, this leaves nothing out.
fn rights(row: &Row<'_>, version: &CurrentPolicy) -> Result<Vec<String>, Refusal> {
    let workspace = &version.workspace;
    let mut rights = Vec::new();
    let mut add = |words: &str, items: &[String]| {
        if !items.is_empty() {
            rights.push(format!("{words} {}", items.join(", ")));
        }
    };
    let shown = |folders: Vec<PathBuf>| {
        Vec::from_iter(folders.iter().map(|folder| folder.display().to_string()))
    };
    add(
        "is given the secrets",
        &Vec::from_iter(row.secrets().iter().map(|name| (*name).to_owned())),
    );
    if row.is_sandboxed(workspace) {
        let patterns = PatternLists::for_row(row, version);
        let mut reads = vec![workspace.root().to_owned()];
        reads.extend(row.read_folders(workspace)?);
        let mut writes = shown(row.write_folders(workspace)?);
        if changes_repository(row) {
            writes.push(REPOSITORY.to_owned());
        }
        add("reads", &shown(reads));
        add("cannot read", &patterns.hide);
        add("writes", &writes);
        if !writes.is_empty() {
            add("cannot change", &protected_from(row, &patterns));
        }
        let ports = Vec::from_iter(row.listen_ports().iter().map(u16::to_string));
        add("can be reached on the ports", &ports);
        if writes.is_empty() {
            rights.push("changes no file".to_owned());
        }
        rights.push(match row.network() {
            Network::Off => "has no network".to_owned(),
            Network::On => "has the whole network".to_owned(),
            Network::Private => "has no network but a private localhost".to_owned(),
            Network::Ports(_) => format!("reaches any host on the ports {}", row.network()),
            hosts => format!("reaches only {hosts}"),
        });
    } else {
        rights.push("has no sandbox, so it can do all that this account can".to_owned());
    }
    if interactive_option(row).is_some() {
        rights.push("takes further input, about which nobody is asked".to_owned());
    }
    Ok(rights)
}

//! Says what a sandboxed row may do, so that a model need not find it out by failing.

use std::env;
use std::path::Path;

use limits_core::internal::fixed::runtime::RIGHTS_LISTED;
use toolbound_allowlist::internal::{is_git_commit, writes_repository};
use toolbound_allowlist::{Host, Network, Row, Workspace};

use crate::model::Refusal;
use crate::policy::masks::PatternLists;

pub(in crate::tools) const REPOSITORY: &str = "the git repository";

/// The sentence with which the description of `row` ends, if it has a sandbox.
pub(super) fn sentence(
    row: &Row<'_>,
    workspace: &Workspace,
    patterns: &PatternLists,
) -> Result<Option<String>, Refusal> {
    if !row.is_sandboxed(workspace) {
        return Ok(None);
    }
    let mut writable = Vec::new();
    for folder in row.write_folders(workspace)? {
        if folder == workspace.root() {
            writable.push("the workspace".to_owned());
        } else {
            writable.push(as_in_a_row(&folder, workspace));
        }
    }
    if changes_repository(row) {
        writable.push(REPOSITORY.to_owned());
    }
    let mut rights = Vec::new();
    if writable.is_empty() {
        rights.push("read-only".to_owned());
    } else {
        rights.push(format!("writes only {}", listed(&writable)));
        let protected = protected_from(row, patterns);
        if !protected.is_empty() {
            rights.push(format!("cannot change {}", listed(&protected)));
        }
    }
    rights.push(network(row.network()));
    if !row.listen_ports().is_empty() {
        let ports = Vec::from_iter(row.listen_ports().iter().map(u16::to_string));
        rights.push(format!("the user can reach it on ports {}", listed(&ports)));
    }
    if !patterns.hide.is_empty() {
        rights.push(format!("cannot read {}", listed(&patterns.hide)));
    }
    Ok(Some(format!("Sandboxed: {}.", rights.join("; "))))
}

/// Whether `row` writes the repository, which its `write=` then need not name.
pub(in crate::tools) fn changes_repository(row: &Row<'_>) -> bool {
    writes_repository(row) || is_git_commit(row)
}

/// What `row` cannot change, for a reader.
pub(in crate::tools) fn protected_from(row: &Row<'_>, patterns: &PatternLists) -> Vec<String> {
    let mut protected = patterns.protect.clone();
    for pattern in &mut protected {
        if pattern == ".git" && changes_repository(row) {
            "git's settings and hooks".clone_into(pattern);
        }
    }
    protected
}

fn network(network: &Network) -> String {
    match network {
        Network::On => "has the network".to_owned(),
        Network::Ports(ports) => {
            let ports = Vec::from_iter(ports.iter().map(u16::to_string));
            format!("reaches only TCP ports {}", listed(&ports))
        }
        Network::Private => "no network but a localhost that only your calls share".to_owned(),
        Network::Hosts(hosts) => {
            let hosts = Vec::from_iter(hosts.iter().map(Host::to_string));
            format!("reaches only {}", listed(&hosts))
        }
        _ => "no network".to_owned(),
    }
}

/// Every description is sent to the model in every turn, so a long list is cut.
fn listed(items: &[String]) -> String {
    let (shown, rest) = items.split_at(items.len().min(RIGHTS_LISTED));
    match rest.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `path`, which is absolute and free of links, as `read=` or `write=` would name it.
pub(super) fn as_in_a_row(path: &Path, workspace: &Workspace) -> String {
    if path == workspace.root() {
        return ".".to_owned();
    }
    if let Ok(inside) = path.strip_prefix(workspace.root()) {
        return inside.display().to_string();
    }
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(inside) => Path::new("~").join(inside).display().to_string(),
        None => path.display().to_string(),
    }
}

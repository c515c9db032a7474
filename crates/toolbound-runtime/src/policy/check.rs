//! Every fault and risk in a policy, found at once.

use std::sync::Arc;

use limits_core::internal::{nearest, quote};
use toolbound_allowlist::internal::{FileTool, check_with, option_fault, verdict_for_runtime};
use toolbound_allowlist::{Row, Verdict};

use super::pin::{PIN_REMEDY, Pin};
use super::sandbox::{self, SandboxError};
use super::{
    CurrentPolicy, Diagnostic, LoadedAllowlist, Policy, Severity, allowlist_remedy, masks, places,
};

/// What is wrong with the allowlist, and with what `toolbound.toml` says of its tools.
pub(crate) fn findings(policy: &Policy) -> Vec<Diagnostic> {
    let mut findings = Vec::from_iter(ignored_allowlist(policy));
    match policy.read_allowlist() {
        Ok(allowlist) => {
            findings.extend(check_descriptions(policy, &allowlist));
            let config = Arc::clone(&policy.settings.initial);
            let version = CurrentPolicy {
                allowlist,
                config,
                workspace: Arc::clone(&policy.workspace),
            };
            findings.extend(check_rows(policy, &version));
            findings.extend(masks::findings(policy, &version));
        }
        Err(error) => findings.push(Diagnostic::new(
            Severity::Error,
            policy.allowlist_path(),
            format!("cannot read the allowlist: {error}"),
            allowlist_remedy(&error),
        )),
    }
    findings
}

/// Edits to an allowlist in the project do nothing once `init` has written one elsewhere.
fn ignored_allowlist(policy: &Policy) -> Option<Diagnostic> {
    let used = policy.allowlist_path();
    let project = policy.workspace.root();
    let ignored = project.join(places::ALLOWLIST_FILE);
    if !ignored.exists() || used.parent() != Some(&places::policy_folder(project)?) {
        return None;
    }
    let cause = format!("this file is ignored; the allowlist is {}", used.display());
    let remedy = "move its rows there, or name it with `--allowlist`";
    Some(Diagnostic::new(Severity::Warning, &ignored, cause, remedy))
}

fn check_rows(policy: &Policy, version: &CurrentPolicy) -> Vec<Diagnostic> {
    let allowlist = &version.allowlist;
    let protects_git = |row: &Row<'_>| masks::protects_git(row, version, policy);
    let (workspace, limits) = (&policy.workspace, &policy.limits);
    let mut found = Vec::from_iter(check_with(&allowlist.rows, workspace, limits, protects_git));
    for entry in allowlist.rows.entries() {
        if let Verdict::Allowed(row) = verdict_for_runtime(&entry)
            && FileTool::of(&row).is_none()
        {
            found.extend(check_row_on_this_machine(policy, version, &row));
        }
    }
    let convert = |found: &toolbound_allowlist::Diagnostic| {
        let severity = match found.severity() {
            toolbound_allowlist::Severity::Warning => Severity::Warning,
            _ => Severity::Error,
        };
        Diagnostic::new(
            severity,
            policy.allowlist_path(),
            found.cause(),
            found.remedy(),
        )
        .at(found.line(), found.column(), found.length(), found.text())
    };
    found.iter().map(convert).collect()
}

fn check_row_on_this_machine(
    policy: &Policy,
    version: &CurrentPolicy,
    row: &Row<'_>,
) -> Vec<toolbound_allowlist::Diagnostic> {
    let mut faults = Vec::new();
    // A folder that cannot be resolved is left out, since the allowlist's own check reports it.
    if let Err(SandboxError::Exposes {
        option,
        cause,
        remedy,
    }) = sandbox::build(policy, version, row)
    {
        faults.push(option_fault(row, option, &cause, remedy));
    }
    if let Some(pin) = Pin::of(&version.allowlist, row)
        && let Err(error) = pin.open_verified(&policy.limits, || false)
    {
        faults.push(option_fault(row, "sha256", &error.to_string(), PIN_REMEDY));
    }
    faults
}

/// A description that nothing uses is most likely misspelt.
fn check_descriptions(policy: &Policy, allowlist: &LoadedAllowlist) -> Vec<Diagnostic> {
    let warning = |cause: String, near: Option<&str>, otherwise: &str| {
        let remedy = match near {
            Some(near) => format!("did you mean {}?", quote(near)),
            None => otherwise.to_owned(),
        };
        Diagnostic::new(Severity::Warning, policy.config_path(), cause, remedy)
    };
    let mut findings = Vec::new();
    for (name, described) in &policy.settings.initial.tools {
        let tool = quote(name);
        match allowlist.lookup(name) {
            Verdict::NotFound => findings.push(warning(
                format!("the tool {tool} is described, but has no row in the allowlist"),
                nearest(name, allowlist.rows.entries().map(|entry| entry.name())),
                "add a GREEN row for it, or remove the description",
            )),
            Verdict::Allowed(row) => {
                let params: Vec<_> = row.params().map(|param| param.name()).collect();
                for param in described.params.keys() {
                    if !params.contains(&param.as_str()) {
                        findings.push(warning(
                            format!("the row of {tool} has no parameter {}", quote(param)),
                            nearest(param, params.iter().copied()),
                            "remove its help text",
                        ));
                    }
                }
            }
            Verdict::Blocked(_) => {}
        }
    }
    findings
}

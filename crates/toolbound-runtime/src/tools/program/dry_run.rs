//! Showing what a call would run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use limits_core::internal::{format_size, key};
use serde::Serialize;
use toolbound_allowlist::internal::{Approver, InputKind, approve_option, interactive_option};
use toolbound_allowlist::{Row, Workspace};

use super::Program;
use super::plan::{self, Plan, Secrets};
use super::rights::changes_repository;
use crate::model::Refusal;
use crate::policy::repository;
use crate::tools::Context;

/// Exactly what a call would run. Secrets are masked.
#[derive(Debug, Serialize)]
pub struct DryRun {
    /// The program, then its arguments.
    pub argv: Vec<String>,
    /// The working folder.
    pub cwd: String,
    /// The size of its input.
    pub stdin_bytes: usize,
    /// Every variable.
    pub env: BTreeMap<String, String>,
    /// The limits that bear on it.
    pub limits: BTreeMap<&'static str, String>,
    /// What it could reach, if it is confined.
    pub sandbox: Option<Confinement>,
    /// What the result would remark.
    pub notes: Vec<String>,
}

/// What a sandbox allows besides the system's folders and a private temporary one.
#[derive(Debug, Serialize)]
pub struct Confinement {
    /// Folders that can be read.
    pub read: Vec<String>,
    /// Folders that can be changed.
    pub write: Vec<String>,
    /// `off`, `on`, `private`, TCP ports or hosts.
    pub net: String,
    /// The patterns of what it cannot read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hide: Vec<String>,
    /// The patterns of what it cannot change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protect: Vec<String>,
    /// The ports on which a person can reach the tool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listen: Vec<u16>,
}

pub(crate) fn dry_run(program: &Program, context: &mut Context<'_>) -> Result<DryRun, Refusal> {
    let row = program.row()?;
    let bound = plan::bind(&row, &program.version, context)?;
    let mut plan = Plan::new(&program.version, &row, &bound, context)?;
    if let Some(pin) = &plan.pin {
        pin.verify(&context.limits, || false)?;
    }

    if let Some(network) = &plan.network {
        plan.command = network.preview(plan.command, &mut plan.notes, context);
    }

    plan.notes.extend(notes_on_waiting(&row));
    let secrets = Secrets::of(&row);
    let mut env = BTreeMap::new();
    for (name, value) in plan.command.environment() {
        env.insert(name.display().to_string(), secrets.mask(&value));
    }
    let argv = bound.argv.iter().map(|argument| secrets.mask(argument));
    Ok(DryRun {
        argv: argv.collect(),
        cwd: bound.cwd.display().to_string(),
        stdin_bytes: bound.input_bytes,
        env,
        limits: limits_of(&row, context),
        sandbox: confinement_of(&row, &program.version.workspace, &plan)?,
        notes: plan.notes,
    })
}

/// What would stand between the call and its result.
pub(in crate::tools) fn notes_on_waiting(row: &Row<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    match approve_option(row) {
        Some(Approver::User) => notes.push("the user or the operator must approve this call"),
        Some(Approver::Operator) => notes.push("the operator must approve this call"),
        None => {}
    }
    match interactive_option(row) {
        Some(InputKind::Pipe) => notes.push("it runs as a job that takes input through a pipe"),
        Some(InputKind::Terminal) => notes.push("it runs as a job that takes input on a terminal"),
        None => {}
    }
    notes.into_iter().map(str::to_owned).collect()
}

fn limits_of(row: &Row<'_>, context: &Context<'_>) -> BTreeMap<&'static str, String> {
    let output_key = if context.call.full_capture {
        key::max_capture
    } else {
        key::max_output
    };
    let mut limits = BTreeMap::new();
    for key in [key::direct_timeout, key::kill_grace, output_key] {
        limits.insert(key.name(), context.limits.get(key).to_string());
    }
    if let Some(bytes) = row.memory() {
        limits.insert("memory", format_size(bytes));
    }
    limits
}

fn confinement_of(
    row: &Row<'_>,
    workspace: &Workspace,
    plan: &Plan,
) -> Result<Option<Confinement>, Refusal> {
    if !row.is_sandboxed(workspace) {
        return Ok(None);
    }
    let shown = |folders: &[PathBuf]| {
        let shown = folders.iter().map(|folder| folder.display().to_string());
        shown.collect()
    };
    let mut reads = vec![workspace.root().to_owned()];
    reads.extend(row.read_folders(workspace)?);
    reads.extend_from_slice(&plan.git_reads);
    let patterns = plan.masks.as_ref().map(|masks| masks.patterns().clone());
    let patterns = patterns.unwrap_or_default();
    let mut writes = row.write_folders(workspace)?;
    if changes_repository(row) {
        writes.extend(repository::within_reach(row, workspace).map(|found| found.common_dir));
    }
    Ok(Some(Confinement {
        read: shown(&reads),
        write: shown(&writes),
        hide: patterns.hide,
        protect: patterns.protect,
        net: row.network().to_string(),
        listen: row.listen_ports().to_vec(),
    }))
}

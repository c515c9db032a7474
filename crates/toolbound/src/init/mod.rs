//! `toolbound init`.

mod builds;
mod hosts;
mod machine;
mod program;
mod reading;
mod row;
mod secrets;

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{self, Path};

use clap::Args;
use toolbound_allowlist::internal::git::Repository;
use toolbound_runtime::internal::{
    self, ALLOWLIST_FILE, CONFIG_FILE, Operator, Severity, policy_folder, probe,
};
use toolbound_runtime::{Builder, Limits};

use self::row::Section;
use crate::cli::Places;
use crate::{Outcome, terminal};

/// Write a starter policy for this folder, and print the lines that connect an MCP host
///
/// The policy goes under your config folder, out of an agent's reach. Nothing is overwritten.
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  toolbound init\n  toolbound -C ~/code/shop init --here")]
pub(crate) struct Init {
    /// Write the policy into the project's own folder instead
    #[arg(long, conflicts_with = "allowlist")]
    here: bool,
}

impl Init {
    pub(crate) fn run(self, places: &Places, builder: Builder) -> Outcome {
        let project = places.workspace.as_deref().unwrap_or(Path::new("."));
        let project = project
            .canonicalize()
            .map_err(|error| format!("cannot use {project:?} as the project: {error}"))?;
        let (runtime, _) = internal::build_lenient(builder.clone())?;
        let [.., state] = Operator::of(&runtime).places();
        if state.starts_with(&project) {
            return Err(format!(
                "tools here could read Toolbound's keys and logs in {}; run `init` in a project's folder, \
                 or move those with `--state-dir`",
                state.display()
            )
            .into());
        }
        let in_project = project.join(ALLOWLIST_FILE);
        let kept = policy_folder(&project);
        let allowlist = match (&places.allowlist, &kept) {
            (Some(named), _) => path::absolute(named)?,
            _ if self.here => in_project.clone(),
            (None, Some(kept)) => kept.join(ALLOWLIST_FILE),
            (None, None) => {
                return Err(
                    "there is no home folder for the policy; set `HOME`, or use `--here`".into(),
                );
            }
        };
        let serve = hosts::ServeCommand::new(&allowlist, state)?;

        let repository = reading::repository(&project, state);
        let sections = starter_sections(&project, repository.as_ref());
        let workspace = if allowlist.parent() == Some(&project) {
            None
        } else {
            Some(hosts::text_of(&project)?)
        };
        // The config first: without its `workspace`, the allowlist would serve the wrong folder.
        let mut report = create(
            &allowlist.with_file_name(CONFIG_FILE),
            &row::config(workspace, &secrets::settings(&project), &sections),
        )?;
        report += &create(&allowlist, &row::allowlist(&sections, &project, state))?;
        let (written, _) = internal::build_lenient(builder.clone().allowlist(&allowlist))?;
        let connect = serve.instructions(&Operator::of(&written).inherited_variables())?;
        writeln!(io::stdout(), "{report}\n{connect}")?;

        if let Some(repository) = &repository
            && repository.work_tree != project
        {
            terminal::note(format!(
                "this folder is part of the repository in {}, and the starter rows that use git can read all of it",
                repository.work_tree.display()
            ));
        }
        if let Some(kept) = kept
            && kept.exists()
            && in_project.exists()
        {
            let used = kept.display();
            let unused = in_project.display();
            terminal::warning(format!(
                "commands here use the policy in {used}, not {unused}; choose with `--allowlist`"
            ));
        }
        let machine = probe(&Limits::default());
        if internal::how_to_get_namespaces(&machine).is_some() {
            terminal::note(
                "this machine gives Toolbound no namespaces, so tools cannot open a hidden file, nor add \
                 or remove entries in a folder that holds one; `toolbound doctor` says how to change that",
            );
        } else if machine.sandbox_containment().is_none() {
            terminal::warning(
                "this machine cannot enforce a sandbox, so these tools are refused; see `toolbound doctor`",
            );
        }
        let mut has_fault = false;
        for finding in internal::check(builder.allowlist(allowlist)) {
            has_fault |= finding.severity == Severity::Error;
            terminal::labelled(finding.to_string());
        }
        Ok(terminal::success_if(!has_fault))
    }
}

fn starter_sections(project: &Path, repository: Option<&Repository>) -> Vec<Section> {
    let git_needs = repository.map(Repository::needs).unwrap_or_default();
    let mut sections = vec![reading::files()];
    if let Some(repository) = repository {
        sections.extend(reading::git(project, repository));
    }
    sections.push(builds::found_in(project, &git_needs));
    sections
}

/// Writes a file unless there is one, and says which it did.
fn create(path: &Path, content: &str) -> Result<String, String> {
    let unwritable = |error| {
        format!(
            "cannot write {}: {error}; name another place with `--allowlist`",
            path.display()
        )
    };
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path.parent().unwrap_or(path))
        .map_err(unwritable)?;
    let verb = match OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o644)
        .open(path)
    {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok("Kept "),
        opened => opened
            .and_then(|mut file| file.write_all(content.as_bytes()))
            .map(|()| "Wrote"),
    };
    Ok(format!(
        "{} {}\n",
        verb.map_err(unwritable)?,
        path.display()
    ))
}

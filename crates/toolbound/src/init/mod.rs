//! `toolbound init`.

mod builds;
mod coding;
mod files;
mod hosts;
mod machine;
mod program;
mod reading;
mod row;
mod secrets;

use std::io::{self, Write};
use std::path::{self, Path};

use clap::{Args, ValueEnum};
use toolbound_allowlist::internal::git::Repository;
use toolbound_allowlist::internal::{fits_an_option, pattern_fault};
use toolbound_runtime::internal::{
    self, ALLOWLIST_FILE, CONFIG_FILE, Operator, Severity, policy_folder, probe,
};
use toolbound_runtime::{Builder, Limits};

pub(crate) use self::coding::toolchain_troubles;
use self::row::Draft;
use crate::cli::Places;
use crate::{Outcome, terminal};

/// Write a starter policy for this folder, and print the lines that connect an MCP host
///
/// The policy goes under your config folder, out of an agent's reach. Nothing is overwritten
/// without `--replace`.
#[derive(Debug, Args)]
#[command(
    after_help = "Examples:\n  toolbound init\n  toolbound init --profile coding\n  toolbound -C ~/code/shop init --here"
)]
pub(crate) struct Init {
    /// Write the policy into the project's own folder instead
    #[arg(long, conflicts_with = "allowlist")]
    here: bool,
    /// Write a policy for this kind of work, in place of one that only reads
    #[arg(long, value_name = "NAME")]
    profile: Option<Profile>,
    /// Replace an existing policy, and keep its files as .bak
    #[arg(long, requires = "profile")]
    replace: bool,
    /// Let `shell` and `terminal` read these hidden files, such as .env.test (repeatable)
    #[arg(long, value_name = "PATTERN", requires = "profile", value_parser = parse_pattern)]
    reveal: Vec<String>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Profile {
    /// Edit, build, test, install and commit, all in a sandbox and with undo
    Coding,
}

fn parse_pattern(pattern: &str) -> Result<String, String> {
    match pattern_fault(pattern) {
        Some((cause, remedy)) => Err(format!("{cause}; {remedy}")),
        None if fits_an_option(pattern) => Ok(pattern.to_owned()),
        None => Err("a row cannot hold a space, a comma or a quote; write `?` for each".to_owned()),
    }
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
        let serve = hosts::ServeCommand::new(&program::lasting_path(&project)?, &allowlist, state)?;

        let repository = reading::repository(&project, state);
        let mut report = self.write_policy(&allowlist, &project, repository.as_ref(), state)?;
        if self.profile.is_some() {
            report += &secrets::report(&project);
        }
        let (written, _) = internal::build_lenient(builder.clone().allowlist(&allowlist))?;
        let connect = serve.instructions(&Operator::of(&written).inherited_variables())?;
        writeln!(io::stdout(), "{report}\n{connect}")?;
        if self.profile.is_some() {
            writeln!(io::stdout(), "\n{}", coding::HOW_TO_SWITCH_OFF)?;
        }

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

    /// Writes the allowlist and its settings, and says what it did.
    fn write_policy(
        &self,
        allowlist: &Path,
        project: &Path,
        repository: Option<&Repository>,
        state: &Path,
    ) -> Result<String, String> {
        let config = allowlist.with_file_name(CONFIG_FILE);
        let mut workspace = None;
        if allowlist.parent() != Some(project) {
            workspace = Some(hosts::text_of(project)?);
        }
        let existing = [allowlist, &config]
            .into_iter()
            .find(|file| files::exists(file));
        let (draft, mut report) = match (self.profile, existing) {
            (None, _) => (starter(project, repository), String::new()),
            (Some(_), Some(file)) if !self.replace => {
                let file = file.display();
                return Err(format!(
                    "this project has a policy already, in {file}; add `--replace`, which keeps the old files as .bak"
                ));
            }
            (Some(Profile::Coding), _) => coding::prepare(project, repository, &self.reveal)?,
        };
        let write = if self.replace {
            files::replace
        } else {
            files::create
        };
        // The config first: without its `workspace` and its masks, the rows would reach the wrong files.
        report += &write(&config, &draft.config(workspace))?;
        report += &write(allowlist, &draft.allowlist(project, state))?;
        Ok(report)
    }
}

fn starter(project: &Path, repository: Option<&Repository>) -> Draft {
    let git_needs = repository.map(Repository::needs).unwrap_or_default();
    let mut sections = vec![reading::files()];
    if let Some(repository) = repository {
        sections.extend(reading::git(project, repository));
    }
    sections.push(builds::found_in(project, &git_needs));
    Draft {
        settings: secrets::settings(project),
        limits: String::new(),
        sections,
    }
}

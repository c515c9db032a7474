//! `toolbound init`.

mod builds;
mod hosts;
mod machine;
mod starter;

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{self, Path};

use clap::Args;
use toolbound_runtime::internal::{
    self, ALLOWLIST_FILE, CONFIG_FILE, Operator, Severity, policy_folder, probe,
};
use toolbound_runtime::{Builder, Limits};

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
        let (in_project, kept) = (project.join(ALLOWLIST_FILE), policy_folder(&project));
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
        let connect = hosts::instructions(&allowlist, places.state_dir.as_deref())?;

        let sections = [
            starter::reading(&project),
            starter::git(&project),
            builds::found_in(&project),
        ];
        let workspace = (allowlist.parent() != Some(&project))
            .then(|| hosts::text_of(&project))
            .transpose()?;
        // The config first: without its `workspace`, the allowlist would serve the wrong folder.
        let mut report = create(
            &allowlist.with_file_name(CONFIG_FILE),
            &starter::config(workspace, &sections),
        )?;
        report += &create(&allowlist, &starter::allowlist(&sections))?;
        writeln!(io::stdout(), "{report}\n{connect}")?;

        if let Some(kept) = kept.filter(|kept| kept.exists() && in_project.exists()) {
            let (used, unused) = (kept.display(), in_project.display());
            terminal::warning(format!(
                "commands here use the policy in {used}, not {unused}; choose with `--allowlist`"
            ));
        }
        if probe(&Limits::default()).sandbox_containment().is_none() {
            terminal::warning(
                "this machine cannot enforce a sandbox, so these tools are refused; see `toolbound doctor`",
            );
        }
        let findings = internal::check(builder.allowlist(allowlist));
        let faults: Vec<_> = findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .collect();
        faults.iter().for_each(terminal::error);
        Ok(terminal::success_if(faults.is_empty()))
    }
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

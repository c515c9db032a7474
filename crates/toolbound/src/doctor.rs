//! `toolbound doctor`.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use serde_json::json;
use toolbound_runtime::Runtime;
use toolbound_runtime::internal::{
    Operator, enforcement, how_to_get_a_cgroup, how_to_get_namespaces, probe,
};

use crate::init::toolchain_troubles;
use crate::{Outcome, terminal};

/// Report what this machine can enforce, by trying it, and which files are in use
#[derive(Debug, Args)]
#[command(after_help = "Examples:\n  toolbound doctor\n  toolbound doctor --json")]
pub(crate) struct Doctor {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(crate) fn run(self, runtime: &Runtime) -> Outcome {
        let (machine, operator) = (probe(runtime.limits()), Operator::of(runtime));
        let [allowlist, workspace, state] =
            operator.places().map(|path| path.display().to_string());
        let mut places = vec![
            ("allowlist", allowlist),
            ("workspace", workspace),
            ("state_dir", state),
        ];
        places.extend(operator.store_address().map(|address| ("store", address)));
        let unwritable = |error| {
            format!(
                "nothing can be kept in the state folder: {error}; name another with `--state-dir`"
            )
        };
        let troubles: Vec<_> = operator
            .allowlist_trouble()
            .into_iter()
            .chain(operator.state_trouble().map(unwritable))
            .chain(operator.job_store_troubles())
            .chain(toolchain_troubles(
                operator.places()[0],
                operator.places()[1],
            ))
            .collect();
        let advice = how_to_get_namespaces(&machine);
        let cgroup_advice = how_to_get_a_cgroup(&machine);
        if self.json {
            let mut report = json!(machine);
            places
                .into_iter()
                .for_each(|(name, path)| report[name] = path.into());
            report["warnings"] = troubles.into();
            if let Some(advice) = advice {
                report["how_to_get_namespaces"] = advice.into();
            }
            if let Some(advice) = cgroup_advice {
                report["how_to_get_a_cgroup"] = advice.into();
            }
            return terminal::json(&report);
        }

        let features = machine.features().iter().map(|feature| {
            let verdict = if feature.lack().is_some() {
                "no"
            } else {
                "yes"
            };
            [
                feature.name(),
                verdict,
                feature.lack().unwrap_or(feature.about()),
            ]
            .map(str::to_owned)
            .into()
        });
        terminal::table(&["PROTECTION", "WORKS", "DETAIL"], features)?;
        let sandboxed = machine
            .sandbox_containment()
            .map_or("none: such rows are refused".to_owned(), |level| {
                level.to_string()
            });
        let enforced_by = enforcement(&machine).map_or("nothing".to_owned(), |by| by.to_string());
        let levels = [
            ("containment", machine.containment().to_string()),
            ("with sandbox=on", sandboxed),
            ("bounds enforced by", enforced_by),
        ];
        let rows: Vec<_> = levels
            .into_iter()
            .chain(places)
            .map(|(name, value)| vec![name.to_owned(), value])
            .collect();
        write!(io::stdout(), "\n{}", terminal::columns(&rows))?;
        if let Some(advice) = advice {
            writeln!(io::stdout(), "\nTo give Toolbound namespaces:\n\n{advice}")?;
        }
        if let Some(advice) = cgroup_advice {
            writeln!(io::stdout(), "\nTo give Toolbound a cgroup:\n\n{advice}")?;
        }
        troubles.into_iter().for_each(terminal::warning);
        Ok(ExitCode::SUCCESS)
    }
}

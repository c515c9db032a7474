//! Every fault and risk in a policy, found at once.

use std::path::Path;

use limits_core::internal::{nearest, quote};
use toolbound_allowlist::internal::option_fault;
use toolbound_allowlist::{Row, Verdict};

use super::pin::PIN_REMEDY;
use super::{Diagnostic, Rules, Severity, Unconfinable, allowlist_remedy, places};
use crate::Builder;
use crate::engine::Engine;

/// What is wrong with the files that `builder` would use, in the order of their lines.
pub fn check(builder: Builder) -> Vec<Diagnostic> {
    let (engine, mut findings) = builder.assemble();
    if let Some(engine) = engine {
        let path = engine.policy.allowlist_path();
        findings.extend(engine.ignored_allowlist());
        match engine.policy.read_rules(&engine.limits) {
            Ok(rules) => findings.extend(
                [
                    engine.check_rows(&rules, path),
                    engine.check_descriptions(&rules),
                ]
                .concat(),
            ),
            Err(error) => {
                let cause = format!("cannot read the allowlist: {error}");
                findings.push(Diagnostic::new(
                    Severity::Error,
                    path,
                    cause,
                    allowlist_remedy(&error),
                ));
            }
        }
    }
    findings.sort_by_key(Diagnostic::order);
    findings
}

impl Engine {
    /// Edits to an allowlist in the project do nothing once `init` has written one elsewhere.
    fn ignored_allowlist(&self) -> Option<Diagnostic> {
        let (used, project) = (self.policy.allowlist_path(), self.policy.workspace.root());
        let ignored = project.join(places::ALLOWLIST_FILE);
        (ignored.exists() && used.parent() == Some(&places::policy_folder(project)?)).then(|| {
            let cause = format!("this file is ignored; the allowlist is {}", used.display());
            let remedy = "move its rows there, or name it with `--allowlist`";
            Diagnostic::new(Severity::Warning, &ignored, cause, remedy)
        })
    }

    fn check_rows(&self, rules: &Rules, path: &Path) -> Vec<Diagnostic> {
        let runnable = rules
            .allowlist
            .entries()
            .filter_map(|entry| match entry.verdict() {
                Verdict::Allowed(row) => Some(row),
                _ => None,
            });
        let on_this_machine = runnable.flat_map(|row| self.check_row(rules, &row));
        rules
            .allowlist
            .check(&self.policy.workspace, &self.limits)
            .chain(on_this_machine)
            .map(|found| {
                let is_warning = found.severity() == toolbound_allowlist::Severity::Warning;
                let severity = if is_warning {
                    Severity::Warning
                } else {
                    Severity::Error
                };
                Diagnostic::new(severity, path, found.cause(), found.remedy()).at(
                    found.line(),
                    found.column(),
                    found.length(),
                    found.text(),
                )
            })
            .collect()
    }

    fn check_row(
        &self,
        rules: &Rules,
        row: &Row<'_>,
    ) -> impl Iterator<Item = toolbound_allowlist::Diagnostic> + use<> {
        let exposure = match self.sandbox_for(rules, row) {
            Err(Unconfinable::Exposes {
                option,
                cause,
                remedy,
            }) => Some(option_fault(row, option, &cause, remedy)),
            // The allowlist's own check reports a folder that cannot be resolved.
            _ => None,
        };
        let changed = rules.pinned_file(row, &self.limits, || false).err();
        exposure
            .into_iter()
            .chain(changed.map(|error| option_fault(row, "sha256", &error.to_string(), PIN_REMEDY)))
    }

    /// A description that nothing uses is most likely misspelt.
    fn check_descriptions(&self, rules: &Rules) -> Vec<Diagnostic> {
        let mut findings = Vec::new();
        let mut warn = |cause: String, near: Option<&str>, otherwise: &str| {
            let remedy = near.map_or(otherwise.to_owned(), |near| {
                format!("did you mean {}?", quote(near))
            });
            findings.push(Diagnostic::new(
                Severity::Warning,
                self.policy.config_path(),
                cause,
                remedy,
            ));
        };
        for (name, description) in &self.policy.config.tools {
            match rules.allowlist.lookup(name) {
                Verdict::NotFound => warn(
                    format!(
                        "the tool {} is described, but has no row in the allowlist",
                        quote(name)
                    ),
                    nearest(name, rules.allowlist.entries().map(|entry| entry.name())),
                    "add a GREEN row for it, or remove the description",
                ),
                Verdict::Allowed(row) => {
                    let params = || row.params().map(|param| param.name());
                    for unknown in description
                        .params
                        .keys()
                        .filter(|&known| params().all(|param| param != known))
                    {
                        warn(
                            format!(
                                "the row of {} has no parameter {}",
                                quote(name),
                                quote(unknown)
                            ),
                            nearest(unknown, params()),
                            "remove its help text",
                        );
                    }
                }
                Verdict::Blocked(_) => {}
            }
        }
        findings
    }
}

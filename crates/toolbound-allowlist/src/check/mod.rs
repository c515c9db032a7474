//! Everything that `toolbound check` says about an allowlist.

mod arguments;
mod grants;
mod launchers;
mod machine;

use limits_core::Limits;

use crate::fields::GREEN;
use crate::problem::SpannedProblem;
use crate::verdict::same_name_as;
use crate::{Allowlist, Diagnostic, Entry, Row, Severity, Workspace, built_in};

impl Allowlist<'_> {
    /// Every fault of every row, and the warnings for `GREEN` rows, in the order of the file.
    ///
    /// It looks at the programs and folders that the rows name, and runs nothing.
    pub fn check<'s>(
        &'s self,
        workspace: &'s Workspace,
        limits: &'s Limits,
    ) -> impl Iterator<Item = Diagnostic> {
        check_with(self, workspace, limits, |_| false)
    }
}

/// [`Allowlist::check`], where `protects_git` says whether a row's sandbox protects the workspace's
/// own `.git`.
pub fn check_with<'s>(
    allowlist: &'s Allowlist<'s>,
    workspace: &'s Workspace,
    limits: &'s Limits,
    protects_git: impl Fn(&Row<'_>) -> bool,
) -> impl Iterator<Item = Diagnostic> {
    // Each of these is about several rows, and is shown at one of them.
    let mut shared_warnings = [
        machine::exposed_policy(allowlist, workspace),
        launchers::approval_in_reach(allowlist, workspace),
    ];
    allowlist.entries().flat_map(move |entry| {
        let (faults, mut warnings) = findings(&entry, workspace, limits, &protects_git);
        for shared in &mut shared_warnings {
            if let Some((_, warning)) = shared.take_if(|(line, _)| *line == entry.line()) {
                warnings.push(warning);
            }
        }
        let faults = faults.into_iter().map(|spanned| (Severity::Fault, spanned));
        let warnings = warnings
            .into_iter()
            .map(|spanned| (Severity::Warning, spanned));
        Diagnostic::place(&entry.line, allowlist.max_row_size, faults.chain(warnings))
    })
}

/// A row's faults, then its warnings.
fn findings<'a>(
    entry: &Entry<'a>,
    workspace: &Workspace,
    limits: &Limits,
    protects_git: &dyn Fn(&Row<'_>) -> bool,
) -> (Vec<SpannedProblem<'a>>, Vec<SpannedProblem<'a>>) {
    let mut faults = Vec::new();
    if let Some(line) = entry.same_name_line {
        faults.push(same_name_as(line).at(entry.name()));
    }
    let mut warnings = Vec::new();
    match Row::read(entry.allowlist, entry.line) {
        Err(own) => faults.extend(own),
        Ok(row) if row.fields.status == GREEN => {
            if let Err(fault) = row.working_folder_in(workspace) {
                faults.push(fault);
            }
            for folder in row.options.read.iter().chain(&row.options.write) {
                if let Err(fault) = workspace.folder(folder) {
                    faults.push(fault);
                }
            }

            let arguments = row.arguments();
            warnings.extend(machine::warnings(&row, limits));
            warnings.extend(grants::warnings(&row, &arguments, workspace, protects_git));
            warnings.extend(built_in::lacking_write(&row));
            warnings.extend(launchers::warning(&row, &arguments, workspace));
            warnings.extend(arguments::warnings(&row, &arguments));
        }
        Ok(_) => {}
    }
    (faults, warnings)
}

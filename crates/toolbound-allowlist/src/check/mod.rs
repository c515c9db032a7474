//! Everything that `toolbound check` says about an allowlist.

mod arguments;
mod launchers;
mod surroundings;

use limits_core::Limits;

use crate::fields::GREEN;
use crate::flaw::Flaw;
use crate::verdict::same_name_as;
use crate::{Allowlist, Diagnostic, Entry, Row, Severity, Workspace};

impl Allowlist<'_> {
    /// Every fault of every row, and the warnings for `GREEN` rows, in the order of the file.
    ///
    /// It looks at the programs and folders that the rows name, and runs nothing.
    pub fn check<'s>(
        &'s self,
        workspace: &'s Workspace,
        limits: &'s Limits,
    ) -> impl Iterator<Item = Diagnostic> {
        let mut exposure = surroundings::exposed_policy(self, workspace);
        self.entries().flat_map(move |entry| {
            let (faults, mut warnings) = findings(&entry, workspace, limits);
            warnings.extend(
                exposure
                    .take_if(|(line, _)| *line == entry.line())
                    .map(|(_, flaw)| flaw),
            );
            let faults = faults.into_iter().map(|flaw| (Severity::Fault, flaw));
            let warnings = warnings.into_iter().map(|flaw| (Severity::Warning, flaw));
            Diagnostic::place(&entry.line, self.max_row_size, faults.chain(warnings))
        })
    }
}

/// A row's faults, then its warnings.
fn findings<'a>(
    entry: &Entry<'a>,
    workspace: &Workspace,
    limits: &Limits,
) -> (Vec<Flaw<'a>>, Vec<Flaw<'a>>) {
    let mut faults = Vec::from_iter(entry.twin.map(|line| same_name_as(line).at(entry.name())));
    let mut warnings = Vec::new();
    match Row::read(entry.allowlist, entry.line) {
        Err(own) => faults.extend(own),
        Ok(row) if row.fields.status == GREEN => {
            faults.extend(row.settle_in(workspace).err());
            let folders = row.options.read.iter().chain(&row.options.write);
            faults.extend(folders.filter_map(|folder| workspace.folder(folder).err()));

            let arguments = row.arguments();
            warnings.extend(surroundings::warnings(&row, workspace, limits));
            warnings.extend(launchers::warning(&row, &arguments));
            warnings.extend(arguments::warnings(&row, &arguments));
        }
        Ok(_) => {}
    }
    (faults, warnings)
}

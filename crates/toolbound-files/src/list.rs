//! `builtin:list`.

use std::io;
use std::path::Path;

use crate::error::Error;
use crate::folder::{EntryKind, Folder};
use crate::host::Host;
use crate::scope::{Scope, on_one_line};
use crate::skipped::Skipped;
use crate::walk::{Coverage, Found, Glob, Visitor, walk};

/// Lists a folder, or with `glob` or `depth` the tree below it.
#[derive(Debug)]
pub struct List<'a> {
    /// The folder's path.
    pub folder: &'a str,
    /// What the listed paths must match.
    pub glob: Option<&'a str>,
    /// How many levels to list.
    pub depth: Option<u64>,
}

impl List<'_> {
    /// A folder's own entries are shown by name, and a tree's by their paths from the workspace.
    pub fn run(&self, scope: &Scope<'_>, host: &mut dyn Host) -> Result<(), Error> {
        let start = scope.readable(self.folder, host)?;
        let glob = Glob::new(self.glob, [scope.workspace, &start])?;
        let kind = Folder::holding(&start).and_then(|(folder, name)| folder.kind_of(name));
        if kind.is_ok_and(|kind| kind != EntryKind::Folder) {
            return host.print(format!("{}\n", scope.shown(&start)).as_bytes());
        }

        let descends = glob.is_some() || self.depth.is_some();
        let mut lister = Lister {
            scope,
            glob,
            depth: descends.then_some(self.depth.unwrap_or(u64::MAX)),
            has_listed: false,
            unread: Skipped::default(),
        };
        let coverage = if descends {
            Coverage::Unignored
        } else {
            Coverage::Everything
        };
        let has_ignored = walk(scope, &start, coverage, &mut lister, host)?;
        if let Some(note) = lister.unread.note_on_unread() {
            host.note(note);
        } else if !lister.has_listed && !host.wants_bytes() {
            host.note(String::from(match (descends, has_ignored) {
                (false, _) => "the folder is empty",
                (true, false) => "nothing was found",
                (true, true) => {
                    "nothing was found, but ignored paths were skipped; to see into an ignored folder, name it"
                }
            }));
        }
        Ok(())
    }
}

struct Lister<'a> {
    scope: &'a Scope<'a>,
    glob: Option<Glob<'a>>,
    /// `None` if it does not descend.
    depth: Option<u64>,
    has_listed: bool,
    unread: Skipped,
}

impl Visitor for Lister<'_> {
    fn visit(&mut self, found: &Found<'_>, host: &mut dyn Host) -> Result<bool, Error> {
        let is_folder = found.kind == EntryKind::Folder;
        if self.glob.as_ref().is_none_or(|glob| glob.selects(found)) {
            let name = match self.depth {
                Some(_) => self.scope.shown(found.path),
                None => on_one_line(found.name.to_string_lossy()),
            };
            let slash = if is_folder { "/" } else { "" };
            host.print(format!("{name}{slash}\n").as_bytes())?;
            self.has_listed = true;
        }
        Ok(is_folder
            && self.depth.is_some_and(|depth| found.depth < depth)
            && self.glob.as_ref().is_none_or(|glob| glob.enters(found))
            && !self.scope.restrictions.hides_entry(found.path, found.kind))
    }

    fn cannot_enter(&mut self, path: &Path, error: io::Error) -> Result<(), Error> {
        let place = self.scope.quoted(path);
        self.unread.add(format!("{place} ({error})"));
        Ok(())
    }
}

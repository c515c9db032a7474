//! `builtin:search`.
//!
//! The calling thread walks the tree, and hands its files in batches to a few threads (`pool`),
//! which search them with ripgrep's searcher (`scan`). Their output is printed in the order of the
//! walk, so a search gives the same text every time.

mod pool;
mod scan;

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::error::Error;
use crate::folder::{EntryKind, Folder};
use crate::host::Host;
use crate::scope::Scope;
use crate::skipped::Skipped;
use crate::walk::{Coverage, Found, Glob, Visitor, walk};
use pool::Pool;
use scan::{Event, FileToSearch, Query};

/// Finds the lines that match a pattern.
#[derive(Debug, Default)]
pub struct Search<'a> {
    /// A regular expression, in ripgrep's syntax.
    pub pattern: &'a str,
    /// The file or folder to search.
    pub path: &'a str,
    /// Whether a letter matches in either case.
    pub ignore_case: bool,
    /// Whether the pattern is plain text.
    pub literal: bool,
    /// What the paths of a folder's files must match.
    pub glob: Option<&'a str>,
    /// Lines to show on each side of a match.
    pub context: usize,
    /// Whether to show only the paths of the files that match.
    pub files_only: bool,
}

impl Search<'_> {
    /// Returns whether anything matched.
    pub fn run(&self, scope: &Scope<'_>, host: &mut dyn Host) -> Result<bool, Error> {
        let start = scope.readable(self.path, host)?;
        let failure = |error: io::Error| scope.failure("search", &start, &error);
        let mut run = Run {
            scope,
            glob: Glob::new(self.glob, [scope.workspace, &start])?,
            pool: Pool::new(Query::new(self, host.wants_bytes())?),
            report: Report {
                separates_files: self.context > 0 && !self.files_only,
                ..Report::default()
            },
        };
        let (folder, name) = Folder::holding(&start).map_err(failure)?;
        if folder.kind_of(name).map_err(failure)? == EntryKind::Folder {
            run.report.has_ignored = walk(scope, &start, Coverage::Unignored, &mut run, host)?;
        } else {
            // A file that was named must fail the call if it cannot be opened, not be skipped.
            folder.file(name).map_err(failure)?;
            let file = FileToSearch {
                folder: Arc::new(folder),
                name: name.to_owned(),
                shown: scope.shown(&start).into_owned(),
                is_named: true,
            };
            run.pool.add(file, &mut run.report, host)?;
        }
        run.pool.finish(&mut run.report, host)?;
        for note in run.report.notes(host.wants_bytes()) {
            host.note(note);
        }
        Ok(run.report.has_match)
    }
}

struct Run<'a> {
    scope: &'a Scope<'a>,
    glob: Option<Glob<'a>>,
    pool: Pool,
    report: Report,
}

impl Visitor for Run<'_> {
    fn visit(&mut self, found: &Found<'_>, host: &mut dyn Host) -> Result<bool, Error> {
        let is_wanted = match (found.kind, &self.glob) {
            (EntryKind::Link | EntryKind::Special, _) => false,
            (_, None) => true,
            (EntryKind::Folder, Some(glob)) => glob.enters(found),
            (EntryKind::File, Some(glob)) => glob.selects(found),
        };
        if !is_wanted {
            return Ok(false);
        }
        if self.scope.restrictions.hides_entry(found.path, found.kind) {
            self.report.hidden.add(self.scope.quoted(found.path));
            return Ok(false);
        }
        if found.kind == EntryKind::File {
            let file = FileToSearch {
                folder: Arc::clone(found.folder),
                name: found.name.to_owned(),
                shown: self.scope.shown(found.path).into_owned(),
                is_named: false,
            };
            self.pool.add(file, &mut self.report, host)?;
        }
        Ok(true)
    }

    fn cannot_enter(&mut self, path: &Path, error: io::Error) -> Result<(), Error> {
        let place = self.scope.quoted(path);
        self.report.unread.add(format!("{place} ({error})"));
        Ok(())
    }
}

/// What a search has found and skipped so far.
#[derive(Default)]
struct Report {
    /// With context, each file's lines come after a separator, which the first must not have.
    separates_files: bool,
    has_match: bool,
    has_cut_line: bool,
    has_ignored: bool,
    binary: Skipped,
    named_binary: Option<String>,
    not_utf8: Skipped,
    hidden: Skipped,
    unread: Skipped,
}

impl Report {
    fn take(&mut self, event: Event, host: &mut dyn Host) -> Result<(), Error> {
        match event {
            Event::Output(bytes) => {
                let is_first = !std::mem::replace(&mut self.has_match, true);
                match bytes.strip_prefix(scan::SEPARATOR) {
                    Some(rest) if is_first && self.separates_files => host.print(rest)?,
                    _ => host.print(&bytes)?,
                }
            }
            Event::CutLine => self.has_cut_line = true,
            Event::Binary(file) => self.binary.add(format!("`{file}`")),
            Event::NamedBinary(file) => self.named_binary = Some(file),
            Event::NotUtf8(file) => self.not_utf8.add(format!("`{file}`")),
            Event::Unread(file, error) => self.unread.add(format!("`{file}` ({error})")),
        }
        Ok(())
    }

    fn notes(&self, is_for_program: bool) -> Vec<String> {
        let mut notes = Vec::from_iter(self.unread.note_on_unread());
        notes.extend(
            self.binary
                .note("binary file was skipped", "binary files were skipped"),
        );
        notes.extend(self.not_utf8.note(
            "file is not UTF-8, so only ASCII can match in it",
            "files are not UTF-8, so only ASCII can match in them",
        ));
        if !self.has_match
            && let Some(file) = &self.named_binary
        {
            notes.push(format!(
                "`{file}` is not text, or is UTF-16 without a byte-order mark, so only its bytes were searched"
            ));
        }
        if self.has_cut_line {
            notes.push("long lines are cut at …; read one to see all of it".to_owned());
        }
        if !self.has_match && !is_for_program {
            notes.extend(
                self.hidden
                    .note("hidden path was skipped", "hidden paths were skipped"),
            );
            if self.has_ignored {
                notes.push("ignored paths were skipped; to search one, give it as `path`".into());
            }
        }
        notes
    }
}

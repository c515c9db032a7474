//! A change as a unified diff, in the form that git gives it.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use limits_core::internal::escape_controls;
use limits_core::internal::fixed::changes::DIFF_TIME;
use similar::TextDiff;

use crate::state::{State, Transition};

/// One path of a change, with the contents on each side if the store has them.
pub(crate) struct PathDiff<'a> {
    pub(crate) path: &'a Path,
    pub(crate) transition: &'a Transition,
    pub(crate) contents: [Option<Vec<u8>>; 2],
}

impl PathDiff<'_> {
    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Transition { before, after } = self.transition;
        let name = self.path.to_string_lossy();
        let name = escape_controls(&name);
        writeln!(out, "diff --git a/{name} b/{name}")?;
        match (mode_of(before), mode_of(after)) {
            (None, Some(mode)) => writeln!(out, "new file mode {mode:06o}")?,
            (Some(mode), None) => writeln!(out, "deleted file mode {mode:06o}")?,
            (Some(old), Some(new)) if old != new => {
                writeln!(out, "old mode {old:06o}\nnew mode {new:06o}")?
            }
            _ => {}
        }
        if before.content().is_some() && before.content() == after.content() {
            return Ok(());
        }

        let label = |side: &str, state: &State| match state {
            State::Absent => "/dev/null".to_owned(),
            _ => format!("{side}/{name}"),
        };
        let (old_label, new_label) = (label("a", before), label("b", after));
        let [old, new] = &self.contents;
        let (Some(old), Some(new)) = (text_of(before, old), text_of(after, new)) else {
            return writeln!(out, "The contents of {name} were not kept");
        };
        if old.contains(&0) || new.contains(&0) {
            return writeln!(out, "Binary files {old_label} and {new_label} differ");
        }
        let diff = TextDiff::configure()
            .timeout(DIFF_TIME)
            .diff_lines(old, new);
        diff.unified_diff()
            .header(&old_label, &new_label)
            .to_writer(out)
    }
}

fn mode_of(state: &State) -> Option<u32> {
    match state {
        State::Absent => None,
        State::File(access, _) => Some(0o100_000 | access.mode),
        State::Link(_) => Some(0o120_000),
        State::Folder(access) => Some(0o040_000 | access.mode),
    }
}

fn text_of<'a>(state: &'a State, contents: &'a Option<Vec<u8>>) -> Option<&'a [u8]> {
    match state {
        State::File(..) => contents.as_deref(),
        State::Link(target) => Some(target.as_bytes()),
        State::Absent | State::Folder(_) => Some(&[]),
    }
}

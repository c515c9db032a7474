//! The edit that pins a program's digest.

use crate::fields::Fields;
use crate::lines::Line;
use crate::problem::{SpannedProblem, end_of, offset_in};
use crate::verdict::same_name_as;
use crate::{Entry, Refusal, Row, options};

impl Entry<'_> {
    /// The whole file with `sha256=` set on this row, whatever its status. The row keeps its
    /// meaning, and every other line keeps its bytes.
    ///
    /// # Errors
    /// If the row shares its name, or has a fault that the new digest does not mend.
    pub fn with_sha256(&self, digest: [u8; 32]) -> Result<Vec<u8>, Refusal> {
        let refuse =
            |fault: SpannedProblem<'_>| Refusal::of_line(self.name(), self.line(), fault.problem);
        if let Some(line) = self.same_name_line {
            return Err(refuse(same_name_as(line).at(self.name())));
        }
        let fields = Fields::read(&self.line, self.allowlist.max_row_size).map_err(refuse)?;
        // Look for faults before the edit too, since the edit would drop a sixth field unnoticed.
        if let Some(fault) = fields.faults().next() {
            return Err(refuse(fault));
        }

        let option = format!("sha256={}", hex::encode(digest));
        let row = set_option(self.line.text(), &fields, &option);
        let line = Line {
            bytes: row.as_bytes(),
            ..self.line
        };
        Row::read(self.allowlist, line).map_err(|mut faults| refuse(faults.swap_remove(0)))?;

        let file = &*self.allowlist.bytes;
        let (before, rest) = file.split_at(offset_in(file, self.line.bytes));
        Ok([before, row.as_bytes(), &rest[self.line.bytes.len()..]].concat())
    }
}

fn set_option(text: &str, fields: &Fields<'_>, option: &str) -> String {
    let start_of = |part: &str| offset_in(text.as_bytes(), part.as_bytes());
    let replace = |old: &str, new: &str| {
        [
            &text[..start_of(old)],
            new,
            &text[start_of(old) + old.len()..],
        ]
        .concat()
    };
    if let Some(old) = options::find(fields.options, &["sha256"]) {
        return replace(old, option);
    }
    if !fields.options.is_empty() {
        return replace(end_of(fields.options), &format!(" {option}"));
    }
    let Fields {
        name,
        program,
        status,
        pinned,
        ..
    } = *fields;
    let head = &text[..start_of(status) + status.len()];
    // Spaces separate the fields only of a row that has three words.
    let has_tabs = head[start_of(name)..start_of(program)].contains('\t')
        && head[start_of(program)..].contains('\t');
    let head = if has_tabs {
        head
    } else {
        &format!("{name}\t{program}\t{status}")
    };
    let args = if pinned.is_empty() { "args=any " } else { "" };
    format!("{head}\t{pinned}\t{args}{option}")
}

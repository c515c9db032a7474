//! The whole file, and its index by name.
//!
//! A row is read in two steps, so that a call costs the same however long the file is.
//! [`Allowlist::parse`] only finds where each row lies and what name it has, and keeps that as a
//! `Record`. An [`Entry`] is a view of one such row. [`Entry::verdict`] then reads all of the row's
//! fields, and gives a [`Row`] only if it is `GREEN`, has no fault and shares its name with no other.

use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use hashbrown::HashTable;
use limits_core::Limits;
use limits_core::internal::{format_size, is_utf16};

use crate::Row;
use crate::fields::{Fields, GREEN};
use crate::lines::{self, Line};
use crate::options::Options;
use crate::problem::offset_in;
use crate::protected::Programs;
use crate::verdict::{Blocked, Reason, Verdict};

/// The contents of a `tool_allowlist.conf`, borrowed or owned.
///
/// Parsing finds the rows and indexes their names. A look-up then reads only the row that it names.
pub struct Allowlist<'a> {
    pub(crate) bytes: Cow<'a, [u8]>,
    pub(crate) max_row_size: usize,
    records: Vec<Record>,
    /// The position in `records` of the first row with each name.
    index: HashTable<usize>,
    hasher: RandomState,
    resolved_programs: OnceLock<Programs>,
}

/// Where a row lies in the file.
#[derive(Debug)]
struct Record {
    number: usize,
    row: Range<usize>,
    name: Range<usize>,
    has_lone_cr: bool,
    /// The line of another row with this name.
    same_name_line: Option<usize>,
}

/// Why a file is refused whole, so that nothing in it may run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FileError(String);

impl<'a> Allowlist<'a> {
    /// Indexes a file's bytes. Pass a `Vec<u8>` to get an `Allowlist<'static>` that owns them.
    ///
    /// # Errors
    /// If the file is UTF-16, or passes `max_allowlist_size` or `max_allowlist_rows`. A faulty row
    /// is no error here: it blocks its own name.
    pub fn parse(bytes: impl Into<Cow<'a, [u8]>>, limits: &Limits) -> Result<Self, FileError> {
        let bytes = bytes.into();
        if bytes.len() > limits.max_allowlist_size() {
            return Err(FileError(format!(
                "the allowlist is larger than {}; shorten it, or raise `max_allowlist_size`",
                format_size(limits.max_allowlist_size() as u64)
            )));
        }
        if is_utf16(&bytes) {
            return Err(FileError(
                "the allowlist is UTF-16 text; save it as UTF-8".into(),
            ));
        }
        let most = limits.max_allowlist_rows();
        let rows = lines::rows(&bytes).take(most.saturating_add(1));
        let mut records: Vec<_> = rows.map(|line| Record::new(&bytes, &line)).collect();
        if records.len() > most {
            return Err(FileError(format!(
                "the allowlist has more than {most} rows; remove some, or raise `max_allowlist_rows`"
            )));
        }
        let hasher = RandomState::new();
        Ok(Self {
            index: index_names(&bytes, &mut records, &hasher),
            max_row_size: limits.max_row_size(),
            resolved_programs: OnceLock::new(),
            bytes,
            records,
            hasher,
        })
    }

    /// Whether the tool `name` may run. Names match exactly.
    pub fn lookup(&self, name: &str) -> Verdict<'_> {
        match self.entry(name) {
            Some(entry) => entry.verdict(),
            None => Verdict::NotFound,
        }
    }

    /// Every row in the order of the file, whatever its verdict.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.records.iter().map(|record| self.entry_at(record))
    }

    /// The absolute program of every row that has one, blocked rows included.
    pub fn programs(&self) -> impl Iterator<Item = &Path> {
        self.entries().filter_map(|entry| entry.program())
    }

    pub(crate) fn resolved_programs(&self) -> &Programs {
        self.resolved_programs
            .get_or_init(|| Programs::resolve(self.programs()))
    }

    /// The first row that claims `name`, for a look at a row that may be blocked.
    pub fn entry(&self, name: &str) -> Option<Entry<'_>> {
        let name = name.as_bytes();
        let has_name = |&position: &usize| self.records[position].name(&self.bytes) == name;
        let &position = self.index.find(self.hasher.hash_one(name), has_name)?;
        Some(self.entry_at(&self.records[position]))
    }

    fn entry_at(&self, record: &Record) -> Entry<'_> {
        Entry {
            allowlist: self,
            line: Line {
                number: record.number,
                bytes: &self.bytes[record.row.clone()],
                has_lone_cr: record.has_lone_cr,
            },
            same_name_line: record.same_name_line,
        }
    }
}

impl fmt::Debug for Allowlist<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allowlist")
            .field("rows", &self.records.len())
            .finish_non_exhaustive()
    }
}

impl Record {
    fn new(file: &[u8], line: &Line<'_>) -> Self {
        let range_of = |part: &[u8]| offset_in(file, part)..offset_in(file, part) + part.len();
        Self {
            number: line.number,
            row: range_of(line.bytes),
            name: range_of(line.name().as_bytes()),
            has_lone_cr: line.has_lone_cr,
            same_name_line: None,
        }
    }

    fn name<'f>(&self, file: &'f [u8]) -> &'f [u8] {
        &file[self.name.clone()]
    }
}

/// Builds the index, and marks the rows that share a name.
fn index_names(file: &[u8], records: &mut [Record], hasher: &RandomState) -> HashTable<usize> {
    let mut index = HashTable::with_capacity(records.len());
    for position in 0..records.len() {
        let name_at = |position: &usize| records[*position].name(file);
        let name = name_at(&position);
        if name.is_empty() {
            continue;
        }
        let slot = index.entry(
            hasher.hash_one(name),
            |other| name_at(other) == name,
            |other| hasher.hash_one(name_at(other)),
        );
        let first = *slot.or_insert(position).get();
        if first != position {
            records[position].same_name_line = Some(records[first].number);
            if records[first].same_name_line.is_none() {
                records[first].same_name_line = Some(records[position].number);
            }
        }
    }
    index
}

/// One row of an [`Allowlist`], before its fields have been checked.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    pub(crate) allowlist: &'a Allowlist<'a>,
    pub(crate) line: Line<'a>,
    pub(crate) same_name_line: Option<usize>,
}

impl<'a> Entry<'a> {
    /// The name that the row claims. A faulty row's may be of any length and hold any character.
    pub fn name(&self) -> &'a str {
        self.line.name()
    }

    /// The row's line in the file, counted from 1.
    pub fn line(&self) -> usize {
        self.line.number
    }

    /// The row's program, if it names an absolute one. That does not mean that it may run.
    pub fn program(&self) -> Option<&'a Path> {
        let program = Path::new(Fields::split(self.line.text()).ok()?.program);
        if !program.is_absolute() {
            return None;
        }
        Some(program)
    }

    /// Whether this row may run. It is never [`Verdict::NotFound`].
    ///
    /// A row that only `toolbound-runtime` can honour is blocked here: one that names a `builtin:`
    /// tool, or has `approve=`, `interactive=`, `set=` or `git=write`.
    pub fn verdict(&self) -> Verdict<'a> {
        let verdict = verdict_for_runtime(self);
        if let Verdict::Allowed(row) = &verdict
            && let Some(part) = row.part_for_runtime()
        {
            return self.blocked(Reason::NeedsRuntime(part));
        }
        verdict
    }

    fn blocked(&self, reason: Reason<'a>) -> Verdict<'a> {
        Verdict::Blocked(Blocked {
            name: self.name(),
            line: self.line(),
            reason,
        })
    }
}

/// The variables that the `secret=` of `entry` names, whether or not the row may run.
pub fn secret_names<'a>(entry: &Entry<'a>) -> Vec<&'a str> {
    match Fields::split(entry.line.text()) {
        Ok(fields) => Options::read(fields.options, &mut Vec::new()).secrets,
        Err(_) => Vec::new(),
    }
}

/// [`Entry::verdict`] for a caller that honours every part of a row.
pub fn verdict_for_runtime<'a>(entry: &Entry<'a>) -> Verdict<'a> {
    let reason = match entry.same_name_line {
        Some(line) => Reason::SameNameAs(line),
        None => match Row::read(entry.allowlist, entry.line) {
            Ok(row) if row.fields.status == GREEN => return Verdict::Allowed(row),
            Ok(row) => Reason::Status(row.fields.status),
            Err(mut faults) => Reason::Fault(faults.swap_remove(0).problem),
        },
    };
    entry.blocked(reason)
}

//! `builtin:edit`.
//!
//! A model sees every line ending as LF, and sends only LF. So the text to replace is looked for in
//! a view of the file that has only LF (`view`), and the change is then made in the file's own
//! bytes, of which all others stay. An `old` that has a CR of its own is matched byte for byte.

mod excerpt;
mod nearest;
mod view;

use std::io::{self, Read};
use std::path::Path;

use limits_core::internal::fixed::files::NAMED_PLACES;
use memchr::memmem::Finder;

use crate::changing::LockedEntry;
use crate::error::Error;
use crate::host::{Host, Observer};
use crate::replace::{Original, check_size, replace};
use crate::scope::Scope;
use crate::text::{self, Mark};
use view::{Splicer, View};

/// Replaces exact text in a file.
#[derive(Debug)]
pub struct Edit<'a> {
    /// The file's path.
    pub file: &'a str,
    /// The text to replace.
    pub old: &'a str,
    /// What takes its place, character for character.
    pub new: &'a str,
    /// Whether `old` may occur more than once.
    pub all: bool,
}

/// A file's text after an edit.
struct Edited {
    text: Vec<u8>,
    count: usize,
    /// Where the first few changes lie in `text`.
    first_changes: Vec<std::ops::Range<usize>>,
}

impl Edit<'_> {
    /// Shows the changed lines. If `old` is not there, it shows the nearest text and fails.
    pub fn run(
        &self,
        scope: &Scope<'_>,
        host: &mut dyn Host,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        if self.old.is_empty() {
            let message = "`old` is empty; give the text to replace, or write the whole file";
            return Err(Error::Invalid(message.to_owned()));
        }
        let path = scope.writable(self.file, host)?;
        let failure = |error: io::Error| scope.failure("edit", &path, &error);
        let entry = LockedEntry::new(&path, "edit", scope, host)?;
        let original = Original::open(&entry).map_err(failure)?;
        check_size(original.metadata.len(), scope)?;
        let (mark, text) = self.read_text(&original).map_err(failure)?;

        let edited = self.apply_to(&text, &path, scope, host)?;
        let name = scope.quoted(&path);
        if edited.text == text {
            return host.print(format!("{name} is unchanged: `new` equals `old`.\n").as_bytes());
        }
        drop(text);
        let mut report = match edited.count {
            1 => format!("Edited {name}:\n"),
            count => format!("Edited {name} in {count} places:\n"),
        }
        .into_bytes();
        excerpt::show_changes(&edited.text, &edited.first_changes, &mut report);
        let contents = mark.encode(edited.text);
        replace(&entry, Some(&original), &contents, scope, host, observer)?;
        host.print(&report)
    }

    /// The file's text, unless this edit could damage it.
    fn read_text(&self, original: &Original) -> io::Result<(Mark, Vec<u8>)> {
        let size = original.metadata.len();
        let mut bytes = Vec::with_capacity(size as usize);
        (&original.file).take(size).read_to_end(&mut bytes)?;
        let mark = Mark::of(&bytes);
        let why_binary = text::why_binary(&bytes);
        let Some(text) = mark.decode(bytes) else {
            return Err(io::Error::other("it is damaged UTF-16; convert it first"));
        };
        if text::is_binary(&text) {
            return Err(io::Error::other(why_binary));
        }
        let is_ascii = self.old.is_ascii() && self.new.is_ascii();
        if !is_ascii && str::from_utf8(&text).is_err() {
            return Err(io::Error::other(
                "it is not UTF-8, so `old` and `new` can hold only ASCII; edit around the other \
                 characters, or convert the file first",
            ));
        }
        Ok((mark, text))
    }

    fn apply_to(
        &self,
        text: &[u8],
        path: &Path,
        scope: &Scope<'_>,
        host: &mut dyn Host,
    ) -> Result<Edited, Error> {
        let (old, new) = (self.old.as_bytes(), self.new.as_bytes());
        let view = View::new(text, self.old.contains('\r'));
        let finder = Finder::new(old);
        let Some(first) = finder.find(&view.bytes) else {
            let remedy = nearest::show(&view.bytes, old, host)?;
            let name = scope.quoted(path);
            return Err(Error::Failed(format!("`old` is not in {name}; {remedy}")));
        };
        if !self.all && finder.find(&view.bytes[first + 1..]).is_some() {
            return Err(Error::Failed(format!(
                "`old` is ambiguous: {} has it at lines {}; add the text around one of them, or set `all`",
                scope.quoted(path),
                line_numbers(&view.bytes, overlapping(&finder, &view.bytes))
            )));
        }

        // What `old` and `new` have in common keeps its bytes, and so its line endings.
        let same_start = common_length(old.iter(), new.iter());
        let (old_rest, new_rest) = (&old[same_start..], &new[same_start..]);
        let mut same_end = common_length(old_rest.iter().rev(), new_rest.iter().rev());
        // A CRLF in `new` stays whole, or its CR would be put before the file's own CRLF.
        if same_end > 0 && new_rest[..new_rest.len() - same_end + 1].ends_with(b"\r\n") {
            same_end -= 1;
        }
        let inserted = &new_rest[..new_rest.len() - same_end];
        let is_utf8 = str::from_utf8(text).is_ok();
        let mut splicer = Splicer::new(&view);
        let (mut count, mut first_changes) = (0, Vec::new());
        for start in finder.find_iter(&view.bytes) {
            host.go_on()?;
            if !is_utf8 && may_be_within_character(&view.bytes, start) {
                return Err(Error::Failed(format!(
                    "{} is not UTF-8, and on line {} `old` may begin in the middle of a character; \
                     let it begin elsewhere, or convert the file first",
                    scope.quoted(path),
                    excerpt::line_number(&view.bytes, start)
                )));
            }
            let change =
                splicer.replace(start + same_start..start + old.len() - same_end, inserted);
            check_size(change.end as u64, scope)?;
            if count < NAMED_PLACES {
                first_changes.push(change);
            }
            count += 1;
        }
        let text = splicer.finish();
        check_size(text.len() as u64, scope)?;
        Ok(Edited {
            text,
            count,
            first_changes,
        })
    }
}

/// In Shift JIS, GBK and Big5, a character's second byte can be any from `@` on.
fn may_be_within_character(text: &[u8], position: usize) -> bool {
    position > 0 && !text[position - 1].is_ascii() && text[position] >= b'@'
}

fn common_length<'a>(a: impl Iterator<Item = &'a u8>, b: impl Iterator<Item = &'a u8>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

/// Every place where the text of `finder` starts, even within an earlier one.
fn overlapping(finder: &Finder<'_>, text: &[u8]) -> impl Iterator<Item = usize> {
    let next = move |last: &usize| Some(last + 1 + finder.find(&text[last + 1..])?);
    std::iter::successors(finder.find(text), next)
}

/// The lines of the first few `positions`, as a list in a sentence.
fn line_numbers(text: &[u8], mut positions: impl Iterator<Item = usize>) -> String {
    let mut numbers = Vec::new();
    for position in positions.by_ref().take(NAMED_PLACES) {
        numbers.push(excerpt::line_number(text, position).to_string());
    }
    if positions.next().is_some() {
        numbers.push("…".to_owned());
    }
    numbers.join(", ")
}

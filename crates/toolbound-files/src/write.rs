//! `builtin:write`.

use std::io::{self, ErrorKind};

use limits_core::internal::quote;

use crate::changing::{LockedEntry, make_folders_for};
use crate::error::Error;
use crate::host::{Host, Observer};
use crate::replace::{Original, check_disk_write, check_size, replace};
use crate::scope::Scope;
use crate::text::{self, LineEnding, Mark, TextStream};

/// Creates or replaces a file.
#[derive(Debug)]
pub struct Write<'a> {
    /// The file's path. Its folders are made if they are missing.
    pub file: &'a str,
    /// All that it is to hold.
    pub text: &'a str,
}

impl Write<'_> {
    /// A text file that is replaced keeps its byte-order mark, and its usual line ending unless
    /// the new text has a CR of its own.
    pub fn run(
        &self,
        scope: &Scope<'_>,
        host: &mut dyn Host,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let path = scope.writable(self.file, host)?;
        let failure = |error: io::Error| scope.failure("write", &path, &error);
        if self.file.ends_with('/') {
            return Err(Error::Invalid(format!(
                "{} names a folder; name a file in it, and the folder is made too",
                quote(self.file)
            )));
        }
        check_size(self.text.len() as u64, scope)?;
        check_disk_write(self.text.len() as u64, scope)?;
        make_folders_for(&path, scope, observer)?;
        let entry = LockedEntry::new(&path, "write", scope, host)?;
        let original = match Original::open(&entry) {
            Ok(original) => Some(original),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(failure(error)),
        };

        let mut form = Form::PLAIN;
        if let Some(original) = &original {
            form = Form::of(original).map_err(failure)?;
        }
        let contents = form.apply_to(self.text);
        replace(&entry, original.as_ref(), &contents, scope, host, observer)?;
        if !form.is_unicode && !self.text.is_ascii() {
            host.note("the file was not UTF-8, and now is".to_owned());
        }
        let verb = if original.is_some() {
            "Replaced"
        } else {
            "Created"
        };
        let (name, size) = (scope.quoted(&path), contents.len());
        host.print(format!("{verb} {name} ({size} bytes).\n").as_bytes())
    }
}

/// How a file spells its text.
struct Form {
    mark: Mark,
    line_ending: LineEnding,
    is_unicode: bool,
}

impl Form {
    const PLAIN: Self = Self {
        mark: Mark::NONE,
        line_ending: LineEnding::Lf,
        is_unicode: true,
    };

    fn of(original: &Original) -> io::Result<Self> {
        let start = text::read_start(&original.file)?;
        let text = TextStream::new(&start, io::empty())?;
        if text.is_binary {
            return Ok(Self::PLAIN);
        }
        Ok(Self {
            mark: Mark::of(&start),
            line_ending: text.line_ending,
            is_unicode: text.starts_as_utf8,
        })
    }

    fn apply_to(&self, mut text: &str) -> Vec<u8> {
        if self.mark.is_present() {
            text = text.strip_prefix('\u{feff}').unwrap_or(text);
        }
        let text = if text.contains('\r') {
            text.to_owned()
        } else {
            text.replace('\n', self.line_ending.as_str())
        };
        self.mark.encode(text.into_bytes())
    }
}

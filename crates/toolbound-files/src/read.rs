//! `builtin:read`.

use std::io::{self, BufRead, BufReader, Read as _, Write as _};
use std::path::Path;

use limits_core::internal::fixed::files::COUNTED_BYTES;
use limits_core::internal::format_size;
use memchr::memchr;

use crate::error::Error;
use crate::folder::Folder;
use crate::host::Host;
use crate::scope::Scope;
use crate::text::{self, Mark, TextStream};

/// Shows lines of a file.
#[derive(Debug)]
pub struct Read<'a> {
    /// The file's path.
    pub file: &'a str,
    /// The first line to show, counted from 1.
    pub from: u64,
    /// How many lines to show after it.
    pub more: u64,
    /// Whether each line starts with its number.
    pub numbers: bool,
}

/// A file that is to be looked at, not read.
#[derive(Debug)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: &'static str,
    /// The whole file.
    pub bytes: Vec<u8>,
}

impl Read<'_> {
    /// For a reader, an image is described in the output and returned.
    pub fn run(&self, scope: &Scope<'_>, host: &mut dyn Host) -> Result<Option<Image>, Error> {
        let path = scope.readable(self.file, host)?;
        let failure = |error: io::Error| scope.failure("read", &path, &error);
        let (folder, name) = Folder::holding(&path).map_err(failure)?;
        let (file, metadata) = folder.file(name).map_err(failure)?;
        let start = text::read_start(&file).map_err(failure)?;
        // A whole chunk would cost a small file more to clear than the file takes to read.
        let buffer_size = start.len().max(1);
        if host.wants_bytes() && !Mark::of(&start).is_utf16() {
            let bytes = BufReader::with_capacity(buffer_size, start.chain(&file));
            self.show_lines(bytes, host, &failure)?;
            return Ok(None);
        }
        if let Some(media_type) = image_type(&start) {
            let bytes = read_image(start.chain(&file), metadata.len(), scope, &path)?;
            let (name, size) = (scope.quoted(&path), bytes.len());
            host.print(format!("{name} is an image: {media_type}, {size} bytes\n").as_bytes())?;
            return Ok(Some(Image { media_type, bytes }));
        }
        let text = TextStream::new(&start, &file).map_err(failure)?;
        if text.is_binary {
            return Err(failure(io::Error::other(text::why_binary(&start))));
        }
        self.show_lines(BufReader::with_capacity(buffer_size, text), host, &failure)?;
        Ok(None)
    }

    fn show_lines(
        &self,
        mut text: impl BufRead,
        host: &mut dyn Host,
        failure: &dyn Fn(io::Error) -> Error,
    ) -> Result<(), Error> {
        let last = self.from.saturating_add(self.more);
        let mut lines = LineCount::default();
        let mut shown = Vec::new();
        while lines.ended < last {
            host.go_on()?;
            let chunk = text.fill_buf().map_err(failure)?;
            if chunk.is_empty() {
                self.remark_on_end(lines.begun(), host);
                return Ok(());
            }
            let mut rest = chunk;
            while !rest.is_empty() && lines.ended < last {
                let length = memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
                let (piece, after) = rest.split_at(length);
                let number = lines.ended + 1;
                if number >= self.from {
                    if self.numbers && !lines.is_within_line {
                        let _ = write!(shown, "{number}\t");
                    }
                    shown.extend_from_slice(piece);
                }
                lines.is_within_line = !piece.ends_with(b"\n");
                lines.ended += u64::from(!lines.is_within_line);
                rest = after;
            }
            let used = chunk.len() - rest.len();
            text.consume(used);
            host.print(&shown)?;
            shown.clear();
        }

        let mut after = Vec::new();
        let mut rest = text.take(COUNTED_BYTES as u64);
        rest.read_to_end(&mut after).map_err(failure)?;
        if !after.is_empty() {
            lines.ended += bytecount::count(&after, b'\n') as u64;
            lines.is_within_line = !after.ends_with(b"\n");
            let at_least = if rest.limit() == 0 { "at least " } else { "" };
            host.note(format!(
                "more lines follow: these are {} to {last} of {at_least}{}; go on with from={}",
                self.from,
                lines.begun(),
                last + 1
            ));
        }
        Ok(())
    }

    /// Says why nothing was shown of a file that has `total` lines.
    fn remark_on_end(&self, total: u64, host: &mut dyn Host) {
        if total == 0 {
            host.note("the file is empty".to_owned());
        } else if total < self.from {
            host.note(format!("the file ends at line {total}"));
        }
    }
}

#[derive(Default)]
struct LineCount {
    ended: u64,
    is_within_line: bool,
}

impl LineCount {
    fn begun(&self) -> u64 {
        self.ended + u64::from(self.is_within_line)
    }
}

fn image_type(start: &[u8]) -> Option<&'static str> {
    let media_type = match start {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1A, b'\n', ..] => return Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => return Some("image/jpeg"),
        _ if start.starts_with(b"GIF87a") || start.starts_with(b"GIF89a") => "image/gif",
        _ if start.starts_with(b"RIFF") && start.get(8..12) == Some(b"WEBP") => "image/webp",
        _ => return None,
    };
    // These two signatures are plain letters, with which a text could start too.
    memchr(0, start).map(|_| media_type)
}

fn read_image(
    file: impl io::Read,
    size: u64,
    scope: &Scope<'_>,
    path: &Path,
) -> Result<Vec<u8>, Error> {
    let most = scope.limits.max_image_size() as u64;
    if size > most {
        return Err(Error::Failed(format!(
            "{} is an image of {size} bytes, which is over `max_image_size` ({}); make a smaller copy, and read that",
            scope.quoted(path),
            format_size(most)
        )));
    }
    let mut bytes = Vec::new();
    match file.take(most).read_to_end(&mut bytes) {
        Ok(_) => Ok(bytes),
        Err(error) => Err(scope.failure("read", path, &error)),
    }
}

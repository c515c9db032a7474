//! Reads the syntax of git's settings files, as `git config --list` does.

use std::ffi::OsStr;
use std::iter::Peekable;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// One line such as `autocrlf = true`, with the section that it is in.
#[derive(Debug, Clone, Copy)]
pub struct Setting<'a> {
    /// In lower case.
    pub section: &'a str,
    /// The quoted part of a heading such as `[filter "lfs"]`.
    pub subsection: Option<&'a [u8]>,
    /// In lower case.
    pub name: &'a str,
    /// Without its quotes and escapes. A name that stands alone has none, and means true.
    pub value: Option<&'a [u8]>,
}

impl Setting<'_> {
    /// Whether this is `key`, which is written `section.name` in lower case.
    pub fn is(&self, key: &str) -> bool {
        self.subsection.is_none() && key.split_once('.') == Some((self.section, self.name))
    }
}

/// The file that a setting's value names. A relative one counts from `folder`.
pub fn expand_path(value: &[u8], folder: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let path = Path::new(OsStr::from_bytes(value));
    match path.strip_prefix("~") {
        Ok(rest) => Some(home?.join(rest)),
        Err(_) => Some(folder.join(path)),
    }
}

/// Calls `visit` with each setting of `file`, in order.
///
/// # Errors
/// The number of the first line that git would refuse. The settings before it have been visited.
pub fn read_settings(file: &[u8], mut visit: impl FnMut(Setting<'_>)) -> Result<(), usize> {
    let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let without_crlf = (0..file.len()).filter(|&at| !file[at..].starts_with(b"\r\n"));
    let mut reader = Reader {
        bytes: without_crlf.map(|at| file[at]).peekable(),
        line: 1,
    };
    let mut section = String::new();
    let mut subsection = None;
    while let Some(&byte) = reader.bytes.peek() {
        match byte {
            b'\n' => {
                reader.bytes.next();
                reader.line += 1;
            }
            _ if is_space(byte) => reader.skip_while(is_space),
            b'#' | b';' => reader.skip_while(|_| true),
            b'[' => (section, subsection) = reader.heading().ok_or(reader.line)?,
            _ if byte.is_ascii_alphabetic() => {
                let name = reader.name(b"-");
                reader.skip_while(|byte| byte == b' ' || byte == b'\t');
                let value = match reader.next_in_line() {
                    None => None,
                    Some(b'=') => Some(reader.value().ok_or(reader.line)?),
                    Some(_) => return Err(reader.line),
                };
                visit(Setting {
                    section: &section,
                    subsection: subsection.as_deref(),
                    name: &name,
                    value: value.as_deref(),
                });
            }
            _ => return Err(reader.line),
        }
    }
    Ok(())
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

/// Each method that returns an `Option` gives `None` for faulty syntax, unless it says otherwise.
struct Reader<I: Iterator<Item = u8>> {
    bytes: Peekable<I>,
    line: usize,
}

impl<I: Iterator<Item = u8>> Reader<I> {
    /// The next byte, or `None` at the end of the line.
    fn next_in_line(&mut self) -> Option<u8> {
        self.bytes.next_if(|&byte| byte != b'\n')
    }

    /// Stops at the end of the line in any case.
    fn skip_while(&mut self, skip: impl Fn(u8) -> bool) {
        while self
            .bytes
            .next_if(|&byte| byte != b'\n' && skip(byte))
            .is_some()
        {}
    }

    /// Letters, digits and `punctuation`, in lower case.
    fn name(&mut self, punctuation: &[u8]) -> String {
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || punctuation.contains(byte);
        let mut name = String::new();
        while let Some(byte) = self.bytes.next_if(is_part) {
            name.push(byte.to_ascii_lowercase().into());
        }
        name
    }

    /// Reads `[section]`, `[section "subsection"]` or the older `[section.subsection]`.
    fn heading(&mut self) -> Option<(String, Option<Vec<u8>>)> {
        self.bytes.next();
        let name = self.name(b"-.");
        match self.next_in_line()? {
            b']' if name.is_empty() => None,
            b']' => match name.split_once('.') {
                Some((section, subsection)) => Some((section.into(), Some(subsection.into()))),
                None => Some((name, None)),
            },
            byte if is_space(byte) => Some((name, Some(self.subsection()?))),
            _ => None,
        }
    }

    fn subsection(&mut self) -> Option<Vec<u8>> {
        self.skip_while(is_space);
        self.bytes.next_if_eq(&b'"')?;
        let mut subsection = Vec::new();
        loop {
            match self.next_in_line()? {
                b'"' => break,
                b'\\' => subsection.push(self.next_in_line()?),
                byte => subsection.push(byte),
            }
        }
        self.bytes.next_if_eq(&b']')?;
        Some(subsection)
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        // The length of `value` without the unquoted spaces at its end.
        let mut trimmed = 0;
        let mut is_quoted = false;
        while let Some(byte) = self.next_in_line() {
            match byte {
                b'#' | b';' if !is_quoted => {
                    self.skip_while(|_| true);
                    break;
                }
                _ if is_space(byte) && !is_quoted => {
                    if !value.is_empty() {
                        value.push(byte);
                    }
                    continue;
                }
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.bytes.next() {
                    None | Some(b'\n') => self.line += 1,
                    Some(b'n') => value.push(b'\n'),
                    Some(b't') => value.push(b'\t'),
                    Some(b'b') => value.push(0x08),
                    Some(escaped @ (b'"' | b'\\')) => value.push(escaped),
                    Some(_) => return None,
                },
                _ => value.push(byte),
            }
            trimmed = value.len();
        }
        if is_quoted {
            return None;
        }
        value.truncate(trimmed);
        Some(value)
    }
}

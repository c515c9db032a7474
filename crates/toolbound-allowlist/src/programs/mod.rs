//! What a few common programs need in order to work in a given project.
//!
//! A sandbox shows a tool the workspace and little else, and real projects reach further: git keeps
//! a linked work tree's repository elsewhere, Cargo reads settings in every folder above, and a
//! build script removes its own output folder. Each module here looks at a project's files and lists
//! such [`Need`]s. `toolbound init` grants them in the rows that it writes, and `check` warns about
//! a row that lacks one.
//!
//! An agent may have written those files, so a need is only ever advice to the operator. No call
//! gains a right because of one.

pub mod cargo;
pub mod git;
pub mod make;
pub mod npm;
mod removal;

use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use limits_core::internal::fixed::allowlist::PROJECT_FILE_BYTES;
use limits_core::internal::is_hidden;

use crate::fields::CURLY_QUOTES;
use crate::resolve::relative;

/// A file or folder without which a program fails, or gives a wrong answer.
#[derive(Debug, Clone)]
pub struct Need {
    /// Whether the program must change it, and not only read it.
    pub writes: bool,
    /// An absolute path.
    pub path: PathBuf,
    /// A clause that says why, such as "a script removes `dist`".
    pub reason: String,
    /// What the operator can do so that the program no longer needs it.
    pub alternative: Option<&'static str>,
}

impl Need {
    fn read(path: impl Into<PathBuf>, reason: impl Into<String>) -> Self {
        Self {
            writes: false,
            path: path.into(),
            reason: reason.into(),
            alternative: None,
        }
    }

    fn write(
        path: impl Into<PathBuf>,
        reason: impl Into<String>,
        alternative: Option<&'static str>,
    ) -> Self {
        Self {
            writes: true,
            alternative,
            ..Self::read(path, reason)
        }
    }
}

/// `path` as an item of `read=` or `write=`, unless each way to write it holds a space or the like.
///
/// A path inside or above the workspace is relative, so that it stays right when the project moves.
pub fn option_item(path: &Path, workspace: &Path, home: Option<&Path>) -> Option<String> {
    let mut from_workspace = relative(workspace, path);
    if from_workspace.as_os_str().is_empty() {
        from_workspace.push(".");
    }
    let mut spellings = Vec::new();
    if path.starts_with(workspace) || workspace.starts_with(path) {
        spellings.push(from_workspace.clone());
    }
    if let Some(home) = home
        && home.parent().is_some()
        && let Ok(rest) = path.strip_prefix(home)
    {
        spellings.push(Path::new("~").join(rest));
    }
    spellings.extend([path.to_owned(), from_workspace]);
    let mut texts = spellings.iter().filter_map(|spelling| spelling.to_str());
    texts.find(|text| fits_an_option(text)).map(str::to_owned)
}

/// Whether `text` can stand in an option's value as it is.
pub fn fits_an_option(text: &str) -> bool {
    !text.contains(|c| is_hidden(c) || " ,'\"".contains(c) || CURLY_QUOTES.contains(&c))
}

/// The first [`PROJECT_FILE_BYTES`] of a regular file.
///
/// # Errors
/// If it cannot be read. Anything but a regular file counts as missing.
pub fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::ErrorKind::NotFound.into());
    }
    // A tool may put a named pipe here after the test above, and opening that must not block.
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)?;
    let mut bytes = Vec::new();
    file.take(PROJECT_FILE_BYTES as u64)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The start of a project's file as text, which is enough to recognise it.
pub fn text_in(path: &Path) -> Option<String> {
    let bytes = read_start(path).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

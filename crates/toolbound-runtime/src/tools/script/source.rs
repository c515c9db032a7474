//! Reading a script and its imports.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};

use limits_core::Limits;
use limits_core::internal::escape_controls;
use toolbound_vm::ScriptError;

use crate::model::{Refusal, ScriptFile};
use crate::support::files;

/// A script that is ready to be compiled.
pub(crate) struct Source {
    pub(super) bytes: Vec<u8>,
    /// Only a script from a file can import other files.
    pub(super) path: Option<PathBuf>,
}

impl Source {
    pub(super) fn inline(text: impl AsRef<[u8]>) -> Self {
        Self {
            bytes: text.as_ref().to_vec(),
            path: None,
        }
    }

    /// What errors call the script.
    pub(super) fn name(&self) -> Cow<'_, str> {
        match &self.path {
            Some(path) => path.to_string_lossy(),
            None => "<script>".into(),
        }
    }

    /// Every language has the same rules for a script's size and encoding.
    pub(super) fn text(&self, limits: &Limits) -> Result<&str, ScriptError> {
        toolbound_vm::decode(&self.name(), &self.bytes, limits)
    }

    pub(super) fn read(file: &ScriptFile, limits: &Limits) -> Result<Self, Refusal> {
        let path = match file {
            ScriptFile::Piped(bytes) => return Ok(Self::inline(bytes)),
            ScriptFile::At(path) => path,
        };
        match files::open_regular(path).and_then(|file| read_script(file, limits)) {
            Ok(bytes) => Ok(Self {
                bytes,
                path: Some(path.clone()),
            }),
            Err(error) => Err(Refusal::invalid_arguments(format!(
                "cannot read the script `{}`: {error}; check its path",
                escape_controls(&path.to_string_lossy())
            ))),
        }
    }
}

/// Reads at most one byte more than a script may have, which is enough for it to be refused.
pub(crate) fn read_script(file: impl Read, limits: &Limits) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let most = limits.max_source_size() as u64 + 1;
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The module at `import` below the folder of `script`, or `None` if there is no such file. A
/// link that leads out of that folder is refused.
pub(super) fn read_import(
    script: &Path,
    import: &str,
    limits: &Limits,
) -> Result<Option<Vec<u8>>, String> {
    let read = || {
        let folder = path::absolute(script)?.with_file_name("").canonicalize()?;
        let file = folder.join(import).canonicalize()?;
        if !file.starts_with(folder) {
            return Err(io::Error::other(
                "it is a link that leads out of the script's folder",
            ));
        }
        if file.is_dir() {
            return Ok(None);
        }
        read_script(files::open_regular(&file)?, limits).map(Some)
    };
    read().or_else(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(None),
        _ => Err(error.to_string()),
    })
}

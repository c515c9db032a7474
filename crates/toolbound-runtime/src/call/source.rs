//! Reading a script and its imports from files.

use std::io::{self, Read};
use std::path::Path;

use limits_core::Limits;

use crate::files;

/// Reads at most one byte more than a script may have, which is enough for it to be refused.
pub(crate) fn read_script(file: impl Read, limits: &Limits) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(limits.max_source_size() as u64 + 1)
        .read_to_end(&mut bytes)
        .map(|_| bytes)
}

/// The module at `path` below the folder of `script`. A link that leads out of it is refused.
pub(super) fn read_import(
    script: &Path,
    path: &str,
    limits: &Limits,
) -> Result<Option<Vec<u8>>, String> {
    let read = || {
        let folder = std::path::absolute(script)?
            .with_file_name("")
            .canonicalize()?;
        let file = folder.join(path).canonicalize()?;
        if !file.starts_with(folder) {
            return Err(io::Error::other(
                "it is a link that leads out of the script's folder",
            ));
        }
        (!file.is_dir())
            .then(|| read_script(files::open_regular(&file)?, limits))
            .transpose()
    };
    read().or_else(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Ok(None),
        _ => Err(error.to_string()),
    })
}

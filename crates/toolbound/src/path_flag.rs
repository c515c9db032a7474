//! Paths on the command line. A host starts its server without a shell, so nothing has expanded them.

use std::env;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

/// Reads a path in which a leading `~` is the home folder.
pub(crate) fn parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(expand)
}

fn expand(path: PathBuf) -> Result<PathBuf, &'static str> {
    if let Ok(rest) = path.strip_prefix("~") {
        let home =
            env::home_dir().ok_or("there is no home folder; set `HOME`, or give the full path")?;
        return Ok(home.join(rest).components().collect());
    }
    // Taken as it stands, `$HOME/state` would make a folder named `$HOME`.
    let first = path.iter().next().unwrap_or_default();
    let is_for_a_shell = matches!(first.as_encoded_bytes(), [b'~' | b'$', ..]);
    if is_for_a_shell && PathBuf::from(first).symlink_metadata().is_err() {
        return Err(
            "only `~/` is expanded here; start with that, give the full path, or put `./` before a name that is meant as it stands",
        );
    }
    Ok(path)
}

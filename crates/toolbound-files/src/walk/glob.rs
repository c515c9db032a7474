//! The `glob` of `list` and `search`.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use limits_core::internal::fixed::files::PATTERN_BYTES;
use limits_core::internal::quote;

use super::Found;
use crate::error::Error;
use crate::folder::EntryKind;

/// A pattern as for `rg --glob`, except that it never brings an ignored file back.
pub(crate) struct Glob<'a> {
    pattern: Gitignore,
    excludes: bool,
    /// A pattern without wildcards that names a folder is meant for what the folder holds.
    is_plain_name: bool,
    /// Callers count a pattern with a slash from the workspace, or from the folder that they name.
    bases: [&'a Path; 2],
}

impl<'a> Glob<'a> {
    pub(crate) fn new(text: Option<&str>, bases: [&'a Path; 2]) -> Result<Option<Self>, Error> {
        let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let invalid = |cause: &dyn std::fmt::Display| {
            Error::Invalid(format!(
                "`glob` cannot be {}: {cause}; write one like `*.rs` or `src/**/*.{{c,h}}`",
                quote(text)
            ))
        };
        if text.len() > PATTERN_BYTES {
            return Err(invalid(&"it is too long"));
        }
        let (excludes, pattern) = match text.strip_prefix('!') {
            Some(pattern) => (true, pattern),
            None => (false, text),
        };
        let line = match pattern.strip_prefix("./") {
            Some(rest) => format!("/{rest}"),
            None if pattern.starts_with('#') => format!("\\{pattern}"),
            None => pattern.to_owned(),
        };
        let mut builder = GitignoreBuilder::new(".");
        let pattern = builder
            .add_line(None, &line)
            .and_then(|builder| builder.build())
            .map_err(|error| match error {
                ignore::Error::Glob { err, .. } => invalid(&err),
                other => invalid(&other),
            })?;
        Ok(Some(Self {
            pattern,
            excludes,
            is_plain_name: !text.contains(['*', '?', '[', '{']),
            bases,
        }))
    }

    pub(crate) fn selects(&self, found: &Found<'_>) -> bool {
        let is_folder = found.kind == EntryKind::Folder;
        let matches_from = |base: &&Path| {
            let Ok(path) = found.path.strip_prefix(base) else {
                return false;
            };
            if self.is_plain_name {
                let matched = self.pattern.matched_path_or_any_parents(path, is_folder);
                return matched.is_ignore();
            }
            self.pattern.matched(path, is_folder).is_ignore()
        };
        self.bases.iter().any(matches_from) != self.excludes
    }

    /// Whether anything in `folder` can be selected.
    pub(crate) fn enters(&self, folder: &Found<'_>) -> bool {
        !self.excludes || self.selects(folder)
    }
}

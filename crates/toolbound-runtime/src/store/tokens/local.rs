//! `cap_revoked.list` in the state folder: one token id, or one whole token, on each line.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use limits_core::Limits;
use limits_core::internal::key;

use super::{RevocationStore, format};
use crate::support::files;
use crate::support::saved::PartialRead;
use crate::support::watched::Watched;

const FILE: &str = "cap_revoked.list";

pub(crate) struct RevokedList {
    ids: Watched<HashSet<String>>,
}

impl RevokedList {
    pub(crate) fn new(folder: &Path, limits: &Limits) -> Self {
        let size_limit = (key::max_revoked_list_size, limits.max_revoked_list_size());
        Self {
            ids: Watched::new(
                folder.join(FILE),
                size_limit,
                PartialRead::MissingLineMatters,
            ),
        }
    }
}

impl RevocationStore for RevokedList {
    fn name(&self) -> &'static str {
        FILE
    }

    /// An absent list revokes nothing. Any other list that cannot be understood is an error.
    fn contains(&self, token_id: &str) -> io::Result<bool> {
        match self.ids.get(|bytes| parse(&bytes)) {
            Ok(revoked) => Ok(revoked.contains(token_id)),
            Err(_) if files::is_absent(self.ids.path()) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn add(&self, token_id: &str) -> io::Result<()> {
        if self.contains(token_id).unwrap_or(false) {
            return Ok(());
        }
        let mut file = files::private()
            .append(true)
            .create(true)
            .open(self.ids.path())?;
        // An editor may have saved the last line without its newline.
        let separator = if file.metadata()?.len() > 0 { "\n" } else { "" };
        file.write_all(format!("{separator}{token_id}\n").as_bytes())?;
        file.sync_all()
    }
}

fn parse(bytes: &[u8]) -> io::Result<HashSet<String>> {
    let text = str::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8"))?;
    let mut ids = HashSet::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let entry = line.split('#').next().unwrap_or_default().trim();
        if entry.is_empty() {
            continue;
        }
        // Passing over a mistyped line would leave its token working.
        let id = format::id_of(entry).ok_or_else(|| {
            io::Error::other(format!("line {number} is neither a token nor an id"))
        })?;
        ids.insert(id);
    }
    Ok(ids)
}

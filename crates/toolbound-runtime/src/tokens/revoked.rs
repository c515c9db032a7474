//! `cap_revoked.list`: one token id, or one whole token, on each line.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::Path;

use limits_core::Limits;

use crate::files::{self, Watched};

pub(super) struct RevokedList(Watched<HashSet<String>>);

impl RevokedList {
    pub(super) const FILE: &str = "cap_revoked.list";

    pub(super) fn new(folder: &Path, limits: &Limits) -> Self {
        let limit = limits.max_revoked_list_size();
        Self(Watched::new(
            folder.join(Self::FILE),
            "max_revoked_list_size",
            limit,
        ))
    }

    /// An absent list revokes nothing. Any other list that cannot be understood is an error.
    pub(super) fn contains(&self, id: &str) -> io::Result<bool> {
        match self.0.get(|bytes| parse(&bytes)) {
            Ok(revoked) => Ok(revoked.contains(id)),
            Err(_) if files::is_absent(self.0.path()) => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub(super) fn add(&self, id: &str) -> io::Result<()> {
        if self.contains(id).unwrap_or(false) {
            return Ok(());
        }
        let mut file = files::private()
            .append(true)
            .create(true)
            .open(self.0.path())?;
        // An editor may have left the last line open.
        let separator = if file.metadata()?.len() > 0 { "\n" } else { "" };
        file.write_all(format!("{separator}{id}\n").as_bytes())?;
        file.sync_all()
    }
}

fn parse(bytes: &[u8]) -> io::Result<HashSet<String>> {
    let text = str::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8"))?;
    let lines = text.trim_start_matches('\u{feff}').lines();
    (1..)
        .zip(lines.map(|line| line.split('#').next().unwrap_or_default().trim()))
        .filter(|(_, entry)| !entry.is_empty())
        .map(|(number, entry)| {
            // Passing over a mistyped line would leave its token working.
            let mistyped =
                || io::Error::other(format!("line {number} is neither a token nor an id"));
            super::id_of(entry).ok_or_else(mistyped)
        })
        .collect()
}

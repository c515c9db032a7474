//! `sha256=`: a row that runs only while its program is the one that was vetted.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use limits_core::Limits;
use sha2::{Digest, Sha256};
use toolbound_allowlist::Row;

use super::{Rules, blocked};
use crate::error::Refusal;
use crate::files::{self, Stamp};
use crate::sync::lock;

/// By line of the allowlist, the file that was last found to have that row's digest.
pub(super) type Verified = Mutex<HashMap<usize, Stamp>>;

impl Rules {
    /// Checks `row`'s digest, if it has one. For a binary it returns the file that was hashed, to
    /// be run in place of the path. A script must run by its path, which its interpreter opens.
    pub(crate) fn verify(
        &self,
        row: &Row<'_>,
        limits: &Limits,
        must_stop: impl Fn() -> bool,
    ) -> Result<Option<File>, Refusal> {
        self.pinned_file(row, limits, must_stop)
            .map_err(|error| blocked(row, format!("{error}; {PIN_REMEDY}")))
    }

    pub(crate) fn pinned_file(
        &self,
        row: &Row<'_>,
        limits: &Limits,
        must_stop: impl Fn() -> bool,
    ) -> io::Result<Option<File>> {
        let Some(vetted) = row.sha256() else {
            return Ok(None);
        };
        let unreadable = |error| io::Error::other(format!("its program cannot be hashed: {error}"));
        let file = files::open_regular(row.program()).map_err(unreadable)?;
        let stamp = Stamp::of(&file.metadata()?);
        let changed = || io::Error::other("its program no longer has the digest in `sha256=`");
        if lock(&self.verified).get(&row.line()) != Some(&stamp) {
            let is_settled = stamp.is_settled();
            if digest(&file, limits, must_stop).map_err(unreadable)? != vetted {
                return Err(changed());
            }
            if is_settled {
                lock(&self.verified).insert(row.line(), stamp);
            }
        }
        let mut magic = [0; 4];
        let is_binary = file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF";
        // Hashing takes time, in which the file may have been written or the path turned elsewhere.
        if Stamp::of(&row.program().metadata()?) != stamp {
            return Err(changed());
        }
        Ok(is_binary.then_some(file))
    }
}

pub(crate) const PIN_REMEDY: &str =
    "if the program is as it should be, pin it again with `toolbound vet`";

pub(crate) fn digest(
    file: &File,
    limits: &Limits,
    must_stop: impl Fn() -> bool,
) -> io::Result<[u8; 32]> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(64 << 10, file), Sha256::new());
    let mut room = limits.max_hashed_program_size();
    while let chunk @ [_, ..] = reader.fill_buf()? {
        let length = chunk.len();
        let too_large = || io::Error::other("it is larger than `max_hashed_program_size`");
        room = room.checked_sub(length).ok_or_else(too_large)?;
        if must_stop() {
            return Err(io::Error::other("the call ended first"));
        }
        hasher.update(chunk);
        reader.consume(length);
    }
    Ok(hasher.finalize().into())
}

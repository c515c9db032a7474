//! `sha256=`: a row that runs only while its program is the one that was vetted.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use limits_core::Limits;
use limits_core::internal::fixed::runtime::HASH_PIECE_BYTES;
use sha2::{Digest, Sha256};
use toolbound_allowlist::Row;

use super::allowlist::{LoadedAllowlist, blocked};
use crate::model::Refusal;
use crate::support::files;
use crate::support::stamp::Stamp;
use crate::support::sync::lock;

pub(super) const PIN_REMEDY: &str =
    "if the program is as it should be, pin it again with `toolbound vet`";

/// The digest that one row's program must have.
pub(crate) struct Pin {
    allowlist: Arc<LoadedAllowlist>,
    name: String,
    line: usize,
    program: PathBuf,
    digest: [u8; 32],
}

impl Pin {
    /// The pin of `row`, which is a row of `allowlist`, if it has one.
    pub(crate) fn of(allowlist: &Arc<LoadedAllowlist>, row: &Row<'_>) -> Option<Self> {
        Some(Self {
            digest: row.sha256()?,
            allowlist: Arc::clone(allowlist),
            name: row.name().to_owned(),
            line: row.line(),
            program: row.program().to_owned(),
        })
    }

    /// Checks the program's digest. For a binary it returns the file that was hashed, to be run in
    /// place of the path. A script must run by its path, which its interpreter opens.
    pub(crate) fn verify(
        &self,
        limits: &Limits,
        must_stop: impl Fn() -> bool,
    ) -> Result<Option<File>, Refusal> {
        self.open_verified(limits, must_stop)
            .map_err(|error| blocked(&self.name, self.line, format!("{error}; {PIN_REMEDY}")))
    }

    pub(super) fn open_verified(
        &self,
        limits: &Limits,
        must_stop: impl Fn() -> bool,
    ) -> io::Result<Option<File>> {
        let unreadable = |error| io::Error::other(format!("its program cannot be hashed: {error}"));
        let changed = || io::Error::other("its program no longer has the digest in `sha256=`");
        let file = files::open_regular(&self.program).map_err(unreadable)?;
        let stamp = Stamp::of(&file.metadata()?);
        if lock(&self.allowlist.verified).get(&self.line) != Some(&stamp) {
            let is_settled = stamp.is_settled();
            if digest(&file, limits, must_stop).map_err(unreadable)? != self.digest {
                return Err(changed());
            }
            if is_settled {
                lock(&self.allowlist.verified).insert(self.line, stamp);
            }
        }
        let mut magic = [0; 4];
        let is_binary = file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF";
        // While the file was hashed, it may have been written or its path made to lead elsewhere.
        if Stamp::of(&self.program.metadata()?) != stamp {
            return Err(changed());
        }
        Ok(if is_binary { Some(file) } else { None })
    }
}

pub(crate) fn digest(
    file: &File,
    limits: &Limits,
    must_stop: impl Fn() -> bool,
) -> io::Result<[u8; 32]> {
    let mut reader = BufReader::with_capacity(HASH_PIECE_BYTES, file);
    let mut hasher = Sha256::new();
    let mut room = limits.max_hashed_program_size();
    while let piece @ [_, ..] = reader.fill_buf()? {
        let length = piece.len();
        let too_large = || io::Error::other("it is larger than `max_hashed_program_size`");
        room = room.checked_sub(length).ok_or_else(too_large)?;
        if must_stop() {
            return Err(io::Error::other("the call ended first"));
        }
        hasher.update(piece);
        reader.consume(length);
    }
    Ok(hasher.finalize().into())
}

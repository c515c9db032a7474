//! `sha256=`: a row that runs only while its program is the one that was vetted.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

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

    /// Checks the digest for a listing. A program that is not hashed by `stop_at` passes, and is
    /// left for its calls to check.
    pub(crate) fn verify_by(&self, stop_at: Instant, limits: &Limits) -> Result<(), Refusal> {
        let stamp = match self.program.metadata() {
            Ok(metadata) => Stamp::of(&metadata),
            Err(_) => return self.verify(limits, || true).map(drop),
        };
        if self.known_digest(stamp).is_some() {
            return self.verify(limits, || true).map(drop);
        }
        let time_left = stop_at.saturating_duration_since(Instant::now());
        let slow_to_hash = &self.allowlist.slow_to_hash;
        if time_left.is_zero() || lock(slow_to_hash).get(&self.program) == Some(&stamp) {
            return Ok(());
        }
        let is_late = || Instant::now() >= stop_at;
        match self.verify(limits, is_late) {
            Err(_) if is_late() => {
                // A program that had only the end of this listing's time may fit in the next.
                if time_left >= limits.listing_hash_time() / 2 {
                    lock(slow_to_hash).insert(self.program.clone(), stamp);
                }
                Ok(())
            }
            verified => verified.map(drop),
        }
    }

    fn known_digest(&self, stamp: Stamp) -> Option<[u8; 32]> {
        match lock(&self.allowlist.digests).get(&self.program) {
            Some(&(hashed, digest)) if hashed == stamp => Some(digest),
            _ => None,
        }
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
        let found = match self.known_digest(stamp) {
            Some(known) => known,
            None => {
                let is_settled = stamp.is_settled();
                let found = digest(&file, limits, must_stop).map_err(unreadable)?;
                if is_settled {
                    lock(&self.allowlist.digests).insert(self.program.clone(), (stamp, found));
                }
                found
            }
        };
        if found != self.digest {
            return Err(changed());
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

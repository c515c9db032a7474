//! Files' contents in the store, within its bound.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rustix::io::Errno;
use sha2::{Digest as _, Sha256};

use crate::state::{Content, Digest};
use crate::store::{Kind, Store};

const DISK_BLOCK_BYTES: u64 = 4096;

/// What an object of `size` bytes takes on a disk, which is what counts against the bound.
pub(crate) fn cost_of(size: u64) -> u64 {
    size.max(1).next_multiple_of(DISK_BLOCK_BYTES)
}

pub(crate) fn content_of(bytes: &[u8]) -> Content {
    Content::Read {
        digest: Sha256::digest(bytes).into(),
        size: bytes.len() as u64,
    }
}

/// The contents as one session sees them. Its scanning threads share this.
pub(crate) struct Contents<'a> {
    store: &'a dyn Store,
    /// The cost of all that the store holds.
    pub(crate) used: AtomicU64,
    bound: u64,
    /// What `used` may reach before the disk is too full.
    disk_bound: u64,
    /// Whether something was turned away because of `bound`.
    pub(crate) lacked_room: AtomicBool,
    /// Why something was turned away although it was within `bound`.
    pub(crate) failure: OnceLock<io::Error>,
}

impl<'a> Contents<'a> {
    pub(crate) fn new(store: &'a dyn Store, used: u64, bound: u64) -> io::Result<Self> {
        Ok(Self {
            store,
            used: used.into(),
            bound,
            disk_bound: used.saturating_add(store.free_bytes()?),
            lacked_room: false.into(),
            failure: OnceLock::new(),
        })
    }

    pub(crate) fn has_room_for(&self, size: u64) -> bool {
        self.allows(self.used.load(Ordering::Relaxed) + cost_of(size))
    }

    fn allows(&self, total: u64) -> bool {
        if total > self.bound {
            self.lacked_room.store(true, Ordering::Relaxed);
        } else if total > self.disk_bound {
            drop(self.failure.set(Errno::NOSPC.into()));
        }
        total <= self.bound.min(self.disk_bound)
    }

    pub(crate) fn has(&self, content: Content) -> bool {
        let Content::Read { digest, size } = content else {
            return false;
        };
        let stored = self.store.size(Kind::Content, &hex::encode(digest));
        stored.is_ok_and(|stored| stored == Some(size))
    }

    /// Stores `bytes`, whose digest is in `content`, and says whether the store now has them.
    pub(crate) fn keep(&self, content: Content, bytes: &[u8]) -> bool {
        let Content::Read { digest, size } = content else {
            return false;
        };
        if self.has(content) {
            return true;
        }
        let cost = cost_of(size);
        if self.allows(self.used.fetch_add(cost, Ordering::Relaxed) + cost) {
            match self.store.write(Kind::Content, &hex::encode(digest), bytes) {
                Ok(()) => return true,
                Err(error) => drop(self.failure.set(error)),
            }
        }
        self.used.fetch_sub(cost, Ordering::Relaxed);
        false
    }

    /// The stored bytes, unless they are missing or are no longer what their name says.
    pub(crate) fn read(&self, digest: Digest) -> io::Result<Option<Vec<u8>>> {
        let bytes = self.store.read(Kind::Content, &hex::encode(digest))?;
        Ok(bytes.filter(|bytes| Sha256::digest(bytes)[..] == digest))
    }
}
